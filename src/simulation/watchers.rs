//! The owner renames the watchers, and disables one for a while. The world knows a watcher by its first name.

use super::*;

/// `claude #2` is the watcher `claude`, renamed twice.
pub fn first_name(name: &str) -> &str {
    name.split_once(" #").map_or(name, |(first, _)| first)
}

pub fn baseline_of<'a>(baselines: &'a BTreeMap<String, Baseline>, watcher: &str) -> Option<&'a Baseline> {
    baselines.values().find(|baseline| first_name(&baseline.watcher) == watcher)
}

impl World {
    /// Takes any name that the watcher has had.
    pub(super) fn watcher(&self, name: &str) -> &WatcherPolicy {
        let mut all = self.policy.watchers.iter().chain(&self.policy.disabled);
        all.find(|watcher| first_name(&watcher.name) == first_name(name)).unwrap()
    }

    pub(super) fn is_disabled(&self, watcher: &str) -> bool {
        self.policy.disabled.iter().any(|disabled| first_name(&disabled.name) == watcher)
    }

    pub(super) fn rename_watchers(&mut self) {
        // A documented limit: a lost store takes the earlier names with it.
        if self.ledger.was_damaged {
            return;
        }
        let paused = self.paused_watchers();
        self.renamings += 1;
        for watcher in self.policy.watchers.iter_mut().chain(&mut self.policy.disabled) {
            watcher.name = format!("{} #{}", first_name(&watcher.name), self.renamings);
        }
        self.feed(Input::Configure(self.policy.clone()));
        if self.daemon.machine.is_some() {
            let wanted = BTreeSet::from_iter(paused.iter().map(|name| self.watcher(name).name.clone()));
            assert_eq!(self.paused_watchers(), wanted, "a rename has lifted a pause");
        }
    }

    fn paused_watchers(&self) -> BTreeSet<String> {
        let names = self.daemon.disk.keys().filter_map(|key| match key {
            Key::Pause(Scope::Watcher(name)) => Some(name.clone()),
            _ => None,
        });
        names.collect()
    }

    pub(super) fn disable_a_watcher(&mut self, until: Millis) {
        if self.policy.disabled.is_empty() {
            self.policy.disabled.push(self.policy.watchers.remove(1));
            self.feed(Input::Configure(self.policy.clone()));
            self.after(until - self.time, |world| {
                world.policy.watchers.insert(1, world.policy.disabled.remove(0));
                world.feed(Input::Configure(world.policy.clone()));
            });
        }
    }
}
