//! Bringing a backup back, without paying again for what has run since it was made.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};

use crate::config::Config;
use crate::core::{Event, Key, Launch, Now, Renames, Row, Rows, Rules, RunId, TaskId};
use crate::daemon::clock::Clock;
use crate::daemon::startup;
use crate::daemon::tidy::runs_in_use;
use crate::limits::MAX_BACKUP_BYTES;
use crate::run::spool::Spool;
use crate::store::{Archive, Lock, StoreError};
use crate::util::input_file;

type Table = BTreeMap<Key, Row>;

pub struct Restored {
    pub rows: usize,
    pub set_aside: Option<PathBuf>,
    /// The store that was there could say what has run since the backup.
    pub caught_up: bool,
    pub closed_batches: usize,
}

pub fn restore(config: &Config, file: &Path) -> anyhow::Result<Restored> {
    let read =
        || anyhow::Ok(Archive::from_bytes(&input_file::read(file, MAX_BACKUP_BYTES, Archive::check_head)?)?);
    let archive = read().with_context(|| format!("cannot restore {}", file.display()))?;
    let lock = Lock::take(&config.store_dir()).map_err(|error| match error {
        StoreError::Locked(_) => anyhow!(
            "{error}; stop the daemon first, with Ctrl-C in its terminal or through launchd or systemd. \
             Runs carry on without it"
        ),
        error => error.into(),
    })?;
    let current = current_rows(&lock, config)?;
    let cannot = || format!("cannot use the run folders in {}", config.runs_dir().display());
    let spool = Spool::open(&config.runs_dir()).with_context(cannot)?;

    let caught_up = current.contains_key(&Key::Anchor);
    let mut table = under_current_names(archive.rows, &current);
    let up_to_date = catch_up(&mut table, current);
    let rows = indexed(&table);
    let now = Clock::resume(rows.anchor.as_ref()).now();
    if !caught_up {
        let spent = Row::Launch(Launch::whole_hour(now.steady, RunId::new(now.wall, 0)));
        table.insert(spent.key(), spent);
    }
    for run in runs_in_use(&rows) {
        archive.folders.get(&run).map_or(Ok(()), |files| spool.copy_in(run, files)).with_context(cannot)?;
    }
    let started = startup::orphans(&spool, spool.runs().with_context(cannot)?);
    let latest = started.into_iter().map(|orphan| (orphan.task, orphan.run)).collect();
    let closed_batches = settle_stale_tasks(&mut table, &rows, &up_to_date, &latest, now);

    let rows = table.len();
    let set_aside = lock.replace(table.into_values().collect())?;
    Ok(Restored { rows, set_aside, caught_up, closed_batches })
}

/// Empty if the store is missing or damaged.
fn current_rows(lock: &Lock, config: &Config) -> Result<Table, StoreError> {
    match config.store_dir().exists().then(|| lock.open_to_read()?.rows()) {
        None | Some(Err(StoreError::Damaged { .. })) => Ok(Table::new()),
        Some(rows) => Ok(rows?.into_iter().map(|row| (row.key(), row)).collect()),
    }
}

fn indexed(table: &Table) -> Rows {
    table.values().cloned().collect()
}

/// A watcher may have been renamed since the backup.
fn under_current_names(rows: Vec<Row>, current: &Table) -> Table {
    let backup = Rows::from_iter(rows.iter().cloned());
    let renames = Renames::between(&backup.identities(), &indexed(current).identities());
    rows.into_iter().map(|row| renames.apply(row)).map(|row| (row.key(), row)).collect()
}

/// Lays what the current store knows over the backup. Returns the tasks whose rows are the current ones.
fn catch_up(table: &mut Table, current: Table) -> BTreeSet<TaskId> {
    let (old, new) = (indexed(table), indexed(&current));
    // A rebuilt store can have a row for a task and not know of its run.
    let tasks = current.values().filter_map(|row| if let Row::Task(task) = row { Some(task) } else { None });
    let up_to_date = tasks.filter(|task| old.task(&task.id).is_none_or(|old| old.run() <= task.run()));
    let up_to_date: BTreeSet<TaskId> = up_to_date.map(|task| task.id.clone()).collect();
    let ended: Vec<Key> = (old.pauses.values().filter(|pause| new.has_resumed(pause)))
        .flat_map(|pause| {
            [Some(Key::Pause(pause.scope.clone())), pause.address.clone().map(|to| Key::Wakes(to.thread))]
        })
        .flatten()
        .collect();
    table.retain(|key, _| !ended.contains(key));
    table.retain(|key, _| !matches!(key, Key::BatchItem(batch, _) if up_to_date.contains(batch)));
    for row in table.values_mut() {
        // Unless the current cursor is whole, the next sweep takes all that it finds for history.
        if let Row::Baseline(baseline) = row {
            baseline.primed &= new.baselines.get(&baseline.watcher).is_some_and(|new| new.primed);
        }
    }
    table.extend(current.into_iter().filter(|(_, row)| {
        match row {
            Row::Task(task) => up_to_date.contains(&task.id),
            Row::BatchItem(item) => up_to_date.contains(&item.batch),
            Row::Baseline(new) => {
                old.baselines.get(&new.watcher).is_none_or(|old| old.fingerprint != new.fingerprint)
            }
            Row::Wakes(new) if ended.contains(&Key::Wakes(new.thread.clone())) => true,
            Row::Wakes(new) => old
                .wakes(&new.thread)
                .is_none_or(|old| (old.day_ends_at, old.count) < (new.day_ends_at, new.count)),
            Row::Fact(fact) => !old.facts.contains_key(&fact.key()),
            _ => true,
        }
    }));
    up_to_date
}

/// Deals with the open tasks that only the backup knows. The notes say what became of a mention, but only
/// a run folder can speak for a batch or a peer's message. Returns the number of those closed for want of one.
fn settle_stale_tasks(
    table: &mut Table,
    rows: &Rows,
    up_to_date: &BTreeSet<TaskId>,
    latest: &BTreeMap<TaskId, RunId>,
    now: Now,
) -> usize {
    let mut closed = 0;
    for task in rows.open_tasks().filter(|task| !up_to_date.contains(&task.id)) {
        let (key, latest) = (Key::Task(task.id.clone()), latest.get(&task.id).copied());
        let shows_nothing = task.peer.is_some()
            || task.is_batch_of_items()
            || table.contains_key(&Key::BatchItem(task.id.clone(), 0));
        let is_in_its_run = task.state().has_process() && latest == task.run();
        let has_run_since = latest > task.run();
        if !is_in_its_run && (shows_nothing || has_run_since && task.state().has_process()) {
            // The daemon's start puts a later run in the place of a closed row.
            let mut task = task.clone();
            if task.apply(&Event::MayHaveRun, &Rules::without_limits(now)).is_ok() {
                table.insert(key, Row::Task(Box::new(task)));
                closed += usize::from(!has_run_since);
            }
        }
    }
    closed
}
