//! When the author has finished with a request. Times come from other devices' clocks, and may be in the future.

use std::collections::BTreeMap;

use super::block_tree::BlockTree;
use super::reads::{Block, Editor};
use super::target::Target;
use crate::core::{MINUTE, Millis, SECOND, Wall};

/// Enter makes an empty block after the request, and Tab may be about to move it inside.
const INDENT_HOLD: Millis = 3 * SECOND;
/// An explicit ask is written as an edit of its block, within this long.
const ASK_WRITE_WITHIN: Millis = 2 * SECOND;
/// An editor that closes after being idle this long may have died with its tab, which says nothing of the author.
const LIVELY_WITHIN: Millis = 2 * MINUTE;
const DEPARTURES_KEPT_FOR: Millis = 15 * MINUTE;

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Wait {
    pub quiet_in: Millis,
    pub editing_for: Millis,
}

/// Where the user's editors are, and which blocks they have been seen to leave.
#[derive(Debug, Default)]
pub struct Attention {
    /// Each with when it last moved: its own time, or when we first saw that time if it is ahead of us.
    editors: Vec<(Editor, Wall)>,
    left_at: BTreeMap<String, Wall>,
}

impl Attention {
    pub fn update(&mut self, editors: Vec<Editor>, now: Wall) {
        let before = std::mem::take(&mut self.editors);
        for (gone, active_at) in &before {
            if now - *active_at < LIVELY_WITHIN && editors.iter().all(|editor| editor.block != gone.block) {
                self.left_at.insert(gone.block.clone(), now);
            }
        }
        self.left_at.retain(|_, left_at| now - *left_at < DEPARTURES_KEPT_FOR);
        for editor in editors {
            let same =
                before.iter().find(|(old, _)| old.block == editor.block && old.moved_at == editor.moved_at);
            let active_at = same.map_or(editor.moved_at, |(_, active_at)| *active_at).min(now);
            self.editors.push((editor, active_at));
        }
    }

    pub fn has_editor_in(&self, block: &str) -> bool {
        self.editors.iter().any(|(editor, _)| editor.block == block)
    }

    /// How much longer an editor that is open in this very block holds it.
    pub fn hold_on(&self, block: &str, edit_hold_ms: Millis, now: Wall) -> Millis {
        let inside = self.editors.iter().filter(|(editor, _)| editor.block == block);
        inside.map(|(_, active_at)| *active_at + edit_hold_ms - now).fold(0, Millis::max)
    }

    pub fn wait_for(&self, tree: &BlockTree, target: &Target, now: Wall) -> Wait {
        let last_edit = tree.request_blocks().map(|block| block.edited_at).max().unwrap_or_default();
        let asked_at = tree.root.properties.asked_at();
        if asked_at.is_some_and(|asked_at| (last_edit - asked_at).abs() <= ASK_WRITE_WITHIN) {
            return Wait::default();
        }
        let rest_left = |block: &Block| {
            let has_left = self.left_at.get(&block.id).is_some_and(|&left_at| left_at >= block.edited_at);
            block.edited_at.min(now) + target.rest_ms(has_left) - now
        };
        let inside = tree.request_blocks().map(|block| self.hold_on(&block.id, target.edit_hold_ms(), now));
        let just_after =
            self.editors.iter().filter(|(editor, _)| editor.empty_after.as_ref() == Some(&tree.root.id));
        let just_after =
            just_after.map(|(editor, active_at)| editor.block_created_at.min(*active_at) + INDENT_HOLD - now);
        Wait {
            // Nobody has typed a scheduled block.
            quiet_in: tree
                .request_blocks()
                .skip(tree.is_scheduled().into())
                .map(rest_left)
                .fold(0, Millis::max),
            editing_for: inside.chain(just_after).fold(0, Millis::max),
        }
    }
}
