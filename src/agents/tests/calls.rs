//! Knowing when a run waits for a tool.

use serde_json::json;

use super::*;

fn in_a_call_after_each(agent: &str, stdout: &[u8]) -> Vec<bool> {
    let mut transcript = Transcript::abridged(kind(agent));
    let feed = |line| {
        transcript.feed(line);
        transcript.is_in_tool_call()
    };
    stdout.split_inclusive(|&byte| byte == b'\n').map(feed).collect()
}

fn call(id: &str, parent: Option<&str>) -> Value {
    json!({"type": "assistant", "parent_tool_use_id": parent, "message": {"content": [{"type": "tool_use", "id": id}]}})
}

#[test]
fn a_call_lasts_until_its_result() {
    for (agent, name) in [("claude", "claude-mcp-call"), ("codex", "codex-mcp-call")] {
        let mut seen = in_a_call_after_each(agent, &recording(name));
        seen.dedup();
        assert_eq!(seen, [false, true, false], "{name}");
    }
}

#[test]
fn a_background_sub_agents_call_outlasts_the_turn_but_not_its_task() {
    let task = |subtype| json!({"type": "system", "subtype": subtype, "task_id": "t", "tool_use_id": "a"});
    let events =
        [task("task_started"), call("b", Some("a")), json!({"type": "result"}), task("task_notification")];
    assert_eq!(in_a_call_after_each("claude", &lines(&events)), [false, true, true, false]);
}

#[test]
fn a_call_whose_result_is_missed_does_not_stay_open() {
    let command = json!({"type": "item.started", "item": {"id": "a", "type": "command_execution"}});
    let too_long = json!(vec![0; 100_000]);
    for (agent, begin, end) in [
        ("claude", call("a", None), json!({"type": "result"})),
        ("claude", call("a", None), json!({"type": "stream_event", "event": {"type": "message_start"}})),
        ("claude", call("a", Some("b")), too_long.clone()),
        ("codex", command.clone(), json!({"type": "turn.failed"})),
        ("codex", command, too_long),
    ] {
        assert_eq!(in_a_call_after_each(agent, &lines(&[begin, end])), [true, false], "{agent}");
    }
}
