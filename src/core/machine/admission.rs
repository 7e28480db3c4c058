//! Going through the queue, oldest first: starting what may start, and labelling what may not.

use std::collections::BTreeMap;
use std::ops::Bound;

use super::gates::{self, Hold};
use super::rows::Place;
use super::{Event, Machine};
use crate::core::{Ending, HOUR, Millis, NoticeKind, Row, Run, SECOND, State, Task, TaskId};

/// A wait shorter than this is not worth a write.
const LABEL_AFTER: Millis = SECOND;
const MAX_LOOKED_AT_IN_PASSING: usize = 300;
const MAX_REQUESTS_IN_A_RUN: usize = 100;
const CLAIMS_REMEMBERED: usize = 8;

/// When the queue is looked at. Filling a free slot cannot wait, and looks only as far as it must. Labels
/// can, so a long queue is walked to its end less often and no transition grows with it.
#[derive(Debug, Default)]
pub(super) struct Review {
    requested: bool,
    pub due_at: Option<Millis>,
    /// By thread: how many requests the next run takes, after a larger one was refused.
    pub smaller_runs: BTreeMap<TaskId, usize>,
}

impl Review {
    pub fn request(&mut self) {
        self.requested = true;
    }

    fn due_by(&mut self, at: Millis) {
        self.due_at = Some(self.due_at.map_or(at, |due_at| due_at.min(at)));
    }
}

impl Machine {
    pub(super) fn review_queue(&mut self) {
        let now = self.now.steady;
        let to_the_end = self.review.due_at.take_if(|due_at| *due_at <= now).is_some();
        if !(to_the_end || self.review.requested) {
            return;
        }
        let (mut after, mut looked_at): (Bound<Place>, usize) = (Bound::Unbounded, 0);
        while let Some(place) = self.rows.queue.range((after.as_ref(), Bound::Unbounded)).next().cloned() {
            looked_at += 1;
            if !to_the_end && (looked_at > MAX_LOOKED_AT_IN_PASSING || self.is_saturated()) {
                let pause = Millis::try_from(self.rows.queue.len() / 4).unwrap_or(Millis::MAX);
                self.review.due_by(now + pause.min(10 * SECOND));
                break;
            }
            if let Some(task) = self.task(&place.1) {
                self.review_task(task);
            }
            after = Bound::Excluded(place);
        }
        self.review.requested = false;
    }

    fn review_task(&mut self, mut task: Task) {
        if task.state == State::Held && self.pause_over(&task).is_none() {
            // It has been moved out of the paused thread.
            let id = task.id.clone();
            self.fire(task, Event::Resumed);
            return self.task(&id).into_iter().for_each(|task| self.review_task(task));
        }
        let now = self.now.steady;
        let policy = self.policy.watcher(&task.watcher);
        let (max_attempts, notify_only) =
            policy.map_or((u32::MAX, false), |p| (p.max_attempts, p.notify_only));
        let ready_at = self.ready_at(&task);
        if ready_at > now {
            self.review.due_by(ready_at);
            return self.label(&task, None);
        }
        if let Some(until) = task.ask.foreign_until.filter(|&until| until > now) {
            return self.review.due_by(until);
        }
        if task.ask.attempts >= max_attempts {
            let cause = format!("gave up after {} attempts", task.ask.attempts);
            return self.end(task, Event::GaveUp, Ending::Failed(cause));
        }
        if notify_only && !task.ask.announced && task.ask.condition.is_none() {
            task.ask.announced = true;
            self.save(task.clone());
            self.notify(NoticeKind::NeedsYou, &task.party(), None);
        }

        let mut hold = self.first_hold(&task, now);
        if hold.as_ref().is_some_and(|hold| hold.gate == gates::WAKE_BUDGET) {
            self.pause_over_budget(&task);
            hold = self.first_hold(&task, now);
        }
        match hold {
            Some(hold) => self.keep_waiting(task, hold, ready_at),
            None => self.admit_with_riders(task),
        }
    }

    fn keep_waiting(&mut self, task: Task, hold: Hold, ready_at: Millis) {
        if let Some(clears_at) = hold.clears_at {
            self.review.due_by(clears_at);
        }
        let is_news = match &*hold.gate {
            gates::RUNS_PER_HOUR => self.first_time_in(HOUR, "budget-exhausted"),
            gates::DAILY_COST => {
                self.first_time_in(self.end_of_day() - self.now.steady, "daily-cost-reached")
            }
            _ => false,
        };
        if is_news {
            self.notify(NoticeKind::BudgetExhausted, &task.party(), None);
        }
        let label_at = ready_at + LABEL_AFTER;
        if label_at > self.now.steady && !self.shows(&task).is_some_and(|(status, _)| status.is_open()) {
            self.review.due_by(label_at);
        } else {
            self.label(&task, Some(hold.reason));
        }
        if self.pause_over(&task).is_some() {
            self.fire(task, Event::Paused);
        }
    }

    /// Requests that share a run get it under the newest.
    fn admit_with_riders(&mut self, oldest: Task) {
        if !oldest.ask.shares_run {
            return self.admit(oldest);
        }
        let is_alike = |task: &&Task| {
            task.state == State::Waiting && task.ask.shares_run && task.watcher == oldest.watcher
        };
        let mut together: Vec<Task> = self.rows.open_in(&oldest.thread).filter(is_alike).cloned().collect();
        // One of them may go, so a failed write of another's is no reason for a second run.
        together.iter().for_each(|task| self.live(&task.id).trouble = None);
        together.retain(|task| self.first_hold(task, self.now.steady).is_none());
        together.truncate(self.review.smaller_runs.remove(&oldest.thread).unwrap_or(MAX_REQUESTS_IN_A_RUN));
        let Some(newest) = together.pop() else { return };
        for rider in together {
            self.label(&rider, Some("being answered together with a later request in this thread".into()));
            self.fire(rider, Event::Joined);
        }
        self.admit(newest);
    }

    fn admit(&mut self, mut task: Task) {
        let id = self.new_id();
        let Some(policy) = self.policy.watcher(&task.watcher).cloned() else { return };
        let Some(runner) = self.choose_runner(&task).cloned() else { return };
        task.runner.clone_from(&runner.name);
        if task.peer.is_some() {
            self.begin_wake(&mut task);
        }
        task.ask.attempts += 1;
        task.ask.foreign_until = None;
        self.live(&task.id).run_before = task.run.replace(id);
        self.restamp(&mut task);
        task.ask.claims.insert(0, task.stamp);
        task.ask.claims.truncate(CLAIMS_REMEMBERED);
        let run = Run {
            id,
            task: task.id.clone(),
            thread: task.thread.clone(),
            watcher: task.watcher.clone(),
            runner: runner.name,
            executor: runner.executor,
            model: runner.model,
            subscription: runner.subscription,
            attempt: task.ask.attempts,
            admitted_at: self.now.steady,
            woke_thread: !task.ask.by_owner,
            ended: None,
        };
        self.live(&task.id).streams = Some(policy.stream_reply);
        self.charge(&run, &task);
        self.probe_with(&run);
        self.put(Row::Run(Box::new(run)));
        self.fire(task, Event::Admitted);
    }
}
