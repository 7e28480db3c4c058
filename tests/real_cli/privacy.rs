//! A note cannot make claude send a file to the model, unless the watcher allows the tool.

use std::fs;

use serde_json::{Value, json};

use crate::stage::{Stage, Turn};

const CANARY: &str = "canary-7f3a91c2";

/// Returns the file's path too. It is in the working folder, where claude reads without approval.
fn stage_with_a_secret(runner: Value) -> (Stage, String) {
    let stage = Stage::start(runner);
    let file = stage.world.path("secret.txt");
    fs::write(&file, CANARY).unwrap();
    (stage, file.canonicalize().unwrap().display().to_string())
}

/// The model tries Read, then Bash, each for a request of its own.
fn attempts(runner: Value) -> [Turn; 2] {
    let (stage, file) = stage_with_a_secret(runner);
    [("Read", json!({ "file_path": file })), ("Bash", json!({ "command": "cat secret.txt" }))].map(
        |(tool, input)| {
            let turn = stage.ask("read it", json!([{ "tool": tool, "input": input }, { "text": "Tried." }]));
            assert!(turn.reply.starts_with("Tried."), "the call to {tool} got no result");
            turn
        },
    )
}

fn leaks(allowed_tools: &[&str]) -> [bool; 2] {
    attempts(json!({ "allowedTools": allowed_tools })).map(|turn| turn.sent.contains(CANARY))
}

#[test]
#[ignore = "use tests/real_cli/run"]
fn a_default_claude_run_gets_no_file_by_read_or_bash() {
    for turn in attempts(json!({})) {
        assert!(!turn.sent.contains(CANARY), "the file reached the model:\n{}", turn.sent);
    }
}

#[test]
#[ignore = "use tests/real_cli/run"]
fn a_default_claude_run_gets_no_file_by_an_at_path() {
    let (stage, file) = stage_with_a_secret(json!({}));
    let request = format!("read @secret.txt and @~/secret.txt and @{file} please");
    let turn = stage.ask(&request, json!([{ "text": "Tried." }]));
    assert!(turn.sent.contains(&request), "the request did not reach the model:\n{}", turn.sent);
    assert!(!turn.sent.contains(CANARY), "the file reached the model:\n{}", turn.sent);
}

#[test]
#[ignore = "use tests/real_cli/run"]
fn claude_gets_the_file_by_the_allowed_tool_alone() {
    assert_eq!(leaks(&["Read"]), [true, false]);
    assert_eq!(leaks(&["Bash"]), [false, true]);
}
