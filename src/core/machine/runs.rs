//! What a run's progress and its end mean for its task.

use super::Machine;
use crate::core::{
    CallState, CounterName, Ending, Event, HOUR, Key, NoticeKind, Party, Progress, Report, Row, Run, RunId,
    Session, State, Task, Undelivered, Verdict, Wall,
};
use crate::limits::RETENTION;

const FAILURES_WORTH_A_NOTICE: u64 = 3;

impl Machine {
    /// The open task whose current run this is. An input that names any other run is dropped.
    pub(super) fn task_of(&self, run: RunId) -> Option<&Task> {
        self.rows.open_task(&self.rows.run(run)?.task).filter(|task| task.run() == Some(run))
    }

    pub(super) fn run_of(&self, task: &Task) -> Option<Run> {
        self.rows.run(task.run()?)
    }

    fn live_run(&self, run: RunId) -> Option<(Task, Run)> {
        let task = self.task_of(run).filter(|task| task.state().has_process())?;
        Some((task.clone(), self.run_of(task)?))
    }

    pub(super) fn progressed(&mut self, run: RunId, mut progress: Progress) {
        let Some((mut task, run)) = self.live_run(run) else { return };
        if progress.text_version > 0 {
            self.runner_worked(&run);
        }
        self.follow_questions(&task, run.id, &progress.questions);
        if progress.questions.iter().any(|question| question.state == CallState::Waiting) {
            progress.activity = "Waiting for your approval".into();
        }
        self.note_progress(&task, progress);
        if task.state() == State::Starting {
            self.fire(&mut task, Event::Alive);
        }
    }

    pub(super) fn ended(&mut self, run: RunId, at: Option<Wall>, mut report: Report) {
        let Some((mut task, run)) = self.live_run(run) else { return };
        let at = at.map_or(self.now.wall, |at| at.max(run.id.created_at()).min(self.now.wall));
        report.usage = self.book_usage(&run.runner, at, &report, task.resumed().is_some());
        self.put(Row::Run(Box::new(Run { ended: Some((at, report.clone())), ..run.clone() })));
        let overage = CounterName::OverageNotice { runner: run.runner.clone() };
        if report.usage.overage && self.first_time_in(5 * HOUR, overage) {
            self.notify(NoticeKind::Overage, &Party::watcher(&run.watcher), None);
        }
        // A query's batch and a peer's message have no block or issue that could show it.
        if matches!(report.verdict, Verdict::Unrecorded { .. }) && task.state() != State::Stopping {
            self.notify(NoticeKind::MayHaveAnswered, &task.party(), Some(&task.thread));
        }
        report.verdict = self.weigh(&task, &run, &report);
        // What was refused stays in the session, so no follow-up is to resume it.
        let session = report.session.clone().filter(|_| !matches!(report.verdict, Verdict::Rejected { .. }));
        let session = run.executor.zip(session);
        let session = session.map(|(executor, id)| Session { executor, id, model: run.model });
        self.fire(&mut task, Event::RunEnded { report, session });
    }

    pub(super) fn note_undelivered(&mut self, run: RunId, why: Undelivered) {
        if let Some(run) = self.rows.run(run) {
            self.put(Row::Run(Box::new(Run { undelivered: Some(why), ..run })));
        }
    }

    pub(super) fn count_ending(&mut self, watcher: &str, ending: &Ending) {
        let name = CounterName::Failures(watcher.to_owned());
        let before = self.counter(&name);
        if *ending == Ending::Done && before > 0 {
            self.delete(Key::Counter(name));
        } else if matches!(ending, Ending::Failed(_)) && *ending != Ending::cancelled() {
            self.set_counter(name, before + 1, RETENTION);
            if before + 1 == FAILURES_WORTH_A_NOTICE {
                self.notify(NoticeKind::Failing, &Party::watcher(watcher), None);
            }
        }
    }
}
