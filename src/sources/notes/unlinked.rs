//! The tasks that other sources open in the notes: row tasks and the times of schedules. No link leads a sweep to their
//! blocks, so it reads them by id.

use std::borrow::Cow;
use std::collections::BTreeMap;

use super::NAME;
use super::reads::Version;
use crate::core::{Machine, Task, TaskId};

const RUNS_LOOKED_BACK: usize = 100;

#[derive(Clone, Default)]
pub struct Unlinked {
    /// The latest that have finished, each with the version last seen. They are read for Retry, and so that a status that
    /// comes back, by undo or with a restored block, is put right.
    pub finished: BTreeMap<String, Version>,
    /// Those that a checkpoint names, finished or not.
    pub scheduled: Vec<String>,
    /// Of the rows from which they were found.
    pub rows_version: Option<u64>,
}

impl Unlinked {
    /// Finds them again, and keeps the versions seen.
    pub fn renewed(&self, machine: &Machine, rows_version: u64) -> Self {
        let rows = machine.rows();
        let named = Vec::from_iter(rows.checkpoints.values().flat_map(|checkpoint| &checkpoint.tasks));
        let latest = rows.all_runs().take(RUNS_LOOKED_BACK).map(|run| run.task);
        let tasks = latest.chain(named.iter().copied().cloned()).filter_map(|id| rows.task(&id));
        let finished = tasks.filter(|task| {
            task.source == NAME
                && task.is_closed()
                && (is_from_other_source(machine, task) || rows.items_of(&task.id).next().is_some())
        });
        let with_version = |task: Cow<Task>| {
            (task.id.to_string(), self.finished.get(task.id.as_str()).cloned().unwrap_or_default())
        };
        Self {
            finished: finished.map(with_version).collect(),
            scheduled: named.into_iter().map(TaskId::to_string).collect(),
            rows_version: Some(rows_version),
        }
    }
}

/// Only a sweep by the clock sees a Stop on such a task's block. A watch would have to be registered again, with a sweep
/// of its own, whenever one of them came or went.
pub fn is_any_waiting(machine: &Machine) -> bool {
    machine.rows().open_tasks().any(|task| task.state().is_queued() && is_from_other_source(machine, task))
}

fn is_from_other_source(machine: &Machine, task: &Task) -> bool {
    machine.policy().watcher(&task.watcher).is_some_and(|policy| policy.task_source.is_some())
}
