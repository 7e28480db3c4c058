//! A run's changes as diffs, for `changes` and the dashboard to draw. No character of their text is hidden.

use std::collections::BTreeSet;

use serde::Serialize;
use similar::{ChangeTag, TextDiff};

use super::wire::{Change, ChangedBlock, Changes};
use crate::km::journal::{Op, Stage};
use crate::limits::MAX_PATCH_BYTES;
use crate::util::text::{counted, escaped, prefix};
use crate::worktrees::wire::Diff;

const CONTEXT_LINES: usize = 3;

/// One change to a block, or all of a worktree's.
#[derive(Serialize)]
pub struct Section {
    /// `None` for a worktree.
    pub op: Option<Op>,
    /// The block's id, or the branch.
    pub name: String,
    pub state: Option<String>,
    pub lines: Vec<(LineKind, String)>,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum LineKind {
    Same,
    Removed,
    Added,
    Header,
    /// Stands for lines that are left out.
    Gap,
}

impl Changes {
    /// Oldest first, and then the worktree.
    pub fn sections(&self) -> impl Iterator<Item = Section> {
        self.changes.iter().map(of_block).chain(self.worktree.iter().map(|change| of_worktree(&change.diff)))
    }
}

fn of_block(change: &Change) -> Section {
    let state = match change.state {
        Stage::Undone => Some("undone"),
        Stage::Restoring => Some("partly undone"),
        Stage::Sent => Some("sent, but not confirmed"),
        Stage::Applied | Stage::Void => None,
    };
    let keys = differing_keys(change);
    let side = |block: &Option<ChangedBlock>| block.as_ref().map(|block| as_text(block, change.op, &keys));
    let (mut before, after) =
        (side(&change.before).unwrap_or_default(), side(&change.after).unwrap_or_default());
    let mut parents = vec![change.block.as_ref()];
    for under in &change.descendants {
        let depth = parents.iter().position(|id| *id == under.before.parent.as_ref()).unwrap_or(0) + 1;
        parents.splice(depth.., [Some(&under.block)]);
        before.extend(
            escaped(&under.before.content).split('\n').map(|line| format!("{}{line}\n", "  ".repeat(depth))),
        );
    }
    let (diff, mut lines) = (TextDiff::from_lines(&before, &after), Vec::new());
    for (number, hunk) in diff.grouped_ops(CONTEXT_LINES).iter().enumerate() {
        lines.extend((number > 0).then(|| (LineKind::Gap, "  …".into())));
        lines.extend(hunk.iter().flat_map(|op| diff.iter_changes(op)).map(|line| {
            let kind = match line.tag() {
                ChangeTag::Delete => LineKind::Removed,
                ChangeTag::Insert => LineKind::Added,
                ChangeTag::Equal => LineKind::Same,
            };
            (kind, format!("{} {}", line.tag(), line.value().trim_end_matches('\n')))
        }));
    }
    let name = change.block.as_deref().unwrap_or("a block").into();
    Section { op: Some(change.op), name, state: state.map(Into::into), lines }
}

fn differing_keys(change: &Change) -> BTreeSet<&String> {
    let sides = [&change.before, &change.after].map(|side| side.as_ref().map(|block| &block.properties));
    let differs =
        |key: &&String| sides[0].and_then(|side| side.get(*key)) != sides[1].and_then(|side| side.get(*key));
    sides.into_iter().flatten().flat_map(|side| side.keys()).filter(differs).collect()
}

/// Its text, a line for each of these properties, and for a move its place.
fn as_text(block: &ChangedBlock, op: Op, keys: &BTreeSet<&String>) -> String {
    let mut text = format!("{}\n", block.content);
    text.extend(keys.iter().filter_map(|key| Some(format!("({key}: {})\n", block.properties.get(*key)?))));
    if op == Op::Move {
        let order = block.previous.as_ref().map_or("first".into(), |sibling| format!("after {sibling}"));
        text += &block
            .parent
            .as_ref()
            .map_or("(at the top level)\n".into(), |id| format!("(under {id}, {order})\n"));
    }
    escaped(&text)
}

fn of_worktree(diff: &Diff) -> Section {
    let rest = if diff.uncommitted { ", with uncommitted work" } else { "" };
    let state = format!("{} since {}{rest}", counted(diff.commits, "commit"), prefix(&diff.base, 12));
    let (mut lines, mut is_header) = (Vec::new(), false);
    for line in escaped(&diff.patch).lines() {
        is_header = line.starts_with("diff ") || is_header && !line.starts_with("@@");
        let kind = match line.chars().next() {
            _ if is_header => LineKind::Header,
            Some('-') => LineKind::Removed,
            Some('+') => LineKind::Added,
            Some('@') => LineKind::Gap,
            _ => LineKind::Same,
        };
        lines.push((kind, line.into()));
    }
    if diff.is_cut_short {
        let note = format!(
            "The diff is cut short at {} MiB; the rest is in the worktree or on its branch.",
            MAX_PATCH_BYTES >> 20
        );
        lines.push((LineKind::Gap, note));
    }
    Section { op: None, name: diff.branch.as_deref().unwrap_or("(none)").into(), state: Some(state), lines }
}
