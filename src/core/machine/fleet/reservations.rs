//! Ending a run's reservation. Its claims are finished, kept for another attempt here, or given back.

use super::Change;
use crate::core::{
    FleetKey, FleetValue, HOUR, Machine, Reservation, RunId, SharedThread, SharedWakes, State, Subject,
    TaskId, Verdict, Wall,
};

#[derive(Clone, Copy)]
enum Fate {
    /// No model has worked on the ask, so any machine may run it.
    GivenBack,
    /// It may have been paid for and is not over, so only this machine goes on with it.
    Kept,
    Finished {
        at: Wall,
        stamp: Wall,
    },
}

impl Machine {
    pub(super) fn keys_of_reservation(&self, run: RunId) -> Vec<FleetKey> {
        let is_ours_to_end = |held: &&Reservation| held.machine == self.me() || self.is_abandoned(held);
        self.fleet.replica.reservation(&run).filter(is_ours_to_end).map(keys_of).unwrap_or_default()
    }

    /// Its machine is away, and has provably not started it.
    fn is_abandoned(&self, held: &Reservation) -> bool {
        !held.is_started && !self.fleet.replica.is_online(&held.machine)
    }

    pub(super) fn settle_reservation(&mut self, run: RunId) -> Option<Change> {
        let held = self.fleet.replica.reservation(&run)?;
        if held.machine != self.me() {
            let mut change = self.is_abandoned(held).then(|| self.end(run, held, Fate::GivenBack, true))?;
            change.rely_on(FleetKey::Online(held.machine.clone()));
            return Some(change);
        }
        let (task, row) = (self.rows.task(&held.task), self.rows.run(run));
        if task
            .as_ref()
            .is_some_and(|task| task.run() == Some(run) && task.state().holds_thread() && row.is_some())
        {
            return None;
        }
        let (Some(task), Some(row)) = (&task, row.filter(|_| held.is_started)) else {
            // Without a row, the store may be an older one that never knew of the run.
            let is_unstarted =
                !held.is_started || task.is_some_and(|task| task.fleet().unstarted == Some(run));
            return Some(self.end(
                run,
                held,
                if is_unstarted { Fate::GivenBack } else { Fate::Kept },
                is_unstarted,
            ));
        };
        let is_refunded = row.admitted_at + HOUR > self.now.steady
            && !self.rows.launches.contains_key(&(row.admitted_at, run));
        let is_free = row.ended.is_some_and(|(_, report)| !report.worked && report.verdict != Verdict::Lost);
        let has_run_on =
            !task.state().is_queued() && task.state() != State::Claiming && task.state() != State::Batched;
        let earlier = task.previous.as_deref().filter(|_| task.fleet().claimed.is_none());
        let ended = task.outcome().map(|outcome| (task.stamp, outcome)).filter(|_| has_run_on);
        let fate = match ended.or(earlier.map(|(stamp, outcome)| (*stamp, outcome))) {
            Some((stamp, outcome)) => Fate::Finished { at: outcome.at, stamp },
            None if is_free => Fate::GivenBack,
            None => Fate::Kept,
        };
        Some(self.end(run, held, fate, is_refunded))
    }

    /// Takes a reservation back before its run has started, on behalf of a task that is being cancelled.
    pub(super) fn revoke(&mut self, run: RunId, task: &TaskId) -> Option<Change> {
        let held = self.fleet.replica.reservation(&run)?.clone();
        let keys = [self.keys_of_task(task), keys_of(&held)].concat();
        // Until the task is looked at again, it follows the reservation's other claims too.
        if !keys.iter().all(|key| self.fleet.replica.knows(key)) {
            self.fleet.replica.follow(&Subject::Run(run), &keys);
            return Some(Change { reads: keys_of(&held), writes: Vec::new() });
        }
        Some(self.end(run, &held, Fate::GivenBack, true))
    }

    fn end(&self, run: RunId, held: &Reservation, fate: Fate, is_refunded: bool) -> Change {
        let (replica, mut change) = (&self.fleet.replica, Change::swapping(FleetKey::Run(run), None));
        for (id, before) in held.claims.iter().filter_map(|id| Some((id, replica.claim(id)?))) {
            let mut claim = before.clone();
            claim.reserved.take_if(|reserved| *reserved == run);
            // A machine that has taken over has moved this run to `earlier`.
            for served in [&mut claim.served, &mut claim.earlier] {
                match (fate, served.as_mut().filter(|served| served.run == Some(run))) {
                    (Fate::GivenBack, Some(_)) => *served = None,
                    (Fate::Finished { at, .. }, Some(served)) => served.ended_at = Some(at),
                    _ => {}
                }
            }
            claim.served = claim.served.or_else(|| claim.earlier.take());
            if let Fate::Finished { stamp, .. } = fate
                && claim.machine == held.machine
                && !claim.is_waiting
            {
                claim.stamp = claim.stamp.max(stamp);
            }
            if claim != *before {
                self.write_claim(&mut change, id, claim);
            }
        }
        if let Some(thread) = replica.thread(&held.thread).filter(|thread| thread.run == Some(run)) {
            let free = SharedThread { run: None, ..thread.clone() };
            change.swap(FleetKey::Thread(held.thread.clone()), Some(FleetValue::Thread(free)));
        }
        if is_refunded && replica.charge(&held.charge).is_some_and(|charge| charge.run == run) {
            change.swap(FleetKey::Charge(held.charge), None);
        }
        if let Some(wakes) = replica.wakes(&held.thread).filter(|_| is_refunded && held.woke_thread) {
            let fewer = SharedWakes { count: wakes.count.saturating_sub(1), ..wakes.clone() };
            change.swap(FleetKey::Wakes(held.thread.clone()), Some(FleetValue::Wakes(fewer)));
        }
        change
    }
}

fn keys_of(held: &Reservation) -> Vec<FleetKey> {
    let of_thread = [FleetKey::Thread(held.thread.clone()), FleetKey::Wakes(held.thread.clone())];
    held.claims.iter().cloned().map(FleetKey::Claim).chain(of_thread).collect()
}
