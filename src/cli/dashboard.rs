//! `dashboard`: serve the page until a signal comes.

use anyhow::Result;
use tokio::signal::unix::{SignalKind, signal};

use super::Setup;
use crate::config::Paths;
use crate::daemon::Loaded;
use crate::dashboard::{self, Options};
use crate::km::bridge::{Client, Endpoint};

#[derive(clap::Args)]
#[group(id = "page")]
pub struct Args {
    /// The loopback port [default: any free one]
    #[arg(long, value_name = "N")]
    port: Option<u16>,
    /// Only print the address
    #[arg(long)]
    no_open: bool,
}

impl From<Args> for Options {
    fn from(args: Args) -> Self {
        Self { port: args.port.unwrap_or(0), open_browser: !args.no_open }
    }
}

pub fn run(setup: &Setup, args: Args) -> Result<()> {
    let paths = Paths::from_env()?;
    let (profile, workspace) = profile_and_workspace(setup)?;
    let notes = Client::new(Endpoint::from_env(&paths, &profile)?)?;
    let notes = workspace.map(|id| notes.in_workspace(&id)).unwrap_or(notes);
    dashboard::serve(setup.file(&paths), paths, notes, args.into(), async {
        let mut interrupt = signal(SignalKind::interrupt())?;
        let mut terminate = signal(SignalKind::terminate())?;
        tokio::select! {
            _ = interrupt.recv() => Ok(()),
            _ = terminate.recv() => Ok(()),
        }
    })
}

/// During a bad edit of the config, a running daemon still knows both.
fn profile_and_workspace(setup: &Setup) -> Result<(String, Option<String>)> {
    if let Ok(Loaded { config, .. }) = setup.loaded() {
        return Ok((config.profile, config.workspace_id));
    }
    let status = setup.daemon()?.status()?;
    Ok((status.config.profile, status.work.workspace))
}
