//! `restore`: a backup becomes the store.

use std::io::{self, Write};
use std::path::PathBuf;

use super::Setup;
use crate::daemon::api;

#[derive(clap::Args)]
pub struct Args {
    /// A file that `backup` wrote
    file: PathBuf,
}

pub fn run(setup: &Setup, args: Args) -> anyhow::Result<()> {
    let restored = api::restore(&setup.loaded()?.config, &args.file)?;
    let mut out = io::stdout().lock();
    writeln!(out, "Restored {} (rows: {}).", args.file.display(), restored.rows)?;
    if let Some(aside) = restored.set_aside {
        writeln!(out, "The store that was there is kept as {}.", aside.display())?;
    }
    if restored.caught_up {
        writeln!(out, "What it knew of later runs, query rows and budgets is carried over.")?;
    } else {
        writeln!(
            out,
            "What ran since the backup is unknown, so no run starts for an hour, and query watchers take \
             their present rows for history."
        )?;
    }
    if restored.closed_batches > 0 {
        let count = restored.closed_batches;
        writeln!(
            out,
            "Query batches and messages closed because they may have run since: {count}. See `inspect tasks`."
        )?;
    }
    Ok(())
}
