//! Going through the queue, oldest first: starting what may start, and labelling what may not.

use std::collections::BTreeMap;
use std::ops::Bound;

use super::Machine;
use super::authors::not_allowed;
use super::fleet::claim_hold;
use super::rows::Place;
use crate::core::{
    CounterName, Event, Gate, HOUR, Hold, Millis, NoticeKind, Queued, Row, Run, SECOND, State, Steady, Task,
    TaskId,
};
use crate::limits::MAX_REQUESTS_IN_A_RUN;

/// A wait shorter than this is not worth a write.
const LABEL_AFTER: Millis = SECOND;
/// While slots keep coming free, the label of a task that lacks one would be overwritten in a moment, and would delay the
/// claims. It is put off for this long at most.
const LABEL_IN_MOVING_QUEUE_AFTER: Millis = 10 * SECOND;
const MAX_REVIEWED_PER_STEP: usize = 300;

/// When the queue is reviewed. Filling a free slot cannot wait, and goes only as far as it must. The labels that say
/// why tasks wait can, so a long queue is walked to its end less often and no transition grows with it.
#[derive(Debug, Default)]
pub(super) struct Review {
    requested: bool,
    pub due_at: Option<Steady>,
    last_admission_at: Option<Steady>,
    /// By thread: how many requests the next run takes, after a larger one was refused.
    pub batch_limits: BTreeMap<TaskId, usize>,
}

impl Review {
    pub fn request(&mut self) {
        self.requested = true;
    }

    fn due_by(&mut self, at: Steady) {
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
        let (mut after, mut reviewed): (Bound<Place>, usize) = (Bound::Unbounded, 0);
        while let Some(place) = self.rows.queue.range((after.as_ref(), Bound::Unbounded)).next().cloned() {
            reviewed += 1;
            if !to_the_end && (reviewed > MAX_REVIEWED_PER_STEP || self.is_saturated()) {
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
        if task.state() == State::Held && self.pause_over(&task).is_none() {
            // It has been moved out of the paused thread.
            self.fire(&mut task, Event::Resumed);
        }
        // A label that said so would be overwritten in a moment.
        let Some(queued) = task.phase().queued().filter(|_| !self.is_mid_sweep(&task.source)).cloned() else {
            return;
        };
        let now = self.now.steady;
        let ready_at = self.ready_at(&task);
        if ready_at > now {
            self.review.due_by(ready_at);
            return self.label(&task, None);
        }
        if claim_hold(self, &task, now).is_some() {
            return self.label(&task, None);
        }
        if let Some(hold) = not_allowed(self, &task, now) {
            return self.refuse(task, queued, hold);
        }
        if let Some(until) = queued.claimed_elsewhere_until.filter(|&until| until > now) {
            return self.review.due_by(until);
        }
        if self.is_out_of_attempts(&task) {
            return self.fire(&mut task, Event::OutOfAttempts);
        }
        let notify_only = self.policy.watcher(&task.watcher).is_some_and(|policy| policy.notify_only);
        if notify_only && !queued.is_announced && queued.condition.is_none() {
            self.fire(&mut task, Event::Updated(Queued { is_announced: true, ..queued }));
            self.notify(NoticeKind::NeedsYou, &task.party(), None);
        }

        let mut hold = self.first_hold(&task, now);
        if hold.as_ref().is_some_and(|hold| hold.gate == Gate::WakeBudget) {
            self.pause_over_budget(&task);
            hold = self.first_hold(&task, now);
        }
        if hold.is_none()
            && let Some(probe) = self.better_probe(&task)
        {
            self.admit_with_batch(probe);
            hold = self.first_hold(&task, now);
        }
        match hold {
            Some(hold) => self.keep_waiting(task, hold, ready_at),
            None => self.admit_with_batch(task),
        }
    }

    pub(super) fn is_out_of_attempts(&self, task: &Task) -> bool {
        task.attempts.count >= self.rules(task).attempts_allowed(task.attempts.cut_off.is_some())
    }

    fn keep_waiting(&mut self, mut task: Task, hold: Hold, ready_at: Steady) {
        if let Some(clears_at) = hold.clears_at {
            self.review.due_by(clears_at);
        }
        if let Some(at) = self.next_stall(self.now.steady)
            && matches!(hold.gate, Gate::MaxConcurrent | Gate::RunnerCooldown | Gate::FolderBusy)
        {
            self.review.due_by(at);
        }
        let is_news = match hold.gate {
            Gate::RunsPerHour => self.first_time_in(HOUR, CounterName::HourlyBudgetNotice),
            Gate::DailyCost => {
                self.first_time_in(self.end_of_day() - self.now.steady, CounterName::DailyCostNotice)
            }
            _ => false,
        };
        if is_news {
            self.notify(NoticeKind::BudgetExhausted, &task.party(), None);
        }
        let moved_at = self.review.last_admission_at.filter(|_| hold.gate == Gate::MaxConcurrent);
        let label_at = moved_at.map_or(ready_at, |at| at.max(ready_at)) + LABEL_AFTER;
        let label_at = label_at.min(ready_at + LABEL_IN_MOVING_QUEUE_AFTER);
        if label_at > self.now.steady && !self.shows(&task).is_some_and(|(status, _)| status.is_open()) {
            self.review.due_by(label_at);
        } else {
            self.label(&task, Some(hold.reason).filter(|_| hold.gate != Gate::Elsewhere));
        }
        if task.state() == State::Waiting && self.pause_over(&task).is_some() {
            self.fire(&mut task, Event::Paused);
        }
    }

    /// Of the requests that share a run, the newest leads the batch and gets the reply.
    fn admit_with_batch(&mut self, oldest: Task) {
        if !oldest.ask.shares_run {
            return self.admit(oldest);
        }
        let is_alike = |task: &&Task| {
            task.state() == State::Waiting && task.ask.shares_run && task.watcher == oldest.watcher
        };
        let mut together: Vec<Task> = self.rows.open_in(&oldest.thread).filter(is_alike).cloned().collect();
        // One of them may go, so a failed write of another's is no reason for a second run.
        together.iter().for_each(|task| self.live(&task.id).trouble = None);
        together.retain(|task| self.first_hold(task, self.now.steady).is_none());
        together.truncate(self.review.batch_limits.remove(&oldest.thread).unwrap_or(MAX_REQUESTS_IN_A_RUN));
        // The run that was cut off may have had another leader. No copy may stay, or a lost session would come back.
        let cut_off =
            together.iter_mut().fold(None, |earlier, task| task.attempts.cut_off.take().or(earlier));
        let Some(mut leader) = together.pop() else { return };
        leader.attempts.cut_off = cut_off;
        for mut task in together {
            self.label(&task, Some("being answered together with a later request in this thread".into()));
            self.fire(&mut task, Event::Batched { leader: leader.id.clone() });
        }
        self.admit(leader);
    }

    fn admit(&mut self, mut task: Task) {
        let id = self.new_id();
        let Some(runner) = self.choose_runner(&task).cloned() else { return };
        let batched = Vec::from_iter(self.batch_of(&task).into_iter().map(|earlier| earlier.id));
        let run = Run {
            id,
            task: task.id.clone(),
            thread: task.thread.clone(),
            watcher: task.watcher.clone(),
            runner: runner.name,
            executor: runner.executor,
            model: runner.model,
            subscription: runner.subscription,
            attempt: task.attempts.count + 1,
            admitted_at: self.now.steady,
            woke_thread: !task.ask.is_explicit(),
            ended: None,
            title: task.ask.title.clone(),
            batched: Some(batched).filter(|batched| !batched.is_empty()),
            undelivered: None,
        };
        self.fire(&mut task, Event::Admitted(Box::new(run)));
    }

    pub(super) fn reserve(&mut self, task: &mut Task, run: Box<Run>) {
        task.runner.clone_from(&run.runner);
        task.attempts.count = run.attempt;
        self.review.last_admission_at = Some(self.now.steady);
        if task.peer.is_some() {
            self.begin_wake(task);
        }
        self.live(&task.id).run().streams =
            self.policy.watcher(&task.watcher).map(|policy| policy.stream_reply);
        self.charge(&run, task);
        self.probe_with(&run);
        self.put(Row::Run(run));
    }
}
