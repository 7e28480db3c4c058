//! Outages: a runner cools down, then one run finds out whether it is back.

use super::Machine;
use crate::core::{
    Cooldown, DAY, Key, MINUTE, Millis, NoticeKind, Outage, Party, Row, Run, SECOND, Steady, Task, backoff,
};

const FIRST_COOLDOWN: Millis = 5 * SECOND;
const MAX_COOLDOWN: Millis = 5 * MINUTE;
/// A weekly limit is the longest there is; a later reset is a misreading or a wrong clock.
const MAX_STATED_COOLDOWN: Millis = 8 * DAY;

impl Machine {
    pub(super) fn cool_down(&mut self, run: &Run, outage: Outage) {
        let before = self.rows.cooldowns.get(&run.runner).cloned();
        // Runs that were under way when the outage began all report it. Only a failed probe is news.
        let failures = before.as_ref().map_or(1, |c| c.failures + u32::from(c.probe == Some(run.id)));
        let stated = outage.resets_at.map(|at| (at - self.now.wall).min(MAX_STATED_COOLDOWN));
        let rest = stated
            .filter(|&rest| rest > 0)
            .unwrap_or_else(|| backoff(failures, FIRST_COOLDOWN, MAX_COOLDOWN));
        let until = (self.now.steady + rest).max(before.as_ref().map_or(Steady::MIN, |c| c.until));
        if before.is_none() {
            self.notify(NoticeKind::RunnerUnavailable, &Party::watcher(&run.watcher), None);
        }
        let probe = before.and_then(|c| c.probe).filter(|&probe| probe != run.id);
        self.put(Row::Cooldown(Cooldown {
            runner: run.runner.clone(),
            cause: outage.cause,
            until,
            failures,
            probe,
        }));
        self.review.request();
    }

    pub(super) fn probe_with(&mut self, run: &Run) {
        if let Some(cooldown) = self.rows.cooldowns.get(&run.runner).cloned() {
            self.put(Row::Cooldown(Cooldown { probe: Some(run.id), ..cooldown }));
        }
    }

    /// The model has worked in this run. If it was the probe, the outage is over.
    pub(super) fn runner_worked(&mut self, run: &Run) {
        if self.rows.cooldowns.get(&run.runner).is_some_and(|cooldown| cooldown.probe == Some(run.id)) {
            self.delete(Key::Cooldown(run.runner.clone()));
            self.review.request();
        }
    }

    /// The owner says that the task's runners are worth another try now.
    pub(super) fn end_cooldowns(&mut self, task: &Task) {
        let resting =
            self.runners_for(task).into_iter().filter_map(|runner| self.rows.cooldowns.get(&runner.name));
        for cooldown in resting.cloned().collect::<Vec<Cooldown>>() {
            self.put(Row::Cooldown(Cooldown { until: self.now.steady, ..cooldown }));
            self.review.request();
        }
    }
}
