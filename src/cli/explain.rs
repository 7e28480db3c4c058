//! `explain`: why each task waits, or why a block is no task.

use super::table::{Cell, id, prose, table, text, time};
use super::{Setup, output};
use crate::daemon::api::wire::Explanation;
use crate::util::style::WARNING;

#[derive(clap::Args)]
pub struct Args {
    /// A task's or block's id, or a link to a block
    pub id: Option<String>,
    /// Print a list of objects
    #[arg(long)]
    pub json: bool,
}

pub fn run(setup: &Setup, args: Args) -> anyhow::Result<()> {
    let lines = setup.daemon()?.explain(args.id)?;
    Ok(output::answer(&lines, args.json, |lines| match lines.is_empty() {
        true => "nothing is waiting\n".into(),
        false => table(lines, |line| row(line, line.number.flatten(), None)),
    })?)
}

pub fn row(line: &Explanation, number: Option<usize>, request: Option<&String>) -> [Cell; 7] {
    [
        id("ID", &line.id),
        text("WATCHER", &line.watcher),
        text("NUMBER", &number.map(|number| number.to_string())),
        text("GATE", &line.gate).styled(WARNING),
        time("CLEARS", line.clears_at),
        prose("REQUEST", request),
        prose("REASON", &line.reason),
    ]
}
