//! `explain`: why each task waits, or why a block is no task.

use std::io::{self, Write};

use super::screen::Screen;
use super::table::table;
use super::{Setup, output};
use crate::daemon::api::Request;

#[derive(clap::Args)]
pub struct Args {
    /// A task's or block's id, or a link to a block
    id: Option<String>,
    /// Print a list of objects
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn new(id: Option<String>, json: bool) -> Self {
        Self { id, json }
    }
}

pub fn run(setup: &Setup, args: Args) -> anyhow::Result<()> {
    let lines = setup.send(&Request::Explain { id: args.id })?;
    match lines.as_array() {
        Some(rows) if !args.json && rows.is_empty() => writeln!(io::stdout(), "nothing is waiting")?,
        Some(rows) if !args.json => write!(io::stdout(), "{}", table(rows, Screen::of_stdout()))?,
        _ => output::json(&lines)?,
    }
    Ok(())
}
