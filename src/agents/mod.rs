//! The agents: how to start one, and what its output means. Each is a folder, and a line in [`ALL`].

mod claude;
mod codex;
#[cfg(test)]
mod example;
mod exec;

mod agent;
mod billing;
mod calls;
mod command;
mod findings;
mod lines;
mod locate;
mod reader;
mod reset_time;
pub mod servers;
mod steps;
#[cfg(test)]
mod tests;
mod transcript;
mod trouble;
mod verdict;

use serde::de::Error;
use serde::{Deserialize, Deserializer};

pub use agent::{Cli, Kind};
pub use billing::{Scrub, billing_of, billing_report};
pub use claude::ReadRequest;
pub use command::{CommandLine, KmServer, command_line};
pub use locate::{locate, locate_for};
pub use steps::{Step, StepKind, Steps};
pub use transcript::{Ending, Transcript};

use crate::config::{AgentSettings, Runner};

/// The first takes any output, so [`recognize`] asks it last.
pub static ALL: &[Kind] = &[
    Kind::of::<exec::Exec>(),
    Kind::of::<claude::Claude>(),
    Kind::of::<codex::Codex>(),
    #[cfg(test)]
    Kind::of::<example::Example>(),
];

/// The agent of a runner that names none.
pub const DEFAULT: &str = claude::Claude::NAME;

pub fn named(name: &str) -> Option<&'static Kind> {
    ALL.iter().find(|kind| kind.name() == name)
}

pub fn of(runner: &Runner) -> &'static Kind {
    named(runner.agent).expect("the config takes only the agents of this list")
}

/// The agents that are installed programs with a login, each with its name.
pub fn clis() -> impl Iterator<Item = (&'static str, &'static Cli)> {
    ALL.iter().filter_map(|kind| Some((kind.name(), kind.cli.as_ref()?)))
}

/// The agent whose output begins like this.
pub fn recognize(start: &str) -> &'static Kind {
    ALL.iter().rfind(|kind| (kind.recognizes)(start)).unwrap_or(&ALL[0])
}

impl<'de> Deserialize<'de> for &'static Kind {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let name = String::deserialize(deserializer)?;
        named(&name).ok_or_else(|| D::Error::custom(format!("this release has no agent named `{name}`")))
    }
}
