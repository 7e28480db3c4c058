//! `read-hook`: what a claude run asks whether it may read a path.

use std::io::{self, Write};
use std::path::PathBuf;

use crate::agents::ReadRequest;
use crate::config::Paths;

#[derive(clap::Args)]
pub struct Args {
    /// The runner's folder
    cwd: PathBuf,
    /// The paths of the tool's rules
    paths: Vec<String>,
}

pub fn run(Args { cwd, paths }: Args) -> anyhow::Result<()> {
    let request: ReadRequest = serde_json::from_reader(io::stdin().lock())?;
    Ok(writeln!(io::stdout(), "{}", request.answer(&paths, &cwd, &Paths::from_env()?.home))?)
}
