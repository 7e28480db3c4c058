//! Where the rest of the machine meets the fleet: what a task remembers of its transitions, and what it may do yet.

use super::holds::ClaimState;
use crate::core::{
    Action, EndedAsk, Ending, Event, FleetState, Hold, Job, Machine, Observation, Order, Outcome, RunId,
    Served, State, Status, Subject, Task, TaskId,
};

pub enum AbandonedRun {
    NeverStarted,
    /// By the owner's `retry`. It may still finish.
    TakenOver,
}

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
            return task.fleet = None;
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
            Event::Superseded => {
                (fleet.needs_claim, fleet.is_closed_elsewhere) = (false, to == State::Closed)
            }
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
        let served = self.fleet.replica.claim(&task.id).and_then(|claim| claim.served.as_ref());
        let is_anothers = self.has_unread_claim(task) || served.is_some_and(|it| it.machine != self.me());
        // Our own stamp says only when we first saw it, and would make that machine's next statuses look old.
        task.stamp = if is_anothers { since } else { task.stamp.max(since) };
        if !self.is_in_fleet() {
            return;
        }
        // If an ask has crossed that status, the machine that wrote it knows.
        task.ask.asked_at = task.ask.asked_at.max(observation.asked_at);
        // This machine may have missed the last edit, and undo must not make that look like a new request.
        let digest = self.served_elsewhere(task).and_then(|it| u64::from_str_radix(&it.digest, 16).ok());
        task.ask.digest = digest.unwrap_or(task.ask.digest);
        task.fleet_mut().is_closed_elsewhere = is_anothers;
        task.note_ended(since, task.ask.asked_at);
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

    pub(super) fn has_unread_claim(&self, task: &Task) -> bool {
        self.is_in_fleet()
            && matches!(self.claim_state(task, &task.id), ClaimState::Unread)
            && !task.is_batch_of_items()
    }

    /// Whether Stop on a queued task is this machine's to carry out. If the machine that has the task is away, it takes over.
    /// Stop stays on the block, so it can wait until the claim is known.
    pub(in crate::core::machine) fn takes_stop(&self, task: &mut Task, observation: &Observation) -> bool {
        // A Stop that was pressed on an earlier claim's status is not meant for this one.
        let is_stranded = |served: &Served| {
            served.ended_at.is_none()
                && !self.fleet.replica.is_online(&served.machine)
                && observation.shown.since >= Some(served.stamp)
        };
        match self.claim_state(task, &task.id) {
            _ if !self.is_in_fleet() => true,
            ClaimState::Served(served) if is_stranded(served) => {
                self.take_over(task);
                true
            }
            state => !matches!(state, ClaimState::Unread | ClaimState::Served(_)),
        }
    }

    /// The claim that stands in the way of a queued task. Of a batch's, one that is running comes first.
    pub(super) fn served_elsewhere(&self, task: &Task) -> Option<&Served> {
        let claims = (self.is_in_fleet() && task.state().is_queued()).then(|| self.claims_of(task))?;
        let served = claims.iter().filter_map(|id| {
            if let ClaimState::Served(it) = self.claim_state(task, id) { Some(it) } else { None }
        });
        served.min_by_key(|served| !self.is_running(served))
    }

    /// For a source that shows each run's start to all machines: what the fleet knows of a run that it shows no end of.
    pub fn abandoned_run(&self, id: &TaskId, run: RunId) -> Option<AbandonedRun> {
        let (task, claim) = (self.rows.open_task(id)?, self.fleet.replica.claim(id)?);
        let is_overruled = |served: &Served| {
            served.run == Some(run) && served.ended_at.is_none() && task.is_asked_after(served)
        };
        if claim.served.as_ref().is_some_and(is_overruled) {
            return Some(AbandonedRun::TakenOver);
        }
        (claim.given_back == Some(run) && self.speaks_for(&task.watcher))
            .then_some(AbandonedRun::NeverStarted)
    }

    /// Whether this machine is the one to write what any could, for a watcher whose source all of them read alike.
    pub fn speaks_for(&self, watcher: &str) -> bool {
        let first =
            self.fleet.replica.members().map(|(name, _)| name).find(|name| self.can_serve(name, watcher));
        !self.is_in_fleet() || first == Some(self.me())
    }

    /// Whether it only waits for a machine that is away, or for a status to sync.
    pub fn is_out_of_our_hands(&self, task: &Task) -> bool {
        self.served_elsewhere(task).is_some_and(|served| !self.is_running(served))
    }

    pub(in crate::core::machine) fn fleet_objection(&self, order: &Order) -> Option<String> {
        let (Order::Cancel(id) | Order::Retry(id)) = order else { return None };
        let task = self.rows.open_task(id).filter(|task| self.is_in_fleet() && task.state().is_queued())?;
        if let (Order::Retry(_), Some(trouble)) = (order, self.fleet_trouble()) {
            return Some(format!("{id} may be another machine's, and that cannot be checked now: {trouble}"));
        }
        let served = self.served_elsewhere(task)?;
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
            if let ClaimState::Served(served) = self.claim_state(task, &id) {
                task.note_ended(served.stamp, served.asked_at);
            }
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

    pub fn is_ending_unconfirmed(&self, id: &TaskId) -> bool {
        self.rows.open_task(id).is_some_and(|task| self.write_hold(task).is_some())
    }

    /// Why a task that is past the queue cannot get the claim that it needs.
    pub(in crate::core::machine) fn write_hold(&self, task: &Task) -> Option<Hold> {
        self.no_fleet()
            .filter(|_| self.is_in_fleet() && (task.state() == State::Claiming || task.fleet().needs_claim))
    }
}
