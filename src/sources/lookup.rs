//! Questions whose answer differs from source to source, for callers that should name none.

use super::{ALL, Accounts, Traits, named, of};
use crate::config::{Config, Paths, Watcher};
use crate::core::{Gate, Hold, Rows, TaskId};
use crate::km::bridge::Client;
use crate::util::check::Check;

fn traits(source: &str) -> &'static Traits {
    named(source).map_or(&Traits::NONE, |kind| &kind.traits)
}

fn traits_by_form(id: &TaskId) -> Option<&'static Traits> {
    ALL.iter().map(|kind| &kind.traits).find(|traits| (traits.is_own_id)(id))
}

/// Where a person can look at a task.
pub struct Links {
    pub(super) app_url: String,
}

impl Links {
    pub fn to(&self, rows: &Rows, source: &str, task: &TaskId) -> Option<String> {
        (traits(source).link)(rows, task, &self.app_url)
    }
}

/// Whether the id is whole as it stands: the issue #1 is not short for #12.
pub fn is_never_a_prefix(id: &TaskId) -> bool {
    traits_by_form(id).is_some()
}

/// `None` unless the source of this id numbers its gates; then this gate's number, if it is one of them.
pub fn gate_number(id: &TaskId, gate: &str) -> Option<Option<usize>> {
    let gates = Some(traits_by_form(id)?.numbered_gates).filter(|gates| !gates.is_empty())?;
    Some(gates.iter().position(|name| *name == gate).map(|index| index + 1))
}

pub fn hold_while_running(source: &str) -> Option<Hold> {
    Some(Hold::new(Gate::other(traits(source).gate_while_running?), "a run of it is alive", None))
}

pub fn needs_unstarted_folders(source: &str) -> bool {
    traits(source).needs_unstarted_folders
}

/// What is no task yet because no daemon reads it, each with its watcher's name.
pub async fn unqueued(config: &Config, paths: &Paths, accounts: &Accounts) -> Vec<(String, TaskId, Hold)> {
    let mut found = Vec::new();
    for watcher in &config.watchers {
        let holds = (of(watcher).unqueued)(watcher, paths, accounts).await;
        found.extend(holds.into_iter().map(|(id, hold)| (watcher.name.clone(), id, hold)));
    }
    found
}

/// Every watcher's own checks, source by source.
pub async fn doctor(config: &Config, paths: &Paths, accounts: &Accounts) -> Vec<Check> {
    let mut checks = Vec::new();
    for kind in ALL {
        for watcher in config.watchers.iter().filter(|watcher| watcher.kind == kind.keys.name) {
            checks.extend((kind.doctor)(watcher, config, paths, accounts).await);
        }
    }
    checks
}

pub async fn doctor_in_notes(watcher: &Watcher, name: &str, client: &Client) -> Check {
    (of(watcher).doctor_in_notes)(watcher, name, client).await
}
