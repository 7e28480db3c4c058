//! Each machine gathers new items into batches of its own, so it is the items that are claimed.

use std::collections::BTreeSet;

use xxhash_rust::xxh3::xxh3_128;

use super::holds::ClaimState;
use crate::core::{BatchItem, Event, Machine, Row, Scan, Task, TaskId, WatcherPolicy};
use crate::limits::MAX_REQUESTS_IN_A_RUN;

impl Machine {
    /// A hash, since a query can select a note's text as its `id`. It outlasts a rename, unless only the name tells the
    /// watcher from another.
    pub(in crate::core::machine) fn claim_of_item(
        &self,
        watcher: &WatcherPolicy,
        id: &str,
    ) -> Option<TaskId> {
        let mut all = self.policy.watchers.iter().chain(&self.policy.disabled);
        let has_twin = all.any(|other| other.identity == watcher.identity && other.name != watcher.name);
        let text = format!("{}\n{}\n{id}", watcher.identity, if has_twin { &watcher.name } else { "" });
        self.is_in_fleet().then(|| format!("row-{:032x}", xxh3_128(text.as_bytes())).into())
    }

    /// New items must not have to wait with these.
    pub(in crate::core::machine) fn is_batch_held(&self, batch: &Task) -> bool {
        self.served_elsewhere(batch).is_some() || self.restored_hold(batch).is_some()
    }

    /// A claim is one transaction, and etcd takes 128 operations in one.
    pub(in crate::core::machine) fn batch_size(&self, wanted: u32) -> u32 {
        if self.is_in_fleet() { wanted.min(MAX_REQUESTS_IN_A_RUN as u32) } else { wanted }
    }

    fn items(&self, task: &Task) -> impl Iterator<Item = BatchItem> {
        let rows = task.is_batch_of_items().then(|| self.rows.scan(&Scan::ItemsOf(task.id.clone())));
        rows.into_iter()
            .flatten()
            .filter_map(|row| if let Row::BatchItem(item) = row { Some(item) } else { None })
    }

    /// The names under which the task's ask is claimed.
    pub(super) fn claims_of(&self, task: &Task) -> Vec<TaskId> {
        // After a new baseline, an item can join a batch that has it already.
        let of_items = BTreeSet::from_iter(self.items(task).filter_map(|item| item.claim));
        if of_items.is_empty() { vec![task.id.clone()] } else { Vec::from_iter(of_items) }
    }

    /// Drops a queued batch's items that another machine has finished. Those that one has begun move to a batch of their
    /// own, so that the rest need not wait. Says whether anything has changed.
    pub(super) fn set_aside_items(&mut self, task: &Task) -> bool {
        let (mut free, mut begun, mut finished) = (Vec::new(), Vec::new(), Vec::new());
        for item in self.items(task) {
            match item.claim.as_ref().map(|id| self.claim_state(task, id)) {
                Some(ClaimState::Served(served)) if served.ended_at.is_some() => finished.push(item),
                Some(ClaimState::Served(_)) => begun.push(item),
                _ => free.push(item),
            }
        }
        if finished.is_empty() && (begun.is_empty() || free.is_empty()) {
            return false;
        }
        self.drop_items(&task.id);
        if free.is_empty() && begun.is_empty() {
            self.fire(&mut task.clone(), Event::Withdrawn { has_status: false });
        }
        let parts = [free, begun].into_iter().filter(|items| !items.is_empty());
        for (place, items) in parts.enumerate() {
            let batch =
                if place == 0 { task.id.clone() } else { self.open_batch(&task.source, &task.watcher) };
            for (position, item) in (0..).zip(items) {
                self.put(Row::BatchItem(BatchItem { batch: batch.clone(), position, ..item }));
            }
        }
        true
    }
}
