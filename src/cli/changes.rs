//! `changes` and `undo`: what a run has done to the notes, and to its worktree.

use serde_json::to_value;

use super::words::{plain, word};
use super::{Setup, output};
use crate::daemon::api::wire::{Changes, NO_CHANGE};
use crate::sources::notes::diff::{LineKind, Section};
use crate::util::style::{BAD, FAINT, GOOD, PLAIN, STRONG, paint};

#[derive(clap::Args)]
pub struct Args {
    /// A run's id, or a task's id or link for its latest run that changed something
    id: String,
    /// Print a list of objects, oldest first
    #[arg(long)]
    json: bool,
}

pub fn run(setup: &Setup, args: Args) -> anyhow::Result<()> {
    let found = setup.daemon()?.changes(args.id)?;
    let Changes { changes, caveat, worktree } = &found;
    if args.json {
        let all = changes.iter().map(to_value).chain(worktree.iter().map(to_value));
        return Ok(output::json(&all.collect::<Result<Vec<_>, _>>()?)?);
    }
    let mut parts = Vec::from_iter(changes.is_empty().then(|| format!("{NO_CHANGE}\n")));
    parts.extend(found.sections().map(draw));
    parts.extend(caveat.iter().map(|caveat| plain(caveat) + "\n"));
    Ok(output::text(&parts.join("\n"))?)
}

pub fn undo(setup: &Setup, id: String) -> anyhow::Result<()> {
    Ok(output::text(&String::from_iter(
        setup.daemon()?.undo(id)?.lines.iter().map(|line| plain(line) + "\n"),
    ))?)
}

fn draw(Section { op, name, state, lines }: Section) -> String {
    let title = format!("{} {}", op.map_or("branch".into(), |op| word(&op)), plain(&name));
    let state = state.map(|state| format!(" ({state})")).unwrap_or_default();
    let mut page = paint(STRONG, &title) + &paint(FAINT, &state) + "\n";
    for (kind, line) in lines {
        let style = match kind {
            LineKind::Same => PLAIN,
            LineKind::Removed => BAD,
            LineKind::Added => GOOD,
            LineKind::Header => STRONG,
            LineKind::Gap => FAINT,
        };
        page += &(paint(style, &line) + "\n");
    }
    page
}
