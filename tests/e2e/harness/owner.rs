//! The owner, at the command line.

use serde_json::Value;

use super::{World, wait_for};

impl World {
    /// What a command that must succeed prints.
    #[track_caller]
    pub fn order(&self, args: &[&str]) -> String {
        let mut process = self.cli(args);
        assert!(process.wait().success(), "{args:?}: {}", process.stderr());
        process.stdout()
    }

    /// What a command prints with `--json`, whatever its exit code.
    #[track_caller]
    pub fn json(&self, args: &[&str]) -> Value {
        let process = self.cli(&[args, &["--json"]].concat());
        serde_json::from_str(&process.stdout()).unwrap_or_else(|_| panic!("{args:?}: {}", process.stderr()))
    }

    /// Waits for a status of which this holds.
    #[track_caller]
    pub fn status_when(&self, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        wait_for(what, || Some(self.json(&["status"])).filter(&holds))
    }

    /// The complaint of a command that must fail.
    #[track_caller]
    pub fn objection(&self, args: &[&str]) -> String {
        let mut process = self.cli(args);
        assert_eq!(process.wait().code(), Some(1), "{args:?}: {}", process.stdout());
        process.stderr()
    }

    #[track_caller]
    pub fn explanation(&self, id: &str) -> Value {
        serde_json::from_str::<Value>(&self.order(&["explain", id, "--json"])).unwrap()[0].take()
    }

    /// Waits until `explain` names the gate, and returns its reason.
    #[track_caller]
    pub fn wait_at_gate(&self, id: &str, gate: &str) -> String {
        let line = wait_for(&format!("the gate {gate}"), || {
            Some(self.explanation(id)).filter(|line| line["gate"] == gate)
        });
        line["reason"].as_str().unwrap().to_owned()
    }
}
