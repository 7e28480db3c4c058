//! `supervise DIR`: the process that the daemon spawns for each run.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use crate::run::spool::RunFolder;
use crate::run::supervisor::supervise;

#[derive(clap::Args)]
pub struct Args {
    /// The run's folder
    dir: PathBuf,
}

impl Args {
    /// Every run has a supervisor, and building the whole parser would be much of its memory.
    pub fn as_the_daemon_gives_them() -> Option<Self> {
        let mut words = std::env::args_os().skip(1);
        let (command, dir, more) = (words.next()?, PathBuf::from(words.next()?), words.next());
        (command == "supervise" && dir.is_absolute() && more.is_none()).then_some(Self { dir })
    }
}

/// Must run before any runtime or logging is set up: a supervisor must stay small.
pub fn run(args: Args) -> ExitCode {
    let Err(error) = supervise(&RunFolder::at(args.dir)) else { return ExitCode::SUCCESS };
    // The disk may be full.
    let _ = writeln!(io::stderr(), "{error}");
    ExitCode::FAILURE
}
