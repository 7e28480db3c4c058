//! Keeping a source's own state, in the same commit as the task that it leads to, and waking a source that holds
//! a task back.

use super::{CheckpointUpdate, Machine};
use crate::core::{Checkpoint, Row, State};

impl Machine {
    /// The source may have read the row before a rename or a command changed it. It then reads it again.
    pub(super) fn update_checkpoint(&mut self, CheckpointUpdate { before, after, opens }: CheckpointUpdate) {
        let Some(key) = after.as_ref().or(before.as_ref()).map(Checkpoint::key) else { return };
        if self.rows.checkpoints.get(&key) != before.as_ref() {
            return;
        }
        let Some(after) = after else { return self.delete(key) };
        if let Some(task) = opens {
            self.open_item(&task.source, &after.watcher, task.id, task.text);
        }
        self.put(Row::Checkpoint(after));
    }

    /// The pauses and the kill switch, in brief.
    pub(super) fn owners_stops(&self) -> (usize, bool) {
        (self.rows.pauses.len(), self.halt().is_some())
    }

    /// A source holds an item back for a pause, the kill switch or an earlier task, and sees none of them end.
    pub(super) fn sweep_held_items(&mut self, stops_before: (usize, bool)) {
        let has_ended = (self.step.transitions.iter())
            .any(|transition| matches!(transition.result, Ok((State::Closed | State::Parked, _))));
        if has_ended || stops_before != self.owners_stops() {
            self.holds_changed_in = self.tick;
            self.sweep_sources_with_held_items();
        }
    }

    pub(super) fn sweep_sources_with_held_items(&mut self) {
        let sources =
            self.sources.iter().filter(|(_, state)| state.unready.iter().any(|item| item.hold.is_some()));
        for source in Vec::from_iter(sources.map(|(name, _)| name.clone())) {
            self.request_sweep(&source);
        }
    }
}
