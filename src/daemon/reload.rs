//! Applying edits of the config, and noticing the kill switch's file, without waiting for a sweep.

use std::sync::Arc;
use std::time::Duration;

use tokio::signal::unix::Signal;
use tokio::sync::Notify;
use tokio::time::sleep;
use tracing::{info, warn};

use super::{Daemon, file_watch};
use crate::config::{self, Config};
use crate::core::{Input, Policy};
use crate::sources;

/// An editor saves in several steps.
const SAVE_TAKES: Duration = Duration::from_millis(150);

/// How the file differs from the config in force.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Unapplied {
    pub error: Option<String>,
    /// Keys whose edit needs a restart.
    pub restart_for: Vec<&'static str>,
}

impl Daemon {
    pub(super) async fn follow_config(self: Arc<Self>, mut hangup: Signal) {
        let changed = Arc::new(Notify::new());
        let mut policy = sources::policy(&self.context.config());
        loop {
            // Watched anew each time, because a link may lead somewhere else by now.
            let files = [self.context.config_file.clone(), self.context.paths.kill_switch_file()];
            let watcher = file_watch::watch(&files, changed.clone());
            self.reload(&mut policy);
            self.tell(Input::Tick);
            tokio::select! {
                () = changed.notified() => sleep(SAVE_TAKES).await,
                _ = hangup.recv() => {}
                () = sleep(file_watch::look_again_after(watcher.is_ok())) => {}
            }
        }
    }

    /// `policy` is the one in force.
    fn reload(self: &Arc<Self>, policy: &mut Policy) {
        let current = self.context.config();
        let unapplied = match config::load(&self.context.config_file, &self.context.paths, &sources::kinds())
        {
            Err(error) => Unapplied { error: Some(error.to_string()), ..self.unapplied.borrow().clone() },
            Ok(mut edited) => {
                let restart_for = keep_fixed_keys(&mut edited, &current);
                // With the same config, a runner's folder may have become a git checkout.
                let latest = sources::policy(&edited);
                if latest != *policy {
                    policy.clone_from(&latest);
                    self.tell(Input::Configure(latest));
                }
                if edited != *current {
                    self.apply(edited);
                    tokio::spawn(self.clone().warn_of_clashes());
                }
                Unapplied { error: None, restart_for }
            }
        };
        let before = self.unapplied.send_replace(unapplied.clone());
        if let Some(error) = unapplied.error.filter(|error| before.error.as_ref() != Some(error)) {
            warn!("{error}; the last good config stays in force");
        }
        if unapplied.restart_for != before.restart_for && !unapplied.restart_for.is_empty() {
            warn!("the edit of {} needs a restart", unapplied.restart_for.join(", "));
        }
    }

    fn apply(&self, config: Config) {
        info!("applied the edited config");
        config.warnings.iter().for_each(|warning| warn!("{warning}"));
        if config.billing != self.context.config().billing {
            super::log_billing(&config);
        }
        self.config.send_replace(Arc::new(config));
        self.sweepers.iter().for_each(|sweeper| sweeper.request_sweep());
    }
}

/// Puts back the values that a running daemon cannot change, and names those that were edited.
fn keep_fixed_keys(edited: &mut Config, current: &Config) -> Vec<&'static str> {
    fn put_back<T: PartialEq + Clone>(edited: &mut T, current: &T) -> bool {
        std::mem::replace(edited, current.clone()) != *current
    }
    let is_renamed = put_back(&mut edited.instance, &current.instance);
    let keys = [
        ("instance", is_renamed),
        ("profile", put_back(&mut edited.profile, &current.profile)),
        ("workspaceId", put_back(&mut edited.workspace_id, &current.workspace_id)),
        // Its default follows the instance.
        ("statePath", put_back(&mut edited.state_path, &current.state_path) && !is_renamed),
        ("fleet", put_back(&mut edited.fleet, &current.fleet)),
        ("push", put_back(&mut edited.push, &current.push)),
    ];
    keys.into_iter().filter_map(|(key, was_edited)| was_edited.then_some(key)).collect()
}
