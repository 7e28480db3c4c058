//! Ending a run's reservation. Its claims are finished, kept for another attempt here, or given back.

use super::Change;
use crate::core::{
    Ending, FleetKey, FleetValue, HOUR, Machine, Outcome, Reservation, RunId, SharedThread, SharedWakes,
    Stage, Task, TaskId, Verdict, Wall,
};

/// What becomes of one claim.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Settlement {
    /// No model has worked on the ask, so any machine may run it.
    GivenBack,
    /// It may have been paid for and is not over, so only this machine goes on with it.
    Kept,
    /// This store knows nothing of the run, so only the owner can say.
    Unknown,
    Finished {
        at: Wall,
        stamp: Wall,
    },
}

impl Machine {
    pub(super) fn keys_of_reservation(&self, run: RunId) -> Vec<FleetKey> {
        let is_ours_to_end = |held: &&Reservation| self.is_own(run, held) || self.is_abandoned(held);
        self.fleet.replica.reservation(&run).filter(is_ours_to_end).map(keys_of).unwrap_or_default()
    }

    /// This machine may have had another name then.
    fn is_own(&self, run: RunId, held: &Reservation) -> bool {
        held.machine == self.me() || self.rows.has_run(run)
    }

    /// Its machine is away, and has provably not started it.
    fn is_abandoned(&self, held: &Reservation) -> bool {
        held.stage == Stage::Reserved && !self.fleet.replica.is_online(&held.machine)
    }

    pub(super) fn settle_reservation(&self, run: RunId) -> Option<Change> {
        let held = self.fleet.replica.reservation(&run)?;
        if !self.is_own(run, held) {
            let mut change = self.is_abandoned(held).then(|| self.give_back(run, held))?;
            change.rely_on(FleetKey::Online(held.machine.clone()));
            return Some(change);
        }
        let (leader, row) = (self.rows.task(&held.task), self.rows.run(run));
        let has_thread = |task: &Task| task.run() == Some(run) && task.state().holds_thread();
        if row.is_some() && leader.as_deref().is_some_and(has_thread) && held.stage != Stage::Ended {
            return None;
        }
        if held.stage == Stage::Reserved
            || leader.as_ref().is_some_and(|task| task.fleet().unstarted == Some(run))
        {
            return Some(self.give_back(run, held));
        }
        let Some(row) = row else { return Some(self.end(run, held, |_| Settlement::Unknown, false)) };
        let is_refunded = row.admitted_at + HOUR > self.now.steady
            && !self.rows.launches.contains_key(&(row.admitted_at, run));
        let is_free = row.ended.is_some_and(|(_, report)| !report.worked && report.verdict != Verdict::Lost);
        // An item's claim has no task of its own.
        let settlement = |id: &TaskId| {
            self.rows
                .task(id)
                .or(leader.clone())
                .map_or(Settlement::Unknown, |task| settlement_of(&task, is_free))
        };
        let is_unchanged =
            held.stage == Stage::Ended && held.claims.iter().all(|id| settlement(id) == Settlement::Kept);
        (!is_unchanged).then(|| self.end(run, held, settlement, is_refunded && held.stage != Stage::Ended))
    }

    /// For a run that has not started.
    pub(super) fn give_back(&self, run: RunId, held: &Reservation) -> Change {
        self.end(run, held, |_| Settlement::GivenBack, true)
    }

    fn end(
        &self,
        run: RunId,
        held: &Reservation,
        settlement: impl Fn(&TaskId) -> Settlement,
        is_refunded: bool,
    ) -> Change {
        let replica = &self.fleet.replica;
        let claims =
            Vec::from_iter(held.claims.iter().filter(|id| settlement(id) == Settlement::Kept).cloned());
        let rest = (!claims.is_empty()).then(|| Reservation { claims, stage: Stage::Ended, ..held.clone() });
        let mut change = Change::swapping(FleetKey::Run(run), rest.map(FleetValue::Run));
        for (id, before) in held.claims.iter().filter_map(|id| Some((id, replica.claim(id)?))) {
            let (mut claim, settlement) = (before.clone(), settlement(id));
            claim.given_back = claim.reserved.take_if(|reserved| *reserved == run).or(claim.given_back);
            // A machine that has taken over has moved this run to `earlier`.
            for served in [&mut claim.served, &mut claim.earlier] {
                match (settlement, served.as_mut().filter(|served| served.run == Some(run))) {
                    (Settlement::GivenBack, Some(_)) => *served = None,
                    (Settlement::Finished { at, .. }, Some(served)) => served.ended_at = Some(at),
                    _ => {}
                }
            }
            claim.served = claim.served.or_else(|| claim.earlier.take());
            if let Settlement::Finished { stamp, .. } = settlement
                && claim.machine == held.machine
                && !claim.is_waiting
                && claim
                    .served
                    .as_ref()
                    .is_some_and(|served| served.run == Some(run) && served.stamp == claim.stamp)
            {
                claim.stamp = claim.stamp.max(stamp);
            }
            if claim != *before {
                change.swap_claim(id, claim);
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

/// `is_free` says that no model has worked in the run. The task may have been asked for again since.
fn settlement_of(task: &Task, is_free: bool) -> Settlement {
    let has_ended =
        |outcome: &&Outcome| !(task.fleet().needs_claim || is_free && outcome.ending == Ending::Withdrawn);
    let earlier = task.previous.as_deref().filter(|_| task.fleet().claimed.is_none() && !task.is_closed());
    match (task.outcome().filter(has_ended), earlier) {
        (Some(outcome), _) => Settlement::Finished { at: outcome.at, stamp: task.stamp },
        (None, Some((stamp, outcome))) => Settlement::Finished { at: outcome.at, stamp: *stamp },
        (None, None) if is_free => Settlement::GivenBack,
        (None, None) => Settlement::Kept,
    }
}

pub(super) fn keys_of(held: &Reservation) -> Vec<FleetKey> {
    let of_thread = [FleetKey::Thread(held.thread.clone()), FleetKey::Wakes(held.thread.clone())];
    held.claims.iter().cloned().map(FleetKey::Claim).chain(of_thread).collect()
}
