//! The agent CLIs: there, new enough, and logged in.

use std::collections::{BTreeMap, BTreeSet};
use std::env;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Output, Stdio};
use std::time::Duration;

use tokio::process::Command;

use super::Check;
use crate::agents::servers::{self, Server};
use crate::agents::{self, Cli, CommandLine, KmServer};
use crate::config::{Billing, Config, Delivery, Runner};
use crate::util::privacy;
use crate::util::text::clean_line;

const PATIENCE: Duration = Duration::from_secs(30);

/// One program, as the watchers that share it would start it.
struct Program<'a> {
    runner: &'a Runner,
    line: CommandLine,
    flags: BTreeSet<String>,
    path: Option<&'a OsStr>,
}

pub async fn examine(config: &Config, path: Option<&OsStr>, with_login: bool) -> Vec<Check> {
    let mut checks = Vec::new();
    let mut programs = BTreeMap::new();
    let km = KmServer { program: PathBuf::new(), args: Vec::new(), env: Vec::new(), inherited: Vec::new() };
    let spawning = config.watchers.iter().filter(|w| w.delivery == Delivery::Spawn && !w.notify_only);
    for (watcher, runner) in spawning.flat_map(|w| w.runners.iter().map(move |runner| (w, runner))) {
        let (name, cwd) = (&format!("folder {}", watcher.name), runner.cwd.display());
        let fix = "create it, or change `runner.cwd`";
        if let Err(denial) = privacy::check(&runner.cwd) {
            checks.push(Check::error(name, format!("cannot open {cwd}: {denial}"), fix));
        } else if !runner.cwd.is_dir() {
            checks.push(Check::fail(name, format!("{cwd} is not a folder"), fix));
        }
        for server in servers::of(runner) {
            let check = examine_server(server, runner, path);
            // Watchers can share a runner.
            if !checks.iter().any(|other: &Check| other.name == check.name && other.detail == check.detail) {
                checks.push(check);
            }
        }
        let line = agents::command_line(runner, config.billing, Some(&km), None);
        let flags: Vec<_> = line.args.iter().filter(|arg| arg.starts_with("--")).cloned().collect();
        let program = Program { runner, line, flags: BTreeSet::new(), path: runner.env.path().or(path) };
        programs.entry((runner.agent, &runner.program, &runner.env)).or_insert(program).flags.extend(flags);
    }
    for program in programs.values() {
        let Some(cli) = &agents::of(program.runner).cli else {
            // Running it would be a run.
            let found = |file: PathBuf| Check::ok(program.name(), format!("found at {}", file.display()));
            checks.push(program.locate().map_or_else(|missing| missing, found));
            continue;
        };
        let (login, billing) =
            (format!("{} login", program.name()), agents::billing_of(program.runner, config.billing));
        checks.extend(match program.find(cli).await {
            Ok((file, check)) if with_login => [check, program.login(cli, &login, &file, billing).await],
            Ok((_, check)) => [check, Check::skipped(&login, "`--login` checks it")],
            Err(check) => [check, Check::skipped(&login, "it needs a check that failed")],
        });
    }
    checks
}

/// Nothing is started or asked, and no value is shown: even a `command` may have a key in it by mistake.
fn examine_server(server: &Server, runner: &Runner, path: Option<&OsStr>) -> Check {
    let name = &format!("mcp {}", server.name);
    if let Some(variable) = server.unset(&runner.env) {
        let fix = format!("give {variable} to the daemon, or put its value in the config");
        return Check::fail(name, format!("it needs {variable}, which is not set"), &fix);
    }
    let Some((command, own_path)) = server.program(&runner.env) else {
        return Check::skipped(name, "only a run connects to its `url`");
    };
    let program = if command.contains('/') { runner.cwd.join(command) } else { command.into() };
    match agents::locate(&program, own_path.as_deref().map(OsStr::new).or(runner.env.path()).or(path)) {
        Ok(file) => Check::ok(name, format!("found at {}", file.display())),
        Err(problem) => {
            let fix = "install the program, or give its full path; its arguments go in `args`";
            Check::fail(name, format!("its `command` {problem}"), fix)
        }
    }
}

impl Program<'_> {
    fn name(&self) -> &str {
        let has_common_login = agents::of(self.runner).cli.is_some() && self.runner.env.is_empty();
        if has_common_login { self.runner.agent } else { &self.runner.name }
    }

    fn locate(&self) -> Result<PathBuf, Check> {
        agents::locate_for(agents::of(self.runner), &self.line.program, self.path).map_err(|outage| {
            let (cause, fix) = outage.cause.rsplit_once(": ").unwrap_or((&outage.cause, "install it"));
            Check::fail(self.name(), cause, fix)
        })
    }

    async fn find(&self, cli: &Cli) -> Result<(PathBuf, Check), Check> {
        let name = self.name();
        let program = self.locate()?;
        let version = clean_line(&self.text(&program, &["--version"]).await?, 80);
        let help = self.text(&program, cli.help).await?;
        let known: BTreeSet<_> = help.split(|c: char| !c.is_ascii_alphanumeric() && c != '-').collect();
        let lacking: Vec<_> =
            self.flags.iter().map(String::as_str).filter(|flag| !known.contains(flag)).collect();
        let found = format!("{version} at {}", program.display());
        if lacking.is_empty() {
            return Ok((program, Check::ok(name, found)));
        }
        Err(Check::fail(
            name,
            format!("{found} is too old: it lacks {}", lacking.join(", ")),
            &format!("update {}", self.runner.agent),
        ))
    }

    /// Nothing that the CLI prints is repeated: it can hold an address, or a part of a key.
    async fn login(&self, cli: &Cli, name: &str, program: &Path, billing: Billing) -> Check {
        let log_in = format!("run `{} {}`", self.runner.agent, cli.login.join(" "));
        // Without them, it would be another account that logs in.
        let log_in = &match Vec::from_iter(self.runner.env.names()).join(", ") {
            names if names.is_empty() => log_in,
            names => format!("{log_in}, with {names} set as in the runner's `env`"),
        };
        let flags = cli.login_flags.iter().filter(|&&flag| self.flags.contains(flag));
        let output = match self.run(program, &Vec::from_iter(flags.chain(cli.login_status).copied())).await {
            Ok(output) if output.status.success() => output,
            Ok(_) => return Check::fail(name, "nobody is logged in", log_in),
            Err(cause) => return Check::fail(name, cause, log_in),
        };
        match ((cli.is_plan)(&output), billing) {
            (true, _) => Check::ok(name, "logged in to a plan"),
            (false, Billing::Api) => Check::ok(name, "logged in, and charged by use"),
            (false, Billing::Subscription) => Check::fail(
                name,
                "billing is subscription, but this login is no plan's, and may be charged by use",
                log_in,
            ),
        }
    }

    async fn text(&self, program: &Path, args: &[&str]) -> Result<String, Check> {
        let cause = match self.run(program, args).await {
            Ok(output) if output.status.success() => {
                return Ok(String::from_utf8_lossy(&output.stdout).into_owned());
            }
            Ok(output) => {
                format!("{}: {}", output.status, clean_line(&String::from_utf8_lossy(&output.stderr), 300))
            }
            Err(cause) => cause,
        };
        Err(Check::fail(
            self.name(),
            format!("`{} {}` failed: {cause}", program.display(), args.join(" ")),
            "install it again; if it works in your shell, `km-agent-dispatch service install` records that PATH",
        ))
    }

    async fn run(&self, program: &Path, args: &[&str]) -> Result<Output, String> {
        let mut command = Command::new(program);
        command.args(args).stdin(Stdio::null()).kill_on_drop(true).env_clear();
        command.envs(env::vars_os().filter(|(name, _)| !self.line.scrub.removes(name)));
        command.envs(self.runner.env.iter());
        command.envs(self.path.map(|path| ("PATH", path)));
        let output = tokio::time::timeout(PATIENCE, command.output()).await;
        output.map_err(|_| "it did not end in time".to_owned())?.map_err(|cause| cause.to_string())
    }
}
