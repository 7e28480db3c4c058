//! How a run ends: what its answer is, what it was denied, and whose fault a failure is.

use serde_json::{Value, json};

use crate::harness::wait_for;
use crate::stage::Stage;

#[test]
#[ignore = "use tests/real_cli/run"]
fn claudes_answer_is_whole_past_the_output_limit() {
    let cut = |text| json!({ "text": text, "stop": "max_tokens" });
    let script = json!([cut("One, "), cut("tw"), { "text": "o, three." }]);
    assert_eq!(Stage::start(json!({})).ask("count", script).reply, "One, two, three.");
}

#[test]
#[ignore = "use tests/real_cli/run"]
fn codex_does_not_go_on_past_the_output_limit() {
    let stage = Stage::start(json!({ "executor": "codex" }));
    stage.script(json!([{ "text": "One, ", "stop": "max_output_tokens" }]));
    let notes = &stage.world.notes;
    let properties = notes.reach(&notes.mention("count"), "error");
    assert!(properties["agent:error"].as_str().unwrap().contains("max_output_tokens"), "{properties}");
}

#[test]
#[ignore = "use tests/real_cli/run"]
fn claudes_answer_is_the_one_after_its_sub_agent_ends() {
    let stage = Stage::start(json!({ "allowedTools": ["Agent"] }));
    let slow = json!([{ "text": "one two three", "delayMs": 1000 }]);
    let input = json!({ "description": "look", "prompt": format!("MOCK:{slow}"), "run_in_background": true });
    let script = json!([{ "tool": "Agent", "input": input }, { "text": "Wait." }, { "text": "Found." }]);
    assert_eq!(stage.ask("look", script).reply, "Found.");
}

#[track_caller]
fn assert_denied(reply: &str, words: &[&str]) {
    let last_line = reply.lines().last().unwrap();
    assert!(words.iter().all(|word| last_line.contains(word)), "{reply}");
}

#[test]
#[ignore = "use tests/real_cli/run"]
fn claudes_reply_names_a_denied_tool_and_a_missing_one() {
    let stage = Stage::start(json!({ "allowedTools": ["Bash(git:*)"] }));
    let touch = json!({ "tool": "Bash", "input": { "command": "touch made.txt" } });
    let script = json!([touch, { "tool": "Read" }, { "text": "All set." }]);
    assert_denied(&stage.ask("make it", script).reply, &["Bash", "Read", "allowedTools"]);
}

#[test]
#[ignore = "use tests/real_cli/run"]
fn codexs_reply_names_an_edit_that_the_sandbox_refused() {
    let stage = Stage::start(json!({ "executor": "codex" }));
    let patch = json!("*** Begin Patch\n*** Add File: made.txt\n+hi\n*** End Patch");
    let script = json!([{ "tool": "exec", "input": format!("await tools.apply_patch({patch})") }, { "text": "All set." }]);
    assert_denied(&stage.ask("make it", script).reply, &["apply_patch", "sandbox"]);
}

fn waits_at_a_spending_cap(executor: &str, error: Value) {
    let stage = Stage::start(json!({ "executor": executor }));
    stage.script(json!([{ "status": 400, "error": error }]));
    let notes = &stage.world.notes;
    let id = notes.mention("anything");
    let properties = wait_for("the cap to be shown", || {
        Some(notes.properties(&id)).filter(|properties| properties.to_string().contains("spending cap"))
    });
    assert_eq!(properties["agent:status"], "queued", "{properties}");
}

#[test]
#[ignore = "use tests/real_cli/run"]
fn claude_waits_at_a_spending_cap() {
    waits_at_a_spending_cap(
        "claude",
        json!({ "message": "You have reached your specified API usage limits." }),
    );
}

#[test]
#[ignore = "use tests/real_cli/run"]
fn codex_waits_at_a_spending_cap() {
    waits_at_a_spending_cap("codex", json!({ "code": "billing_hard_limit_reached" }));
}
