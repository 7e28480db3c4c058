//! What an agent says that is not meant for the peer stays with the owner.

use serde_json::json;

use super::pair;
use crate::harness::Script;

/// Checks what the peer gets, and that `logs` still shows `kept`.
#[track_caller]
fn mails(executor: &str, script: Script, expected: &[&str], kept: &str) {
    let (alice, bob) = pair(json!({"runner": {"executor": executor}}));
    bob.agents.plan([script]);
    let thread = alice.open("Thanks!");
    bob.order(&["--once"]);
    assert_eq!(bob.said(&thread), expected);
    bob.wait_until_idle();
    let log = bob.order(&["logs", bob.json(&["runs"])[0]["id"].as_str().unwrap()]);
    assert!(log.contains(kept), "{log}");
}

fn says(text: &str) -> Script {
    let message = json!({"id": "m", "content": [{"type": "text", "text": text}]});
    Script::start().emit(&json!({"type": "assistant", "message": message})).answer(text)
}

#[test]
fn the_reasons_for_silence_are_not_mailed() {
    mails("claude", says("Alice only says thanks.\n\n**NO_REPLY**"), &[], "only says thanks");
}

#[test]
fn an_answer_is_mailed_without_its_thinking() {
    let script = says("<thinking>We could pay 900.</thinking>\nNo reply came, so we offer 700.");
    mails("claude", script, &["No reply came, so we offer 700."], "could pay 900");
}

#[test]
fn what_claude_said_before_its_last_tool_call_is_not_mailed() {
    mails("claude", Script::replay("claude-text-then-empty", 0), &[], "The real answer.");
}

#[test]
fn codex_is_mailed_only_what_it_says_after_its_last_tool_call() {
    let item = |item| json!({"type": "item.completed", "item": item});
    let narrates = || {
        Script::start()
            .emit(&item(json!({"type": "agent_message", "text": "Let me ask the owner first."})))
            .emit(&item(json!({"type": "mcp_tool_call", "server": "km", "tool": "request_approval"})))
    };
    mails("codex", narrates().answer(""), &[], "Let me ask");
    mails("codex", narrates().answer("I have asked."), &["I have asked."], "Let me ask");
}
