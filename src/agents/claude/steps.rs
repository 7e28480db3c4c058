//! claude's events as the steps that a person wants to read.

use serde_json::Value;

use crate::agents::findings::Fields;
use crate::agents::steps::{Step, StepKind, plain};
use crate::core::SessionId;

pub fn of_event(event: &Value, session: &mut Option<SessionId>) -> Vec<Step> {
    let blocks = event["message"].list("content").iter();
    match (event.text("type"), event.text("subtype")) {
        _ if !event.text("parent_tool_use_id").is_empty() => Vec::new(),
        ("system", "init") => {
            *session = SessionId::parse(event.text("session_id")).or(session.take());
            Vec::new()
        }
        ("system", "api_retry") => vec![Step::note(&format!("retrying: {}", event.text("error")))],
        ("assistant", _) if !event["error"].is_null() => {
            vec![Step::note(&plain(&event["message"]["content"]))]
        }
        ("assistant", _) => blocks.filter_map(of_block).collect(),
        ("user", _) => blocks
            .filter(|block| block["type"] == "tool_result")
            .map(|block| Step::result(block["is_error"] == true, &plain(&block["content"])))
            .collect(),
        ("result", _) => event.list("errors").iter().map(|error| Step::note(&plain(error))).collect(),
        _ => Vec::new(),
    }
}

fn of_block(block: &Value) -> Option<Step> {
    match block.text("type") {
        "text" => Step::said(block.text("text")),
        "tool_use" | "server_tool_use" => {
            let name = block.text("name");
            let name =
                name.strip_prefix("mcp__").map_or(name.to_owned(), |name| name.replacen("__", ": ", 1));
            Some(Step::new(StepKind::Tool, &name, &block["input"].to_string()))
        }
        _ => None,
    }
}
