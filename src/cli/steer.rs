//! `cancel`, `retry`, `pause`, `resume` and `rebaseline`.

use std::io::{self, Write};

use super::Setup;
use super::words::plain;
use crate::daemon::api::wire::{Steering, Target};

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub struct Which {
    /// The id of a thread, or of any task in it
    thread: Option<String>,
    /// Every thread of this watcher
    #[arg(long, value_name = "NAME")]
    watcher: Option<String>,
    /// Everything
    #[arg(long)]
    all: bool,
}

impl From<Which> for Target {
    fn from(which: Which) -> Self {
        which.thread.map(Self::Thread).or(which.watcher.map(Self::Watcher)).unwrap_or(Self::All)
    }
}

pub fn run(setup: &Setup, steering: Steering) -> anyhow::Result<()> {
    Ok(writeln!(io::stdout(), "{}", plain(&setup.daemon()?.steer(steering)?.message))?)
}
