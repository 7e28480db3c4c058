//! Winning the claim for a task that ends without a run, before anything is written to it.

use super::Change;
use super::holds::ClaimState;
use crate::core::{Claim, Ending, Event, Machine, Reservation, RunId, Served, Stage, State, Task, TaskId};

impl Machine {
    /// The task is cancelled or refused, which ends its ask for every machine.
    pub(super) fn claim_ending(&mut self, mut task: Task) -> Option<Change> {
        let is_this_ending = |served: &Served| served.stamp == task.stamp && served.run.is_none();
        let has_won = |id: &TaskId| {
            let served = self.fleet.replica.claim(id).and_then(|claim| claim.served.as_ref());
            self.holds_claim(&task, id) && served.is_some_and(is_this_ending)
        };
        let mut ids = self.claims_of(&task);
        if ids.iter().any(has_won) {
            self.note_claim_won(task);
            return None;
        }
        if let Some((run, held)) = self.run_to_revoke(&task) {
            return Some(self.give_back(run, held));
        }
        ids.retain(|id| matches!(self.claim_state(&task, id), ClaimState::Free));
        if ids.is_empty() {
            self.fire(&mut task, Event::Superseded);
            return None;
        }
        self.raise_stamp(&mut task, &ids);
        self.note_claimed(&mut task);
        let mut change = Change::default();
        ids.iter().for_each(|id| change.swap_claim(id, self.claim_as_served(&task, id, None)));
        Some(change)
    }

    /// Such an ending takes back the reservation of a run that has not started, whichever machine has that.
    pub(super) fn run_to_revoke(&self, task: &Task) -> Option<(RunId, &Reservation)> {
        let ids = (task.state() == State::Delivering).then(|| self.claims_of(task))?;
        let mut runs = ids.iter().filter_map(|id| self.fleet.replica.claim(id)?.reserved);
        // A task that has left its batch stays reserved, though the run starts for the others.
        let unstarted =
            |run| self.fleet.replica.reservation(&run).filter(|held| held.stage == Stage::Reserved);
        runs.find_map(|run| Some((run, unstarted(run)?)))
    }

    /// The status of a withdrawn task is to be cleared, or a final status corrected.
    pub(super) fn claim_status(&mut self, mut task: Task) -> Option<Change> {
        let id = task.id.clone();
        if self.holds_claim(&task, &id) {
            self.note_claim_won(task);
            return None;
        }
        let is_ours_to_correct = |claim: &Claim| {
            let is_asked_again = claim.reserved.is_some() || claim.is_waiting && claim.machine != self.me();
            !is_asked_again && claim.served.as_ref().is_none_or(|served| served.machine == self.me())
        };
        let may_write = match self.fleet.replica.claim(&id) {
            Some(claim) if task.ending() != Some(&Ending::Withdrawn) => is_ours_to_correct(claim),
            _ => matches!(self.claim_state(&task, &id), ClaimState::Free),
        };
        if !may_write {
            self.fire(&mut task, Event::Superseded);
            return None;
        }
        self.raise_stamp(&mut task, std::slice::from_ref(&id));
        Some(Change::of_claim(&id, self.claim_as_ours(&task, &id)))
    }

    fn note_claim_won(&mut self, mut task: Task) {
        task.fleet_mut().needs_claim = false;
        self.save(&task);
        self.live(&task.id);
    }
}
