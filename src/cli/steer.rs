//! `cancel`, `retry`, `pause`, `resume` and `rebaseline`.

use std::io::{self, Write};

use super::Setup;
use crate::daemon::api::{Request, Steering, Target};
use crate::util::text;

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
    let answer = setup.send(&Request::Steer { steering })?;
    Ok(writeln!(io::stdout(), "{}", text::clean_line(answer["message"].as_str().unwrap_or_default(), 1000))?)
}
