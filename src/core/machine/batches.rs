//! Gathering the items that a watcher's cursor lacks into tasks.

use super::{Arrivals, Machine};
use crate::core::{Ask, Baseline, BatchItem, Cursor, Event, Row, TaskId};
use crate::limits::MAX_BATCH_BYTES;

impl Machine {
    /// The cursor and the batches go into one commit, so each new item is in exactly one batch.
    pub(super) fn arrive(&mut self, arrivals: Arrivals) {
        let Arrivals { watcher, baseline, items } = arrivals;
        let Some(policy) = self.policy.watcher(&watcher).cloned() else { return };
        if self.rows.baselines.get(&watcher) != Some(&baseline) {
            return;
        }
        let mut batch = if items.is_empty() { None } else { self.batch_with_room(&watcher) };
        for (id, text) in items {
            if self.rows.has_seen(&watcher, &id) {
                continue;
            }
            self.put(Row::Cursor(Cursor { watcher: watcher.clone(), id }));
            if baseline.primed {
                let (id, count, bytes) = batch
                    .take()
                    .filter(|(_, count, bytes)| {
                        *count < policy.batch_size && bytes + text.len() <= MAX_BATCH_BYTES
                    })
                    .unwrap_or_else(|| (self.open_batch(&policy.source, &watcher), 0, 0));
                batch = Some((id.clone(), count + 1, bytes + text.len()));
                self.put(Row::BatchItem(BatchItem { batch: id, position: count, text }));
            }
        }
        if !baseline.primed {
            self.put(Row::Baseline(Baseline { primed: true, ..baseline }));
        }
    }

    /// The newest batch that has not been tried, with its count and size: filling it saves a run.
    fn batch_with_room(&self, watcher: &str) -> Option<(TaskId, u32, usize)> {
        let mut queued = self.rows.queue.iter().rev().filter_map(|(_, id)| self.rows.task(id));
        let task = queued.find(|task| task.watcher == watcher)?;
        let (count, bytes) =
            self.rows.items_of(&task.id).fold((0, 0), |(n, bytes), (_, text)| (n + 1, bytes + text.len()));
        let is_untried = task.attempts.count == 0 && task.previous.is_none();
        (is_untried && count > 0).then(|| (task.id.clone(), count, bytes))
    }

    fn open_batch(&mut self, source: &str, watcher: &str) -> TaskId {
        let id = TaskId(format!("batch-{}", self.new_id()));
        let mut task = self.lone_task(id.clone(), source, watcher);
        let ask = Ask { order: self.now.wall, quiet_at: self.now.steady, ..Ask::default() };
        self.fire(&mut task, Event::Asked(ask));
        id
    }
}
