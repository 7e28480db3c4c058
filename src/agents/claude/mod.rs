//! Claude Code.

mod command;
mod config;
mod steps;
mod stream;
#[cfg(test)]
mod tests;

use std::process::Output;

use serde_json::Value;

pub use self::config::Claude;
use super::agent::{Agent, Cli};
use super::command::{CommandLine, Launch};
use super::lines::Lines;
use super::reader::{Events, Reader};
use crate::util::json::parse_lossy;

impl Agent for Claude {
    const CLI: Option<Cli> = Some(Cli {
        help: &["--help"],
        login: &["auth", "login"],
        login_status: &["auth", "status"],
        login_flags: &["--restricted"],
        is_plan,
        // `CLAUDE_CODE_OAUTH_TOKEN` matches none on purpose: it is the plan's own token.
        billing_variables: &["ANTHROPIC_", "CLAUDE_CODE_API_KEY", "CLAUDE_CODE_SIMPLE", "CLAUDE_CODE_USE_"],
        folder_variables: &["CLAUDE_CONFIG_DIR"],
        secret_variables: &["CLAUDE_CODE_OAUTH_TOKEN"],
        resume: "--resume",
        session_prefix: "",
        refusals: stream::REFUSALS,
        reads_whole_disk: false,
    });

    fn command(&self, line: &mut CommandLine, launch: &Launch) {
        command::add_arguments(self, line, launch);
    }

    fn reader(lines: Lines) -> Box<dyn Reader> {
        stream::Stream::reader(lines)
    }

    fn recognizes(start: &str) -> bool {
        start.is_empty() || start.contains("{\"")
    }
}

fn is_plan(status: &Output) -> bool {
    let status: Value = parse_lossy(&status.stdout).unwrap_or_default();
    matches!(status["authMethod"].as_str(), Some("claude.ai" | "oauth_token"))
}
