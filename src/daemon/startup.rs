//! From the files on disk to a ledger that is ready to schedule.

use std::io;

use anyhow::Context;
use tracing::{error, info, warn};

use super::ledger::Ledger;
use crate::config::{Config, Paths};
use crate::core::{
    Address, DAY, Executor, Fact, Import, Input, Orphan, Party, Predecessor, Rows, RunId, wall_clock,
};
use crate::daemon::state_file;
use crate::limits::RETENTION;
use crate::run::spool::{Entry, Spool};
use crate::sources;
use crate::store::{Lock, Store, StoreError};

/// Nothing is committed yet: the caller's first commit holds the whole start, or none of it.
pub fn open(config: &Config) -> anyhow::Result<(Ledger, Spool)> {
    let lock = Lock::take(&config.store_dir())?;
    let loaded = open_compact(&lock).and_then(|store| Ok((store.load()?, store)));
    let (mut ledger, was_damaged) = match loaded {
        Ok((rows, store)) => (Ledger::new(store, rows), false),
        Err(damage @ StoreError::Damaged { .. }) => {
            let (store, aside) = lock.start_over("damaged")?;
            let aside = aside.map(|aside| format!(" It is kept as {}.", aside.display())).unwrap_or_default();
            error!(
                "{damage}.{aside} Starting from the notes and the run folders: nothing older is taken for a \
                 request, and no run starts for an hour. `restore` brings back a backup."
            );
            let rows = store.load()?;
            (Ledger::new(store, rows), true)
        }
        Err(error) => return Err(error.into()),
    };
    ledger.apply(Input::Configure(sources::policy(config)));
    if was_damaged {
        ledger.apply(Input::Damaged);
    }
    if !ledger.machine().rows().has_imported(Predecessor::TypeScriptDaemon) {
        if !was_damaged
            && let Some(import) = state_file::read(&config.state_path, config.workspace_id.as_deref())?
        {
            info!("imported {}, which is left as it is", config.state_path.display());
            ledger.apply(Input::Import(import));
        }
        ledger.apply(Input::Remember(Fact::Imported(Predecessor::TypeScriptDaemon, wall_clock())));
    }

    let cannot = || format!("cannot use the run folders in {}", config.runs_dir().display());
    let spool = Spool::open(&config.runs_dir()).with_context(cannot)?;
    adopt_orphans(&mut ledger, &spool, was_damaged).with_context(cannot)?;
    Ok((ledger, spool))
}

/// Gives a row to each run that has only its folder.
pub fn adopt_orphans(ledger: &mut Ledger, spool: &Spool, was_damaged: bool) -> io::Result<()> {
    let mut runs = spool.runs()?;
    runs.retain(|run| !ledger.machine().rows().has_run(*run));
    // Near the end of its keeping a run may have lost its row in the ordinary way.
    runs.retain(|run| was_damaged || run.created_at() > wall_clock() - RETENTION + DAY);
    for orphan in orphans(spool, runs) {
        ledger.apply(Input::Adopt(orphan));
    }
    Ok(())
}

/// One commit holds the state and the fact that it is imported.
pub fn import_claude_tasks(config: &Config, import: Import) -> anyhow::Result<()> {
    let (mut ledger, _) = open(config)?;
    ledger.apply(Input::Import(import));
    ledger.apply(Input::Remember(Fact::Imported(Predecessor::ClaudeTasks, wall_clock())));
    // The effects follow from rows, so the daemon's start finds them again.
    ledger.commit()?;
    Ok(())
}

/// Whoever has the TypeScript daemon's state file has moved on already, and kept the old files.
pub fn point_to_migrate(config: &Config, paths: &Paths, rows: &Rows) {
    let has_old_files = paths.old_state_file().exists() || paths.old_config_file().exists();
    let is_heir = config.instance.name().is_none();
    if is_heir && has_old_files && !rows.has_imported(Predecessor::ClaudeTasks) && !config.state_path.exists()
    {
        warn!(
            "the files of claude-tasks are not imported, so what it left pending counts as history; stop the \
             daemon and run `km-agent-dispatch migrate`"
        );
    }
}

fn open_compact(lock: &Lock) -> Result<Store, StoreError> {
    let store = lock.open()?;
    if !store.is_bloated() {
        return Ok(store);
    }
    if let Err(error) = lock.compact(store) {
        warn!("the store was not compacted: {error}");
    }
    lock.open()
}

/// Each task's latest run that was started.
pub fn orphans(spool: &Spool, runs: Vec<RunId>) -> Vec<Orphan> {
    let mut found: Vec<Orphan> = runs.into_iter().filter_map(|run| started(spool, run)).collect();
    found.sort_by(|a, b| (&a.task, b.stamp).cmp(&(&b.task, a.stamp)));
    found.dedup_by(|later, first| later.task == first.task);
    found
}

fn started(spool: &Spool, run: RunId) -> Option<Orphan> {
    let folder = spool.folder(run);
    let spec = folder.has(Entry::Started).ok()?.then(|| folder.spec().ok())??;
    let origin = spec.origin;
    Some(Orphan {
        run,
        task: origin.task.as_str().into(),
        address: Address {
            thread: origin.thread.as_str().into(),
            source: origin.source,
            party: Party { watcher: origin.watcher, peer: origin.peer },
        },
        runner: origin.runner.unwrap_or_else(|| spec.agent.name().to_owned()),
        executor: Executor::new(spec.agent.name()),
        model: origin.model,
        resumed: origin.resumed,
        subscription: origin.subscription,
        attempt: origin.attempt,
        stamp: origin.claimed_at,
        digest: origin.digest,
        asked_at: origin.asked_at,
        was_stopped: folder.has(Entry::Stop).unwrap_or(false),
        delivered: folder.delivery().ok().flatten(),
    })
}
