//! Listing the worktrees, and removing those that hold nothing of their own.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::git::Git;
use super::inspect;
use super::tree::{Record, Tree};
use super::wire::{PruneOutcome, Pruned, State, Worktree};
use crate::util::disk;
use crate::util::time::{Millis, wall_clock};

/// All that the daemon has to say of them. The rest takes long, so whoever asks reads it from the disk.
#[derive(Serialize, Deserialize)]
pub struct Worktrees {
    pub dir: PathBuf,
    /// Those with an open task.
    pub open_threads: BTreeSet<String>,
}

impl Worktrees {
    /// The one that was used last comes first.
    pub fn list(&self) -> io::Result<Vec<Worktree>> {
        let mut all = Vec::from_iter(self.trees()?.iter().map(|tree| self.look(tree).0));
        all.sort_by_key(|worktree| std::cmp::Reverse(worktree.last_used_at));
        Ok(all)
    }

    /// With `idle_for`, it passes over those that have been used within that time.
    pub fn prune(&self, idle_for: Option<Millis>) -> io::Result<Vec<Pruned>> {
        let is_due = |tree: &&Tree| {
            let used_at = tree.record().ok().flatten().map(|record| tree.used_at(&record));
            idle_for.is_none_or(|span| used_at.is_some_and(|at| at <= wall_clock() - span))
        };
        Ok(self.trees()?.iter().filter(is_due).map(|tree| self.prune_one(tree)).collect())
    }

    fn trees(&self) -> io::Result<Vec<Tree>> {
        Tree::all_in(&disk::resolved(&self.dir))
    }

    fn prune_one(&self, tree: &Tree) -> Pruned {
        let (mut worktree, held) = self.look(tree);
        let outcome = match held.filter(|_| worktree.state.may_be_pruned()) {
            None => PruneOutcome::Kept,
            Some((record, _lock)) => match tree.remove(record) {
                Ok(None) => PruneOutcome::Removed,
                Ok(kept) => {
                    worktree.branch = kept;
                    PruneOutcome::BranchKept
                }
                Err(cause) => {
                    worktree.detail = Some(cause.to_string());
                    PruneOutcome::Failed
                }
            },
        };
        Pruned { worktree, outcome }
    }

    /// Also gives the lock, under which what was found stays true, unless the tree is in use or cannot be read.
    fn look(&self, tree: &Tree) -> (Worktree, Option<(Record, File)>) {
        // First, since a large tree takes seconds, and a run would wait for the lock.
        let size_bytes = disk::size(tree.path());
        let (lock, record) = (tree.try_lock(), tree.record().ok().flatten());
        let is_open = record.as_ref().is_some_and(|record| self.open_threads.contains(&record.thread));
        let finding = match (&lock, &record) {
            (Err(cause), _) => Err(io::Error::other(format!("it cannot be locked: {cause}"))),
            (Ok(lock), _) if lock.is_none() || is_open => Ok((State::InUse, None)),
            (Ok(_), Some(record)) => inspect::state(tree, record),
            (Ok(_), None) => Err(io::Error::other("its record is missing or damaged; delete it by hand")),
        };
        let (state, detail) = finding.unwrap_or_else(|cause| (State::Broken, Some(cause.to_string())));
        let branch = |record: &Record| {
            Git::for_git_dir(&tree.own_git_dir(&record.git_dir))
                .branch()
                .unwrap_or_else(|_| Some(record.branch.clone()))
        };
        let worktree = Worktree {
            thread: record.as_ref().map(|record| record.thread.clone()),
            request: record.as_ref().and_then(|record| record.request.clone()),
            branch: record.as_ref().and_then(branch),
            path: tree.path().to_string_lossy().into(),
            size_bytes,
            age_ms: record.as_ref().map(|record| wall_clock().0.saturating_sub(record.created_at.0).max(0)),
            last_used_at: record.as_ref().map(|record| tree.used_at(record).into()),
            state,
            detail,
        };
        (worktree, record.zip(lock.ok().flatten()))
    }
}
