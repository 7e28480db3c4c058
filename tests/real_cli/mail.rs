//! A peer's thread: the one tool that its run has, and the wake after the owner's decision.

use std::fs;

use serde_json::{Value, json};

use crate::harness::wait_for;
use crate::stage::Stage;

fn asks_and_is_woken_with_the_decision(executor: &str) {
    let stage = Stage::with_watcher(json!({
        "kind": "mailbox", "name": "mail", "handle": "me", "dir": "~/me", "peers": [{"handle": "bob", "dir": "~/bob"}],
        "debounceMs": 0, "pollIntervalMs": 100, "runner": {"executor": executor},
    }));
    let world = &stage.world;
    let last_text = |count: usize| {
        wait_for("the answer", || {
            let thread: Value =
                serde_json::from_str(&world.cli(&["mail", "read", "t", "--json"]).stdout()).ok()?;
            Some(thread["messages"].get(count - 1)?["text"].as_str()?.to_owned())
        })
    };

    stage.script(json!([
        {"tool": "mcp__km__request_approval", "input": {"summary": "Pay 200 EUR"}},
        {"text": "I have asked."},
    ]));
    let message = json!({"messageId": "m", "contextId": "t", "parts": [{"text": "the deposit?"}], "metadata": {"intent": "ask"}});
    fs::create_dir_all(world.path("bob/to/me/threads/t/msg")).unwrap();
    fs::write(world.path("bob/to/me/threads/t/msg/m.json"), message.to_string()).unwrap();
    assert_eq!(last_text(2), "I have asked.");
    let sent = stage.sent();
    assert!(sent.contains("nothing is approved yet") && !sent.contains("get_block"), "{sent}");

    stage.script(json!([{"text": "It is paid."}]));
    let approval = world.json(&["status"])["approvals"][0].take();
    assert_eq!(approval["request"], "Pay 200 EUR");
    world.order(&["approve", approval["id"].as_str().unwrap()]);
    assert_eq!(last_text(3), "It is paid.");
    let sent = stage.sent();
    assert!(
        sent.contains("has approved it") && sent.contains("nothing is approved yet"),
        "not resumed:\n{sent}"
    );
}

#[test]
#[ignore = "use tests/real_cli/run"]
fn claude_asks_for_approval_and_has_no_km_tool() {
    asks_and_is_woken_with_the_decision("claude");
}

#[test]
#[ignore = "use tests/real_cli/run"]
fn codex_asks_for_approval_and_has_no_km_tool() {
    asks_and_is_woken_with_the_decision("codex");
}
