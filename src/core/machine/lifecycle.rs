//! Moving a task through the table, and what goes with entering a state.

use super::{Event, Machine, Transition, table};
use crate::core::{Address, Ask, Ending, Key, NoticeKind, Outcome, Party, Row, State, Task, TaskId};

impl Machine {
    pub(super) fn task(&self, id: &TaskId) -> Option<Task> {
        self.rows.task(id).cloned()
    }

    /// A task that has no row yet.
    pub(super) fn blank_task(&self, id: TaskId, Address { thread, source, party }: Address) -> Task {
        Task {
            id,
            thread,
            source,
            watcher: party.watcher,
            peer: party.peer,
            state: State::Closed,
            entered_at: self.now.steady,
            ask: Ask::default(),
            run: None,
            runner: String::new(),
            outcome: None,
            stamp: 0,
            previous: None,
        }
    }

    /// The same, for the owner and in a thread of its own.
    pub(super) fn lone_task(&self, id: TaskId, source: &str, watcher: &str) -> Task {
        self.blank_task(
            id.clone(),
            Address { thread: id, source: source.to_owned(), party: Party::watcher(watcher) },
        )
    }

    /// Saves changes that are no transition.
    pub(super) fn save(&mut self, task: Task) {
        if self.rows.task(&task.id) != Some(&task) {
            self.review.request();
            self.put(Row::Task(Box::new(task)));
        }
    }

    /// Saves `task` in the state that the table gives. If it gives none, nothing is saved.
    pub(super) fn fire(&mut self, mut task: Task, event: Event) {
        let from = task.state;
        let Some(to) = table::next(from, event) else { return };
        task.state = to;
        task.entered_at = self.now.steady;
        if matches!(to, State::Waiting | State::Marking) {
            self.restamp(&mut task);
        }
        if event == Event::Interrupted {
            // The next run reads the latest text, and so serves that ask too.
            task.ask.by_owner |= std::mem::take(&mut task.ask.again);
        }
        if !from.holds_thread()
            && event != Event::Inherited
            && matches!(to, State::Delivering | State::Marking)
        {
            // It carries nobody, so its thread's riders must not share its outcome.
            task.ask.shares_run = false;
        }
        self.step.transitions.push(Transition { task: task.id.clone(), from, event, to });
        self.save(task.clone());
        self.state_changed(&task);

        if from.holds_thread() && from != State::Marking {
            self.settle_riders(&task);
        }
        if to == State::Closed {
            self.make_room(&task);
        }
        if to == State::Parked {
            self.notify(NoticeKind::Parked, &task.party(), Some(&task.thread));
        }
    }

    pub(super) fn restamp(&self, task: &mut Task) {
        task.stamp = self.now.wall.max(task.stamp.saturating_add(1));
    }

    /// Ends the ask with no text to deliver.
    pub(super) fn end(&mut self, mut task: Task, event: Event, ending: Ending) {
        task.outcome = Some(Outcome { ending, at: self.now.wall, text_in: None, session: None });
        if event == Event::GaveUp && task.ask.reply_run.is_none() {
            task.ask.reply_run = Some(self.new_id());
        }
        self.fire(task, event);
    }

    /// Puts a new ask in place of the finished one.
    pub(super) fn begin_ask(&mut self, mut task: Task, event: Event, ask: Ask) {
        if let Some(outcome) = task.outcome.take().filter(|outcome| outcome.ending != Ending::Withdrawn) {
            task.previous = Some((task.stamp, outcome));
        }
        task.ask = ask;
        self.undos.forget(&task.id);
        self.fire(task, event);
    }

    /// The owner wants the same place answered again. The claim finds out what it says by now.
    pub(super) fn ask_again(&mut self, task: Task, event: Event) {
        let ask = Ask {
            order: self.now.wall,
            digest: task.ask.digest,
            asked_at: task.ask.asked_at,
            by_owner: true,
            hurried: true,
            runners: task.ask.runners.clone(),
            quiet_at: self.now.steady,
            ..Ask::default()
        };
        self.begin_ask(task, event, ask);
    }

    /// Riders share the outcome that their carrier shows; without one they wait again.
    fn settle_riders(&mut self, carrier: &Task) {
        if carrier.state.holds_thread() && carrier.state != State::Marking {
            return;
        }
        let answered = carrier.state == State::Marking
            || carrier.state == State::Closed
                && carrier.outcome.as_ref().is_some_and(|o| o.ending == Ending::Done);
        for mut rider in self.riders_of(carrier) {
            if answered {
                rider.outcome = carrier.outcome.clone().map(|outcome| Outcome { text_in: None, ..outcome });
                rider.ask.reply_run = carrier.ask.reply_run;
            }
            self.fire(rider, if answered { Event::Replied } else { Event::Released });
        }
    }

    /// The carrier's place is gone, so its answer goes to the newest rider, and is not paid for again.
    pub(super) fn bequeath(&mut self, carrier: Task) {
        if let Some(heir) = self.riders_of(&carrier).pop() {
            self.pass_answer(carrier, heir);
        }
    }

    /// The parked task that has the answer which this one passed on.
    pub(super) fn parked_heir_of(&self, task: &Task) -> Option<Task> {
        let run = task.run.filter(|_| task.outcome.as_ref().is_some_and(|o| o.ending == Ending::Done))?;
        let has_it = |other: &&Task| other.outcome.as_ref().is_some_and(|o| o.text_in == Some(run));
        self.rows.open_in(&task.thread).filter(|other| other.state == State::Parked).find(has_it).cloned()
    }

    pub(super) fn pass_answer(&mut self, mut carrier: Task, mut heir: Task) {
        (heir.run, heir.ask.reply_run, heir.outcome) =
            (carrier.run, carrier.ask.reply_run, carrier.outcome.clone());
        self.fire(heir, Event::Inherited);
        carrier.ask.shares_run = false;
        self.end(carrier, Event::Dismissed, Ending::Done);
    }

    pub(super) fn riders_of(&self, carrier: &Task) -> Vec<Task> {
        if !carrier.ask.shares_run {
            return Vec::new();
        }
        self.rows.open_in(&carrier.thread).filter(|task| task.state == State::Riding).cloned().collect()
    }

    /// Removes a closed task's rows.
    pub(super) fn forget(&mut self, id: &TaskId) {
        let items: Vec<u32> = self.rows.items_of(id).map(|(position, _)| position).collect();
        for position in items {
            self.delete(Key::BatchItem(id.clone(), position));
        }
        self.delete(Key::Task(id.clone()));
        self.live.remove(id);
        self.undos.forget(id);
    }
}
