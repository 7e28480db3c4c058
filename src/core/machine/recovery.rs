//! Starting from rows, from another program's state, or from run folders alone.

use std::cmp::Reverse;

use super::{Event, Import, Machine, Orphan};
use crate::core::{
    Ask, Baseline, Cursor, HOUR, Launch, MINUTE, Millis, NoticeKind, Party, Row, Run, State, Task,
};

/// A task closed this shortly before the last commit may not have had its last look.
const LAST_LOOK_WITHIN: Millis = MINUTE;
const MAX_LAST_LOOKS: usize = 256;

impl Machine {
    /// Every effect follows from rows, so a restart only has to look at each unfinished task again.
    pub(super) fn recover(&mut self) {
        let last_commit = self.rows.anchor.as_ref().map_or(self.now.steady, |anchor| anchor.now.steady);
        let is_recent =
            |task: &&Task| task.state == State::Closed && task.entered_at + LAST_LOOK_WITHIN > last_commit;
        let mut recent: Vec<&Task> = self.rows.tasks.values().map(Box::as_ref).filter(is_recent).collect();
        recent.sort_unstable_by_key(|task| Reverse(task.entered_at));
        let unfinished = self.rows.open_tasks().chain(recent.into_iter().take(MAX_LAST_LOOKS));
        for task in unfinished.cloned().collect::<Vec<Task>>() {
            self.state_changed(&task);
            self.live(&task.id).may_be_handed = task.run.filter(|_| task.state == State::Handing);
        }
    }

    pub(super) fn import(&mut self, import: Import) {
        let now = self.now;
        let since = import.baselines.iter().map(|(watcher, since)| (watcher, *since, false));
        for (watcher, since, primed) in
            since.chain(import.cursors.iter().map(|(watcher, _)| (watcher, now.wall, true)))
        {
            let fingerprint = self.policy.watcher(watcher).and_then(|policy| policy.fingerprint);
            self.put(Row::Baseline(Baseline { watcher: watcher.clone(), fingerprint, since, primed }));
        }
        for (watcher, ids) in import.cursors {
            self.clear_cursor(&watcher);
            for id in ids {
                self.put(Row::Cursor(Cursor { watcher: watcher.clone(), id }));
            }
        }
        for at in import.launches.into_iter().filter(|&at| at > now.wall - HOUR) {
            let run = self.new_id();
            self.put(Row::Launch(Launch { at: now.to_steady(at.min(now.wall)), run, count: 1, peer: None }));
        }
    }

    /// What was spent is unknown, so all of it was.
    pub(super) fn damaged(&mut self) {
        let run = self.new_id();
        self.put(Row::Launch(Launch::whole_hour(self.now.steady, run)));
        self.notify(NoticeKind::StoreDamaged, &Party::default(), None);
    }

    /// Gives a run that has no row one, so that its answer is delivered and not paid for again.
    pub(super) fn adopt(&mut self, orphan: Orphan) {
        // A restored backup can hold a row from before the run. That row is replaced, unless it has an answer
        // of its own still to deliver.
        let is_superseded = |task: &Task| {
            let may_hold_answer =
                task.state.has_process() || matches!(task.state, State::Delivering | State::Parked);
            task.stamp <= orphan.stamp && !may_hold_answer
        };
        if self.rows.runs.contains_key(&orphan.run) || !self.rows.task(&orphan.task).is_none_or(is_superseded)
        {
            return;
        }
        let blank = self.blank_task(orphan.task.clone(), orphan.address);
        self.put(Row::Run(Box::new(Run {
            id: orphan.run,
            task: orphan.task.clone(),
            thread: blank.thread.clone(),
            watcher: blank.watcher.clone(),
            runner: orphan.runner.clone(),
            executor: Some(orphan.executor),
            model: orphan.model,
            subscription: orphan.subscription,
            attempt: orphan.attempt,
            admitted_at: self.now.to_steady(orphan.stamp.min(self.now.wall)),
            woke_thread: false,
            ended: None,
        })));
        let ask = Ask {
            order: orphan.stamp,
            digest: orphan.digest,
            asked_at: orphan.asked_at,
            attempts: orphan.attempt,
            claims: vec![orphan.stamp],
            session: orphan.resumed,
            adopted: true,
            ..Ask::default()
        };
        let task = Task { run: Some(orphan.run), runner: orphan.runner, stamp: orphan.stamp, ask, ..blank };
        match orphan.delivered {
            // Its `running` may still show, and must be taken for ours.
            Some(outcome) => {
                self.save(Task { stamp: task.stamp.max(outcome.at), outcome: Some(outcome), ..task })
            }
            None => {
                let id = task.id.clone();
                self.fire(task, Event::Adopted);
                if let Some(task) = self.task(&id).filter(|_| orphan.was_stopped) {
                    self.fire(task, Event::StopAsked);
                }
            }
        }
    }
}
