//! etcd's keys, revisions and leases.

use std::collections::BTreeMap;

use crate::core::*;

#[derive(Clone, Default)]
pub struct Etcd {
    pub revision: Revision,
    /// Each with its revision, and the time at which its lease ends.
    keys: BTreeMap<FleetKey, (FleetValue, Revision, Option<Millis>)>,
    /// The changes that the watches have not been sent yet.
    unsent: Vec<FleetNews>,
}

impl Etcd {
    pub fn get(&self, key: &FleetKey) -> Option<&FleetValue> {
        self.keys.get(key).map(|(value, ..)| value)
    }

    pub fn keys(&self) -> impl Iterator<Item = &FleetKey> {
        self.keys.keys()
    }

    fn entry(&self, key: &FleetKey) -> FleetEntry {
        let revision = self.keys.get(key).map_or(0, |(_, revision, _)| *revision);
        FleetEntry { key: key.clone(), value: self.get(key).cloned(), revision }
    }

    pub fn write(&mut self, writes: Vec<(FleetKey, Option<FleetValue>)>, time: Millis) -> Vec<FleetEntry> {
        self.revision += 1;
        let mut entries: Vec<FleetEntry> = Vec::new();
        for (key, value) in writes {
            assert!(
                entries.iter().all(|entry| entry.key != key),
                "etcd refuses {key:?} twice in a transaction"
            );
            match value {
                Some(value) => {
                    let ends_at = value.lifetime().map(|lifetime| time + lifetime);
                    self.keys.insert(key.clone(), (value, self.revision, ends_at))
                }
                None => self.keys.remove(&key),
            };
            entries.push(self.entry(&key));
        }
        self.unsent.push(FleetNews::Changed { revision: self.revision, entries: entries.clone() });
        entries
    }

    pub fn join(&mut self, name: &str) -> FleetNews {
        let online = FleetValue::Online(Online { host: name.into(), token: name.into() });
        self.write(vec![(FleetKey::Online(name.into()), Some(online))], 0);
        let entries = self.keys().filter(|key| key.is_replicated()).map(|key| self.entry(key)).collect();
        FleetNews::Joined { session: self.revision, revision: self.revision, entries }
    }

    pub fn transact(
        &mut self,
        Transaction { subject, expected, writes, .. }: Transaction,
        time: Millis,
    ) -> FleetNews {
        assert!(expected.len().max(writes.len()) <= 128, "etcd refuses so many operations");
        let holds = expected.iter().all(|(key, revision)| self.entry(key).revision == *revision);
        let entries = match holds && !writes.is_empty() {
            true => self.write(writes, time),
            false => expected.iter().map(|(key, _)| self.entry(key)).collect(),
        };
        FleetNews::Answered { subject, revision: self.revision, entries }
    }

    pub fn expire(&mut self, time: Millis) {
        let ended = self.keys.iter().filter(|(_, (.., ends_at))| ends_at.is_some_and(|at| at <= time));
        let ended = Vec::from_iter(ended.map(|(key, _)| (key.clone(), None)));
        if !ended.is_empty() {
            self.write(ended, time);
        }
    }

    pub fn take_changes(&mut self) -> Vec<FleetNews> {
        std::mem::take(&mut self.unsent)
    }
}
