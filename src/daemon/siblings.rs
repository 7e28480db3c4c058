//! The other daemons that use this config folder, and where they get in this one's way.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, bail};
use tokio::task::spawn_blocking;
use tracing::warn;

use super::api::wire::Status;
use super::{Daemon, Loaded, api};
use crate::config::{Config, Delivery};
use crate::sources;
use crate::util::check::Check;

/// After an edit of `instance`, the pid file is another one, and would let a second daemon start on the same watchers.
pub fn refuse_twin(loaded: &Loaded) -> Result<()> {
    let link = api::socket_link(&loaded.file, &loaded.paths);
    if status_at(&link, &loaded.config).is_some_and(|status| Path::new(&status.config.path) == loaded.file) {
        bail!(
            "a daemon already runs on {}, under its earlier `instance`; stop it first, with Ctrl-C in its terminal \
             or `km-agent-dispatch service uninstall`",
            loaded.file.display()
        );
    }
    Ok(())
}

impl Daemon {
    /// Only once this daemon listens, so that of two that start together, one finds the other.
    pub(super) async fn warn_of_clashes(self: Arc<Self>) {
        let workspace = self.context.ask(|machine| machine.rows().workspace().map(String::from)).await;
        let (config, file) = (Config::clone(&self.context.config()), self.context.config_file.clone());
        let ours = Loaded { config, file, paths: self.context.paths.clone() };
        let found = spawn_blocking(move || clashes(&ours, workspace.as_deref())).await;
        for Check { detail, fix, .. } in found.unwrap_or_default() {
            if self.is_news(&detail) {
                warn!("{detail}; {}", fix.unwrap_or_default());
            }
        }
    }
}

/// A warning for each thing that this daemon and a running one would both use. It waits for their answers.
pub fn clashes(ours: &Loaded, workspace: Option<&str>) -> Vec<Check> {
    let entries = fs::read_dir(&ours.paths.config_dir).into_iter().flatten().flatten();
    let links =
        entries.map(|entry| entry.path()).filter(|path| path.extension().is_some_and(|end| end == "link"));
    let running = links.filter_map(|link| status_at(&link, &ours.config));
    let running = BTreeSet::from_iter(running.map(|status| (status.config.path, status.work.workspace)));
    let workspace = ours.config.workspace_id.as_deref().or(workspace);
    let mut clashes = Vec::new();
    for (file, its_workspace) in running.iter().filter(|(file, _)| Path::new(file) != ours.file) {
        let Ok(Loaded { config: theirs, .. }) = Loaded::read(Path::new(file), &ours.paths) else { continue };
        let its_workspace = theirs.workspace_id.as_deref().or(its_workspace.as_deref());
        let has_other_notes = workspace.zip(its_workspace).is_some_and(|(ours, its)| ours != its);
        let its_watchers = sources::policy(&theirs).watchers;
        for (watcher, policy) in ours.config.watchers.iter().zip(sources::policy(&ours.config).watchers) {
            let twin = its_watchers.iter().find(|its| its.identity == policy.identity);
            if let Some(twin) = twin.filter(|_| !(watcher.needs_notes && has_other_notes)) {
                let (name, twin) = (&watcher.name, &twin.name);
                let detail =
                    format!("{name} watches the same as {twin} in {file}, so a request can run twice");
                clashes.push(Check::warn("instances", detail, "change or remove one of the two watchers"));
            }
        }
        if let Some(port) = channel_port(&ours.config).filter(|&port| channel_port(&theirs) == Some(port)) {
            let detail =
                format!("{file} has the `channelPort` {port} too, so one session gets the tasks of both");
            clashes.push(Check::warn("instances", detail, "give each config its own `channelPort`"));
        }
    }
    clashes
}

fn channel_port(config: &Config) -> Option<u16> {
    config.watchers.iter().any(|watcher| watcher.delivery == Delivery::Channel).then_some(config.channel_port)
}

/// Of the daemon that the link leads to, unless that is the one of this config.
fn status_at(link: &Path, ours: &Config) -> Option<Status> {
    api::status_at(&link.read_link().ok().filter(|socket| *socket != api::socket_path(ours))?)
}
