//! Outages: a runner or one of its models cools down, then one run finds out whether it is back.

use super::blame::{Blame, History, is_alike, is_turned_away};
use super::{Machine, RunnerPolicy};
use crate::core::{
    Cooldown, DAY, Key, MINUTE, Millis, NoticeKind, Outage, Party, Report, Row, Run, SECOND, State, Steady,
    Task, TaskId, Verdict, backoff, model_name,
};

/// For the runs of one runner, which may be few among them.
const MAX_RUNS_LOOKED_AT: usize = 5000;
const FIRST_COOLDOWN: Millis = 5 * SECOND;
const MAX_COOLDOWN: Millis = 5 * MINUTE;
/// A weekly limit is the longest there is; a later reset is a misreading or a wrong clock.
const MAX_STATED_COOLDOWN: Millis = 8 * DAY;

impl Machine {
    /// Starts or ends the cooldowns that a finished run calls for, and gives the verdict in the light of other runs.
    pub(super) fn weigh(&mut self, task: &Task, run: &Run, report: &Report) -> Verdict {
        let of_runner =
            || self.rows.all_runs().take(MAX_RUNS_LOOKED_AT).filter(|other| other.runner == run.runner);
        let history = || History::of(of_runner().filter(|other| other.model == run.model));
        let of_model = |outage| Outage { model: Some(model_name(&run.model).to_owned()), ..outage };
        let (outage, suspect) = match &report.verdict {
            Verdict::Unavailable(outage) if history().singles_out(&run.task) => {
                let cause = format!("this request keeps failing while others succeed: {}", outage.cause);
                return Verdict::Rejected { cause };
            }
            // Something else has worked since the task's last failure, so the runner's other models may go on.
            Verdict::Unavailable(outage) if History::of(of_runner()).is_suspect(&run.task) => {
                (of_model(outage.clone()), None)
            }
            Verdict::Unavailable(outage) => (outage.clone(), None),
            Verdict::Unexplained { cause } => {
                // A session is not given up for what may be a passing fault.
                let may_wait = task.resumed().is_some() || self.has_company(run);
                let (heading, suspect) = match history().blame(&run.task, cause, may_wait) {
                    Blame::Account => ("several requests have failed alike", None),
                    Blame::Undecided => {
                        ("a run has failed, and another will show why", Some(run.task.clone()))
                    }
                    Blame::Request => {
                        self.lift_cooldowns(run, |cooldown| cooldown.suspect.is_some());
                        return Verdict::Rejected { cause: cause.clone() };
                    }
                };
                // Nothing is known of the runner's other models.
                (of_model(Outage::new(format!("{heading}: {cause}"))), suspect)
            }
            verdict => {
                if report.worked {
                    self.runner_worked(run);
                }
                return verdict.clone();
            }
        };
        self.cool_down(run, outage.clone(), suspect);
        Verdict::Unavailable(outage)
    }

    /// Whether a request in another thread is about to try the same runner and model, or is trying them.
    fn has_company(&self, run: &Run) -> bool {
        let is_same = |runner: &&RunnerPolicy| (&runner.name, &runner.model) == (&run.runner, &run.model);
        let is_under_way = |task: &Task| match task.state() {
            State::Waiting => task.condition().is_none(),
            state => state.holds_slot(),
        };
        let mut others =
            self.rows.open_tasks().filter(|task| task.thread != run.thread && is_under_way(task));
        others.any(|task| self.runners_for(task).iter().any(is_same))
    }

    pub(super) fn cool_down(&mut self, run: &Run, outage: Outage, suspect: Option<TaskId>) {
        let model = outage.model.map(|_| model_name(&run.model).to_owned());
        let before = self.rows.cooldowns.get(&Key::cooldown(&run.runner, &model)).cloned();
        // Runs that were under way when the outage began all report it. Only a failed probe is news.
        let failures = before.as_ref().map_or(1, |c| c.failures + u32::from(c.probe == Some(run.id)));
        let stated = outage.resets_at.map(|at| (at - self.now.wall).min(MAX_STATED_COOLDOWN));
        let rest = stated
            .filter(|&rest| rest > 0)
            .unwrap_or_else(|| backoff(failures, FIRST_COOLDOWN, MAX_COOLDOWN));
        let until = (self.now.steady + rest).max(before.as_ref().map_or(Steady::MIN, |c| c.until));
        let was_certain = before.as_ref().is_some_and(|c| c.suspect.is_none());
        if suspect.is_none() && !was_certain {
            self.notify(NoticeKind::RunnerUnavailable, &Party::watcher(&run.watcher), None);
        }
        let probe = before.as_ref().and_then(|c| c.probe).filter(|&probe| probe != run.id);
        // A new cause is written to every waiting request.
        let cause = before.map(|c| c.cause).filter(|cause| is_alike(cause, &outage.cause));
        self.put(Row::Cooldown(Cooldown {
            runner: run.runner.clone(),
            model,
            cause: cause.unwrap_or(outage.cause),
            until,
            failures,
            probe,
            suspect: suspect.filter(|_| !was_certain),
        }));
        self.review.request();
    }

    /// The task that probes in the place of `next`, which is about to be admitted. After a failed probe the threads
    /// take turns, so that one odd request cannot keep a runner resting.
    pub(super) fn better_probe(&self, next: &Task) -> Option<Task> {
        let runner = self.choose_runner(next)?;
        let mut cooldowns = self.rows.cooldowns_of(&runner.name, &runner.model);
        let cooldown = cooldowns.find(|cooldown| cooldown.failures > 1 || cooldown.suspect.is_some())?;
        let is_ready = |task: &&Task| {
            task.state() == State::Waiting
                && !self.is_out_of_attempts(task)
                && self.choose_runner(task).is_some_and(|runner| cooldown.covers(&runner.name, &runner.model))
                && self.first_hold(task, self.now.steady).is_none()
        };
        let ready = self.rows.queue.iter().filter_map(|(_, id)| self.rows.open_task(id)).filter(is_ready);
        let best = ready.min_by_key(|task| self.last_turned_away(&task.thread))?;
        (best.thread != next.thread).then(|| best.clone())
    }

    fn last_turned_away(&self, thread: &TaskId) -> Option<Steady> {
        let runs = self.rows.open_in(thread).filter_map(|task| self.rows.run(task.last_run?));
        let failed = runs.filter(|run| run.ended.as_ref().is_some_and(|(_, report)| is_turned_away(report)));
        failed.map(|run| run.admitted_at).max()
    }

    pub(super) fn probe_with(&mut self, run: &Run) {
        for cooldown in Vec::from_iter(self.rows.cooldowns_of(&run.runner, &run.model).cloned()) {
            self.put(Row::Cooldown(Cooldown { probe: Some(run.id), ..cooldown }));
        }
    }

    /// The model has worked in this run. If it was the probe, the outage is over.
    pub(super) fn runner_worked(&mut self, run: &Run) {
        self.lift_cooldowns(run, |cooldown| cooldown.probe == Some(run.id));
    }

    fn lift_cooldowns(&mut self, run: &Run, is_over: impl Fn(&&Cooldown) -> bool) {
        let over = self.rows.cooldowns_of(&run.runner, &run.model).filter(is_over);
        for key in Vec::from_iter(over.map(|c| Key::cooldown(&c.runner, &c.model))) {
            self.delete(key);
            self.review.request();
        }
    }

    /// The owner says that the task's runners are worth another try now.
    pub(super) fn end_cooldowns(&mut self, task: &Task) {
        let runners = self.runners_for(task).into_iter();
        let resting = runners.flat_map(|runner| self.rows.cooldowns_of(&runner.name, &runner.model));
        for cooldown in resting.cloned().collect::<Vec<Cooldown>>() {
            self.put(Row::Cooldown(Cooldown { until: self.now.steady, ..cooldown }));
            self.review.request();
        }
    }
}
