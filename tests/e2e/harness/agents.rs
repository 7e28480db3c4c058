//! Scripts for the fake `claude` and `codex` in `fake-agent.sh`, and the records of their runs.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use super::wait_for;

const TESTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests");

/// What one run does, step by step.
pub struct Script(String);

impl Script {
    /// Announces its session, as a CLI does first.
    pub fn start() -> Self {
        Self("start\n".into())
    }

    /// Announces nothing.
    pub fn silent() -> Self {
        Self(String::new())
    }

    /// Prints a transcript of a real CLI, and exits with the code.
    pub fn replay(transcript: &str, code: u8) -> Self {
        Self::silent()
            .step("cat", &format!("{TESTS}/fixtures/transcripts/{transcript}.jsonl"))
            .step("exit", &code.to_string())
    }

    /// A real claude's refusal at its usage limit, which resets this many seconds from now.
    pub fn hit_usage_limit(self, resets_in_s: i64) -> Self {
        let recorded = include_str!("../../fixtures/transcripts/claude-429-usage-limit.jsonl");
        let resets_at = jiff::Timestamp::now().as_second() + resets_in_s;
        self.step("printf %s", &recorded.replace("1798173729", &resets_at.to_string())).step("exit", "1")
    }

    /// Prints one line of the CLI's output.
    pub fn emit(self, event: &serde_json::Value) -> Self {
        self.step("printf '%s\\n'", &event.to_string())
    }

    pub fn call_km(self, tool: &str) -> Self {
        self.step("call_km", tool)
    }

    pub fn stream(self, text: &str) -> Self {
        self.step("stream", &serde_json::to_string(text).unwrap())
    }

    /// Runs shell commands in the run's folder. They must print nothing.
    pub fn shell(self, script: &str) -> Self {
        self.step("eval", script)
    }

    /// Waits for [`Agents::open`].
    pub fn gate(self, name: &str) -> Self {
        self.step("gate", name)
    }

    /// Writes to stderr and exits with 3.
    pub fn crash(self, message: &str) -> Self {
        self.step("crash", message)
    }

    pub fn answer(self, text: &str) -> Self {
        self.step("answer", &serde_json::to_string(text).unwrap())
    }

    fn step(self, function: &str, argument: &str) -> Self {
        Self(format!("{}{function} '{}'\n", self.0, argument.replace('\'', r"'\''")))
    }
}

/// How a run was started.
pub struct Run {
    pub executor: String,
    pub pid: u32,
    pub argv: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub cwd: PathBuf,
    pub prompt: String,
    pub session: String,
    pub resumed: bool,
}

pub struct Agents {
    dir: PathBuf,
}

impl Agents {
    /// Links, because a script written by one test thread can be "busy" when another has just forked.
    pub(super) fn install(home: &Path) -> Self {
        let agents = Self { dir: home.join("agents") };
        fs::create_dir(&agents.dir).unwrap();
        for name in ["claude", "codex"] {
            std::os::unix::fs::symlink(format!("{TESTS}/e2e/harness/fake-agent.sh"), agents.program(name))
                .unwrap();
        }
        agents
    }

    /// Written by a child, for the same reason.
    pub fn install_script(&self, name: &str, script: &str) {
        let write = ["-c", r#"printf '#!/bin/sh\n%s\n' "$1" > "$0" && chmod +x "$0""#];
        let mut shell = std::process::Command::new("/bin/sh");
        assert!(shell.args(write).arg(self.program(name)).arg(script).status().unwrap().success());
    }

    pub fn program(&self, name: &str) -> PathBuf {
        self.dir.join(name)
    }

    /// Run N, from 0, follows script N. A run with no script says "answer N".
    pub fn plan(&self, scripts: impl IntoIterator<Item = Script>) {
        for (number, script) in scripts.into_iter().enumerate() {
            fs::write(self.dir.join(format!("script-{number}")), script.0).unwrap();
        }
    }

    pub fn open(&self, gate: &str) {
        fs::write(self.dir.join(format!("gate-{gate}")), "").unwrap();
    }

    /// How many runs have ever started.
    pub fn count(&self) -> usize {
        (0..).take_while(|number| self.dir.join(format!("run-{number}")).exists()).count()
    }

    /// Waits until run N has started.
    #[track_caller]
    pub fn run(&self, number: usize) -> Run {
        let dir = self.dir.join(format!("run-{number}"));
        wait_for(&format!("run {number} to start"), || dir.join("recorded").exists().then_some(()));
        let read = |name| fs::read_to_string(dir.join(name)).unwrap();
        let variable = |line: &str| line.split_once('=').map(|(name, value)| (name.into(), value.into()));
        Run {
            executor: read("executor"),
            pid: read("pid").parse().unwrap(),
            argv: read("argv").split_terminator('\0').map(String::from).collect(),
            env: read("env").lines().filter_map(variable).collect(),
            cwd: read("cwd").trim_end().into(),
            prompt: read("prompt"),
            session: read("session"),
            resumed: !read("resumed").is_empty(),
        }
    }
}
