//! Writing a backup: every row, and the finished runs that open tasks still need.

use std::fs::File;
use std::path::Path;

use anyhow::{Context, ensure};

use super::wire::BackedUp;
use crate::core::{Row, Rows};
use crate::daemon::tidy::runs_in_use;
use crate::limits::MAX_BACKUP_BYTES;
use crate::run::spool::Spool;
use crate::store::{Archive, StoreError};
use crate::util::private_file::{self, if_found, read_at_most};

pub fn write(rows: Result<Vec<Row>, StoreError>, spool: &Spool, file: &Path) -> anyhow::Result<BackedUp> {
    let mut archive = Archive { rows: rows?, ..Archive::default() };
    ensure!(!archive.rows.is_empty(), "the store is empty, as the daemon has never run with this config");
    ensure!(may_replace(file)?, "it exists and is not a backup; choose another name");
    for run in runs_in_use(&Rows::from_iter(archive.rows.iter().filter(|row| !row.is_cold()).cloned())) {
        let files = spool.copy_out(run).with_context(|| format!("cannot read the folder of run {run}"))?;
        archive.folders.extend(files.map(|files| (run, files)));
    }
    let bytes = archive.to_bytes()?;
    ensure!(
        bytes.len() <= MAX_BACKUP_BYTES,
        "it would be over the limit of {} MiB; try again when the waiting answers have been delivered",
        MAX_BACKUP_BYTES >> 20
    );
    private_file::replace(file, &bytes)?;
    Ok(BackedUp { rows: archive.rows.len(), runs: archive.folders.len() })
}

/// An older backup may go, and so may an empty file such as `mktemp` makes.
fn may_replace(file: &Path) -> std::io::Result<bool> {
    let Some(found) = if_found(file.metadata())? else { return Ok(true) };
    Ok(found.is_file() && Archive::MAGIC.starts_with(&read_at_most(File::open(file)?, Archive::MAGIC.len())?))
}
