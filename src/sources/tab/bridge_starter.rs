//! Keeps a local bridge running for as long as the daemon does.

use std::path::Path;
use std::time::Duration;

use tokio::time::Instant;

use crate::km::bridge::{Endpoint, launch};

const PAUSE_AFTER_START: Duration = Duration::from_secs(5);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct BridgeStarter {
    not_before: Option<Instant>,
    /// The standing failure, which is logged once.
    trouble: Option<String>,
}

impl BridgeStarter {
    /// True if it started a bridge.
    pub async fn start_if_absent(&mut self, endpoint: &Endpoint, exe: &Path) -> bool {
        if self.not_before.is_some_and(|time| Instant::now() < time) {
            return false;
        }
        match launch::start_if_absent(endpoint, exe).await {
            Ok(false) => false,
            Ok(true) => {
                tracing::info!("started a bridge at {}", endpoint.url());
                *self = Self { not_before: Some(Instant::now() + PAUSE_AFTER_START), trouble: None };
                true
            }
            Err(error) => {
                let trouble = format!("{error:#}");
                if self.trouble.as_ref() != Some(&trouble) {
                    tracing::warn!("cannot start a bridge: {trouble}");
                }
                *self =
                    Self { not_before: Some(Instant::now() + PAUSE_AFTER_FAILURE), trouble: Some(trouble) };
                false
            }
        }
    }
}
