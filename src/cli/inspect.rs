//! `inspect`: the store's rows.

use std::io::{self, Write};

use clap::builder::PossibleValuesParser;

use super::screen::Screen;
use super::table::table;
use super::{Setup, output};
use crate::daemon::api::{Request, TABLES};

#[derive(clap::Args)]
pub struct Args {
    /// Only this table
    #[arg(value_parser = PossibleValuesParser::new(TABLES.map(|(name, _)| name)))]
    table: Option<String>,
    /// Print an object with a list for each table
    #[arg(long)]
    json: bool,
}

pub fn run(setup: &Setup, args: Args) -> anyhow::Result<()> {
    let tables = setup.send(&Request::Inspect { table: args.table })?;
    if args.json {
        return Ok(output::json(&tables)?);
    }
    let sections = tables.as_object().into_iter().flatten().map(|(name, rows)| match rows.as_array() {
        Some(rows) if !rows.is_empty() => {
            format!("{name} ({})\n{}", rows.len(), table(rows, Screen::of_stdout()))
        }
        _ => format!("{name}: none\n"),
    });
    Ok(write!(io::stdout().lock(), "{}", sections.collect::<Vec<String>>().join("\n"))?)
}
