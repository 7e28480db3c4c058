//! Knowing a watcher under a new name by what it looks at, and moving its rows to that name.

use std::collections::BTreeMap;

use super::{Machine, Rows};
use crate::core::{CounterName, Fact, FactKey, Key, KnownWatcher, Row, Scope, Topic};

/// The name of a runner that no other watcher shares.
pub fn own_runner_name(agent: &str, watcher: &str) -> String {
    format!("{agent}@{watcher}")
}

/// New names, by the old ones.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Renames(pub BTreeMap<String, String>);

impl Renames {
    /// Takes each watcher's name and identity. One that has gone and one that has come are the same watcher if their
    /// identities are.
    pub fn between(before: &[(&str, u64)], after: &[(&str, u64)]) -> Self {
        let mut gone: Vec<_> = before.iter().filter(|watcher| !after.contains(watcher)).collect();
        let come = after.iter().filter(|watcher| !before.contains(watcher));
        let pairs = come.filter_map(|(new, identity)| {
            let (old, _) = gone.remove(gone.iter().position(|(_, other)| other == identity)?);
            Some((old.to_string(), new.to_string()))
        });
        let mut pairs: BTreeMap<String, String> = pairs.collect();
        // A name that stays is still that watcher's, as when a mailbox is split, unless another has moved into it.
        while let Some((kept, _)) =
            after.iter().find(|(name, _)| pairs.contains_key(*name) && pairs.values().all(|new| new != name))
        {
            pairs.remove(*kept);
        }
        Self(pairs)
    }

    pub fn watcher(&self, name: &mut String) {
        if let Some(new) = self.0.get(name) {
            name.clone_from(new);
        }
    }

    pub(super) fn runner(&self, name: &mut String) {
        if let Some((agent, watcher)) = name.split_once('@')
            && let Some(new) = self.0.get(watcher)
        {
            *name = own_runner_name(agent, new);
        }
    }

    fn scope(&self, scope: &mut Scope) {
        if let Scope::Watcher(name) = scope {
            self.watcher(name);
        }
    }

    pub fn apply(&self, mut row: Row) -> Row {
        match &mut row {
            Row::Task(task) => {
                self.watcher(&mut task.watcher);
                task.ask.runners.iter_mut().chain([&mut task.runner]).for_each(|name| self.runner(name));
            }
            Row::Run(run) => {
                self.watcher(&mut run.watcher);
                self.runner(&mut run.runner);
            }
            Row::Baseline(baseline) => self.watcher(&mut baseline.watcher),
            Row::Cursor(cursor) => self.watcher(&mut cursor.watcher),
            Row::Checkpoint(checkpoint) => self.watcher(&mut checkpoint.watcher),
            Row::Launch(launch) => launch.peer.iter_mut().for_each(|peer| self.watcher(&mut peer.watcher)),
            Row::Pause(pause) => {
                self.scope(&mut pause.scope);
                pause.address.iter_mut().for_each(|address| self.watcher(&mut address.party.watcher));
            }
            Row::Resumption(resumption) => self.scope(&mut resumption.scope),
            Row::Cooldown(cooldown) => self.runner(&mut cooldown.runner),
            Row::SessionUsage(usage) => self.runner(&mut usage.runner),
            Row::Outbox(item) => {
                self.watcher(&mut item.party.watcher);
                if let Topic::Notice { party, .. } = &mut item.topic {
                    self.watcher(&mut party.watcher);
                }
            }
            Row::NoticeAttempt(attempt) => self.watcher(&mut attempt.party.watcher),
            Row::Counter(counter) => match &mut counter.name {
                CounterName::Failures(watcher) => self.watcher(watcher),
                CounterName::OverageNotice { runner } => self.runner(runner),
                _ => {}
            },
            Row::Conversation(conversation) => self.watcher(&mut conversation.address.party.watcher),
            Row::Approval(approval) => self.watcher(&mut approval.address.party.watcher),
            Row::Fact(Fact::Watcher(watcher)) => {
                if let Some(new) = self.0.get(&watcher.name) {
                    watcher.former_names.retain(|former| former != new);
                    watcher.former_names.push(std::mem::replace(&mut watcher.name, new.clone()));
                }
            }
            Row::Fact(_) | Row::BatchItem(_) | Row::Wakes(_) | Row::Anchor(_) => {}
        }
        row
    }
}

impl Rows {
    fn known_watchers(&self) -> impl Iterator<Item = &KnownWatcher> {
        self.facts
            .values()
            .filter_map(|fact| if let Fact::Watcher(watcher) = fact { Some(watcher) } else { None })
    }

    /// Each watcher's name and identity. An earlier release's store has only baselines, of which the newest come first.
    pub fn identities(&self) -> Vec<(&str, u64)> {
        let known = Vec::from_iter(self.known_watchers().map(|known| (known.name.as_str(), known.identity)));
        if !known.is_empty() {
            return known;
        }
        let mut baselines = Vec::from_iter(self.baselines.values());
        baselines.sort_by_key(|baseline| std::cmp::Reverse(baseline.since));
        baselines
            .iter()
            .filter_map(|baseline| Some((baseline.watcher.as_str(), baseline.fingerprint?)))
            .collect()
    }

    /// For what is outside the store, such as a block or a run's folder, and may hold a name that is no longer used.
    pub fn past_renames(&self) -> Renames {
        let is_unused = |name: &&String| self.known_watchers().all(|known| known.name != **name);
        let pairs = self.known_watchers().flat_map(|known| {
            known.former_names.iter().filter(is_unused).map(|former| (former.clone(), known.name.clone()))
        });
        Renames(pairs.collect())
    }
}

impl Machine {
    pub(super) fn follow_renames(&mut self) {
        let watchers = self.policy.watchers.iter().chain(&self.policy.disabled).cloned().collect::<Vec<_>>();
        let configured =
            Vec::from_iter(watchers.iter().map(|watcher| (watcher.name.as_str(), watcher.identity)));
        let renames = Renames::between(&self.rows.identities(), &configured);
        if !renames.0.is_empty() {
            self.move_rows(&renames);
        }
        // Or a later watcher that looks at the same thing would inherit a backlog, or a cursor that is out of date.
        let is_removed = |name: &&str| configured.iter().all(|(other, _)| other != name);
        let removed = self.rows.known_watchers().map(|known| known.name.as_str()).filter(is_removed);
        for name in Vec::from_iter(removed.map(str::to_owned)) {
            self.delete(Key::Fact(FactKey::Watcher(name)));
        }
        for (name, identity) in configured {
            let known = self.rows.known_watchers().find(|known| known.name == name);
            if known.is_none_or(|known| known.identity != identity) {
                // After an earlier release's store, the old name was no watcher's row yet.
                let renamed = renames.0.iter().filter(|(_, new)| *new == name).map(|(old, _)| old.clone());
                let former_names =
                    known.map_or_else(|| renamed.collect(), |known| known.former_names.clone());
                self.put(Row::Fact(Fact::Watcher(KnownWatcher {
                    name: name.into(),
                    identity,
                    former_names,
                })));
            }
        }
        self.step.renames = renames;
    }

    fn move_rows(&mut self, renames: &Renames) {
        // A name that is taken over may have been a removed watcher's, whose cursor says nothing of the new items.
        for name in renames.0.values().filter(|new| !renames.0.contains_key(*new)) {
            self.clear_cursor(name);
        }
        let renamed = |row: Row| Some((row.key(), renames.apply(row.clone()))).filter(|(_, new)| *new != row);
        let (keys, rows): (Vec<Key>, Vec<Row>) = self.rows.all().filter_map(renamed).unzip();
        // In this order, since two watchers may have swapped names.
        keys.into_iter().for_each(|key| self.delete(key));
        rows.into_iter().for_each(|row| self.put(row));

        // What the sources have said, or are about to say, is under the old names.
        self.renamed_in = self.tick;
        self.turned_away.clear();
        for source in std::mem::take(&mut self.sources).keys() {
            self.request_sweep(source);
        }
    }
}
