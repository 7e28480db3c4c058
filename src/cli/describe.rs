//! `schema` and `completions`: descriptions of this program for editors and shells.

use std::io::{self, Write};

use clap::CommandFactory;
use clap_complete::Shell;

use super::{Cli, output};
use crate::config;

pub fn schema() -> io::Result<()> {
    output::json(&config::schema(&crate::sources::kinds()))
}

pub fn completions(shell: Shell) -> io::Result<()> {
    // The generator would offer the hidden commands too, which are for the daemon alone.
    let all = Cli::command();
    let mut shown = clap::Command::new(env!("CARGO_PKG_NAME"))
        .version(env!("CARGO_PKG_VERSION"))
        .args(all.get_arguments().cloned())
        .subcommands(all.get_subcommands().filter(|command| !command.is_hide_set()).cloned());
    // The generator panics if it cannot write, as on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut shown, env!("CARGO_PKG_NAME"), &mut script);
    io::stdout().write_all(&script)
}
