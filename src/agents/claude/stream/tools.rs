//! claude's tool calls: which are under way, and which were denied.

use serde_json::Value;

use crate::agents::findings::{Fields, Findings};

const KEY: &str = "allowedTools";

/// Takes every event, a sub-agent's too.
pub fn follow(event: &Value, found: &mut Findings) {
    let parent = event.text("parent_tool_use_id");
    for block in event["message"].list("content") {
        match block.text("type") {
            "tool_use" => found.calls.begin(block.text("id"), parent),
            "tool_result" => {
                found.calls.end(block.text("tool_use_id"));
                if let Some(tool) = withheld_tool(block) {
                    found.deny(tool, KEY);
                }
            }
            _ => {}
        }
    }
    match (event.text("type"), event.text("subtype")) {
        ("result", _) if parent.is_empty() && !found.more_to_come => found.calls.end_all(),
        ("result", _) => found.calls.end_those_of(parent),
        ("stream_event", _) if event["event"]["type"] == "message_start" => found.calls.end_those_of(parent),
        ("system", "task_notification") if !event.text("tool_use_id").is_empty() => {
            found.calls.end_those_of(event.text("tool_use_id"));
        }
        ("system", "permission_denied") => found.deny(event.text("tool_name"), KEY),
        _ => {}
    }
    for denial in event.list("permission_denials") {
        found.deny(denial.text("tool_name"), KEY);
    }
}

/// A built-in tool that the run does not have. For a name that the model made up, no second sentence follows.
fn withheld_tool(result: &Value) -> Option<&str> {
    let error = result.text("content").strip_prefix("<tool_use_error>Error: No such tool available: ")?;
    let (tool, why) = error.split_once(". ")?;
    let why = why.strip_prefix(tool)?;
    let is_withheld = why.starts_with(" is disabled") || why.starts_with(" is not available");
    (result["is_error"] == true && is_withheld).then_some(tool)
}
