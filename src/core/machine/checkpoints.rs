//! Keeping a source's own state, in the same commit as the task that it leads to.

use super::{CheckpointUpdate, Machine};
use crate::core::{Checkpoint, Row};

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
}
