//! Starting from rows, from another program's state, or from run folders alone.

use super::{Import, ItemTasks, Machine, Orphan};
use crate::core::{
    Ask, Attempts, Baseline, Cursor, Date, Event, HOUR, Launch, MINUTE, Millis, NoticeKind, Party, Row, Run,
    Scan, State, Steady, Task, TaskId,
};

/// A task closed this shortly before the last commit may not have been read since its final status.
const RECHECK_CLOSED_WITHIN: Millis = MINUTE;
const MAX_RECHECKED: usize = 256;

impl Machine {
    /// Every effect follows from rows, so a restart only has to look at each unfinished task again.
    pub(super) fn recover(&mut self) {
        let last_commit = self.rows.anchor.as_ref().map_or(self.now.steady, |anchor| anchor.now.steady);
        let lately = Scan::Dated(Date::TaskClosed, last_commit - RECHECK_CLOSED_WITHIN..Steady::MAX);
        let recent = self.rows.closed_tasks(&lately).take(MAX_RECHECKED).map(|task| task.id);
        let unfinished = self.rows.open_tasks().map(|task| task.id.clone()).chain(recent);
        for id in Vec::from_iter(unfinished) {
            let Some(task) = self.task(&id) else { continue };
            self.state_changed(&task);
            if task.state() == State::Handing {
                self.live(&task.id).run().may_be_handed = task.run();
            }
        }
    }

    pub(super) fn import(&mut self, import: Import) {
        let now = self.now;
        let since = import.baselines.iter().map(|(watcher, since)| (watcher, *since, false));
        for (watcher, since, primed) in
            since.chain(import.cursors.iter().map(|(watcher, _)| (watcher, now.wall, true)))
        {
            let fingerprint = self.policy.watcher(watcher).and_then(|policy| policy.fingerprint());
            self.put(Row::Baseline(Baseline { watcher: watcher.clone(), fingerprint, since, primed }));
        }
        for (watcher, ids) in import.cursors {
            self.clear_cursor(&watcher);
            for id in ids {
                self.put(Row::Cursor(Cursor { watcher: watcher.clone(), id }));
            }
        }
        import.item_tasks.into_iter().for_each(|state| self.import_item_tasks(state));
        for at in import.launches.into_iter().filter(|&at| at > now.wall - HOUR) {
            let run = self.new_id();
            self.put(Row::Launch(Launch { at: now.to_steady(at.min(now.wall)), run, count: 1, peer: None }));
        }
    }

    /// The state may be from before the watcher took its items in batches, and would then run those again.
    fn import_item_tasks(&mut self, ItemTasks { watcher, since, history, pending }: ItemTasks) {
        let Some(policy) = self.policy.enabled_or_not(&watcher).cloned() else { return };
        let Some(source) = &policy.task_source else { return };
        let fingerprint = policy.fingerprint();
        self.put(Row::Baseline(Baseline { watcher: watcher.clone(), fingerprint, since, primed: true }));
        for id in history.into_iter().chain(pending.iter().map(|(id, _)| id.clone())) {
            self.put(Row::Cursor(Cursor { watcher: watcher.clone(), id }));
        }
        for (id, text) in pending {
            self.open_item(source, &watcher, TaskId::from(id), text);
        }
    }

    /// What was spent is unknown, so all of it was.
    pub(super) fn damaged(&mut self) {
        let run = self.new_id();
        self.put(Row::Launch(Launch::whole_hour(self.now.steady, run)));
        self.notify(NoticeKind::StoreDamaged, &Party::default(), None);
    }

    /// Gives a run that has no row one, so that its answer is delivered and not paid for again.
    pub(super) fn adopt(&mut self, mut orphan: Orphan) {
        let renames = self.rows.past_renames();
        renames.watcher(&mut orphan.address.party.watcher);
        renames.runner(&mut orphan.runner);
        // A restored backup can hold a row from before the run. That row is replaced, unless it has an answer
        // of its own still to deliver.
        let is_superseded = |task: &Task| {
            let may_hold_answer =
                task.state().has_process() || matches!(task.state(), State::Delivering | State::Parked);
            // A sweep may have seen the run's claim first, and taken it for another daemon's.
            let queued = task.phase().queued().filter(|_| task.last_run < Some(orphan.run));
            let is_its_claim = queued.is_some_and(|queued| queued.claimed_elsewhere_until.is_some());
            is_its_claim || task.stamp <= orphan.stamp && !may_hold_answer
        };
        if self.rows.has_run(orphan.run) || !self.rows.task(&orphan.task).as_deref().is_none_or(is_superseded)
        {
            return;
        }
        // The cursor is as far behind as the rest of the store, so it lacks the items that this run was given.
        if !self.rows.has_task(&orphan.task)
            && let Some(baseline) = self.rows.baselines.get(&orphan.address.party.watcher)
        {
            self.put(Row::Baseline(Baseline { primed: false, ..baseline.clone() }));
        }
        let blank = Task::new(orphan.task.clone(), orphan.address, self.now);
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
            title: None,
            ended: None,
            batched: None,
            undelivered: None,
        })));
        let Orphan { run, stamp, digest, asked_at, was_stopped, delivered, .. } = orphan;
        let mut task = Task {
            ask: Ask { order: stamp, digest, asked_at, session: orphan.resumed, ..Ask::default() },
            attempts: Attempts { count: orphan.attempt, claims: vec![stamp], ..Attempts::default() },
            last_run: Some(run),
            runner: orphan.runner,
            // A `running` from before the delivery may still show, and must be taken for ours.
            stamp: delivered.as_ref().map_or(stamp, |outcome| stamp.max(outcome.at)),
            ..blank
        };
        self.fire(&mut task, Event::Adopted { run, was_stopped, delivered });
    }
}
