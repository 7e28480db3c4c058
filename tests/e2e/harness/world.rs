//! One user's machine in a scratch folder.

use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::{env, fs};

use km_agent_dispatch::testing::stop_runs;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::agents::Agents;
use super::{Notes, Process};

/// Declare it before its processes, so that they are dropped first.
pub struct World {
    pub notes: Notes,
    pub agents: Agents,
    home: TempDir,
    binary: PathBuf,
}

/// A watcher of `[[claude]]` that does not wait for typing to stop, with these keys added.
pub fn mentions(keys: Value) -> Value {
    merged(json!({ "kind": "backlinks", "name": "mentions", "target": "claude", "quietMs": 0 }), keys)
}

pub fn merged(mut base: Value, keys: Value) -> Value {
    base.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
    base
}

impl World {
    /// Paired, and configured with one watcher, [`mentions`]. Properties are blocks, as in a new workspace.
    pub fn new() -> Self {
        Self::with(Notes::new(true))
    }

    /// The same, in a workspace that keeps properties in `properties_json` alone.
    pub fn with_older_workspace() -> Self {
        Self::with(Notes::new(false))
    }

    /// The same as [`Self::with_older_workspace`], in this folder and with another build of the program.
    pub fn with_build(home: TempDir, binary: PathBuf) -> Self {
        Self::assemble(Notes::new(false), home, binary)
    }

    fn with(notes: Notes) -> Self {
        Self::assemble(notes, tempfile::Builder::new().prefix("km-e2e-").tempdir().unwrap(), crate::binary())
    }

    fn assemble(notes: Notes, home: TempDir, binary: PathBuf) -> Self {
        super::stay_clear_of_midnight();
        for folder in ["km", "logs", "tmp"] {
            fs::create_dir(home.path().join(folder)).unwrap();
        }
        let world = Self { notes, agents: Agents::install(home.path()), home, binary };
        world.pair(world.notes.graph.token());
        world.configure(json!({}));
        world
    }

    pub fn path(&self, in_home: &str) -> PathBuf {
        self.home.path().join(in_home)
    }

    /// Writes a file in the config folder.
    pub fn write(&self, name: &str, content: impl ToString) -> PathBuf {
        let path = self.path("km").join(name);
        fs::write(&path, content.to_string()).unwrap();
        path
    }

    pub fn pair(&self, token: &str) {
        self.write("agent-token.json", json!({ "profiles": { "agent-dispatch": { "token": token } } }));
    }

    /// Writes the config: quick sweeps, the fake agents, and then these keys.
    pub fn configure(&self, keys: Value) {
        let base = json!({
            "claudeBin": self.agents.program("claude"),
            "codexBin": self.agents.program("codex"),
            "pollIntervalMs": 100,
            "runsPerHour": 1000,
            "watchers": [mentions(json!({}))],
        });
        self.write("agent-dispatch.json", merged(base, keys));
    }

    /// Our binary, with nothing of the developer's environment. The fakes come first on its `PATH`.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(&self.binary);
        command.args(args).current_dir(self.home.path()).stdin(Stdio::null()).env_clear();
        command
            .env("PATH", format!("{}:/usr/bin:/bin", self.path("agents").display()))
            .env("HOME", self.home.path())
            .env("TMPDIR", self.path("tmp"))
            .env("AGENT_RUNTIME_URL", self.notes.graph.url())
            .env("AGENT_RUNTIME_CONFIG_DIR", self.path("km"));
        // Under `faketime`, the binary must have the same date as the graph in this process.
        if let (Some(offset), Some(library)) = (env::var_os("FAKETIME"), env::var_os("LD_PRELOAD")) {
            command.env("FAKETIME", offset).env("LD_PRELOAD", library).env("DONT_FAKE_MONOTONIC", "1");
        }
        command
    }

    /// A shell script in the same surroundings, with our binary as `$0`. `wrapper` is a command that runs the shell.
    pub fn in_shell(&self, wrapper: &[&str], script: &str) -> Command {
        let (ours, words) = (self.command(&[]), [wrapper, &["sh", "-c", script]].concat());
        let mut command = Command::new(words[0]);
        command.args(&words[1..]).arg(ours.get_program()).current_dir(self.home.path()).stdin(Stdio::null());
        command.env_clear().envs(ours.get_envs().filter_map(|(name, value)| Some((name, value?))));
        command
    }

    pub fn spawn(&self, command: &mut Command) -> Process {
        Process::spawn(command, &self.path("logs"))
    }

    /// Starts the daemon, and waits until what is typed next will be new to it.
    #[track_caller]
    pub fn start(&self) -> Process {
        self.start_as(&mut self.command(&[]))
    }

    #[track_caller]
    pub fn start_as(&self, command: &mut Command) -> Process {
        let mut daemon = self.spawn(command);
        daemon.wait_for_log("watching: ");
        let started_at = jiff::Timestamp::now().as_millisecond();
        super::wait_until("the clock to pass the baseline", || {
            jiff::Timestamp::now().as_millisecond() > started_at
        });
        daemon
    }

    /// Runs a command to its end.
    #[track_caller]
    pub fn cli(&self, args: &[&str]) -> Process {
        let mut process = self.spawn(&mut self.command(args));
        process.wait();
        process
    }

    #[track_caller]
    pub fn inspect(&self) -> Value {
        // Tests poll this, so its output is kept out of the logs that a failure prints.
        let output = tempfile::tempdir_in(self.home.path()).unwrap();
        let mut inspect = Process::spawn(&mut self.command(&["inspect", "--json"]), output.path());
        assert!(inspect.wait().success(), "{}", inspect.stderr());
        serde_json::from_str(&inspect.stdout()).unwrap()
    }

    #[track_caller]
    pub fn wait_for_state(&self, id: &str, state: &str) {
        super::wait_until(&format!("the state {state}"), || {
            self.inspect()["tasks"]
                .as_array()
                .unwrap()
                .iter()
                .any(|task| task["id"] == id && task["state"] == state)
        });
    }

    /// How many runs this hour's budget has been charged for.
    pub fn charged(&self) -> u64 {
        let budgets = self.inspect()["budgets"].take();
        let hourly = budgets.as_array().unwrap().iter().filter(|budget| budget["kind"] == "hourly");
        hourly.map(|budget| budget["runs"].as_u64().unwrap()).sum()
    }

    /// The folder of a task's current run.
    pub fn run_folder(&self, id: &str) -> PathBuf {
        let tasks = self.inspect()["tasks"].take();
        let task = tasks.as_array().unwrap().iter().find(|task| task["id"] == id).unwrap();
        self.path("km/runs").join(task["run"].as_str().unwrap())
    }

    /// Shows that nothing older is about to run: requests start oldest first, and a new one gets its answer.
    /// Returns the number of runs besides that one.
    #[track_caller]
    pub fn runs_after_a_sweep(&self) -> usize {
        self.notes.reach(&self.notes.mention("are you there?"), "done");
        self.agents.count() - 1
    }

    fn print_logs(&self) {
        let mut logs: Vec<_> =
            fs::read_dir(self.path("logs")).unwrap().map(|log| log.unwrap().path()).collect();
        logs.sort();
        for log in logs {
            eprintln!("--- {}\n{}", log.display(), String::from_utf8_lossy(&fs::read(&log).unwrap()));
        }
        eprintln!("--- notes");
        for block in self.notes.subtree(&self.notes.page) {
            let content = block["content"].to_string();
            eprintln!("{} {} {content:.200} {}", block["depth"], block["id"], block["properties"]);
        }
    }
}

impl Drop for World {
    fn drop(&mut self) {
        let stopped = stop_runs(&self.path("km/runs"));
        if std::thread::panicking() {
            self.print_logs();
        } else {
            stopped.unwrap();
        }
    }
}
