//! The agent CLIs: how to start one, and what its output means.

mod billing;
mod claude;
mod codex;
mod command;
mod exec;
mod findings;
mod lines;
mod locate;
mod reset_time;
mod steps;
mod transcript;
mod trouble;

pub use billing::{billing_of, billing_report};
pub use command::{CommandLine, KmServer, command_line};
pub use locate::{locate, locate_for, program_key};
pub use steps::{Step, StepKind, Steps};
pub use transcript::{Ending, Transcript};

/// The length of a cause in a `Verdict`.
const MAX_CAUSE_CHARS: usize = 300;

#[cfg(test)]
mod tests;
