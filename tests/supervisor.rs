//! `supervise` through the real binary. The folders are built by hand, which pins format 1.

#![cfg(test)]

use std::fs;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process, test_kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;

const RESULT: &str = r#"echo '{"type":"result","is_error":false,"result":"done"}'"#;
/// Leaves a process that ignores SIGTERM and holds stdout.
const STUBBORN_CHILD: &str =
    r#"sh -c 'trap "" TERM; echo $$ > child; exec sleep 60' & until [ -s child ]; do sleep 0.01; done"#;
/// Leaves an orphan that ignores SIGTERM, in a session of its own, with no output open. macOS has no `setsid`.
const DETACHED_JOB: &str = r#"
    (perl -MPOSIX -e 'setsid; $SIG{TERM} = "IGNORE"; $| = 1; print "$$\n"; sleep 60' > child 2>&- &)
    until [ -s child ]; do sleep 0.01; done"#;

struct Run(TempDir);

impl Run {
    fn new(script: &str) -> Self {
        Self::with(script, |_| {})
    }

    fn with(script: &str, change: impl FnOnce(&mut Value)) -> Self {
        let run = Self(TempDir::new().unwrap());
        let mut spec = json!({
            "format": 1, "executor": "claude", "timeout_ms": 60_000, "stall_ms": 60_000,
            "command": {
                "program": "sh", "args": ["-c", script], "cwd": run.0.path(),
                "env": [["ADDED", "yes"], ["KM_AGENT_DISPATCH_RUN", run.0.path()]],
                "scrub": {"prefixes": ["PAID_"], "names": ["SECRET"]},
            },
            "origin": {
                "source": "backlinks", "task": "block", "watcher": "mentions", "thread": "block", "attempt": 1,
                "claimed_at": 1, "split_reply": true, "model": null, "resumed": null, "subscription": true,
            },
        });
        change(&mut spec);
        fs::write(run.file("spec.json"), spec.to_string()).unwrap();
        fs::write(run.file("prompt.md"), "the prompt").unwrap();
        for empty in ["lock", "ready", "stdout.jsonl", "stderr.log"] {
            fs::write(run.file(empty), "").unwrap();
        }
        run
    }

    fn file(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.file(name)).unwrap_or_default()
    }

    fn spawn(&self) -> Child {
        let mut command = Command::new(env!("CARGO_BIN_EXE_km-agent-dispatch"));
        command.envs(["PAID_KEY", "SECRET", "SECRET_KEPT"].map(|name| (name, "set")));
        command.arg("supervise").arg(self.0.path()).stderr(Stdio::piped()).spawn().unwrap()
    }

    fn ending_of(&self, mut supervisor: Child) -> Value {
        assert!(supervisor.wait().unwrap().success());
        serde_json::from_str::<Value>(&self.read("exit.json")).unwrap()["ending"].take()
    }

    fn ending(&self) -> Value {
        self.ending_of(self.spawn())
    }

    fn wait_for(&self, name: &str) {
        wait_until(name, || self.read(name).ends_with('\n'));
    }

    fn child(&self) -> Pid {
        Pid::from_raw(self.read("child").trim().parse().unwrap()).unwrap()
    }

    fn expect_child_gone(&self) {
        let child = self.child();
        wait_until("the child's end", || test_kill_process(child).is_err());
    }
}

fn wait_until(what: &str, condition: impl Fn() -> bool) {
    let since = Instant::now();
    while !condition() {
        assert!(since.elapsed() < Duration::from_secs(30), "gave up waiting for {what}");
        thread::sleep(Duration::from_millis(5));
    }
}

#[test]
fn the_executor_gets_the_prompt_and_a_scrubbed_environment() {
    let run = Run::new(r#"cat; echo "$ADDED,$PAID_KEY,$SECRET,$SECRET_KEPT" >&2; exit 3"#);
    assert_eq!(run.ending(), json!({"how": "exited", "code": 3}));
    assert_eq!([run.read("stdout.jsonl"), run.read("stderr.log")], ["the prompt", "yes,,,set\n"]);
}

#[test]
fn of_many_supervisors_one_starts_the_executor() {
    let run = Run::new("echo started >> starts");
    let rivals: Vec<_> = (0..8).map(|_| run.spawn()).collect();
    for mut rival in rivals {
        assert!(rival.wait().unwrap().success());
    }
    assert_eq!((run.ending()["code"].as_i64(), run.read("starts").as_str()), (Some(0), "started\n"));
}

#[test]
fn a_success_clears_the_group() {
    let run = Run::new(&format!("{STUBBORN_CHILD}; {RESULT}"));
    assert_eq!(run.ending(), json!({"how": "exited", "code": 0}));
    run.expect_child_gone();
}

#[test]
fn a_detached_job_ends_with_its_run_however_that_ends() {
    let runs = [
        ("exited", RESULT),
        ("lingered", &format!("{RESULT}; exec sleep 60")),
        ("stopped", "touch stop; exec sleep 60"),
        ("lost", "kill $PPID; exec sleep 60"),
        ("timed_out", "exec sleep 60"),
    ];
    let runs = runs.map(|(how, end)| {
        let timeout_ms = if how == "timed_out" { 3_000 } else { 60_000 };
        let run = Run::with(&format!("{DETACHED_JOB}; {end}"), |spec| spec["timeout_ms"] = timeout_ms.into());
        (how, run.spawn(), run)
    });
    for (how, supervisor, run) in runs {
        assert_eq!(run.ending_of(supervisor)["how"], how);
        run.expect_child_gone();
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_detached_job_needs_no_mark_on_linux() {
    let run = Run::new(&format!("unset KM_AGENT_DISPATCH_RUN; {DETACHED_JOB}"));
    assert_eq!(run.ending()["how"], "exited");
    run.expect_child_gone();
}

#[test]
fn what_a_plain_program_detaches_outlives_its_run_and_other_runs() {
    let plain = Run::with(DETACHED_JOB, |spec| spec["executor"] = "exec".into());
    assert_eq!(plain.ending()["how"], "exited");
    let other = Run::new(DETACHED_JOB);
    assert_eq!(other.ending()["how"], "exited");
    other.expect_child_gone();
    // A zombie would take a signal too.
    let state = Command::new("ps").args(["-o", "stat=", "-p", plain.read("child").trim()]).output().unwrap();
    assert!(state.status.success() && !state.stdout.starts_with(b"Z"), "{state:?}");
    kill_process(plain.child(), Signal::KILL).unwrap();
}

#[test]
fn stop_asks_first_and_then_kills() {
    let run = Run::new(&format!("trap 'sleep 0.5; echo tidied; exit' TERM; {STUBBORN_CHILD}; wait"));
    let supervisor = run.spawn();
    run.wait_for("child");
    fs::write(run.file("stop"), "").unwrap();
    assert_eq!(run.ending_of(supervisor), json!({"how": "stopped"}));
    assert_eq!(run.read("stdout.jsonl"), "tidied\n");
    run.expect_child_gone();
}

#[test]
fn a_shutdown_ends_the_run_as_lost() {
    let run = Run::new("echo $$ > child; exec sleep 60");
    let supervisor = run.spawn();
    run.wait_for("child");
    kill_process(Pid::from_child(&supervisor), Signal::TERM).unwrap();
    assert_eq!(run.ending_of(supervisor), json!({"how": "lost"}));
    run.expect_child_gone();
}

#[test]
fn each_limit_ends_a_run_under_its_own_name() {
    let slow = Run::with("while echo busy; do sleep 0.05; done", |spec| spec["timeout_ms"] = 300.into());
    assert_eq!(slow.ending(), json!({"how": "timed_out", "after_ms": 300}));
    let silent = Run::with("exec sleep 60", |spec| spec["stall_ms"] = 300.into());
    assert_eq!(silent.ending(), json!({"how": "stalled", "after_ms": 300}));
    let endless = Run::new("dd if=/dev/null of=stdout.jsonl bs=1048576 seek=513; exec sleep 60");
    assert_eq!(endless.ending(), json!({"how": "overflowed", "limit_bytes": 512 << 20}));
}

#[test]
fn a_command_in_progress_is_no_stall() {
    let call = json!({"type": "item.started", "item": {"id": "a", "type": "command_execution", "status": "in_progress"}});
    let run = Run::with(&format!("echo '{call}'; exec sleep 60"), |spec| {
        (spec["executor"], spec["stall_ms"], spec["timeout_ms"]) =
            ("codex".into(), 1_500.into(), 3_000.into());
    });
    assert_eq!(run.ending()["how"], "timed_out");
}

#[test]
fn silence_after_a_result_ends_a_run_unless_a_task_is_open() {
    let task = r#"echo '{"type":"system","subtype":"task_started","task_id":"a"}'"#;
    let waiting =
        Run::with(&format!("{task}; {RESULT}; exec sleep 60"), |spec| spec["stall_ms"] = 3_000.into());
    let supervisor = waiting.spawn();
    assert_eq!(Run::new(&format!("{RESULT}; exec sleep 60")).ending(), json!({"how": "lingered"}));
    assert_eq!(waiting.ending_of(supervisor)["how"], "stalled");
}

#[test]
fn a_missing_program_is_an_outage_and_a_missing_folder_is_not() {
    for (key, value, how, fix) in [
        ("program", "/no/such/claude", "unavailable", "claudeBin"),
        ("cwd", "/no/such", "misconfigured", "runner.cwd"),
    ] {
        let ending = Run::with("", |spec| spec["command"][key] = value.into()).ending();
        assert!(ending["how"] == how && ending["cause"].as_str().unwrap().contains(fix), "{ending}");
    }
}

#[test]
fn a_newer_format_is_refused_by_name() {
    let run = Run::with("", |spec| spec["format"] = 2.into());
    let output = run.spawn().wait_with_output().unwrap();
    assert!(!output.status.success() && String::from_utf8_lossy(&output.stderr).contains("format 2"));
    assert!(!run.file("started").exists());
}
