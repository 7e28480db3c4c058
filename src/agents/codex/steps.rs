//! codex's events as the steps that a person wants to read.

use serde_json::Value;

use crate::agents::findings::Fields;
use crate::agents::steps::{Step, StepKind, plain};
use crate::core::SessionId;

pub fn of_event(event: &Value, session: &mut Option<SessionId>) -> Option<Step> {
    let item = &event["item"];
    let call = |name: &str, input: &str| Some(Step::new(StepKind::Tool, name, input));
    let failed = item["status"] != "completed";
    match (event.text("type"), item.text("type")) {
        ("thread.started", _) => {
            *session = SessionId::parse(event.text("thread_id"));
            None
        }
        ("error", _) => Some(Step::note(event.text("message"))),
        ("turn.failed", _) => Some(Step::note(&format!("failed: {}", event["error"].text("message")))),
        ("item.started", "mcp_tool_call") => {
            call(&format!("{}: {}", item.text("server"), item.text("tool")), &item["arguments"].to_string())
        }
        ("item.started", "command_execution") => call("shell", item.text("command")),
        ("item.completed", "mcp_tool_call") => Some(match item["error"].text("message") {
            "" => Step::result(failed, &plain(&item["result"]["content"])),
            error => Step::result(true, error),
        }),
        ("item.completed", "command_execution") => Some(Step::result(failed, item.text("aggregated_output"))),
        ("item.completed", "file_change") => call("edit", &item["changes"].to_string()),
        ("item.completed", "web_search") => call("web search", item.text("query")),
        ("item.completed", "agent_message") => Step::said(item.text("text")),
        ("item.completed", "error") => Some(Step::note(item.text("message"))),
        _ => None,
    }
}
