//! `changes` and `undo`: what a run has done to the notes, and to its worktree.

use std::collections::BTreeSet;

use serde_json::to_value;
use similar::{ChangeTag, TextDiff};

use super::words::{plain, word};
use super::{Setup, output};
use crate::daemon::api::wire::{Change, ChangedBlock, Changes, Diff, NO_CHANGE};
use crate::km::journal::{Op, Stage};
use crate::limits::MAX_PATCH_BYTES;
use crate::util::style::{BAD, FAINT, GOOD, PLAIN, STRONG, paint};
use crate::util::text::{counted, escaped, prefix};

const CONTEXT_LINES: usize = 3;

#[derive(clap::Args)]
pub struct Args {
    /// A run's id, or a task's id or link for its latest run that changed something
    id: String,
    /// Print a list of objects, oldest first
    #[arg(long)]
    json: bool,
}

pub fn run(setup: &Setup, args: Args) -> anyhow::Result<()> {
    let Changes { changes, caveat, worktree } = setup.daemon()?.changes(args.id)?;
    if args.json {
        let all = changes.iter().map(to_value).chain(worktree.iter().map(to_value));
        return Ok(output::json(&all.collect::<Result<Vec<_>, _>>()?)?);
    }
    let mut parts = Vec::from_iter(changes.iter().map(diff));
    parts.extend(changes.is_empty().then(|| format!("{NO_CHANGE}\n")));
    parts.extend(worktree.map(|change| patch(&change.diff)));
    parts.extend(caveat.map(|caveat| plain(&caveat) + "\n"));
    Ok(output::text(&parts.join("\n"))?)
}

pub fn undo(setup: &Setup, id: String) -> anyhow::Result<()> {
    Ok(output::text(&String::from_iter(
        setup.daemon()?.undo(id)?.lines.iter().map(|line| plain(line) + "\n"),
    ))?)
}

fn diff(change: &Change) -> String {
    let state = match change.state {
        Stage::Undone => " (undone)",
        Stage::Restoring => " (partly undone)",
        Stage::Sent => " (sent, but not confirmed)",
        Stage::Applied | Stage::Void => "",
    };
    let title = format!("{} {}", word(&change.op), plain(change.block.as_deref().unwrap_or("a block")));
    let mut page = paint(STRONG, &title) + &paint(FAINT, state) + "\n";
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
    let lines = TextDiff::from_lines(&before, &after);
    for (number, hunk) in lines.grouped_ops(CONTEXT_LINES).iter().enumerate() {
        page.extend((number > 0).then(|| paint(FAINT, "  …") + "\n"));
        for line in hunk.iter().flat_map(|op| lines.iter_changes(op)) {
            let style = match line.tag() {
                ChangeTag::Delete => BAD,
                ChangeTag::Insert => GOOD,
                ChangeTag::Equal => PLAIN,
            };
            page +=
                &(paint(style, &format!("{} {}", line.tag(), line.value().trim_end_matches('\n'))) + "\n");
        }
    }
    page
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

fn patch(diff: &Diff) -> String {
    let title = plain(&format!("branch {}", diff.branch.as_deref().unwrap_or("(none)")));
    let rest = if diff.uncommitted { ", with uncommitted work" } else { "" };
    let state = format!(" ({} since {}{rest})", counted(diff.commits, "commit"), prefix(&diff.base, 12));
    let mut page = paint(STRONG, &title) + &paint(FAINT, &state) + "\n";
    let mut is_header = false;
    for line in escaped(&diff.patch).lines() {
        is_header = line.starts_with("diff ") || is_header && !line.starts_with("@@");
        let style = match line.chars().next() {
            _ if is_header => STRONG,
            Some('-') => BAD,
            Some('+') => GOOD,
            Some('@') => FAINT,
            _ => PLAIN,
        };
        page += &(paint(style, line) + "\n");
    }
    if diff.is_cut_short {
        page += &format!(
            "The diff is cut short at {} MiB; the rest is in the worktree or on its branch.\n",
            MAX_PATCH_BYTES >> 20
        );
    }
    page
}
