//! `prompt`: what a run would be sent.

use super::{Setup, output};
use crate::util::text::escaped;

#[derive(clap::Args)]
pub struct Args {
    /// A block's id, or a link to it
    id: String,
}

pub fn run(setup: &Setup, args: Args) -> anyhow::Result<()> {
    Ok(output::text(&(escaped(&setup.daemon()?.prompt(args.id)?.text) + "\n"))?)
}
