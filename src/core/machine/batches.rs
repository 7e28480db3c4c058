//! Gathering the items that a watcher's cursor lacks into tasks.

use super::{Arrivals, Machine};
use crate::core::{Ask, Baseline, BatchItem, Cursor, Ending, Event, Key, Row, RunId, Task, TaskId};
use crate::limits::MAX_BATCH_BYTES;

const BATCH_PREFIX: &str = "batch-";

impl Task {
    /// Whether it stands for a batch of items, and so has no block, issue or message of its own.
    pub fn is_batch_of_items(&self) -> bool {
        self.id.as_str().strip_prefix(BATCH_PREFIX).is_some_and(|rest| rest.parse::<RunId>().is_ok())
    }
}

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
            self.put(Row::Cursor(Cursor { watcher: watcher.clone(), id: id.clone() }));
            if !baseline.primed || text.is_empty() {
                continue;
            }
            if let Some(source) = &policy.task_source {
                self.open_item(source, &watcher, TaskId::from(id), text);
            } else {
                let claim = self.claim_of_item(&policy, &id);
                let (id, count, bytes) = batch
                    .take()
                    .filter(|(_, count, bytes)| {
                        *count < self.batch_size(policy.batch_size) && bytes + text.len() <= MAX_BATCH_BYTES
                    })
                    .unwrap_or_else(|| (self.open_batch(&policy.source, &watcher), 0, 0));
                batch = Some((id.clone(), count + 1, bytes + text.len()));
                self.put(Row::BatchItem(BatchItem { batch: id, position: count, text, claim }));
            }
        }
        if !baseline.primed {
            self.put(Row::Baseline(Baseline { primed: true, ..baseline }));
        }
    }

    /// The newest batch that has not been tried, with its count and size: filling it saves a run.
    fn batch_with_room(&self, watcher: &str) -> Option<(TaskId, u32, usize)> {
        let mut queued = self.rows.queue.iter().rev().filter_map(|(_, id)| self.rows.open_task(id));
        let task = queued.find(|task| task.watcher == watcher)?;
        let (count, bytes) =
            self.rows.items_of(&task.id).fold((0, 0), |(n, bytes), (_, text)| (n + 1, bytes + text.len()));
        let is_untried = task.attempts.count == 0 && task.previous.is_none() && !self.is_batch_held(task);
        (is_untried && count > 0).then(|| (task.id.clone(), count, bytes))
    }

    pub(super) fn open_batch(&mut self, source: &str, watcher: &str) -> TaskId {
        let id = TaskId::from(format!("{BATCH_PREFIX}{}", self.new_id()));
        self.open(self.lone_task(id.clone(), source, watcher));
        id
    }

    /// An item that is some task already, or was one, is not paid for again.
    pub(super) fn open_item(&mut self, source: &str, watcher: &str, id: TaskId, text: String) {
        if self
            .rows
            .task(&id)
            .is_none_or(|task| task.ending() == Some(&Ending::Withdrawn) && task.is_closed())
        {
            self.put(Row::BatchItem(BatchItem { batch: id.clone(), position: 0, text, claim: None }));
            let task = self.task(&id).unwrap_or_else(|| self.lone_task(id.clone(), source, watcher));
            self.open(Task { watcher: watcher.to_owned(), thread: id, ..task });
            self.request_sweep(source);
        }
    }

    /// An item whose task is withdrawn before any run may arrive again: when it is restored, or in a batch if its watcher
    /// now takes batches.
    pub(super) fn release_item(&mut self, task: &Task, is_deleted: bool) {
        let takes_batches =
            self.policy.watcher(&task.watcher).is_some_and(|policy| policy.task_source.is_none());
        if task.ending() == Some(&Ending::Withdrawn)
            && task.run().is_none()
            && (is_deleted || takes_batches)
            && self.rows.has_seen(&task.watcher, task.id.as_str())
        {
            self.delete(Key::Cursor(Cursor { watcher: task.watcher.clone(), id: task.id.to_string() }));
        }
    }

    /// For a task that has just closed. A batch that has failed is likely to be retried, perhaps from a backup, so it keeps
    /// its text. The retry of another finds that in the folder of its run.
    pub(super) fn drop_text_of_batch(&mut self, task: &Task) {
        if task.is_batch_of_items() && task.ending() == Some(&Ending::Done) {
            self.drop_items(&task.id);
        }
    }

    pub(super) fn drop_items(&mut self, id: &TaskId) {
        for position in Vec::from_iter(self.rows.items_of(id).map(|(position, _)| position)) {
            self.delete(Key::BatchItem(id.clone(), position));
        }
    }

    fn open(&mut self, mut task: Task) {
        let ask = Ask { order: self.now.wall, quiet_at: self.now.steady, ..Ask::default() };
        self.fire(&mut task, Event::Asked(ask));
    }
}
