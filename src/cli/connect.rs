//! `connect`: pair a profile with the app.

use super::Setup;
use crate::config::{ConfigError, Paths};
use crate::setup::pairing;
use crate::util::runtime;

#[derive(clap::Args)]
pub struct Args {
    /// The name to save the token under [default: the config's profile, else agent-dispatch]
    #[arg(long, value_name = "NAME")]
    profile: Option<String>,
    /// Ask for a new token even if the saved one works
    #[arg(long)]
    force: bool,
}

pub fn run(setup: &Setup, args: Args) -> anyhow::Result<()> {
    let profile = args.profile.map_or_else(|| configured_profile(setup), Ok)?;
    let runtime = runtime::new()?;
    runtime.block_on(pairing::connect(&Paths::from_env()?, &profile, args.force)).map(drop)
}

fn configured_profile(setup: &Setup) -> Result<String, ConfigError> {
    match setup.loaded() {
        Err(ConfigError::Missing { .. }) if setup.config.is_none() => Ok("agent-dispatch".into()),
        loaded => loaded.map(|loaded| loaded.config.profile),
    }
}
