//! What differs from source to source, for callers that have only rows. It keeps the sources' names out of them.

use super::tab::WORKSPACE_FACT;
use super::{board, notes};
use crate::config::{Config, Paths, WatcherKind};
use crate::core::{Hold, Rows, TaskId};

/// Where a person can look at a task.
pub struct Links {
    pub(super) app_url: String,
}

impl Links {
    pub fn to(&self, rows: &Rows, source: &str, task: &TaskId) -> Option<String> {
        if source == board::NAME {
            return board::link(rows, task);
        }
        let workspace = rows.facts.get(WORKSPACE_FACT).filter(|_| source == notes::NAME)?;
        Some(format!("{}#{workspace}/{task}", self.app_url))
    }
}

/// Whether the id is whole as it stands: the issue #1 is not short for #12.
pub fn is_never_a_prefix(id: &TaskId) -> bool {
    board::is_issue(id)
}

/// `None` unless the source of this id numbers its gates; then this gate's number, if it is one of them.
pub fn gate_number(id: &TaskId, gate: &str) -> Option<Option<usize>> {
    board::is_issue(id).then(|| board::rules::number(gate))
}

/// For a source that counts a live run among its gates.
pub fn hold_while_running(source: &str) -> Option<Hold> {
    (source == board::NAME).then(|| Hold::new(board::rules::RUN_ALIVE, "a run of it is alive", None))
}

/// A board's sweep needs the folder of a run that never started, to know that a ▶ of ours led to nothing.
pub fn needs_unstarted_folders(source: &str) -> bool {
    source == board::NAME
}

/// What is no task yet because no daemon reads it, each with its watcher's name. A board has no baseline, so its
/// owner must be able to see that before the first start.
pub async fn unqueued(config: &Config, paths: &Paths) -> Vec<(String, TaskId, Hold)> {
    let mut found = Vec::new();
    for watcher in &config.watchers {
        if let WatcherKind::Board(settings) = &watcher.kind {
            let holds = board::holds(watcher, settings, paths).await;
            found.extend(holds.into_iter().map(|(id, hold)| (watcher.name.clone(), id, hold)));
        }
    }
    found
}
