//! The fleet's gates. A transaction is made only for a task that passes them, and relies on the keys that they read.

use std::collections::BTreeMap;

use crate::core::machine::pauses::scopes;
use crate::core::{
    FactKey, FleetKey, FleetValue, Gate, Hold, MINUTE, Machine, Millis, RunId, Served, Stage, Steady, Task,
    TaskId,
};
use crate::util::timestamp::Timestamp;

/// How long a thread's own machine gets to show that it has seen a request. Its notes may not be syncing.
const HOME_SEES_IT_WITHIN: Millis = 5 * MINUTE;
/// And then to start it, which may take the end of a long run or of the hour's budget.
const HOME_STARTS_IT_WITHIN: Millis = 65 * MINUTE;

/// What a claim means for a task's current ask.
pub(super) enum Standing<'a> {
    Unread,
    Unreadable,
    Free,
    /// That machine is about to start it.
    Reserved(&'a str),
    Served(&'a Served),
}

impl Machine {
    pub(super) fn standing(&self, task: &Task, id: &TaskId) -> Standing<'_> {
        let (replica, key) = (&self.fleet.replica, FleetKey::Claim(id.clone()));
        let claim = match replica.value(&key) {
            _ if !replica.knows(&key) => return Standing::Unread,
            None => return Standing::Free,
            Some(FleetValue::Claim(claim)) => claim,
            Some(_) => return Standing::Unreadable,
        };
        let is_reserved = claim.reserved.is_some_and(|run| {
            // The claim can be read before the stream has brought its reservation.
            replica.reservation(&run).is_some() || replica.is_online(&claim.machine)
        });
        match &claim.served {
            Some(served) if !self.may_follow(task, served) => Standing::Served(served),
            _ if is_reserved && claim.machine != self.me() => Standing::Reserved(&claim.machine),
            _ => Standing::Free,
        }
    }

    fn may_follow(&self, task: &Task, served: &Served) -> bool {
        let is_ours =
            served.machine == self.me() && served.run.is_some_and(|run| self.has_admitted(task, run));
        // A source that counts the attempts shows every machine the same, and the claim reads it once more.
        let is_for_the_source = self.rules(task).source_counts_attempts;
        task.is_asked_after(served) || if served.ended_at.is_some() { is_for_the_source } else { is_ours }
    }

    pub(super) fn has_admitted(&self, task: &Task, run: RunId) -> bool {
        self.rows.has_run(run) || task.fleet().unstarted == Some(run)
    }

    /// Whether a run is under way for it, on a machine that is there.
    pub(super) fn is_running(&self, served: &Served) -> bool {
        let replica = &self.fleet.replica;
        served.ended_at.is_none()
            && replica.is_online(&served.machine)
            && served
                .run
                .and_then(|run| replica.reservation(&run))
                .is_some_and(|held| held.stage == Stage::Started)
    }

    fn elsewhere(&self, served: &Served) -> String {
        let name = &served.machine;
        match served.ended_at {
            Some(_) => format!("{name} has finished it, and its status has not synced to this machine yet"),
            None if name == self.me() && !self.is_running(served) => {
                format!("{name} began it, and has no record of that run; `retry` runs it again")
            }
            None if self.fleet.replica.is_online(name) => format!("{name} has claimed it, and is online"),
            None => format!(
                "{name} has claimed it, and {}; its run may still finish, and `retry` takes over",
                self.absence_of(name)
            ),
        }
    }

    fn absence_of(&self, name: &str) -> String {
        let heard = self.last_heard(name).map(|at| format!("was last heard at {}", Timestamp::from(at)));
        heard.unwrap_or_else(|| "is away".into())
    }

    pub(super) fn no_fleet(&self) -> Option<Hold> {
        Some(Hold::new(Gate::NoFleet, self.fleet_trouble()?, None))
    }

    /// Of the watchers that only one machine may have, those that this one must leave alone.
    pub fn watchers_not_ours(&self) -> BTreeMap<String, Hold> {
        self.policy
            .watchers
            .iter()
            .filter_map(|it| Some((it.name.clone(), self.owner_hold(&it.name)?)))
            .collect()
    }

    fn owner_hold(&self, watcher: &str) -> Option<Hold> {
        self.policy.watcher(watcher).filter(|watcher| watcher.is_exclusive && self.is_in_fleet())?;
        if self.rows.facts.contains_key(&FactKey::OwnsWatcher(watcher.into())) {
            return None;
        }
        let Some(name) = self.fleet.replica.owner(watcher) else { return self.no_fleet().or_else(asking) };
        let there =
            if self.fleet.replica.is_online(name) { "is online".into() } else { self.absence_of(name) };
        let reason =
            format!("{watcher} belongs to {name}, which {there}; to move it, remove or disable it there");
        Some(Hold::new(Gate::Elsewhere, reason, None))
    }

    pub(super) fn standing_hold(&self, task: &Task, id: &TaskId) -> Option<Hold> {
        let (gate, reason) = match self.standing(task, id) {
            Standing::Free => return None,
            Standing::Unread => return asking(),
            Standing::Unreadable => (
                Gate::NoFleet,
                "its claim in etcd cannot be read; give every machine the same release".into(),
            ),
            Standing::Reserved(name) => (Gate::Elsewhere, format!("{name} is about to start it")),
            Standing::Served(served) => (Gate::Elsewhere, self.elsewhere(served)),
        };
        Some(Hold::new(gate, reason, None))
    }

    /// An ask from before etcd lost its keys may have had a run of which nothing tells any more.
    pub(super) fn restored_hold(&self, task: &Task) -> Option<Hold> {
        let at = self.fleet_restored_at()?;
        let asked =
            task.fleet().ended.map(|ended| ended.stamp).max(task.ask.asked_at).max(Some(task.ask.order));
        let is_alone = task.peer.is_some();
        (asked < Some(at) && !is_alone).then(|| {
            let reason = format!(
                "etcd was found restored or emptied at {}, and may have lost its claim; if no machine has run it, `retry` does",
                Timestamp::from(at)
            );
            Hold::new(Gate::FleetRestored, reason, None)
        })
    }

    /// The other machine that has the thread's session and worktree, while it could run the task.
    pub(super) fn home_of(&self, task: &Task) -> Option<&str> {
        let home = self.fleet.replica.thread(&task.thread)?.home.as_deref()?;
        Some(home).filter(|home| *home != self.me() && self.can_serve(home, &task.watcher))
    }
}

fn asking() -> Option<Hold> {
    Some(Hold::new(Gate::Starting, "etcd is being asked whether another machine has it", None))
}

/// While this holds a task, nothing is written to it either.
pub fn claim_hold(machine: &Machine, task: &Task, _: Steady) -> Option<Hold> {
    if !machine.is_in_fleet() || machine.is_dormant {
        return None;
    }
    let replica = &machine.fleet.replica;
    // Until the resumption is in etcd, the thread's wakes there would pause it again.
    let is_resuming = |scope| replica.pause(scope).is_some() && !machine.rows.pauses.contains_key(scope);
    let is_unsettled = !replica.knows(&FleetKey::Thread(task.thread.clone()))
        || scopes(&task.thread, &task.watcher).iter().any(is_resuming);
    (machine.no_fleet())
        .or_else(|| machine.owner_hold(&task.watcher))
        .or_else(|| machine.claims_of(task).iter().find_map(|id| machine.standing_hold(task, id)))
        .or_else(|| asking().filter(|_| is_unsettled))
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
