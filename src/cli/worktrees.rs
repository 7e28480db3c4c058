//! `worktrees`: the threads' git worktrees.

use anyhow::ensure;

use super::table::{figure, id, prose, table, text};
use super::words::{age, plain, word};
use super::{Setup, output};
use crate::daemon::api::wire::{PruneOutcome, Pruned, State, Worktree};
use crate::util::text::bytes;

const NONE: &str = "there are no worktrees\n";

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    /// Print a list of objects
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Remove those of threads with no open task, but no uncommitted work and no unmerged branch
    Prune,
}

pub fn run(setup: &Setup, Args { command, json }: Args) -> anyhow::Result<()> {
    let worktrees = setup.daemon()?.worktrees()?;
    let Some(Command::Prune) = command else {
        return Ok(output::answer(&worktrees.list()?, json, |all| page(all))?);
    };
    let pruned = worktrees.prune()?;
    output::answer(
        &pruned,
        json,
        |all| if all.is_empty() { NONE.into() } else { all.iter().map(line).collect() },
    )?;
    ensure!(
        pruned.iter().all(|one| one.outcome != PruneOutcome::Failed),
        "some worktrees could not be removed"
    );
    Ok(())
}

fn page(worktrees: &[Worktree]) -> String {
    if worktrees.is_empty() {
        return NONE.into();
    }
    table(worktrees, |worktree| {
        let has_folder = worktree.state != State::BranchOnly;
        [
            id("THREAD", &worktree.thread),
            text("BRANCH", &worktree.branch),
            figure("SIZE", bytes(worktree.size_bytes)),
            text("AGE", &worktree.age_ms.map(age)),
            text("STATE", &word(&worktree.state)),
            prose("PATH", has_folder.then_some(&worktree.path)),
            prose("DETAIL", &worktree.detail),
        ]
    })
}

fn line(Pruned { worktree, outcome }: &Pruned) -> String {
    let Worktree { path, size_bytes, state, .. } = worktree;
    let branch = worktree.branch.as_deref().unwrap_or("its branch");
    let why = worktree.detail.as_deref().unwrap_or("it is in use");
    let removed = format!("removed {path} ({})", bytes(*size_bytes));
    let line = match (outcome, state) {
        (PruneOutcome::Kept, _) => format!("kept {path}: {why}"),
        (PruneOutcome::Failed, _) => format!("cannot remove {path}: {why}"),
        (PruneOutcome::BranchKept, State::BranchOnly) => format!("kept {branch}"),
        (PruneOutcome::BranchKept, _) => format!("{removed}, and kept {branch}"),
        (PruneOutcome::Removed, State::BranchOnly) => {
            format!("finished with {branch}: it is merged or deleted")
        }
        (PruneOutcome::Removed, _) => removed,
    };
    plain(&line) + "\n"
}
