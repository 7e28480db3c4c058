//! What a run's progress and its end mean for its task.

use super::{Event, Machine, RETENTION};
use crate::core::{
    Ending, HOUR, Key, NoticeKind, Outcome, Party, Progress, Report, Row, Run, RunId, Session, State, Task,
    Verdict,
};

const FAILURES_WORTH_A_NOTICE: u64 = 3;

impl Machine {
    /// The task whose current run this is. An input that names any other run is dropped.
    pub(super) fn task_of(&self, run: RunId) -> Option<&Task> {
        self.rows.task(&self.rows.runs.get(&run)?.task).filter(|task| task.run == Some(run))
    }

    pub(super) fn run_of(&self, task: &Task) -> Option<Run> {
        self.rows.runs.get(&task.run?).map(|run| Run::clone(run))
    }

    fn live_run(&self, run: RunId) -> Option<(Task, Run)> {
        let task = self.task_of(run).filter(|task| task.state.has_process())?;
        Some((task.clone(), self.run_of(task)?))
    }

    pub(super) fn progressed(&mut self, run: RunId, progress: Progress) {
        let Some((task, run)) = self.live_run(run) else { return };
        if progress.text_version > 0 {
            self.runner_worked(&run);
        }
        self.note_progress(&task, progress);
        self.fire(task, Event::Alive);
    }

    pub(super) fn ended(&mut self, run: RunId, mut report: Report) {
        let Some((mut task, run)) = self.live_run(run) else { return };
        report.usage = self.book_usage(&run.runner, &report, task.ask.resumed().is_some());
        self.put(Row::Run(Box::new(Run { ended: Some((self.now.wall, report.clone())), ..run.clone() })));
        if report.usage.overage && self.first_time_in(5 * HOUR, &format!("overage:{}", run.runner)) {
            self.notify(NoticeKind::Overage, &Party::watcher(&run.watcher), None);
        }
        match &report.verdict {
            Verdict::Unavailable(outage) => self.cool_down(&run, outage.clone()),
            _ if report.worked => self.runner_worked(&run),
            _ => {}
        }

        let may_start_afresh = task.ask.resumed().is_some();
        let (cause, retry) = match &report.verdict {
            Verdict::Answered => return self.deliver(task, &run, &report, Ending::Done),
            Verdict::Cancelled => return self.deliver(task, &run, &report, Ending::cancelled()),
            Verdict::Failed { cause } => (cause.as_str(), false),
            Verdict::Lost => ("the run was lost", true),
            Verdict::SessionUnknown => ("the CLI could not find the session", may_start_afresh),
            Verdict::Unavailable(outage) => (outage.cause.as_str(), true),
        };
        // A lost run may have worked without a trace in its output, so it is never free.
        let is_free = retry && !report.worked && report.verdict != Verdict::Lost;
        if is_free {
            self.refund(&mut task);
        }
        task.ask.forgotten |= report.verdict == Verdict::SessionUnknown;

        let max_attempts = self.policy.watcher(&task.watcher).map_or(u32::MAX, |policy| policy.max_attempts);
        let source_counts = self.policy.watcher(&task.watcher).is_some_and(|policy| policy.counts_attempts);
        let ending = match task.ask.attempts {
            _ if task.state == State::Stopping => Ending::cancelled(),
            _ if task.peer.is_some() => return self.wake_failed(task, &run, &report, cause, is_free),
            _ if source_counts && matches!(report.verdict, Verdict::Unavailable(_)) => {
                Ending::Postponed(cause.to_owned())
            }
            _ if source_counts => Ending::Failed(cause.to_owned()),
            attempts if retry && attempts < max_attempts => return self.fire(task, Event::Interrupted),
            attempts if retry && attempts > 1 => {
                Ending::Failed(format!("gave up after {attempts} attempts: {cause}"))
            }
            _ => Ending::Failed(cause.to_owned()),
        };
        self.deliver(task, &run, &report, ending);
    }

    pub(super) fn deliver(&mut self, mut task: Task, run: &Run, report: &Report, ending: Ending) {
        self.count_failures(&task.watcher, &ending);
        if task.peer.is_some() && ending == Ending::Done {
            self.wake_answered(&task, report);
        }
        let session = run.executor.zip(report.session.clone());
        task.ask.reply_run.get_or_insert(run.id);
        task.outcome = Some(Outcome {
            ending,
            at: self.now.wall,
            text_in: report.has_text.then_some(run.id),
            session: session.map(|(executor, id)| Session { executor, id, model: run.model.clone() }),
        });
        self.fire(task, Event::Exited);
    }

    pub(super) fn count_failures(&mut self, watcher: &str, ending: &Ending) {
        let name = format!("failures:{watcher}");
        let before = self.counter(&name, self.now.steady);
        if *ending == Ending::Done && before > 0 {
            self.delete(Key::Counter(name));
        } else if matches!(ending, Ending::Failed(_)) && *ending != Ending::cancelled() {
            self.set_counter(name, before + 1, RETENTION);
            if before + 1 == FAILURES_WORTH_A_NOTICE {
                self.notify(NoticeKind::Failing, &Party::watcher(watcher), None);
            }
        }
    }

    /// Undoes an admission that started nothing.
    pub(super) fn cancel_admission(&mut self, task: &mut Task) {
        self.refund(task);
        if let Some(run) = task.run {
            self.delete(Key::Run(run));
        }
        // How the ask ends is then noted in the folder of a run that did start.
        task.run = self.live(&task.id).run_before.take().or(task.run);
    }
}
