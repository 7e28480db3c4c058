//! The way to the notes, and what each watcher needs there.

use std::time::Duration;

use serde_json::json;
use tokio::time::timeout;

use super::Check;
use crate::config::{Config, Paths};
use crate::km::bridge::{BridgeError, Client, Endpoint, Identity};
use crate::sources::{self, WAKE_TAB};

/// Each needs the one before it.
const STEPS: [&str; 4] = ["token", "bridge", "scope", "tab"];
const PATIENCE: Duration = Duration::from_secs(10);

pub async fn examine(config: &Config, paths: &Paths, remembered: Option<&str>) -> Vec<Check> {
    let mut checks = Vec::new();
    let is_needed = config.needs_notes();
    let mut client = None;
    if is_needed {
        match connect(config, paths, remembered, &mut checks).await {
            Ok(connected) => client = Some(connected),
            Err((step, error)) => checks.push(Check::error(step, error, WAKE_TAB)),
        }
    }
    let reason = if is_needed { "it needs a check that failed" } else { "no watcher reads the notes" };
    for step in STEPS {
        if checks.iter().all(|check| check.name != step) {
            checks.push(Check::skipped(step, reason));
        }
    }
    for watcher in config.watchers.iter().filter(|watcher| watcher.needs_notes) {
        let name = format!("watcher {}", watcher.name);
        checks.push(match &client {
            Some(client) => timeout(PATIENCE, sources::doctor_in_notes(watcher, &name, client))
                .await
                .unwrap_or_else(|_| Check::fail(&name, "no answer came in time", WAKE_TAB)),
            None => Check::skipped(&name, "it needs a tab"),
        });
    }
    checks
}

/// Goes through `STEPS` as far as it can.
async fn connect(
    config: &Config,
    paths: &Paths,
    remembered: Option<&str>,
    checks: &mut Vec<Check>,
) -> Result<Client, (&'static str, BridgeError)> {
    let endpoint = Endpoint::from_env(paths, &config.profile).map_err(|error| ("bridge", error))?;
    let url = endpoint.url().to_owned();
    let bridge = Client::new(endpoint).map_err(|error| ("bridge", error))?;
    let identity = bridge.whoami().await;
    if let Err(error @ BridgeError::NotPaired { .. }) = identity {
        return Err(("token", error));
    }
    checks.push(Check::ok("token", format!("profile {} is paired", config.profile)));
    let identity = match identity {
        Err(error) if error != BridgeError::NoTab => return Err(("bridge", error)),
        identity => identity,
    };
    checks.push(Check::ok("bridge", url));
    let identity = identity.map_err(|error| ("tab", error))?;
    checks.push(match identity.read_only {
        true => Check::error("scope", BridgeError::ReadOnly, "pair again"),
        false => Check::ok("scope", "read-write"),
    });
    let client =
        reach_workspace(&bridge, config, remembered, identity).await.map_err(|error| ("tab", error))?;
    checks.push(Check::ok(
        "tab",
        format!("it answers for workspace {}", client.workspace().unwrap_or_default()),
    ));
    Ok(client)
}

/// A client for the workspace that the daemon would serve, once its tab has answered.
pub async fn reach_workspace(
    bridge: &Client,
    config: &Config,
    remembered: Option<&str>,
    identity: Identity,
) -> Result<Client, BridgeError> {
    let reach = async {
        let workspace =
            bridge.choose_workspace(config.workspace_id.as_deref(), remembered, &identity).await?;
        let client = bridge.in_workspace(&workspace);
        client.read(json!({"type": "ping"})).await.map(|_| client)
    };
    timeout(PATIENCE, reach).await.map_err(|_| BridgeError::NoTab)?
}
