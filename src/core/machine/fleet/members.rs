//! The machines: what each says of itself, and what they have spent between them.

use super::Change;
use crate::core::{
    CounterName, DAY, FleetKey, FleetValue, HOUR, MINUTE, Machine, Member, Millis, Stage, Steady, Subject,
    TaskId, Wall, WatcherPolicy, day_of,
};
use crate::limits::RETENTION;

/// The lease shows who is there. This is for "last heard", and each one is a revision that etcd keeps.
const HEARTBEAT_EVERY: Millis = 5 * MINUTE;

/// One machine, as this one knows it.
pub struct FleetMachine<'a> {
    pub name: &'a str,
    pub is_online: bool,
    pub heard_at: Wall,
    pub runs: usize,
    pub watchers: &'a [String],
}

impl Machine {
    /// Those that have been heard within the time that claims are kept.
    pub fn fleet_machines(&self) -> impl Iterator<Item = FleetMachine<'_>> {
        let replica = &self.fleet.replica;
        let machines = replica.members().map(|(name, member)| FleetMachine {
            name,
            is_online: replica.is_online(name),
            heard_at: self.last_heard(name).unwrap_or(member.heard_at),
            runs: replica
                .reservations()
                .filter(|(_, held)| held.machine == name && held.stage != Stage::Ended)
                .count(),
            watchers: &member.watchers,
        });
        machines.filter(|machine| machine.heard_at + RETENTION > self.now.wall)
    }

    pub(super) fn last_heard(&self, name: &str) -> Option<Wall> {
        if self.fleet.replica.is_online(name) {
            return Some(self.now.wall);
        }
        let seen_going = self.fleet.away.get(name).and_then(|(_, at)| *at);
        self.fleet.replica.member(name).map(|member| member.heard_at).max(seen_going)
    }

    pub(super) fn note_coming_or_going(&mut self, name: &str) {
        // After a sleep of our own, the news may be old.
        let is_fresh = self.session().is_some() && self.now.steady <= self.fleet.heartbeat_at;
        if self.fleet.replica.is_online(name) {
            self.fleet.away.remove(name);
        } else if let Some(fleet) = self.policy.fleet.as_ref().filter(|_| is_fresh) {
            self.fleet.away.insert(name.to_owned(), (self.now.steady, Some(self.now.wall - fleet.lease_ms)));
        }
    }

    /// Whether that machine is there, and could run the watcher's tasks.
    pub(super) fn can_serve(&self, name: &str, watcher: &str) -> bool {
        let replica = &self.fleet.replica;
        replica.is_online(name)
            && replica.member(name).is_some_and(|it| it.watchers.iter().any(|w| w == watcher))
    }

    pub(super) fn member(&self) -> Member {
        let now = self.now.steady;
        // After a lost store this machine rests for an hour, and the others need not.
        let has_budget = self.own_launches_in_hour(now) < u64::from(u32::MAX);
        let is_able = |watcher: &&WatcherPolicy| {
            let source = watcher.task_source.as_ref().unwrap_or(&watcher.source);
            has_budget
                && self.halt().is_none()
                && !watcher.notify_only
                && self.is_reachable(source)
                && self.obstacle_of(&watcher.name).is_none()
                && watcher.runners.iter().any(|runner| self.cooldown_of(runner, now).is_none())
        };
        Member {
            heard_at: self.now.wall,
            watchers: self.policy.watchers.iter().filter(is_able).map(|it| it.name.clone()).collect(),
            cost: self.own_cost_today(now).map_or(0, |(cost, _)| cost),
        }
    }

    pub(super) fn publish_member(&mut self) -> Option<Change> {
        self.recover_cost();
        let (now, member) = (self.now.steady, self.member());
        let is_current = |known: &Member| known.watchers == member.watchers && known.cost == member.cost;
        if now < self.fleet.heartbeat_at && self.fleet.replica.member(self.me()).is_some_and(is_current) {
            return None;
        }
        self.fleet.timers.remove(&(self.fleet.heartbeat_at, Subject::Member));
        self.fleet.heartbeat_at = now + HEARTBEAT_EVERY;
        self.fleet.timers.insert((self.fleet.heartbeat_at, Subject::Member));
        let write = (FleetKey::Member(self.me().into()), Some(FleetValue::Member(member)));
        Some(Change { reads: Vec::new(), writes: vec![write] })
    }

    /// A lost or restored store has forgotten some of what this machine has spent today.
    fn recover_cost(&mut self) {
        let (now, own) = (self.now, self.own_cost_today(self.now.steady).map_or(0, |(cost, _)| cost));
        let known = self.fleet.replica.member(self.me()).filter(|it| day_of(it.heard_at) == day_of(now.wall));
        if let Some(cost) = known.map(|known| known.cost).filter(|&cost| cost > own) {
            self.set_counter(CounterName::DailyCost, cost, self.end_of_day() - now.steady);
        }
    }

    /// What the other machines' runs have cost today, if anything, with the end of that day.
    pub(in crate::core::machine) fn others_cost_today(&self, now: Steady) -> Option<(u64, Steady)> {
        let wall = self.now.to_wall(now);
        let others = self.fleet.replica.members().filter(|(name, _)| *name != self.me());
        let todays = others.filter(|(_, member)| day_of(member.heard_at) == day_of(wall));
        let cost = todays.map(|(_, member)| member.cost).fold(0, u64::saturating_add);
        (cost > 0).then(|| (cost, now + DAY - wall.0.rem_euclid(DAY)))
    }

    /// The runs of all machines in the last hour.
    pub(in crate::core::machine) fn fleet_launches(&self) -> u64 {
        self.fleet.replica.charges.len() as u64
    }

    /// When the shared hourly budget should have room again, if it has none. etcd has the last word on that.
    pub(in crate::core::machine) fn fleet_hour_is_spent(&self, now: Steady) -> Option<Steady> {
        if !self.is_in_fleet() || self.fleet_launches() < self.policy.runs_per_hour.into() {
            return None;
        }
        let room_at =
            self.fleet.replica.charges.first().map_or(now, |(oldest, _)| self.now.to_steady(*oldest + HOUR));
        Some(if room_at > now { room_at } else { now + MINUTE })
    }

    pub(in crate::core::machine) fn fleet_wakes_today(&self, thread: &TaskId, now: Steady) -> u32 {
        let wakes = self.fleet.replica.wakes(thread);
        wakes.filter(|wakes| wakes.day == day_of(self.now.to_wall(now))).map_or(0, |wakes| wakes.count)
    }
}
