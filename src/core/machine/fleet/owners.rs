//! Watchers that belong to one machine, as a mailbox does. The first to ask keeps it, asleep too, until its config drops it.

use std::collections::{BTreeMap, BTreeSet};

use super::Change;
use super::holds::asking;
use crate::core::{Fact, FactKey, FleetKey, FleetValue, Gate, Hold, Key, KnownOwner, Machine, Owner, Row};

impl Machine {
    /// Those that this machine must leave alone.
    pub fn watchers_not_ours(&self) -> BTreeMap<String, Hold> {
        self.policy
            .watchers
            .iter()
            .filter_map(|it| Some((it.name.clone(), self.owner_hold(&it.name)?)))
            .collect()
    }

    /// It is stored, so that the owner's mail is still read while etcd is away.
    fn known_owner(&self, watcher: &str) -> Option<&KnownOwner> {
        if let Fact::Owner(known) = self.rows.facts.get(&FactKey::Owner(watcher.into()))? {
            Some(known)
        } else {
            None
        }
    }

    pub(super) fn owner_hold(&self, watcher: &str) -> Option<Hold> {
        self.policy.watcher(watcher).filter(|watcher| watcher.is_exclusive && self.is_in_fleet())?;
        let known = self.known_owner(watcher);
        if known.is_some_and(|known| known.is_us) {
            return None;
        }
        let Some(name) = self.fleet.replica.owner(watcher) else {
            let last = known.map(|known| {
                Hold::new(Gate::Elsewhere, format!("{watcher} belongs to {}", known.machine), None)
            });
            return last.or_else(|| self.no_fleet()).or_else(asking);
        };
        let there =
            if self.fleet.replica.is_online(name) { "is online".into() } else { self.absence_of(name) };
        let reason = format!(
            "{watcher} belongs to {name}, which {there}; to move it, remove or disable it there, or else delete state/owners/{watcher} in etcd"
        );
        Some(Hold::new(Gate::Elsewhere, reason, None))
    }

    /// The watchers that this machine wants to itself, and all that have an owner.
    pub(super) fn owned_watchers(&self) -> BTreeSet<String> {
        let wanted = self.policy.watchers.iter().filter(|watcher| watcher.is_exclusive);
        let owned = self.fleet.replica.all_from(FleetKey::Owner(String::new()));
        let owned =
            owned.filter_map(|(key, _)| if let FleetKey::Owner(name) = key { Some(name) } else { None });
        wanted.map(|watcher| &watcher.name).chain(owned).cloned().collect()
    }

    pub(super) fn settle_owner(&mut self, watcher: &str) -> Option<Change> {
        let (key, epoch) = (FleetKey::Owner(watcher.into()), self.fleet.replica.epoch()?.id);
        let is_wanted = self.policy.watcher(watcher).is_some_and(|watcher| watcher.is_exclusive);
        let (known, me) = (self.known_owner(watcher).cloned(), self.me().to_owned());
        let assign =
            |machine| Some(Change::swapping(key.clone(), Some(FleetValue::Owner(Owner { machine }))));
        match self.fleet.replica.owner(watcher).map(str::to_owned) {
            None if self.fleet.replica.is_unreadable(&key) => None,
            // Its owner has not given it up, but etcd has lost it.
            None if is_wanted && known.as_ref().is_some_and(|known| known.epoch != epoch) => {
                assign(known?.machine)
            }
            None if is_wanted => assign(me),
            // This machine has a new name.
            Some(name) if name != me && known.is_some_and(|known| known.is_us && known.machine == name) => {
                assign(me)
            }
            Some(name) if name == me && !is_wanted => Some(Change::swapping(key.clone(), None)),
            owner => {
                let known = owner.filter(|_| is_wanted).map(|machine| KnownOwner {
                    watcher: watcher.into(),
                    is_us: machine == me,
                    machine,
                    epoch,
                });
                self.note_owner(watcher, known);
                None
            }
        }
    }

    fn note_owner(&mut self, watcher: &str, known: Option<KnownOwner>) {
        if self.known_owner(watcher) == known.as_ref() {
            return;
        }
        match known {
            Some(known) => self.put(Row::Fact(Fact::Owner(known))),
            None => self.delete(Key::Fact(FactKey::Owner(watcher.into()))),
        }
        if let Some(source) = self.policy.watcher(watcher).map(|watcher| watcher.source.clone()) {
            self.request_sweep(&source);
        }
    }
}
