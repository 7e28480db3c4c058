//! Agreeing with other machines, through etcd, on who runs what.
//!
//! The machine keeps a replica of the shared keys. For each subject it compares that with its rows, and asks for the one
//! transaction that would close the gap. Nothing remembers what was sent: after a failure the replica is read anew, and
//! the comparison begins again. So an unknown outcome is read back, and recovery is the ordinary path.
//!
//! A run takes three transactions. `starts` reserves the ask, the thread and the budget, and then marks the run as
//! started before it starts. `reservations` finishes the claim, or gives it back.

mod batches;
mod claims;
mod endings;
mod epoch;
mod holds;
mod members;
mod owners;
mod pauses;
mod replica;
mod reservations;
mod starts;
mod tasks;
mod turns;
mod waiting;

use std::collections::{BTreeMap, BTreeSet};

pub use self::holds::{claim_hold, thread_hold};
use self::replica::Replica;
pub use self::tasks::AbandonedRun;
pub use self::turns::Turn;
use super::{Effect, Machine};
use crate::core::{
    Awake, Claim, FleetKey, FleetNews, FleetValue, Key, NoticeKind, Party, Revision, RunId, Steady, Subject,
    TaskId, Transaction, Wall,
};
use crate::limits::OBSTACLE_ANNOUNCED_AFTER;

const MAX_TRANSACTIONS_IN_FLIGHT: usize = 16;
/// etcd takes 128 operations in a transaction.
const MAX_KEYS_IN_A_READ: usize = 120;

#[derive(Debug, Default)]
pub(super) struct Fleet {
    link: Link,
    replica: Replica,
    /// Subjects to compare again.
    due: BTreeSet<Subject>,
    timers: BTreeSet<(Steady, Subject)>,
    in_flight: BTreeSet<Subject>,
    /// Runs whose claim their source shows already. They wait to be marked as started.
    shown: BTreeSet<RunId>,
    turns: BTreeMap<TaskId, turns::Wanted>,
    /// By machine: since when it is known to be away, and when it was last there if this one saw it go.
    away: BTreeMap<String, (Steady, Option<Wall>)>,
    /// When this machine next says that it is still there.
    heartbeat_at: Steady,
}

#[derive(Debug, Default)]
enum Link {
    #[default]
    Connecting,
    Up {
        session: Revision,
        /// The epoch that was there at the start, if etcd then lacked something that this machine had seen.
        rolled_back: Option<RunId>,
    },
    Down {
        reason: String,
        /// `None` once the owner has had a notice.
        since: Option<Awake>,
    },
}

/// A transaction in the making.
#[derive(Default)]
struct Change {
    /// The keys that it relies on, as the replica has them.
    reads: Vec<FleetKey>,
    writes: Vec<(FleetKey, Option<FleetValue>)>,
}

impl Change {
    fn rely_on(&mut self, key: FleetKey) {
        if !self.reads.contains(&key) {
            self.reads.push(key);
        }
    }

    /// Only if nobody has changed the key meanwhile.
    fn swap(&mut self, key: FleetKey, value: Option<FleetValue>) {
        self.rely_on(key.clone());
        self.writes.push((key, value));
    }

    fn swap_claim(&mut self, id: &TaskId, claim: Claim) {
        self.swap(FleetKey::Claim(id.clone()), Some(FleetValue::Claim(claim.into())));
    }

    fn of_claim(id: &TaskId, claim: Claim) -> Self {
        Self::swapping(FleetKey::Claim(id.clone()), Some(FleetValue::Claim(claim.into())))
    }

    fn swapping(key: FleetKey, value: Option<FleetValue>) -> Self {
        let mut change = Self::default();
        change.swap(key, value);
        change
    }
}

impl Fleet {
    pub fn next_deadline(&self) -> Option<Steady> {
        self.timers.first().map(|(at, _)| *at)
    }
}

impl Machine {
    pub(super) fn is_in_fleet(&self) -> bool {
        self.policy.fleet.is_some()
    }

    /// This machine's name in the fleet.
    fn me(&self) -> &str {
        self.policy.fleet.as_ref().map_or("", |fleet| &fleet.name)
    }

    /// Why this machine can claim nothing now, if it cannot.
    pub fn fleet_trouble(&self) -> Option<&str> {
        match &self.fleet.link {
            _ if self.is_dormant => Some("the daemon is not running"),
            Link::Down { reason, .. } => Some(reason),
            Link::Up { .. } if self.session().is_none() => {
                Some("its lease in etcd has ended, and it is joining again")
            }
            Link::Up { .. } if self.has_epoch() => None,
            Link::Up { .. } if self.fleet.replica.is_unreadable(&FleetKey::Epoch) => Some(
                "the key state/epoch in etcd cannot be read; give every machine the same release, or use another prefix",
            ),
            Link::Connecting | Link::Up { .. } => Some("it has not joined the fleet yet"),
        }
    }

    /// Whether an answer from etcd is on its way.
    pub(super) fn awaits_fleet(&self) -> bool {
        self.is_in_fleet()
            && (matches!(self.fleet.link, Link::Connecting) || !self.fleet.in_flight.is_empty())
    }

    fn session(&self) -> Option<Revision> {
        let Link::Up { session, .. } = self.fleet.link else { return None };
        Some(session)
            .filter(|_| self.fleet.replica.revision_of(&FleetKey::Online(self.me().into())) == session)
    }

    pub(super) fn hear_of_fleet(&mut self, news: FleetNews) {
        let changed = match news {
            FleetNews::Joined { session, revision, entries } => {
                self.forget_replica();
                self.fleet.replica.apply_changes(revision, entries);
                self.fleet.link = Link::Up { session, rolled_back: self.rolled_back_epoch(session) };
                vec![FleetKey::Epoch]
            }
            FleetNews::Changed { revision, entries } => self.fleet.replica.apply_changes(revision, entries),
            FleetNews::Answered { subject, revision, entries } => {
                self.fleet.in_flight.remove(&subject);
                self.wake([subject]);
                self.fleet.replica.apply_answer(revision, entries)
            }
            FleetNews::Lost { reason } => {
                self.remember_revisions();
                self.forget_replica();
                let since =
                    if let Link::Down { since, .. } = self.fleet.link { since } else { Some(self.now.awake) };
                let is_news = !matches!(self.fleet.link, Link::Down { .. });
                self.fleet.link = Link::Down { reason, since };
                self.announce_lasting_outage();
                if is_news {
                    self.look_at_fleet_again();
                }
                return;
            }
        };
        changed.into_iter().for_each(|key| self.key_changed(key));
    }

    fn forget_replica(&mut self) {
        let fleet = &mut self.fleet;
        (fleet.replica, fleet.in_flight, fleet.shown) = Default::default();
    }

    /// Each failed attempt to connect is news, so this needs no deadline.
    fn announce_lasting_outage(&mut self) {
        let has_work =
            !self.rows.queue.is_empty() || !self.rows.claims.is_empty() || !self.fleet.turns.is_empty();
        let now = self.now.awake;
        if let Link::Down { since, .. } = &mut self.fleet.link
            && since.take_if(|since| has_work && *since + OBSTACLE_ANNOUNCED_AFTER <= now).is_some()
        {
            self.notify(NoticeKind::NoFleet, &Party::default(), None);
        }
    }

    fn key_changed(&mut self, key: FleetKey) {
        self.review.request();
        let followers = Vec::from_iter(self.fleet.replica.followers(&key).cloned());
        self.wake(followers);
        match key {
            FleetKey::Epoch | FleetKey::Owner(_) => self.look_at_fleet_again(),
            FleetKey::Online(name) => {
                self.note_coming_or_going(&name);
                self.look_at_fleet_again();
            }
            FleetKey::Member(name) => {
                self.wake(Vec::from_iter(self.fleet.turns.keys().cloned().map(Subject::Task)));
                if name == self.me() {
                    self.remember_revisions();
                }
            }
            FleetKey::Pause(scope) => _ = self.fleet.due.insert(Subject::Pause(scope)),
            FleetKey::Run(run) => {
                self.fleet.due.insert(Subject::Run(run));
                let claiming = self.rows.claims.iter().map(|(_, id)| Subject::Task(id.clone()));
                self.wake(Vec::from_iter(claiming));
            }
            _ => {}
        }
    }

    /// There is news for these. A task's next write may have been waiting for it.
    fn wake(&mut self, subjects: impl IntoIterator<Item = Subject>) {
        for subject in subjects {
            if let Subject::Task(id) = &subject
                && self.rows.open_task(id).is_some()
            {
                self.live(id);
            }
            self.fleet.due.insert(subject);
        }
    }

    /// For a change that may matter to every subject.
    pub(super) fn look_at_fleet_again(&mut self) {
        if !self.is_in_fleet() {
            return;
        }
        self.review.request();
        // Their sources say why they leave them alone.
        let not_ours = self.watchers_not_ours().into_keys();
        let sources =
            Vec::from_iter(not_ours.filter_map(|name| Some(self.policy.watcher(&name)?.source.clone())));
        sources.iter().for_each(|source| self.request_sweep(source));
        let tasks = self.rows.open_tasks().map(|task| &task.id).chain(self.fleet.turns.keys());
        let subjects = (tasks.cloned().map(Subject::Task))
            .chain(self.fleet.replica.reservations().map(|(run, _)| Subject::Run(run)))
            .chain(self.shared_scopes().into_iter().map(Subject::Pause))
            .chain(self.owned_watchers().into_iter().map(Subject::Owner))
            .chain([Subject::Epoch]);
        self.wake(Vec::from_iter(subjects));
    }

    /// Notes the subjects that a row's change may concern.
    pub(super) fn fleet_row_changed(&mut self, key: &Key) {
        match key {
            Key::Task(id) => {
                let of_task = self
                    .fleet
                    .replica
                    .reservations()
                    .filter(|(_, held)| held.task == *id || held.claims.contains(id));
                let runs = Vec::from_iter(of_task.map(|(run, _)| Subject::Run(run)));
                self.fleet.due.extend(runs.into_iter().chain([Subject::Task(id.clone())]));
            }
            Key::BatchItem(id, _) => _ = self.fleet.due.insert(Subject::Task(id.clone())),
            Key::Pause(scope) => _ = self.fleet.due.insert(Subject::Pause(scope.clone())),
            _ => {}
        }
    }

    /// Goes through the subjects that are due, and says whether there were any.
    pub(super) fn follow_fleet(&mut self) -> bool {
        if !self.is_in_fleet() {
            return false;
        }
        while self.fleet.next_deadline().is_some_and(|at| at <= self.now.steady) {
            self.fleet.due.extend(self.fleet.timers.pop_first().map(|(_, subject)| subject));
        }
        let mut has_moved = false;
        while self.fleet.in_flight.len() < MAX_TRANSACTIONS_IN_FLIGHT
            && let Some(subject) = self.fleet.due.pop_first()
        {
            has_moved = true;
            self.follow_subject(subject);
        }
        // These depend on more than rows and keys, such as whether there is a tab.
        let claiming = Vec::from_iter(self.rows.claims.iter().map(|(_, id)| Subject::Task(id.clone())));
        claiming.into_iter().chain([Subject::Member]).for_each(|subject| self.follow_subject(subject));
        has_moved || !self.fleet.due.is_empty() && self.fleet.in_flight.len() < MAX_TRANSACTIONS_IN_FLIGHT
    }

    fn follow_subject(&mut self, subject: Subject) {
        if let Subject::Task(id) = &subject {
            self.update_turn(id);
        }
        let is_ready = subject == Subject::Epoch || self.has_epoch();
        let Some(session) = self.session().filter(|_| is_ready && !self.fleet.in_flight.contains(&subject))
        else {
            return;
        };
        let keys = match &subject {
            Subject::Task(id) => self.keys_of_task(id),
            Subject::Run(run) => self.keys_of_reservation(*run),
            _ => Vec::new(),
        };
        self.fleet.replica.follow(&subject, &keys);
        let unknown = keys.into_iter().filter(|key| !self.fleet.replica.knows(key));
        let unknown = Vec::from_iter(unknown.take(MAX_KEYS_IN_A_READ));
        let change = match &subject {
            _ if !unknown.is_empty() => Some(Change { reads: unknown, writes: Vec::new() }),
            Subject::Epoch => self.settle_epoch(),
            Subject::Pause(scope) => self.share_pause(scope),
            Subject::Owner(watcher) => self.settle_owner(watcher),
            Subject::Run(run) => self.settle_reservation(*run),
            Subject::Task(id) => self.settle_task(id),
            Subject::Member => self.publish_member(),
        };
        let Some(mut change) = change else { return };
        // A machine whose lease has ended, or which has joined again since, changes nothing.
        change.rely_on(FleetKey::Online(self.me().into()));
        change.rely_on(FleetKey::Epoch);
        let with_revision = |key| (self.fleet.replica.revision_of(&key), key);
        let expected =
            change.reads.into_iter().map(with_revision).map(|(revision, key)| (key, revision)).collect();
        self.fleet.in_flight.insert(subject.clone());
        self.step.effects.push(Effect::Transact(Transaction {
            session,
            subject,
            expected,
            writes: change.writes,
        }));
    }
}
