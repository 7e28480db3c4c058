//! `demo`, and the scripted agent that stands in for `claude` in it.

use std::path::PathBuf;

use anyhow::Result;
use clap::builder::PossibleValuesParser;

use crate::agents;
use crate::demo::{self, Mode};

#[derive(clap::Args)]
#[command(mut_group("page", |page| page.requires("dashboard")))]
pub struct Args {
    /// Answer with this installed CLI, on your own plan, in place of the built-in script
    #[arg(long, value_parser = PossibleValuesParser::new(agents::clis().map(|(name, _)| name)))]
    executor: Option<String>,
    /// Type requests of your own
    #[arg(long)]
    interactive: bool,
    /// Show the dashboard, with sample work
    #[arg(long, conflicts_with_all = ["executor", "interactive"])]
    dashboard: bool,
    #[command(flatten)]
    page: super::dashboard::Args,
}

#[derive(clap::Args)]
pub struct AgentArgs {
    /// The folder where sessions are kept
    sessions: PathBuf,
    /// The arguments that `claude` would get
    #[arg(last = true)]
    claude: Vec<String>,
}

pub fn run(args: Args) -> Result<()> {
    let executor = args.executor.as_deref().and_then(agents::named).map(agents::Kind::name);
    let mode = match args {
        Args { dashboard: true, page, .. } => Mode::Dashboard(page.into()),
        Args { interactive: true, .. } => Mode::Interactive,
        _ => Mode::Tour,
    };
    demo::run(executor, mode)
}

pub fn run_agent(args: AgentArgs) -> Result<()> {
    demo::agent::run(&args.sessions, &args.claude)
}
