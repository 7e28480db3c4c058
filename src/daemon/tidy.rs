//! Keeping the run folders, the worktrees, the stores that were set aside and our own memory bounded.

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;

use tokio::task::spawn_blocking;
use tracing::warn;

use super::{Daemon, allocator};
use crate::core::{HOUR, Rows, RunId, Wall, duration, wall_clock};
use crate::limits::{MAX_RUN_FOLDERS_BYTES, RETENTION};
use crate::run::spool::{Entry, Probe, RunFolder, Spool};
use crate::run::supervisor;
use crate::sources;
use crate::store;
use crate::util::disk;
use crate::worktrees::Worktrees;

/// The runs whose folders an open task may still read.
pub fn runs_in_use(rows: &Rows) -> BTreeSet<RunId> {
    let runs = rows.open_tasks().flat_map(|task| [task.run(), task.text_in()]);
    runs.flatten().collect()
}

impl Daemon {
    pub(super) async fn tidy(self: Arc<Self>) {
        loop {
            allocator::give_back_free_memory();
            if let Err(cause) = self.tidy_once().await.and(self.prune_worktrees().await) {
                warn!("cannot tidy up beside {}: {cause}", self.context.config().store_dir().display());
            }
            tokio::time::sleep(duration(HOUR)).await;
        }
    }

    /// `None` if the daemon is stopping.
    pub(super) async fn worktrees(&self) -> Option<Worktrees> {
        let open = |rows: &Rows| rows.open_tasks().map(|task| task.thread.to_string()).collect();
        let open_threads = self.scheduler.call(move |ledger| open(ledger.machine().rows())).await?;
        Some(Worktrees { dir: self.context.config().worktrees_dir(), open_threads })
    }

    async fn prune_worktrees(&self) -> io::Result<()> {
        let Some(worktrees) = self.worktrees().await else { return Ok(()) };
        spawn_blocking(move || worktrees.prune_idle()).await?
    }

    async fn tidy_once(&self) -> io::Result<()> {
        // The folders come first: a run has its row before its folder, so a new one is never taken for litter.
        let spool = self.context.spool.clone();
        let runs = spawn_blocking(move || spool.runs()).await??;
        let in_use = self.scheduler.call(|ledger| runs_in_use(ledger.machine().rows())).await;
        let Some(in_use) = in_use else { return Ok(()) };
        let (spool, store_dir) = (self.context.spool.clone(), self.context.config().store_dir());
        spawn_blocking(move || {
            remove_spare_folders(&spool, &runs, &in_use, wall_clock());
            store::prune_set_aside(&store_dir)
        })
        .await?
    }
}

/// `runs` is oldest first.
fn remove_spare_folders(spool: &Spool, runs: &[RunId], in_use: &BTreeSet<RunId>, now: Wall) {
    let sizes: Vec<u64> = runs.iter().map(|run| disk::size(spool.folder(*run).path())).collect();
    let mut total: u64 = sizes.iter().sum();
    for (run, size) in runs.iter().zip(sizes).filter(|(run, _)| !in_use.contains(run)) {
        let folder = spool.folder(*run);
        let is_due = total > MAX_RUN_FOLDERS_BYTES || run.created_at() <= now - RETENTION;
        match remove_if_spare(&folder, is_due) {
            Ok(true) => total -= size,
            Ok(false) => {}
            Err(cause) => warn!("cannot tidy {}: {cause}", folder.path().display()),
        }
    }
}

fn remove_if_spare(folder: &RunFolder, is_due: bool) -> io::Result<bool> {
    if !is_due && folder.spec().is_ok_and(|spec| sources::needs_unstarted_folders(&spec.origin.source)) {
        return Ok(false);
    }
    // No task wants it, so it must not start between this look and its removal.
    folder.revoke()?;
    let was_started = folder.has(Entry::Started)?;
    if was_started && !is_due || folder.probe()? == Probe::Alive || folder.output_is_held()? {
        return Ok(false);
    }
    if was_started && !folder.has(Entry::Delivered)? && supervisor::holds_answer(folder)? {
        return Ok(false);
    }
    folder.remove().map(|()| true)
}
