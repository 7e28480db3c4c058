//! The fleet's gates. A transaction is made only for a task that passes them, and relies on the keys that they read.

use crate::core::machine::pauses::scopes;
use crate::core::{
    Claim, FleetKey, FleetValue, Gate, Hold, MINUTE, Machine, Millis, Reservation, RunId, Served, Stage,
    Steady, Task, TaskId,
};
use crate::limits::MAX_REQUESTS_IN_A_RUN;
use crate::util::timestamp::Timestamp;

/// How long a thread's own machine gets to show that it has seen a request. Its notes may not be syncing.
const HOME_SEES_IT_WITHIN: Millis = 5 * MINUTE;
/// And then to start it, which may take the end of a long run or of the hour's budget.
const HOME_STARTS_IT_WITHIN: Millis = 65 * MINUTE;
const MISSED_ITEMS_ARRIVE_WITHIN: Millis = 10 * MINUTE;

/// What a claim means for a task's current ask.
pub(super) enum ClaimState<'a> {
    Unread,
    Unreadable,
    Free,
    /// That machine is about to start it.
    Reserved(&'a str),
    Served(&'a Served),
}

impl Machine {
    pub(super) fn claim_state(&self, task: &Task, id: &TaskId) -> ClaimState<'_> {
        let (replica, key) = (&self.fleet.replica, FleetKey::Claim(id.clone()));
        let claim = match replica.value(&key) {
            _ if !replica.knows(&key) => return ClaimState::Unread,
            None => return ClaimState::Free,
            Some(FleetValue::Claim(claim)) => claim,
            Some(_) => return ClaimState::Unreadable,
        };
        let is_reserved = claim.reserved.is_some_and(|run| {
            // The claim can be read before the stream has brought its reservation.
            replica.reservation(&run).is_some() || replica.is_online(&claim.machine)
        });
        match &claim.served {
            Some(served) if !self.may_follow(task, claim, served) => ClaimState::Served(served),
            _ if is_reserved && claim.machine != self.me() => ClaimState::Reserved(&claim.machine),
            _ => ClaimState::Free,
        }
    }

    fn may_follow(&self, task: &Task, claim: &Claim, served: &Served) -> bool {
        let is_ours = served.run.is_some_and(|run| self.has_admitted(task, run));
        // A source that counts the attempts shows every machine the same, and the claim reads it once more.
        let is_for_the_source = self.rules(task).source_counts_attempts;
        // The status was cleared before the ask before last was claimed, and that machine's notes have synced only now.
        let has_served_it =
            |earlier: &Served| earlier.machine != served.machine && task.ask.order <= earlier.stamp;
        let is_owners_order = task.ask.is_explicit() || task.fleet().needs_claim;
        let is_late_copy = !is_owners_order && claim.earlier.as_ref().is_some_and(has_served_it);
        task.is_asked_after(served) && !is_late_copy
            || if served.ended_at.is_some() { is_for_the_source } else { is_ours }
    }

    pub(super) fn has_admitted(&self, task: &Task, run: RunId) -> bool {
        self.rows.has_run(run) || task.fleet().unstarted == Some(run)
    }

    pub(super) fn reservation_of(&self, served: &Served) -> Option<&Reservation> {
        self.fleet.replica.reservation(&served.run?)
    }

    /// Whether a run is under way for it, on a machine that is there.
    pub(super) fn is_running(&self, served: &Served) -> bool {
        served.ended_at.is_none()
            && self.fleet.replica.is_online(&served.machine)
            && self.reservation_of(served).is_some_and(|held| held.stage == Stage::Started)
    }

    fn elsewhere(&self, served: &Served) -> String {
        let name = &served.machine;
        match served.ended_at {
            Some(_) => format!("{name} has finished it, and its status has not synced to this machine yet"),
            None if self.fleet.replica.is_online(name) && self.reservation_of(served).is_none() => {
                format!("{name} began it, and has no record of that run; `retry` runs it again")
            }
            None if self.fleet.replica.is_online(name) => format!("{name} has claimed it, and is online"),
            None => format!(
                "{name} has claimed it, and {}; its run may still finish, and `retry` takes over",
                self.absence_of(name)
            ),
        }
    }

    pub(super) fn absence_of(&self, name: &str) -> String {
        let heard = self.last_heard(name).map(|at| format!("was last heard at {}", Timestamp::from(at)));
        heard.unwrap_or_else(|| "is away".into())
    }

    pub(super) fn no_fleet(&self) -> Option<Hold> {
        Some(Hold::new(Gate::NoFleet, self.fleet_trouble()?, None))
    }

    pub(super) fn hold_of_claim(&self, task: &Task, id: &TaskId) -> Option<Hold> {
        let (gate, reason) = match self.claim_state(task, id) {
            ClaimState::Free => return None,
            ClaimState::Unread => return asking(),
            ClaimState::Unreadable => (
                Gate::NoFleet,
                format!(
                    "its claim in etcd cannot be read; give every machine the same release, or delete claims/{id}"
                ),
            ),
            ClaimState::Reserved(name) => (Gate::Elsewhere, format!("{name} is about to start it")),
            ClaimState::Served(served) => (Gate::Elsewhere, self.elsewhere(served)),
        };
        Some(Hold::new(gate, reason, None))
    }

    /// An ask from before etcd lost its keys may have had a run of which nothing tells any more.
    pub(super) fn restored_hold(&self, task: &Task) -> Option<Hold> {
        let at = self.fleet_restored_at()?;
        let asked = task.ask.asked_at.max(Some(task.ask.order));
        // Nothing tells how old an item is, and a machine that was away gets the ones that it missed soon after its return.
        let has_items = self.rows.items_of(&task.id).next().is_some();
        let until = self
            .known_fleet()
            .filter(|_| has_items)
            .map_or(at, |known| known.since + MISSED_ITEMS_ARRIVE_WITHIN);
        // A message is this machine's alone, and a source that counts attempts shows every run itself.
        let is_known = task.peer.is_some() || self.rules(task).source_counts_attempts;
        (asked < Some(until) && !is_known && !task.fleet().is_wanted_here).then(|| {
            let reason = format!(
                "etcd was found restored or emptied at {}, and may have lost its claim; if no machine has run it, `retry` does",
                Timestamp::from(at)
            );
            Hold::new(Gate::FleetRestored, reason, None)
        })
    }

    /// Whether something besides its own claim must be read or written first.
    fn awaits_etcd(&self, task: &Task) -> bool {
        let replica = &self.fleet.replica;
        // Until the resumption is in etcd, the thread's wakes there would pause it again.
        let is_resuming = |scope| replica.pause(scope).is_some() && !self.rows.pauses.contains_key(scope);
        // A request that could share the run must not get one of its own.
        let may_share =
            |other: &Task| other.ask.shares_run && other.state().is_queued() && self.has_unread_claim(other);
        // Its row remembers only one run that never started.
        let is_giving_back = task.fleet().unstarted.is_some_and(|run| self.is_reserved(run));
        is_giving_back
            || !replica.knows(&FleetKey::Thread(task.thread.clone()))
            || scopes(&task.thread, &task.watcher).iter().any(is_resuming)
            || task.ask.shares_run
                && self.rows.open_in(&task.thread).take(MAX_REQUESTS_IN_A_RUN).any(may_share)
    }

    /// The other machine that has the thread's session and worktree, while it could run the task.
    pub(super) fn home_of(&self, task: &Task) -> Option<&str> {
        let home = self.fleet.replica.thread(&task.thread)?.home.as_deref()?;
        Some(home).filter(|home| *home != self.me() && self.can_serve(home, &task.watcher))
    }
}

pub(super) fn asking() -> Option<Hold> {
    Some(Hold::new(Gate::Starting, "etcd is being asked whether another machine has it", None))
}

/// While this holds a task, nothing is written to it either.
pub fn claim_hold(machine: &Machine, task: &Task, _: Steady) -> Option<Hold> {
    if !machine.is_in_fleet() || machine.is_dormant {
        return None;
    }
    (machine.no_fleet())
        .or_else(|| machine.owner_hold(&task.watcher))
        .or_else(|| machine.claims_of(task).iter().find_map(|id| machine.hold_of_claim(task, id)))
        .or_else(|| asking().filter(|_| machine.awaits_etcd(task)))
        .or_else(|| machine.restored_hold(task))
}

pub fn thread_hold(machine: &Machine, task: &Task, now: Steady) -> Option<Hold> {
    let replica = &machine.fleet.replica;
    let thread = replica.thread(&task.thread)?;
    let name = &thread.machine;
    match thread.run.filter(|run| task.phase().run() != Some(*run)) {
        Some(run) if name == machine.me() && replica.reservation(&run).is_some() => {
            return Some(Hold::new(
                Gate::ThreadBusy,
                "an earlier request in this thread is being answered",
                None,
            ));
        }
        Some(_) if name != machine.me() && replica.is_online(name) => {
            let reason = format!("{name} is answering an earlier request in this thread");
            return Some(Hold::new(Gate::Elsewhere, reason, None));
        }
        _ => {}
    }
    // No other machine has the text of a task that was opened with some.
    let is_only_here = task.fleet().is_wanted_here || machine.rows.items_of(&task.id).next().is_some();
    let home = machine.home_of(task).filter(|_| task.state().is_queued() && !is_only_here)?;
    let has_seen_it = replica.claim(&task.id).is_some_and(|claim| claim.is_waiting && claim.machine == home);
    let patience = if has_seen_it { HOME_STARTS_IT_WITHIN } else { HOME_SEES_IT_WITHIN };
    let until = task.current.since().max(task.ask.quiet_at) + patience;
    let reason = format!("it is left to {home}, which has this thread's session; `retry` runs it here");
    (until > now).then(|| Hold::new(Gate::Elsewhere, reason, Some(until)))
}
