//! Where the rest of the machine meets the fleet: what a task remembers of its transitions, and what it may do yet.

use super::holds::Standing;
use crate::core::{
    Action, EndedAsk, Ending, Event, FleetState, Hold, Job, Machine, Observation, Order, Outcome, Served,
    State, Status, Subject, Task,
};

impl Machine {
    /// After the table has applied the event.
    pub(in crate::core::machine) fn note_for_fleet(
        &self,
        task: &mut Task,
        from: State,
        event: &Event,
        actions: &[Action],
    ) {
        if !self.is_in_fleet() {
            return;
        }
        let (to, stamp, asked_at) = (task.state(), task.stamp, task.ask.asked_at);
        let is_command = task.ask.command.is_some();
        let has_ended = to == State::Closed || *event == Event::Marked;
        if has_ended
            && let Some(stamp) = task.fleet_mut().claimed.take().filter(|_| *event != Event::Superseded)
        {
            task.note_ended(stamp, asked_at);
        }
        let fleet = task.fleet_mut();
        for action in actions {
            match action {
                Action::Unreserve(run) => fleet.unstarted = Some(*run),
                Action::BeginAsk(_) => {
                    *fleet =
                        FleetState { ended: fleet.ended, unstarted: fleet.unstarted, ..FleetState::default() }
                }
                _ => {}
            }
        }
        let has_run = from.has_process() || matches!(from, State::Handing | State::Handed | State::Parked);
        match event {
            Event::Superseded => (fleet.needs_claim, fleet.is_closed_elsewhere) = (false, true),
            Event::Commanded(..) | Event::Replied | Event::LeaderFinished(_) | Event::Inherited(_) => {
                fleet.needs_claim = false
            }
            Event::Adopted { .. } => {
                fleet.ended = (to == State::Closed).then_some(EndedAsk { stamp, asked_at })
            }
            Event::Retry => fleet.is_wanted_here = to == State::Waiting,
            _ if to != from && matches!(to, State::Delivering | State::Marking) => {
                fleet.needs_claim = !has_run && !is_command;
            }
            _ => {}
        }
    }

    /// Somebody else's final status shows on a queued task.
    pub(in crate::core::machine) fn note_closed_elsewhere(&self, task: &mut Task, observation: &Observation) {
        let since = observation.shown.since.unwrap_or_default();
        if !self.is_in_fleet() {
            return task.stamp = task.stamp.max(since);
        }
        // Our own stamp says only when we first saw it, and would make the next ask's statuses look old.
        task.stamp = since;
        // If an ask has crossed that status, the machine that wrote it knows.
        task.ask.asked_at = task.ask.asked_at.max(observation.asked_at);
        task.fleet_mut().is_closed_elsewhere = true;
        task.note_ended(since, observation.asked_at.max(task.ask.asked_at));
    }

    /// A cleared status can leave its stamp behind, which tells this ask from the one before.
    pub(in crate::core::machine) fn note_cleared(&self, task: &mut Task, observation: &Observation) {
        let shown = &observation.shown;
        if let Some(since) = shown.since.filter(|_| self.is_in_fleet() && shown.status == Status::None) {
            task.note_ended(since, observation.asked_at.max(task.ask.asked_at));
        }
    }

    /// Whether another machine has finished a queued task's ask. Any final status will then do to close it.
    pub(in crate::core::machine) fn is_finished_elsewhere(&self, task: &Task) -> bool {
        self.served_elsewhere(task).is_some_and(|served| served.ended_at.is_some())
    }

    /// Whether a late sync has brought back the block as Ask Agent left it, for an ask that is over.
    pub(in crate::core::machine) fn is_old_ask_back(&self, task: &Task, observation: &Observation) -> bool {
        let Observation { asked_at, shown, .. } = observation;
        self.is_in_fleet() && shown.since.is_none() && asked_at.is_some() && *asked_at <= task.ask.asked_at
    }

    /// Stop is for the machine that has the task. It stays on the block, so it can wait until that is known.
    pub(in crate::core::machine) fn is_left_to_another(&self, task: &Task) -> bool {
        self.is_in_fleet() && matches!(self.standing(task, &task.id), Standing::Unread | Standing::Served(_))
    }

    /// The claim that stands in the way of a queued task.
    pub(super) fn served_elsewhere(&self, task: &Task) -> Option<&Served> {
        let claims = (self.is_in_fleet() && task.state().is_queued()).then(|| self.claims_of(task))?;
        claims
            .iter()
            .find_map(|id| if let Standing::Served(it) = self.standing(task, id) { Some(it) } else { None })
    }

    /// Whether it only waits for a machine that is away, or for a status to sync.
    pub fn is_out_of_our_hands(&self, task: &Task) -> bool {
        self.served_elsewhere(task).is_some_and(|served| !self.is_running(served))
    }

    pub(in crate::core::machine) fn fleet_objection(&self, order: &Order) -> Option<String> {
        let (Order::Cancel(id) | Order::Retry(id)) = order else { return None };
        let served = self.served_elsewhere(self.rows.open_task(id)?)?;
        let name = &served.machine;
        match order {
            _ if self.is_running(served) => {
                Some(format!("{id} is running on {name}; cancel it there, or press Stop"))
            }
            Order::Cancel(_) if served.ended_at.is_some() => {
                Some(format!("{id} has finished already, on {name}"))
            }
            _ => None,
        }
    }

    /// The owner's `retry` or `cancel` is meant for whatever has been claimed so far.
    pub(in crate::core::machine) fn take_over(&self, task: &mut Task) {
        if !self.is_in_fleet() {
            return;
        }
        let now = self.now.wall;
        if task.is_closed() {
            // Other machines may have answered it again since this one last looked.
            task.stamp = task.stamp.max(now);
            let outcome = task.previous.take().map_or(Outcome::without_text(Ending::Done, now), |it| it.1);
            task.previous = Some((task.stamp, outcome).into());
            return task.note_ended(task.stamp, Some(now).max(task.ask.asked_at));
        }
        for id in self.claims_of(task) {
            if let Standing::Served(served) = self.standing(task, &id) {
                task.note_ended(served.stamp, served.asked_at);
            }
        }
        if let Some(at) = self.restored_hold(task).and(self.fleet_restored_at()) {
            task.note_ended(at, Some(at));
        }
    }

    /// Whether the fleet lets this write go ahead. If not, the claim that it needs is sought.
    pub(in crate::core::machine) fn may_write(&mut self, task: &Task, job: &Job) -> bool {
        let is_allowed = match job {
            _ if !self.is_in_fleet() => true,
            Job::Claim { run, .. } => self.is_reserved(*run) && !self.fleet.shown.contains(run),
            Job::Show { .. } if task.state().is_queued() => self.holds_claim(task, &task.id),
            // Its leader's claim covers it, once that is made.
            Job::Show { .. } if task.state() == State::Batched => task.fleet().claimed.is_some(),
            _ => !task.fleet().needs_claim,
        };
        if !is_allowed {
            self.fleet.due.insert(Subject::Task(task.id.clone()));
        }
        is_allowed
    }

    /// Why a task that is past the queue cannot get the claim that it needs.
    pub(in crate::core::machine) fn write_hold(&self, task: &Task) -> Option<Hold> {
        self.no_fleet()
            .filter(|_| self.is_in_fleet() && (task.state() == State::Claiming || task.fleet().needs_claim))
    }

    /// The source shows the claim. Whether the run must still be marked as started.
    pub(in crate::core::machine) fn awaits_start(&mut self, task: &Task) -> bool {
        let Some(run) = task.phase().run().filter(|_| self.is_in_fleet()) else { return false };
        if self.may_start(task, run) {
            self.fleet.shown.remove(&run);
            return false;
        }
        // After a break the source is asked again, since the request may have changed.
        if self.is_reserved(run) {
            self.fleet.shown.insert(run);
        }
        self.fleet.due.insert(Subject::Task(task.id.clone()));
        true
    }
}
