//! Putting events to the transition table, and carrying out the actions that it returns.

use std::borrow::Cow;

use super::{Effect, Machine, Transition};
use crate::core::{
    Action, Address, Attempts, Authors, Ending, Event, Key, NoticeKind, Outcome, Party, Phase, Priority, Row,
    Rules, State, Task, TaskId, Undelivered,
};

impl Machine {
    pub(super) fn task(&self, id: &TaskId) -> Option<Task> {
        self.rows.task(id).map(Cow::into_owned)
    }

    /// A new task of the owner's, in a thread of its own.
    pub(super) fn lone_task(&self, id: TaskId, source: &str, watcher: &str) -> Task {
        let address =
            Address { thread: id.clone(), source: source.to_owned(), party: Party::watcher(watcher) };
        Task::new(id, address, self.now)
    }

    pub(super) fn rules(&self, task: &Task) -> Rules {
        self.policy.enabled_or_not(&task.watcher).map_or(Rules::without_limits(self.now), |policy| Rules {
            now: self.now,
            max_attempts: policy.max_attempts,
            source_counts_attempts: policy.counts_attempts,
        })
    }

    pub(super) fn save(&mut self, task: &Task) {
        if self.rows.task(&task.id).as_deref() != Some(task) {
            self.review.request();
            self.live.entry(task.id.clone()).and_modify(|live| live.changed_in = self.tick);
            self.put(Row::Task(Box::new(task.clone())));
        }
    }

    /// Applies the event and saves the task. If the table ignores the event, nothing is saved.
    pub(super) fn fire(&mut self, task: &mut Task, event: Event) {
        let (from, run) = (task.state(), task.phase().run());
        let is_deleted = event == Event::TargetDeleted;
        let applied = task.apply(&event, &self.rules(task));
        if let Ok(actions) = &applied {
            self.note_for_fleet(task, from, &event, actions);
        }
        let result = applied.clone().map(|actions| (task.state(), actions));
        self.step.transitions.push(Transition { task: task.id.clone(), from, event, result });
        let Ok(actions) = applied else { return };

        for action in actions {
            self.carry_out(task, action);
        }
        if task.state() == State::Delivering && task.attempts.reply_key.is_none() {
            task.attempts.reply_key =
                Some(run.filter(|_| from.has_process()).unwrap_or_else(|| self.new_id()));
        }
        self.save(task);
        if task.state() != from {
            self.state_changed(task);
            if from.holds_thread() {
                self.settle_batch(task);
            }
            if task.is_closed() {
                self.make_room(task);
                self.release_item(task, is_deleted);
                self.drop_text_of_batch(task);
            }
        }
    }

    fn carry_out(&mut self, task: &mut Task, action: Action) {
        match action {
            Action::BeginAsk(ask) => {
                (task.ask, task.attempts) = (ask, Attempts::default());
                self.undos.forget(&task.id);
            }
            Action::MakeExplicit => task.ask.priority = task.ask.priority.max(Priority::Explicit),
            Action::Hurry => {
                task.ask.quiet_at = task.ask.quiet_at.min(self.now.steady);
                (task.ask.priority, task.ask.shares_run, task.attempts.backoff) =
                    (Priority::Immediate, false, None);
            }
            Action::AcceptAuthors => task.ask.authors.iter_mut().for_each(Authors::accept),
            Action::Reserve(run) => self.reserve(task, run),
            Action::Unreserve(run) => {
                self.refund(task, run);
                self.delete(Key::Run(run));
            }
            Action::Refund(run) => self.refund(task, run),
            Action::LimitBatch(size) => _ = self.review.batch_limits.insert(task.thread.clone(), size),
            Action::ForgetSession => self.forget_session(task),
            Action::ResumeSession(session) => self.resume_session(task, session),
            Action::ContinueConversation(session) => self.continue_conversation(task, session),
            Action::BackOff(cause) => self.back_off(task, cause),
            Action::CountEnding(ending) => self.count_ending(&task.watcher, &ending),
            Action::PassAnswer(heir, outcome) => self.pass_answer(task, &heir, outcome),
            Action::NoteDeleted(run) => self.note_undelivered(run, Undelivered::TargetDeleted),
            Action::DiscardAnswer(run) => {
                self.note_undelivered(run, Undelivered::Discarded);
                self.step
                    .effects
                    .extend(task.delivered_outcome().map(|outcome| Effect::Discard { run, outcome }));
            }
            Action::NotifyParked => self.notify(NoticeKind::Parked, &task.party(), Some(&task.thread)),
        }
    }

    /// The requests that the leader's run answers too, oldest first.
    pub(super) fn batch_of(&self, leader: &Task) -> Vec<Task> {
        if !leader.ask.shares_run {
            return Vec::new();
        }
        let follows =
            |task: &&Task| matches!(task.phase(), Phase::Batched { leader: id } if *id == leader.id);
        self.rows.open_in(&leader.thread).filter(follows).cloned().collect()
    }

    /// A batch shares the outcome that its leader shows. If the leader stops short of that, the rest wait again.
    fn settle_batch(&mut self, leader: &Task) {
        let event = match leader.phase() {
            Phase::Marking(delivery) => Event::LeaderFinished(delivery.outcome.clone()),
            Phase::Closed(outcome) if outcome.ending == Ending::Done => {
                Event::LeaderFinished(outcome.clone())
            }
            phase if phase.state().holds_thread() => return,
            _ => Event::Released,
        };
        for mut task in self.batch_of(leader) {
            match event {
                // The session has worked on all of them, and any of them may run next.
                Event::Released => {
                    task.attempts.cut_off.clone_from(&leader.attempts.cut_off);
                    task.attempts.backoff.clone_from(&leader.attempts.backoff);
                }
                _ => task.attempts.reply_key = leader.attempts.reply_key,
            }
            self.fire(&mut task, event.clone());
        }
    }

    fn pass_answer(&mut self, from: &Task, heir: &TaskId, outcome: Outcome) {
        let Some(mut heir) = self.task(heir) else { return };
        (heir.last_run, heir.attempts.reply_key) = (from.last_run, from.attempts.reply_key);
        self.fire(&mut heir, Event::Inherited(outcome));
        for mut task in self.batch_of(from) {
            self.fire(&mut task, Event::Batched { leader: heir.id.clone() });
        }
    }

    /// The parked task that has the answer which this closed task passed on.
    pub(super) fn parked_heir_of(&self, task: &Task) -> Option<Task> {
        let run = task.run().filter(|_| task.ending() == Some(&Ending::Done))?;
        let has_answer = |other: &&Task| other.state() == State::Parked && other.text_in() == Some(run);
        self.rows.open_in(&task.thread).find(has_answer).cloned()
    }
}
