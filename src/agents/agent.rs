//! What an agent has to provide.

use std::fmt;
use std::process::Output;

use serde::{Serialize, Serializer};

use super::command::{CommandLine, Launch};
use super::lines::Lines;
use super::reader::Reader;
use super::servers::Server;
use super::trouble::Phrases;
use crate::config::{AgentKeys, AgentSettings, Runner};

/// Implemented on the agent's checked settings.
pub trait Agent: AgentSettings {
    /// `None` for a plain program: it has no login, no session and no km tools, and its output is its answer.
    const CLI: Option<Cli>;

    /// Adds the arguments that give a run the least privilege. The prompt goes to stdin, and is none of them.
    fn command(&self, line: &mut CommandLine, launch: &Launch);

    /// The owner's MCP servers, for an agent that takes `mcpServers`.
    fn servers(&self) -> &[Server] {
        &[]
    }

    /// A reader for one run's stdout. `lines` bounds the memory that a line may take.
    fn reader(lines: Lines) -> Box<dyn Reader>;

    /// Whether output that begins like this is this agent's, for a run whose record is damaged.
    fn recognizes(start: &str) -> bool;
}

/// An installed program with a login: what `doctor`, the service and the billing rules need to know of it.
pub struct Cli {
    /// The arguments that print every flag that a run uses.
    pub help: &'static [&'static str],
    /// The arguments that log in.
    pub login: &'static [&'static str],
    /// The arguments that succeed if somebody is logged in.
    pub login_status: &'static [&'static str],
    /// A run's flags that decide which login it gets.
    pub login_flags: &'static [&'static str],
    /// Whether the output of `login_status` shows a plan, and not a key that is charged by use.
    pub is_plan: fn(&Output) -> bool,
    /// The prefixes of the variables that outrank or redirect a plan's login. A prefix also catches the names that
    /// later releases add.
    pub billing_variables: &'static [&'static str],
    /// Variables that name its folders, which the service needs too.
    pub folder_variables: &'static [&'static str],
    /// Variables that hold its login, which no service file may.
    pub secret_variables: &'static [&'static str],
    /// The variable that names a script for its shells to run before each command.
    pub shell_script_variable: Option<&'static str>,
    /// The argument before a session's id, for a person who continues a run.
    pub resume: &'static str,
    /// Tells its sessions from other agents' where they are shown.
    pub session_prefix: &'static str,
    /// What it prints when it gives up before its first request.
    pub refusals: &'static Phrases,
    /// Whether the start of a run's output shows that the MCP server of this name did not start.
    pub has_server_failed: fn(name: &str, stdout: &str, stderr: &str) -> bool,
    /// No setting keeps a run from reading any of the user's files.
    pub reads_whole_disk: bool,
}

/// An [`Agent`] type as a value, so that it can be in a list. It is stored as its name.
pub struct Kind {
    pub keys: AgentKeys,
    pub cli: Option<Cli>,
    pub(super) command: fn(&mut CommandLine, &Launch),
    pub(super) servers: fn(&Runner) -> &[Server],
    pub(super) reader: fn(Lines) -> Box<dyn Reader>,
    pub(super) recognizes: fn(&str) -> bool,
}

impl Kind {
    pub(super) const fn of<A: Agent>() -> Self {
        Self {
            keys: AgentKeys::of::<A>(A::CLI.is_some()),
            cli: A::CLI,
            command: |line, launch| {
                let agent = launch.runner.settings.get().expect("a runner has its agent's settings");
                A::command(agent, line, launch)
            },
            servers: |runner| runner.settings.get().map_or(&[], A::servers),
            reader: A::reader,
            recognizes: A::recognizes,
        }
    }

    pub fn name(&self) -> &'static str {
        self.keys.name
    }
}

impl PartialEq for Kind {
    fn eq(&self, other: &Self) -> bool {
        self.name() == other.name()
    }
}

impl Eq for Kind {}

impl fmt::Debug for Kind {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.name())
    }
}

impl Serialize for Kind {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}
