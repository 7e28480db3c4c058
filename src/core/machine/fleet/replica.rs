//! This machine's copy of the fleet's keys. It may be behind, so every transaction names the revisions it relies on.

use std::collections::{BTreeMap, BTreeSet};

use crate::core::{
    Charge, Claim, Epoch, FleetEntry, FleetKey, FleetValue, Member, Reservation, Revision, RunId, Scope,
    SharedPause, SharedThread, SharedWakes, Subject, TaskId, Wall,
};

#[derive(Debug, Default)]
pub struct Replica {
    entries: BTreeMap<FleetKey, Known>,
    /// Every change up to here has been taken in.
    pub revision: Revision,
    /// Replicated keys that an answer has shown to be absent, ahead of the stream of changes.
    tombstones: Vec<FleetKey>,
    /// The keys that are not replicated, by the subject that needs them, and the other way round.
    followed: BTreeMap<Subject, Vec<FleetKey>>,
    followers: BTreeMap<FleetKey, BTreeSet<Subject>>,
    /// The hour's, oldest first.
    pub charges: BTreeSet<(Wall, u32)>,
}

#[derive(Debug)]
struct Known {
    value: Option<FleetValue>,
    revision: Revision,
    /// When it was so.
    as_of: Revision,
}

/// A reader for each kind of value.
macro_rules! readers {
    ($($name:ident($($id:ident: $of:ty)?) -> $value:ty = $variant:ident;)*) => {$(
        pub fn $name(&self $(, $id: &$of)?) -> Option<&$value> {
            match self.value(&FleetKey::$variant $(($id.to_owned()))?)? {
                FleetValue::$variant(value) => Some(value),
                _ => None,
            }
        }
    )*};
}

impl Replica {
    readers! {
        epoch() -> Epoch = Epoch;
        member(name: str) -> Member = Member;
        pause(scope: Scope) -> SharedPause = Pause;
        charge(number: u32) -> Charge = Charge;
        reservation(run: RunId) -> Reservation = Run;
        claim(id: TaskId) -> Claim = Claim;
        thread(id: TaskId) -> SharedThread = Thread;
        wakes(id: TaskId) -> SharedWakes = Wakes;
    }

    pub fn value(&self, key: &FleetKey) -> Option<&FleetValue> {
        self.entries.get(key)?.value.as_ref()
    }

    pub fn owner(&self, watcher: &str) -> Option<&str> {
        match self.value(&FleetKey::Owner(watcher.to_owned()))? {
            FleetValue::Owner(owner) => Some(&owner.machine),
            _ => None,
        }
    }

    /// Such a value is neither overwritten nor taken for absent.
    pub fn is_unreadable(&self, key: &FleetKey) -> bool {
        self.value(key) == Some(&FleetValue::Unreadable)
    }

    pub fn is_online(&self, machine: &str) -> bool {
        self.value(&FleetKey::Online(machine.to_owned())).is_some()
    }

    pub fn revision_of(&self, key: &FleetKey) -> Revision {
        self.entries.get(key).map_or(0, |known| known.revision)
    }

    pub fn knows(&self, key: &FleetKey) -> bool {
        key.is_replicated() || self.entries.contains_key(key)
    }

    /// The keys of one kind, from this first one on.
    pub fn all_from(&self, first: FleetKey) -> impl Iterator<Item = (&FleetKey, &FleetValue)> {
        let kind = std::mem::discriminant(&first);
        let of_kind =
            self.entries.range(first..).take_while(move |(key, _)| std::mem::discriminant(*key) == kind);
        of_kind.filter_map(|(key, known)| Some((key, known.value.as_ref()?)))
    }

    pub fn reservations(&self) -> impl Iterator<Item = (RunId, &Reservation)> {
        self.all_from(FleetKey::Run(RunId::MIN)).filter_map(|entry| match entry {
            (FleetKey::Run(run), FleetValue::Run(reservation)) => Some((*run, reservation)),
            _ => None,
        })
    }

    pub fn members(&self) -> impl Iterator<Item = (&str, &Member)> {
        self.all_from(FleetKey::Member(String::new())).filter_map(|entry| match entry {
            (FleetKey::Member(name), FleetValue::Member(member)) => Some((name.as_str(), member)),
            _ => None,
        })
    }

    pub fn followers(&self, key: &FleetKey) -> impl Iterator<Item = &Subject> {
        self.followers.get(key).into_iter().flatten()
    }

    /// From now on the subject needs these keys, and no others.
    pub fn follow(&mut self, subject: &Subject, keys: &[FleetKey]) {
        if self.followed.get(subject).map_or(&[][..], Vec::as_slice) == keys {
            return;
        }
        let before = match keys {
            [] => self.followed.remove(subject),
            _ => self.followed.insert(subject.clone(), keys.to_vec()),
        };
        for key in keys {
            self.followers.entry(key.clone()).or_default().insert(subject.clone());
        }
        for key in before.into_iter().flatten().filter(|key| !keys.contains(key)) {
            let followers = self.followers.entry(key.clone()).or_default();
            followers.remove(subject);
            if followers.is_empty() {
                self.followers.remove(&key);
                self.entries.remove(&key);
            }
        }
    }

    /// Takes in changes from the stream, and gives the keys that are news.
    pub fn apply_changes(&mut self, revision: Revision, entries: Vec<FleetEntry>) -> Vec<FleetKey> {
        let changed = entries.into_iter().filter_map(|entry| self.merge(entry, revision)).collect();
        self.revision = self.revision.max(revision);
        for key in std::mem::take(&mut self.tombstones) {
            match self.entries.get(&key).filter(|known| known.value.is_none()) {
                Some(known) if known.as_of > revision => self.tombstones.push(key),
                Some(_) => _ = self.entries.remove(&key),
                None => {}
            }
        }
        changed
    }

    /// The same for an answer, which the stream may have overtaken.
    pub fn apply_answer(&mut self, revision: Revision, mut entries: Vec<FleetEntry>) -> Vec<FleetKey> {
        entries.retain(|entry| !entry.key.is_replicated() || revision > self.revision);
        entries.into_iter().filter_map(|entry| self.merge(entry, revision)).collect()
    }

    fn merge(
        &mut self,
        FleetEntry { key, value, revision }: FleetEntry,
        as_of: Revision,
    ) -> Option<FleetKey> {
        let before = self.entries.get(&key);
        let is_wanted = key.is_replicated() || self.followers.contains_key(&key);
        if !is_wanted || before.is_some_and(|known| known.as_of > as_of) {
            return None;
        }
        let is_news = !self.knows(&key) || self.revision_of(&key) != revision;
        if let FleetKey::Charge(number) = key {
            let time = |value: &FleetValue| {
                if let FleetValue::Charge(charge) = value { charge.at } else { Wall::default() }
            };
            if let Some(before) = self.value(&key).map(time) {
                self.charges.remove(&(before, number));
            }
            self.charges.extend(value.as_ref().map(|value| (time(value), number)));
        }
        if value.is_none() && key.is_replicated() {
            self.tombstones.push(key.clone());
        }
        self.entries.insert(key.clone(), Known { value, revision, as_of });
        is_news.then_some(key)
    }
}
