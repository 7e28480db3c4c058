//! OpenAI's Codex CLI.

mod command;
mod config;
mod steps;
mod stream;
#[cfg(test)]
mod tests;

pub use self::config::Codex;
use super::agent::{Agent, Cli};
use super::command::{CommandLine, Launch};
use super::lines::Lines;
use super::reader::{Events, Reader};
use super::trouble::Cause;

impl Agent for Codex {
    const CLI: Option<Cli> = Some(Cli {
        help: &["exec", "--help"],
        login: &["login"],
        login_status: &["login", "status"],
        login_flags: &[],
        is_plan: |status| String::from_utf8_lossy(&status.stderr).contains("using ChatGPT"),
        billing_variables: &[
            "CODEX_ACCESS_TOKEN",
            "CODEX_API_KEY",
            "CODEX_EXEC_SERVER_",
            "CODEX_REFRESH_TOKEN_",
            "OPENAI_",
        ],
        folder_variables: &["CODEX_HOME"],
        secret_variables: &[],
        resume: "resume",
        session_prefix: "codex:",
        refusals: &[
            (Cause::TooOld, &["unknown feature flag"]),
            (Cause::SessionUnknown, &["no rollout found"]),
        ],
        reads_whole_disk: true,
    });

    fn command(&self, line: &mut CommandLine, launch: &Launch) {
        command::add_arguments(self, line, launch);
    }

    fn reader(lines: Lines) -> Box<dyn Reader> {
        stream::Stream::reader(lines)
    }

    fn recognizes(start: &str) -> bool {
        start.contains(r#""thread.started""#)
    }
}
