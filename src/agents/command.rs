//! A run's command line.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::billing::Scrub;
use super::servers::{self, Server, Wanted};
use crate::config::{Billing, Runner};
use crate::core::SessionId;

/// How a CLI starts the MCP server that gives it the graph.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KmServer {
    pub program: PathBuf,
    pub args: Vec<String>,
    /// Written into argv and the run's folder, so never a secret.
    pub env: Vec<(String, String)>,
    /// Variables that reach the server through the environment alone.
    pub inherited: Vec<String>,
}

/// Everything needed to start a CLI, with no credential in it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CommandLine {
    pub program: PathBuf,
    pub args: Vec<String>,
    pub cwd: PathBuf,
    /// Set on top of what the scrub leaves.
    pub env: Vec<(String, String)>,
    pub scrub: Scrub,
    /// The names in the runner's `env`, and those that carry its servers' values. No scrub removes them.
    #[serde(default)]
    pub runner_env: Vec<String>,
    /// The owner's MCP servers.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub servers: Vec<Wanted>,
    /// It can change things outside the notes: files, or whatever a shell or an MCP server reaches.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_side_effects: bool,
}

/// What an agent builds its arguments from.
pub struct Launch<'a> {
    pub runner: &'a Runner,
    pub km: Option<&'a KmServer>,
    /// Those of the owner's servers that have all their variables.
    pub servers: &'a [&'a Server],
    /// The session to continue.
    pub resume: Option<&'a str>,
}

pub fn command_line(
    runner: &Runner,
    billing: Billing,
    km: Option<&KmServer>,
    resume: Option<&SessionId>,
) -> CommandLine {
    let mut line = CommandLine {
        program: runner.program.clone(),
        args: Vec::new(),
        cwd: runner.cwd.clone(),
        env: Vec::new(),
        scrub: Scrub::new(billing),
        runner_env: runner.env.names().map(String::from).collect(),
        servers: Vec::new(),
        has_side_effects: runner.writes_files || !servers::of(runner).is_empty(),
    };
    let mut ready = Vec::new();
    for server in servers::of(runner) {
        let unset = server.unset(&runner.env).map(String::from);
        if unset.is_none() {
            line.runner_env.extend(server.variables().map(|(_, name)| name));
            ready.push(server);
        }
        line.servers.push(Wanted { name: server.name.clone(), unset });
    }
    let launch = Launch { runner, km, servers: &ready, resume: resume.map(SessionId::as_str) };
    (super::of(runner).command)(&mut line, &launch);
    line
}

impl CommandLine {
    pub(super) fn option(&mut self, flag: &str, value: Option<&str>) {
        if let Some(value) = value {
            self.push([flag, value]);
        }
    }

    pub(super) fn push<const N: usize>(&mut self, words: [&str; N]) {
        self.args.extend(words.map(String::from));
    }
}
