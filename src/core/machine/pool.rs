//! Choosing among a watcher's runners.

use super::{Machine, RunnerPolicy};
use crate::core::{Cooldown, Steady, Task};

impl Machine {
    /// Those that the request allows; of them, the one that holds its session, if one does.
    pub(super) fn runners_for(&self, task: &Task) -> Vec<&RunnerPolicy> {
        let all = self.policy.watcher(&task.watcher).into_iter().flat_map(|watcher| &watcher.runners);
        let allowed =
            all.filter(|runner| task.ask.runners.is_empty() || task.ask.runners.contains(&runner.name));
        let session = self.session_for(task);
        let holder = session.and_then(|session| self.rows.session_usage(session)).map(|usage| usage.runner);
        match allowed.clone().find(|runner| Some(&runner.name) == holder.as_ref()) {
            Some(holder) => vec![holder],
            None => allowed.collect(),
        }
    }

    /// The runner's cooldown, while that lasts or another run is probing it. Of two, the longer.
    pub(super) fn cooldown_of<'a>(&'a self, runner: &'a RunnerPolicy, now: Steady) -> Option<&'a Cooldown> {
        let is_probing = |run| {
            self.task_of(run).is_some_and(|task| task.state().holds_slot() && !self.is_stalled(task, now))
        };
        (self.rows.cooldowns_of(&runner.name, &runner.model))
            .filter(|cooldown| cooldown.until > now || cooldown.probe.is_some_and(is_probing))
            .max_by_key(|cooldown| cooldown.until)
    }

    /// That of the task's current run.
    pub(super) fn runner_of(&self, task: &Task) -> Option<&RunnerPolicy> {
        self.policy.enabled_or_not(&task.watcher)?.runners.iter().find(|runner| runner.name == task.runner)
    }

    /// Whether a run has one of the runner's folders. A stalled claim gives them up with its slot.
    pub(super) fn is_folder_busy(&self, runner: &RunnerPolicy, now: Steady) -> bool {
        runner.folders.iter().any(|folder| {
            let holders = self.rows.slot_holders.iter().filter_map(|id| self.rows.open_task(id));
            let mut busy =
                holders.filter(|task| !self.is_stalled(task, now)).filter_map(|task| self.runner_of(task));
            busy.any(|other| other.folders.contains(folder))
        })
    }

    /// Those that could take the task now.
    pub(super) fn free_runners(&self, task: &Task, now: Steady) -> impl Iterator<Item = &RunnerPolicy> {
        let runners = self.runners_for(task).into_iter();
        runners.filter(move |runner| {
            self.cooldown_of(runner, now).is_none() && !self.is_folder_busy(runner, now)
        })
    }

    /// The least busy free one; of equals, the first in the config.
    pub(super) fn choose_runner(&self, task: &Task) -> Option<&RunnerPolicy> {
        let load = |runner: &&RunnerPolicy| {
            self.rows
                .slot_holders
                .iter()
                .filter_map(|id| self.rows.open_task(id))
                .filter(|task| task.runner == runner.name)
                .count()
        };
        self.free_runners(task, self.now.steady).min_by_key(load)
    }
}
