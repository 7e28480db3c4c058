//! The part of the config that the machine decides by.

use std::path::PathBuf;

use crate::core::{Executor, Millis, Party};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Policy {
    pub max_concurrent: u32,
    pub runs_per_hour: u32,
    pub max_daily_cost_micro_usd: Option<u64>,
    /// The enabled ones.
    pub watchers: Vec<WatcherPolicy>,
    pub disabled: Vec<WatcherPolicy>,
    pub fleet: Option<FleetPolicy>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FleetPolicy {
    /// This machine's.
    pub name: String,
    pub lease_ms: Millis,
}

impl Policy {
    pub fn watcher(&self, name: &str) -> Option<&WatcherPolicy> {
        self.watchers.iter().find(|watcher| watcher.name == name)
    }

    pub(super) fn is_disabled(&self, name: &str) -> bool {
        self.disabled.iter().any(|watcher| watcher.name == name)
    }

    pub fn enabled_or_not(&self, name: &str) -> Option<&WatcherPolicy> {
        self.watchers.iter().chain(&self.disabled).find(|watcher| watcher.name == name)
    }

    /// Each peer, and each watcher that has none.
    pub(super) fn parties(&self) -> impl Iterator<Item = Party> {
        self.watchers.iter().flat_map(|watcher| {
            let peers =
                watcher.peers.iter().cloned().map(Some).chain(watcher.peers.is_empty().then_some(None));
            peers.map(|peer| Party { watcher: watcher.name.clone(), peer })
        })
    }

    /// The runs in an hour that one peer's messages may have.
    pub(super) fn peer_share(&self) -> u32 {
        (self.runs_per_hour / 2).max(1)
    }

    /// Those that all peers may have between them. The rest is the owner's; a budget of one cannot be divided.
    pub(super) fn share_of_all_peers(&self) -> u32 {
        (self.runs_per_hour - self.runs_per_hour.div_ceil(4)).max(1)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WatcherPolicy {
    pub name: String,
    pub source: String,
    /// A hash of what it looks at, by which it is known under a new name.
    pub identity: u64,
    /// What it finds at its first start is history, and so again when its identity changes.
    pub has_baseline: bool,
    /// Where its writes go, in the owner's words. Watchers with the same destination share an allowance.
    pub destination: String,
    /// Never empty.
    pub runners: Vec<RunnerPolicy>,
    /// Whether its tasks have somewhere to show `queued` and `running`.
    pub shows_status: bool,
    /// Its source counts the attempts and asks again, so it is told of every run's end, and no run is retried here.
    pub counts_attempts: bool,
    pub max_attempts: u32,
    pub wake_budget: u32,
    pub notify_only: bool,
    /// The users who may ask; `None` for anybody.
    pub allow_from: Option<Vec<String>>,
    pub stream_reply: bool,
    /// The most new items in one task.
    pub batch_size: u32,
    /// Each new item is a task of its own, under the item's id, and this source serves it.
    pub task_source: Option<String>,
    /// The source of its tasks has a kill switch that holds the tasks of all others too.
    pub reads_switch: bool,
    /// In a fleet it belongs to one machine.
    pub is_exclusive: bool,
    pub peers: Vec<String>,
    /// How long a peer's message waits for the next.
    pub debounce_ms: Millis,
}

impl WatcherPolicy {
    pub fn uses_source(&self, source: &str) -> bool {
        self.source == source || self.task_source.as_deref() == Some(source)
    }

    /// For its baseline, if it has one.
    pub(super) fn fingerprint(&self) -> Option<u64> {
        self.has_baseline.then_some(self.identity)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RunnerPolicy {
    /// Watchers with the same runner share its cooldown and its load.
    pub name: String,
    /// `None` hands its tasks to an ambient session.
    pub executor: Option<Executor>,
    pub model: Option<String>,
    /// Any cost that it reports is notional.
    pub subscription: bool,
    /// The folders that a run needs to itself.
    pub folders: Vec<PathBuf>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_owner_keeps_a_share_of_any_budget_over_one() {
        let share = |runs_per_hour| Policy { runs_per_hour, ..Policy::default() }.share_of_all_peers();
        assert_eq!([1, 2, 3, 4, 5, 10].map(share), [1, 1, 2, 3, 3, 7]);
    }
}
