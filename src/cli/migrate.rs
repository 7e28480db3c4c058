//! `migrate`: the upgrade from claude-tasks.

use super::Setup;
use crate::config::Paths;
use crate::setup::migrate::{self, Prefer};

#[derive(clap::Args)]
pub struct Args {
    /// Say what would be done, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Which state wins where the two disagree
    #[arg(long, value_name = "STATE")]
    prefer: Option<Prefer>,
}

pub fn run(setup: &Setup, Args { dry_run, prefer }: Args) -> anyhow::Result<()> {
    let paths = Paths::from_env()?;
    migrate::run(&setup.file(&paths), &paths, dry_run, prefer)
}
