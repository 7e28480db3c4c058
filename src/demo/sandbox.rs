//! A scratch folder with the real daemon running in it. Dropping it leaves no file and no process.

use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, bail};
use serde_json::json;
use tempfile::TempDir;

use crate::agents;
use crate::config::Paths;
use crate::daemon::{Loaded, api};
use crate::demo::app::EmbeddedGraph;
use crate::run::spool::Spool;
use crate::util::private_file;
use crate::util::text::clean_line;

const CONFIG_FILE: &str = "agent-dispatch.json";
const LOG_FILE: &str = "daemon.log";
const LOG_TAIL_LINES: usize = 10;

/// Variables that would point the daemon at the user's own notes, or silence the line that we wait for.
const DROPPED_PREFIXES: [&str; 3] = ["AGENT_RUNTIME_", "KM_", "RUST_LOG"];

pub struct Sandbox {
    daemon: Child,
    dir: TempDir,
}

impl Sandbox {
    pub fn start(graph: &EmbeddedGraph, trigger: &str, executor: Option<&str>) -> Result<Self> {
        let program = std::env::current_exe().context("cannot find this program's own file")?;
        let private = PermissionsExt::from_mode(0o700);
        let dir = tempfile::Builder::new().prefix("km-demo-").permissions(private).tempdir();
        let dir = dir.context("cannot make a scratch folder; check TMPDIR")?;
        let path = |name: &str| dir.path().join(name);
        private_file::create_dir(&path("work"))?;
        let mut config = json!({ "watchers": [{
            "kind": "backlinks",
            "name": "demo",
            "target": trigger,
            "quietMs": 300,
            "streamReply": true,
            "runner": { "executor": executor.unwrap_or(agents::DEFAULT), "cwd": path("work").to_string_lossy() },
        }]});
        if executor.is_none() {
            config["claudeBin"] = write_agent_wrapper(&program, dir.path())?.to_string_lossy().into();
            // Not with a real CLI: a demo that is left open must not spend the user's plan.
            config["watchers"] = json!([config["watchers"][0], {
                "kind": "schedule",
                "name": "briefing",
                "cron": "0 7 * * 1-5",
                "prompt": "Go through my open to-dos, and plan today.",
                "runner": config["watchers"][0]["runner"],
            }]);
        }
        let tokens = json!({ "profiles": { "agent-dispatch": { "token": graph.token() } } });
        private_file::create(&path(CONFIG_FILE), config.to_string().as_bytes())?;
        private_file::create(&path("agent-token.json"), tokens.to_string().as_bytes())?;

        let log = File::create(path(LOG_FILE))?;
        let mut command = command(&program, graph.url(), dir.path());
        command.arg("--config").arg(path(CONFIG_FILE)).stdout(log.try_clone()?).stderr(log);
        Ok(Self { daemon: command.spawn().context("cannot start the daemon")?, dir })
    }

    pub fn loaded(&self) -> Result<Loaded> {
        let dir = self.dir.path();
        Ok(Loaded::read(&self.dir.path().join(CONFIG_FILE), &Paths::new(dir, dir))?)
    }

    /// The daemon has committed its baseline, so what is typed from now on counts as new.
    pub fn is_watching(&self) -> bool {
        self.log().contains("watching: ")
    }

    pub fn check_daemon(&mut self) -> Result<()> {
        match self.daemon.try_wait()? {
            Some(status) => bail!("the daemon ended early ({status}):\n{}", self.log_tail()),
            None => Ok(()),
        }
    }

    pub fn log_tail(&self) -> String {
        let lines: Vec<_> = self.log().lines().map(|line| clean_line(line, 400)).collect();
        lines.rchunks(LOG_TAIL_LINES).next().unwrap_or_default().join("\n")
    }

    pub fn client(&self) -> Result<api::Client> {
        Ok(api::Client::OfConfig(self.loaded()?.into()))
    }

    pub fn stored_tasks(&self) -> Result<usize> {
        Ok(self.client()?.inspect(Some("tasks".into()))?.tasks.unwrap_or_default().len())
    }

    fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.dir.path().join(LOG_FILE)).unwrap_or_default()).into_owned()
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        // The store is about to be removed, so the daemon has nothing to finish.
        let ended = self.daemon.kill().and_then(|()| self.daemon.wait());
        if let Err(error) = ended.and_then(|_| stop_runs(&self.dir.path().join("runs"))) {
            eprintln!("the demo could not end all its processes: {error}");
        }
    }
}

/// Runs are built to outlive their daemon. This stops the runs of a dead daemon, and waits for their end.
pub fn stop_runs(runs_dir: &Path) -> io::Result<()> {
    let spool = Spool::open(runs_dir)?;
    let folders: Vec<_> = spool.runs()?.into_iter().map(|run| spool.folder(run)).collect();
    folders.iter().try_for_each(|folder| folder.request_stop())?;
    folders.iter().try_for_each(|folder| folder.wait_for_supervisor())
}

/// `HOME` stays the user's own: a real CLI keeps its login there.
fn command(program: &Path, bridge_url: &str, config_dir: &Path) -> Command {
    let mut command = Command::new(program);
    for (name, _) in std::env::vars_os() {
        if DROPPED_PREFIXES.iter().any(|prefix| name.as_bytes().starts_with(prefix.as_bytes())) {
            command.env_remove(name);
        }
    }
    command.env("AGENT_RUNTIME_URL", bridge_url).env("AGENT_RUNTIME_CONFIG_DIR", config_dir);
    command.stdin(Stdio::null());
    command
}

/// `claudeBin` takes no arguments, so a script adds the subcommand. A link keeps paths out of its source.
fn write_agent_wrapper(program: &Path, dir: &Path) -> io::Result<PathBuf> {
    const WRAPPER: &str = "#!/bin/sh\nexec \"${0%/*}/self\" demo-agent \"${0%/*}/sessions\" -- \"$@\"\n";
    std::os::unix::fs::symlink(program, dir.join("self"))?;
    let path = dir.join("scripted-agent");
    fs::write(&path, WRAPPER)?;
    fs::set_permissions(&path, PermissionsExt::from_mode(0o700))?;
    Ok(path)
}
