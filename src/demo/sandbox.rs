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
    site: Site,
}

/// Where our binary runs, and against which bridge.
struct Site {
    program: PathBuf,
    url: String,
    dir: TempDir,
}

impl Sandbox {
    pub fn start(graph: &EmbeddedGraph, trigger: &str, executor: Option<&str>) -> Result<Self> {
        let site = Site {
            program: std::env::current_exe().context("cannot find this program's own file")?,
            url: graph.url().into(),
            dir: tempfile::Builder::new()
                .prefix("km-demo-")
                .permissions(PermissionsExt::from_mode(0o700))
                .tempdir()
                .context("cannot make a scratch folder; check TMPDIR")?,
        };
        private_file::create_dir(&site.path("work"))?;
        let mut config = json!({ "watchers": [{
            "kind": "backlinks",
            "name": "demo",
            "target": trigger,
            "quietMs": 300,
            "streamReply": true,
            "runner": { "executor": executor.unwrap_or(agents::DEFAULT), "cwd": site.path("work").to_string_lossy() },
        }]});
        if executor.is_none() {
            config["claudeBin"] = site.write_agent_wrapper()?.to_string_lossy().into();
        }
        let tokens = json!({ "profiles": { "agent-dispatch": { "token": graph.token() } } });
        private_file::create(&site.path(CONFIG_FILE), config.to_string().as_bytes())?;
        private_file::create(&site.path("agent-token.json"), tokens.to_string().as_bytes())?;

        let log = File::create(site.path(LOG_FILE))?;
        let mut command = site.command();
        command.arg("--config").arg(site.path(CONFIG_FILE)).stdout(log.try_clone()?).stderr(log);
        Ok(Self { daemon: command.spawn().context("cannot start the daemon")?, site })
    }

    pub fn loaded(&self) -> Result<Loaded> {
        let dir = self.site.dir.path();
        Ok(Loaded::read(&self.site.path(CONFIG_FILE), &Paths::new(dir, dir))?)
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

    pub fn stored_tasks(&self) -> Result<usize> {
        let tables = api::Client::OfConfig(self.loaded()?.into()).inspect(Some("tasks".into()))?;
        Ok(tables.tasks.unwrap_or_default().len())
    }

    fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.site.path(LOG_FILE)).unwrap_or_default()).into_owned()
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        // The store is about to be removed, so the daemon has nothing to finish.
        let ended = self.daemon.kill().and_then(|()| self.daemon.wait());
        if let Err(error) = ended.and_then(|_| stop_runs(&self.site.path("runs"))) {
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

impl Site {
    fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    /// `HOME` stays the user's own: a real CLI keeps its login there.
    fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        for (name, _) in std::env::vars_os() {
            if DROPPED_PREFIXES.iter().any(|prefix| name.as_bytes().starts_with(prefix.as_bytes())) {
                command.env_remove(name);
            }
        }
        command.env("AGENT_RUNTIME_URL", &self.url).env("AGENT_RUNTIME_CONFIG_DIR", self.dir.path());
        command.stdin(Stdio::null());
        command
    }

    /// `claudeBin` takes no arguments, so a script adds the subcommand. A link keeps paths out of its source.
    fn write_agent_wrapper(&self) -> io::Result<PathBuf> {
        const WRAPPER: &str = "#!/bin/sh\nexec \"${0%/*}/self\" demo-agent \"${0%/*}/sessions\" -- \"$@\"\n";
        std::os::unix::fs::symlink(&self.program, self.path("self"))?;
        let path = self.path("scripted-agent");
        fs::write(&path, WRAPPER)?;
        fs::set_permissions(&path, PermissionsExt::from_mode(0o700))?;
        Ok(path)
    }
}
