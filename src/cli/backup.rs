//! `backup`: the whole store in one file.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::ensure;

use super::Setup;
use crate::daemon::api::wire::BackedUp;

#[derive(clap::Args)]
pub struct Args {
    /// Where to write it. Only an older backup is replaced
    file: PathBuf,
}

pub fn run(setup: &Setup, args: Args) -> anyhow::Result<()> {
    // The daemon that writes the file has another working folder.
    let file = std::path::absolute(args.file)?;
    ensure!(file.to_str().is_some(), "the path {} is not UTF-8; choose another", file.display());
    let BackedUp { rows, runs } = setup.daemon()?.back_up(file.clone())?;
    Ok(writeln!(io::stdout(), "Wrote {} (rows: {rows}, run folders: {runs}).", file.display())?)
}
