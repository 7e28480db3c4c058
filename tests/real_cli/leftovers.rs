//! What a shell command leaves running ends with the run, and holds up neither the answer nor a follow-up.

use std::fs::{self, File};

use serde_json::{Value, json};

use crate::harness::wait_until;
use crate::stage::Stage;

/// Holds a lock while it lives: in codex's sandbox its id would be that of another namespace.
const JOB: &str = r#"perl -e 'open F, ">lock"; flock F, 2; $| = 1; print "$ENV{KM_AGENT_DISPATCH_RUN}\n"; sleep 600' > job 2>&1"#;
const AWAIT_JOB: &str = "until [ -s job ]; do sleep 0.1; done";

/// `calls` are the model's steps that start the job.
fn ends_the_job_and_can_be_resumed(runner: Value, calls: &[Value]) {
    let stage = Stage::start(runner);
    let script = [calls, &[json!({"text": "It is running."})]].concat();
    let first = stage.ask("start it", script.into());
    assert_eq!(first.reply, "It is running.");

    let mark =
        fs::read_to_string(stage.world.path("job")).unwrap_or_else(|_| panic!("no job:\n{}", first.sent));
    assert_eq!(stage.world.json(&["runs"])[0]["id"], mark.trim(), "the job lacks the run's variable");
    let lock = File::open(stage.world.path("lock")).unwrap();
    wait_until("the job's end", || lock.try_lock().is_ok());

    let second = stage.ask_under(&first.id, "and now?", json!([{"text": "Fine."}]));
    assert_eq!(second.session, first.session);
    assert!(second.sent.contains(r#""text":"It is running.""#), "the answer was not saved:\n{}", second.sent);
}

#[test]
#[ignore = "use tests/real_cli/run"]
fn a_job_left_by_claudes_bash_is_ended() {
    let call = json!({"tool": "Bash", "input": {"command": format!("nohup {JOB} & {AWAIT_JOB}")}});
    ends_the_job_and_can_be_resumed(json!({"allowedTools": ["Bash"]}), &[call]);
}

#[test]
#[ignore = "use tests/real_cli/run"]
fn claudes_background_server_is_ended_once_it_has_answered() {
    let calls = [json!({"command": JOB, "run_in_background": true}), json!({"command": AWAIT_JOB})];
    let calls = calls.map(|input| json!({"tool": "Bash", "input": input}));
    ends_the_job_and_can_be_resumed(json!({"allowedTools": ["Bash"]}), &calls);
}

/// On macOS nothing else may tie the job to the run.
#[test]
#[ignore = "use tests/real_cli/run"]
fn claudes_shell_notes_the_session_that_its_jobs_get() {
    let stage = Stage::start(json!({"allowedTools": ["Bash"]}));
    let command = r#"python3 -c 'import os; print(os.getsid(0))' > session & wait"#;
    let turn = stage.ask("start it", json!([{"tool": "Bash", "input": {"command": command}}]));
    let noted = fs::read_to_string(stage.world.run_folder(&turn.id).join("shells")).unwrap();
    assert_eq!(noted, fs::read_to_string(stage.world.path("session")).unwrap());
    assert!(turn.sent.contains("you get no later turn"));
}

#[test]
#[ignore = "use tests/real_cli/run"]
fn a_job_left_by_codexs_shell_is_ended() {
    let call = json!({"tool": "exec_command", "input": {"cmd": format!("nohup {JOB} & {AWAIT_JOB}")}});
    ends_the_job_and_can_be_resumed(json!({"executor": "codex", "sandbox": "workspace-write"}), &[call]);
}
