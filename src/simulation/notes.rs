//! The notes: blocks, what they show, and the rows of the queries. Properties are written and read by the real
//! source's code, and a workspace may keep them as blocks.

use serde_json::Value;

use super::*;
use crate::demo::app::declared::DECLARED;
pub use crate::sources::Properties;

const QUIET: Millis = 2 * SECOND;

#[derive(Default)]
pub struct Notes {
    pub blocks: BTreeMap<TaskId, Block>,
    pub commands: BTreeMap<TaskId, super::commands::Typed>,
    /// Every row that the queries have ever had, and whether it is in their result now.
    pub rows: Vec<bool>,
    /// By receipt: whether the note is still there.
    pub pause_notes: BTreeMap<String, bool>,
    /// A value is then whatever its value row reads as, and one of the wrong type is refused.
    pub properties_are_blocks: bool,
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
    /// The keys of the replies under it. An ambient session's has none.
    pub replies: BTreeSet<Option<RunId>>,
    /// What a sync from another device can bring back.
    pub history: Vec<Properties>,
    /// How it was before each write since the user's last, in a build that lets Ctrl-Z undo them.
    pub undo_stack: Vec<(Properties, BTreeSet<Option<RunId>>)>,
}

impl Block {
    pub fn shown(&self) -> Shown {
        self.properties.observation("", Presence::Unread).shown
    }

    pub fn set(&mut self, key: &str, value: impl Into<Value>) {
        self.properties.0.insert(format!("agent:{key}"), value.into());
    }

    pub fn unset(&mut self, keys: &[&str]) {
        keys.iter().for_each(|key| _ = self.properties.0.remove(&format!("agent:{key}")));
    }

    fn pass_through_value_rows(&mut self) {
        for (name, kind) in DECLARED {
            if let Some(value) = self.properties.0.get_mut(name) {
                let read = kind.to_text(value).and_then(|text| kind.parse(&text));
                *value = read.unwrap_or_else(|| panic!("the app refuses {value} for {name}"));
            }
        }
    }
}

impl World {
    pub(super) fn block(&mut self, id: &TaskId) -> &mut Block {
        self.notes.blocks.get_mut(id).unwrap()
    }

    /// By the user, or by sync.
    pub(super) fn change(&mut self, id: &TaskId, change: impl FnOnce(&mut Block)) {
        self.block(id).undo_stack.clear();
        self.apply(id, change);
    }

    /// Through the bridge. One that changes nothing is no transaction.
    pub(super) fn write_to(&mut self, id: &TaskId, write: impl FnOnce(&mut Block)) {
        let block = self.block(id);
        let before = (block.properties.clone(), block.replies.clone());
        self.apply(id, write);
        let block = self.block(id);
        if before.0 != block.properties || before.1 != block.replies {
            block.undo_stack.push(before);
        }
    }

    /// Ctrl-Z. False if no write is left to undo.
    pub(super) fn undo(&mut self, id: &TaskId) -> bool {
        let Some(before) = self.block(id).undo_stack.pop() else { return false };
        self.apply(id, |block| (block.properties, block.replies) = before);
        // A documented limit: this looks like a block that was cleared to ask again, unless the daemon saw how it came about.
        let block = self.block(id);
        if block.properties.status() == Status::None && !block.replies.is_empty() {
            self.record_ask(id);
        }
        true
    }

    /// Any change moves the edit time, ours too, and raises an event that may be missed.
    fn apply(&mut self, id: &TaskId, change: impl FnOnce(&mut Block)) {
        let (wall, properties_are_blocks) = (self.now().wall.0, self.notes.properties_are_blocks);
        let block = self.block(id);
        let before = block.properties.clone();
        change(block);
        if properties_are_blocks {
            block.pass_through_value_rows();
        }
        block.edited_at = wall;
        let has_lost_its_ask = block.properties.asked_at() < before.asked_at();
        if before != block.properties && before.status().is_open() {
            block.history.push(before);
        }
        // A documented limit: after both faults, nothing says that a stamp from before them is ours, or that
        // an ask from before them was served.
        let shown = block.shown();
        let asked_at = block.properties.asked_at();
        let is_ahead = |task: &Task| match task.phase() {
            Phase::Closed(outcome) => {
                shown.since > Some(task.stamp) || asked_at > task.ask.asked_at.max(Some(outcome.at))
            }
            _ => false,
        };
        if self.ledger.was_damaged
            && self.ledger.has_clock_jumped
            && shown.status.is_open()
            && self.row(id).is_some_and(is_ahead)
        {
            self.record_ask(id);
        }
        if has_lost_its_ask {
            self.record_lost_ask(id);
        }
        if !self.fault() {
            self.request_sweep(NOTES);
        }
    }

    pub(super) fn switch_to_properties_as_blocks(&mut self) {
        self.notes.properties_are_blocks = true;
        self.notes.blocks.values_mut().for_each(Block::pass_through_value_rows);
        self.request_sweep(NOTES);
    }

    pub(super) fn observation(&self, block: &Block, read_text: bool) -> Observation {
        if block.is_deleted {
            return Observation::gone(block.id.clone());
        }
        let presence = match (read_text, self.is_request(block)) {
            (false, _) => Presence::Unread,
            (true, false) => Presence::Unrequested,
            (true, true) => Presence::Requested(self.request(block)),
        };
        let has_reply = |task: &Task| match task.attempts.reply_key {
            None => !block.replies.is_empty(),
            key => block.replies.contains(&key) || block.replies.contains(&None),
        };
        let mut properties = block.properties.clone();
        self.daemon.machine.iter().for_each(|machine| properties.follow(&machine.rows().past_renames()));
        Observation {
            lacks_reply: self.row(&block.id).is_some_and(|task| !has_reply(task)),
            ..properties.observation(block.id.as_str(), presence)
        }
    }

    fn is_request(&self, block: &Block) -> bool {
        // Only its row makes a scheduled block a request.
        let is_known = block.watcher != schedules::BRIEFING || self.row(&block.id).is_some();
        block.is_linked && is_known && !self.is_disabled(&block.watcher)
    }

    fn request(&self, block: &Block) -> Request {
        let wall = self.now().wall.0;
        let was_just_asked = block.properties.asked_at() == Some(Wall(block.edited_at));
        let executor = executor_of(&block.watcher);
        let inherited = || self.notes.blocks[&block.thread].properties.session(executor.name());
        Request {
            watcher: self.watcher(&block.watcher).name.clone(),
            thread: block.thread.clone(),
            written_at: Wall(block.edited_at),
            digest: block.text,
            title: None,
            quiet_in: if was_just_asked { 0 } else { (block.edited_at.min(wall) + QUIET - wall).max(0) },
            editing_for: if was_just_asked { 0 } else { (block.editor_open_until - self.time).max(0) },
            runners: Vec::new(),
            condition: None,
            foreign: Vec::new(),
            follow_ups: Vec::new(),
            session: block
                .properties
                .session(executor.name())
                .or_else(inherited)
                .filter(|_| block.watcher != "ambient"),
        }
    }

    pub(super) fn is_candidate(&self, block: &Block, baselines: &BTreeMap<String, Baseline>) -> bool {
        let is_history = || {
            block.properties.status() == Status::None
                && baseline_of(baselines, &block.watcher)
                    .is_none_or(|baseline| block.edited_at < baseline.since.0)
        };
        self.is_request(block) && !block.is_deleted && block.properties.is_pending() && !is_history()
    }
}
