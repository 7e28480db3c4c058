//! Listing the worktrees, and removing those that hold nothing of their own.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use tracing::{info, warn};

use super::git::Git;
use super::inspect;
use super::tree::{Record, Tree};
use super::wire::{PruneOutcome, Pruned, State, Worktree};
use crate::limits::WORKTREE_IDLE_LIFETIME;
use crate::util::disk;
use crate::util::time::wall_clock;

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
        let measured = |tree: &Tree| Worktree { size_bytes: disk::size(tree.path()), ..self.look(tree).0 };
        let mut all = Vec::from_iter(self.trees()?.iter().map(measured));
        all.sort_by_key(|worktree| std::cmp::Reverse(worktree.last_used_at));
        Ok(all)
    }

    pub fn prune(&self) -> io::Result<Vec<Pruned>> {
        let measured = |tree: &Tree| {
            let size_bytes = disk::size(tree.path());
            let Pruned { worktree, outcome } = self.prune_one(tree);
            Pruned { worktree: Worktree { size_bytes, ..worktree }, outcome }
        };
        Ok(self.trees()?.iter().map(measured).collect())
    }

    /// The daemon's own pruning, which only logs what it does.
    pub fn prune_idle(&self) -> io::Result<()> {
        let is_idle = |tree: &&Tree| {
            let used_at = tree.record().ok().flatten().map(|record| tree.used_at(&record));
            used_at.is_some_and(|at| at <= wall_clock() - WORKTREE_IDLE_LIFETIME)
        };
        for tree in self.trees()?.iter().filter(is_idle) {
            let Pruned { worktree, outcome } = self.prune_one(tree);
            match (outcome, worktree.state) {
                (PruneOutcome::Failed, _) => {
                    warn!("cannot remove {}: {}", worktree.path, worktree.detail.unwrap_or_default())
                }
                (PruneOutcome::Kept, _) | (_, State::BranchOnly) => {}
                _ => info!("removed the idle worktree {}", worktree.path),
            }
        }
        Ok(())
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

    /// Also gives the lock, if it is free, under which what was found stays true.
    ///
    /// The size is left to the caller that shows it: a large tree takes seconds, and a run would wait for the lock.
    fn look(&self, tree: &Tree) -> (Worktree, Option<(Record, File)>) {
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
            size_bytes: 0,
            age_ms: record.as_ref().map(|record| wall_clock().0.saturating_sub(record.created_at.0).max(0)),
            last_used_at: record.as_ref().map(|record| tree.used_at(record).into()),
            state,
            detail,
        };
        (worktree, record.zip(lock.ok().flatten()))
    }
}
