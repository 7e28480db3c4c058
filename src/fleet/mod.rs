//! The connection to etcd. It carries out the core's transactions and reports changes; it decides nothing.

mod doctor;
mod etcd;
mod layout;
mod session;

use std::time::Instant;

pub use doctor::doctor;
use tokio::sync::mpsc::UnboundedReceiver;
use tracing::{info, warn};

use self::session::Session;
use crate::config::{Config, Fleet};
use crate::core::{FleetNews, Online, SECOND, Transaction, backoff, duration};
use crate::util::host;

/// Keeps this machine in the fleet, through one member of etcd after another.
pub async fn stay_joined(
    config: &Config,
    fleet: &Fleet,
    mut transactions: UnboundedReceiver<Transaction>,
    tell: impl Fn(FleetNews),
) {
    let (identity, mut failures, mut said, mut seen) = (identity(config), 0, Vec::new(), 0);
    for endpoint in fleet.endpoints.iter().cycle() {
        let began = Instant::now();
        let error = match Session::join(fleet, endpoint, &identity).await {
            Ok((session, joined)) => {
                if session.is_compacted_past(seen).await {
                    info!(
                        "etcd has compacted the changes that this machine missed, so its keys are read anew"
                    );
                }
                info!("joined the fleet as {}, through {endpoint}", fleet.name);
                said.clear();
                tell(joined);
                session.serve(&mut transactions, &tell, &mut seen).await
            }
            Err(error) => error,
        };
        // A connection that keeps failing at once must not be made again at once.
        failures = if began.elapsed() > duration(30 * SECOND) { 1 } else { failures + 1 };
        let reason = error.at(endpoint);
        if !said.contains(&reason) {
            warn!("nothing starts without the fleet: {reason}");
            said.push(reason.clone());
        }
        tell(FleetNews::Lost { reason });
        let rounds = failures / u32::try_from(fleet.endpoints.len()).unwrap_or(1);
        tokio::time::sleep(duration(backoff(rounds.max(1), SECOND / 10, 3 * SECOND))).await;
    }
}

/// The same for a daemon that is started again, and different for a copy of its files on another machine.
fn identity(config: &Config) -> Online {
    let host = host::name().unwrap_or_default();
    let boot = host::boot_id().unwrap_or_else(|| uuid::Uuid::new_v4().to_string());
    let parts = format!("{host}\n{boot}\n{}", config.store_dir().display());
    Online { host, token: format!("{:032x}", xxhash_rust::xxh3::xxh3_128(parts.as_bytes())) }
}
