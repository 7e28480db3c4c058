//! The command line: a file a command.

mod backup;
mod bridge;
mod changes;
mod connect;
mod dashboard;
mod demo;
mod describe;
mod doctor;
mod explain;
mod help;
mod history;
mod init;
mod inspect;
mod logging;
mod logs;
mod mail;
mod mcp;
mod migrate;
mod output;
mod prompt;
mod read_hook;
mod restore;
mod run;
mod schedules;
mod screen;
mod service;
mod status;
mod steer;
mod supervise;
mod table;
mod words;
mod worktrees;

use std::io::{self, ErrorKind, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::config::{ConfigError, Paths};
use crate::daemon::api::wire::{Decision, Steering};
use crate::daemon::{Loaded, Mode, api};
use crate::util::hint;

#[derive(Parser)]
#[command(version, about)]
struct Cli {
    #[command(flatten)]
    setup: Setup,
    /// Sweep once, wait for the runs and their replies, and exit
    #[arg(long)]
    once: bool,
    /// The same as the command `explain`
    #[arg(long, conflicts_with = "once", value_name = "ID")]
    explain: Option<Option<String>>,
    #[arg(long, requires = "explain", hide = true)]
    json: bool,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(clap::Args)]
struct Setup {
    /// The config file [default: ~/.config/knowledge-medium/agent-dispatch.json]
    #[arg(long, global = true, value_name = "PATH")]
    config: Option<PathBuf>,
    /// The form of the log on standard error. RUST_LOG sets its level
    #[arg(long, global = true, value_name = "FORMAT", default_value = "text")]
    log_format: logging::Format,
}

#[derive(Subcommand)]
enum Command {
    /// Write the whole store to one file, also while the daemon runs
    Backup(backup::Args),
    /// Serve the bridge between programs and the app's tab
    Bridge(bridge::Args),
    /// Pair with the app, and save the token
    Connect(connect::Args),
    /// Open a local page that shows and steers the daemon
    Dashboard(dashboard::Args),
    /// Watch a request get answered, on sample notes, with nothing installed
    Demo(demo::Args),
    #[command(hide = true)]
    DemoAgent(demo::AgentArgs),
    /// Pair, write a config, create the trigger pages, and offer to install the service
    Init(init::Args),
    /// Keep the daemon running, with launchd or systemd
    Service(service::Args),
    /// Check the whole setup, and say how to fix what is wrong
    Doctor(doctor::Args),
    /// Show what runs, what waits, and what is wrong
    #[command(after_help = "The exit code is 3 when the daemon is not running.")]
    Status(status::Args),
    /// List runs, newest first
    #[command(after_help = "Example: km-agent-dispatch runs --watcher mentions --since 2d")]
    Runs(history::Args),
    /// Show a run's prompt, tool calls and answer
    #[command(after_help = "Example: km-agent-dispatch logs -f 3f2a9c1e")]
    Logs(logs::Args),
    /// Show what a run has changed in the notes and in its worktree, as a diff
    #[command(after_help = "Example: km-agent-dispatch changes 3f2a9c1e")]
    Changes(changes::Args),
    /// Take back what a run has changed in the notes
    Undo {
        /// A run's id, or a task's id or link for its latest run that changed something
        id: String,
    },
    /// Show the tokens and cost of runs
    #[command(after_help = "Example: km-agent-dispatch usage --by day --since 1w")]
    Usage(history::UsageArgs),
    /// List the schedules and reminders, or run a schedule now
    #[command(after_help = "Example: km-agent-dispatch schedules -n 5")]
    Schedules(schedules::Args),
    /// List the threads' git worktrees, or remove those that are no longer needed
    Worktrees(worktrees::Args),
    /// Say why each task waits, or why a block is no task
    Explain(explain::Args),
    /// Print what a run of a block would be sent now, at no cost
    Prompt(prompt::Args),
    /// Stop a run, drop a waiting request, or discard a parked answer
    Cancel {
        /// A task's id, or a link to its block
        id: String,
    },
    /// Ask for a request again, or now, as the app's Ask Agent does
    Retry {
        /// A task's id, or a link to its block
        id: String,
    },
    /// Hold a thread's requests until it is resumed
    Pause(steer::Which),
    /// Lift a pause, and answer the held requests in one run
    Resume(steer::Which),
    /// Make a watcher take everything that is there now for history
    Rebaseline {
        /// The watcher's name
        watcher: String,
    },
    /// Write to a peer's agent, and read the threads
    Mail(mail::Args),
    /// Grant an agent's request for approval
    Approve {
        /// The request's id, as `status` shows it
        id: String,
    },
    /// Refuse an agent's request for approval
    Deny {
        /// The request's id, as `status` shows it
        id: String,
    },
    /// Show the store's rows
    Inspect(inspect::Args),
    /// Serve the km graph tools to an MCP client, on standard input and output
    Mcp(mcp::Args),
    /// Take over the config, state and notes of claude-tasks
    Migrate(migrate::Args),
    /// Bring back a backup, while the daemon is stopped
    Restore(restore::Args),
    /// Print the config's JSON Schema, for editors
    Schema,
    /// Print a script that completes this program's arguments
    Completions { shell: clap_complete::Shell },
    #[command(hide = true)]
    ReadHook(read_hook::Args),
    #[command(hide = true)]
    Supervise(supervise::Args),
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    if let Some(args) = supervise::Args::as_the_daemon_gives_them() {
        return supervise::run(args);
    }
    let cli = Cli::from_arg_matches(&help::grouped(Cli::command()).get_matches());
    match dispatch(cli.unwrap_or_else(|error| error.exit())) {
        Ok(code) => code,
        // The reader, such as `head`, has all that it wants.
        Err(error)
            if error.downcast_ref::<io::Error>().is_some_and(|e| e.kind() == ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            print_error(&error);
            ExitCode::FAILURE
        }
    }
}

fn dispatch(Cli { setup, once, explain, json, command }: Cli) -> anyhow::Result<ExitCode> {
    anyhow::ensure!(!once || command.is_none(), "--once runs the daemon, so it cannot go with a command");
    setup.name_in_hints();
    match explain.map(|id| Command::Explain(explain::Args { id, json })).or(command) {
        None => return run::run(&setup, if once { Mode::Once } else { Mode::Always }),
        Some(Command::Backup(args)) => backup::run(&setup, args)?,
        Some(Command::Bridge(args)) => bridge::run(&setup, args)?,
        Some(Command::Connect(args)) => connect::run(&setup, args)?,
        Some(Command::Dashboard(args)) => dashboard::run(&setup, args)?,
        Some(Command::Demo(args)) => demo::run(args)?,
        Some(Command::DemoAgent(args)) => demo::run_agent(args)?,
        Some(Command::Init(args)) => init::run(&setup, args)?,
        Some(Command::Service(args)) => service::run(&setup, args)?,
        Some(Command::Doctor(args)) => return doctor::run(&setup, args),
        Some(Command::Status(args)) => return status::run(&setup, args),
        Some(Command::Runs(args)) => history::runs(&setup, args)?,
        Some(Command::Logs(args)) => logs::run(&setup, args)?,
        Some(Command::Changes(args)) => changes::run(&setup, args)?,
        Some(Command::Undo { id }) => changes::undo(&setup, id)?,
        Some(Command::Usage(args)) => history::usage(&setup, args)?,
        Some(Command::Schedules(args)) => schedules::run(&setup, args)?,
        Some(Command::Worktrees(args)) => worktrees::run(&setup, args)?,
        Some(Command::Explain(args)) => explain::run(&setup, args)?,
        Some(Command::Prompt(args)) => prompt::run(&setup, args)?,
        Some(Command::Cancel { id }) => steer::run(&setup, Steering::Cancel(id))?,
        Some(Command::Retry { id }) => steer::run(&setup, Steering::Retry(id))?,
        Some(Command::Pause(which)) => steer::run(&setup, Steering::Pause(which.into()))?,
        Some(Command::Resume(which)) => steer::run(&setup, Steering::Resume(which.into()))?,
        Some(Command::Rebaseline { watcher }) => steer::run(&setup, Steering::Rebaseline(watcher))?,
        Some(Command::Inspect(args)) => inspect::run(&setup, args)?,
        Some(Command::Mail(args)) => mail::run(&setup, args)?,
        Some(Command::Approve { id }) => steer::run(&setup, Steering::Decide(id, Decision::Approved))?,
        Some(Command::Deny { id }) => steer::run(&setup, Steering::Decide(id, Decision::Denied))?,
        Some(Command::Mcp(args)) => mcp::run(&setup, args)?,
        Some(Command::Migrate(args)) => migrate::run(&setup, args)?,
        Some(Command::Restore(args)) => restore::run(&setup, args)?,
        Some(Command::Schema) => describe::schema()?,
        Some(Command::Completions { shell }) => describe::completions(shell)?,
        Some(Command::ReadHook(args)) => read_hook::run(args)?,
        Some(Command::Supervise(args)) => return Ok(supervise::run(args)),
    }
    Ok(ExitCode::SUCCESS)
}

fn print_error(error: &anyhow::Error) {
    let message = hint::with_config(&format!("{error:#}"));
    if logging::is_json() {
        tracing::error!("{message}");
    } else {
        let _ = writeln!(io::stderr(), "km-agent-dispatch: {}", crate::util::text::escaped(&message));
    }
}

impl Setup {
    fn name_in_hints(&self) {
        if let Some(Ok(file)) = self.config.as_ref().map(std::path::absolute)
            && let Ok(paths) = Paths::from_env()
            && file != paths.config_file()
        {
            hint::name_config(&file, &paths.home);
        }
    }

    fn loaded(&self) -> Result<Loaded, ConfigError> {
        let paths = Paths::from_env()?;
        Loaded::read(&self.file(&paths), &paths)
    }

    fn file(&self, paths: &Paths) -> PathBuf {
        self.config.clone().unwrap_or_else(|| paths.config_file())
    }

    fn daemon(&self) -> anyhow::Result<api::Client> {
        let paths = Paths::from_env()?;
        Ok(api::Client::OfFile { config_file: self.file(&paths), paths })
    }
}
