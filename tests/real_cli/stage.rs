//! A running daemon whose CLI is the real one, and whose model follows a script.

use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::{env, fs};

use serde_json::{Value, json};

use crate::harness::{Process, World, mentions, wait_for};

const TESTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests");

pub struct Stage {
    // Fields drop in order: the processes end before their folder goes.
    _daemon: Process,
    _model: Process,
    pub world: World,
}

/// One request, answered.
pub struct Turn {
    pub id: String,
    pub session: String,
    pub reply: String,
    /// The bodies of the requests that the CLI sent to the model for it, one a line.
    pub sent: String,
}

impl Turn {
    /// What the model got from its tools, in order.
    pub fn results(&self) -> Vec<String> {
        let last: Value = self.sent.lines().last().unwrap().parse().unwrap();
        let items = |list: &Value| list.as_array().cloned().unwrap_or_default();
        let of_claude = items(&last["messages"]).into_iter().flat_map(|message| items(&message["content"]));
        let results = of_claude.chain(items(&last["input"])).filter_map(|item| {
            item.get("output").or(item.get("tool_use_id").and(item.get("content"))).cloned()
        });
        let text = |result: Value| match result {
            Value::String(text) => text,
            parts => items(&parts).iter().filter_map(|part| part["text"].as_str()).collect(),
        };
        results.map(text).collect()
    }
}

/// Never looked up on `PATH`, where the developer's own CLIs are.
fn installed(variable: &str) -> PathBuf {
    env::var_os(variable).unwrap_or_else(|| panic!("{variable} is not set: use tests/real_cli/run")).into()
}

impl Stage {
    /// Starts the daemon with one watcher, which has this `runner`.
    pub fn start(runner: Value) -> Self {
        Self::with_watcher(mentions(json!({ "runner": runner })))
    }

    pub fn with_watcher(watcher: Value) -> Self {
        let world = World::new();
        let (dir, node) = (world.path("real"), installed("REAL_CLI_NODE"));
        fs::create_dir_all(dir.join("state")).unwrap();
        symlink(installed("REAL_CLI_BIN"), dir.join("bin")).unwrap();
        symlink(&node, dir.join("node")).unwrap();
        for name in ["claude", "codex"] {
            symlink(format!("{TESTS}/real_cli/wrapper.sh"), dir.join(name)).unwrap();
        }

        let mut mock = Command::new(node);
        mock.arg(format!("{TESTS}/fixtures/mock-model.mjs"));
        mock.args(["--script", "script.json", "--log", "requests.jsonl"]);
        let mut model = world.spawn(mock.current_dir(&dir).env_clear().stdin(Stdio::null()));
        let url = wait_for("the mock model's address", || {
            assert!(model.is_running(), "the mock model ended");
            Some(model.stdout()).filter(|line| line.ends_with('\n'))
        });
        fs::write(dir.join("url"), url).unwrap();

        world.configure(json!({
            "claudeBin": dir.join("claude"),
            "codexBin": dir.join("codex"),
            "watchers": [watcher],
        }));
        Self { _daemon: world.start(), _model: model, world }
    }

    /// Types a mention on the page. `script` holds the model's steps, as `mock-model.mjs` describes.
    #[track_caller]
    pub fn ask(&self, text: &str, script: Value) -> Turn {
        self.ask_under(&self.world.notes.page, text, script)
    }

    #[track_caller]
    pub fn ask_under(&self, parent: &str, text: &str, script: Value) -> Turn {
        let notes = &self.world.notes;
        self.script(script);

        let id = notes.add(parent, &format!("[[claude]] {text}"));
        let properties = wait_for("the run to end", || {
            Some(notes.properties(&id))
                .filter(|properties| matches!(properties["agent:status"].as_str(), Some("done" | "error")))
        });
        assert_eq!(properties["agent:status"], "done", "{properties}");

        Turn {
            session: properties["agent:session"].as_str().unwrap().to_owned(),
            reply: notes.replies(&id).join("\n"),
            sent: self.sent(),
            id,
        }
    }

    /// Sets the model's next steps, and forgets what it has been sent.
    pub fn script(&self, script: Value) {
        fs::write(self.world.path("real/script.json"), script.to_string()).unwrap();
        fs::write(self.world.path("real/requests.jsonl"), "").unwrap();
    }

    /// The bodies of the requests since then, one a line.
    pub fn sent(&self) -> String {
        let body = |line| format!("{}\n", serde_json::from_str::<Value>(line).unwrap()["body"]);
        fs::read_to_string(self.world.path("real/requests.jsonl")).unwrap().lines().map(body).collect()
    }

    /// Deletes all that the CLI has stored.
    pub fn forget_sessions(&self) {
        let state = self.world.path("real/state");
        // Moved, since a CLI that is still closing could write into a folder that is being emptied.
        fs::rename(&state, self.world.path("real/forgotten")).unwrap();
        fs::create_dir_all(state).unwrap();
    }
}
