//! The notes: blocks, what they show, and the rows of the queries.

use super::*;

const QUIET: Millis = 2 * SECOND;

#[derive(Default)]
pub struct Notes {
    pub blocks: BTreeMap<TaskId, Block>,
    /// Every row that the queries have ever had, and whether it is in their result now.
    pub rows: Vec<bool>,
    /// By receipt: whether the note is still there.
    pub pause_notes: BTreeMap<String, bool>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Properties {
    pub shown: Shown,
    pub cancel: bool,
    pub asked_at: Option<Millis>,
    pub session: Option<SessionId>,
}

#[derive(Clone, Debug, Default)]
pub struct Block {
    pub id: TaskId,
    pub thread: TaskId,
    pub watcher: String,
    pub is_linked: bool,
    pub is_deleted: bool,
    pub text: u64,
    /// By the wall clock.
    pub edited_at: Millis,
    /// In true time.
    pub editor_open_until: Millis,
    pub properties: Properties,
    /// What undo, or a sync from another device, can bring back.
    pub history: Vec<Properties>,
}

impl World {
    pub(super) fn block(&mut self, id: &TaskId) -> &mut Block {
        self.notes.blocks.get_mut(id).unwrap()
    }

    /// Any change moves the edit time, ours too, and raises an event that may be missed.
    pub(super) fn change(&mut self, id: &TaskId, change: impl FnOnce(&mut Block)) {
        let wall = self.now().wall;
        let block = self.block(id);
        let before = block.properties.clone();
        change(block);
        block.edited_at = wall;
        if before != block.properties && before.shown.status.is_open() {
            block.history.push(before);
        }
        // A documented limit: after both faults, nothing says that a stamp from before them is ours.
        let shown = block.properties.shown.clone();
        let is_ahead = |task: &Task| task.state == State::Closed && shown.since > Some(task.stamp);
        if self.ledger.was_damaged
            && self.ledger.has_clock_jumped
            && shown.status.is_open()
            && self.row(id).is_some_and(is_ahead)
        {
            self.record_ask(id);
        }
        if !self.fault() {
            self.nudge(NOTES);
        }
    }

    pub(super) fn sighting(&self, block: &Block, read_text: bool) -> Sighting {
        if block.is_deleted {
            return Sighting::gone(block.id.clone());
        }
        let (properties, wall) = (&block.properties, self.now().wall);
        let was_just_asked = properties.asked_at == Some(block.edited_at);
        let inherited = self.notes.blocks[&block.thread].properties.session.clone();
        let request = Request {
            watcher: block.watcher.clone(),
            thread: block.thread.clone(),
            written_at: block.edited_at,
            digest: block.text,
            quiet_in: if was_just_asked { 0 } else { (block.edited_at.min(wall) + QUIET - wall).max(0) },
            editing_for: if was_just_asked { 0 } else { (block.editor_open_until - self.time).max(0) },
            runners: Vec::new(),
            condition: None,
            session: properties.session.clone().or(inherited).filter(|_| block.watcher != "ambient"),
        };
        Sighting {
            task: block.id.clone(),
            presence: match (read_text, block.is_linked) {
                (false, _) => Presence::Unread,
                (true, false) => Presence::Unrequested,
                (true, true) => Presence::Requested(request),
            },
            shown: properties.shown.clone(),
            stop: properties.cancel && properties.shown.status.is_open(),
            asked_at: properties.asked_at,
        }
    }

    pub(super) fn is_candidate(&self, block: &Block, baselines: &BTreeMap<String, Baseline>) -> bool {
        let status = block.properties.shown.status;
        let is_new = status == Status::None && block.edited_at >= baselines[&block.watcher].since;
        block.is_linked && !block.is_deleted && (is_new || status.is_open())
    }
}
