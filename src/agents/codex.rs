//! The events of `codex exec --json`.

use serde_json::Value;

use super::findings::{Fields, Findings, RETRYING, THINKING, is_blank};
use super::trouble::{Kind, Trouble};
use crate::core::{SessionId, Usage};

pub fn read(event: &Value, found: &mut Findings) {
    match event.text("type") {
        "thread.started" => found.session = SessionId::parse(event.text("thread_id")),
        "turn.started" => found.turn_over = false,
        "item.started" | "item.updated" | "item.completed" => item(&event["item"], found),
        // Not the end: codex reports each retry this way.
        "error" => {
            found.trouble = Some(trouble(event));
            found.set_activity(RETRYING);
        }
        "turn.failed" => {
            found.trouble = Some(trouble(&event["error"]));
            found.turn_over = true;
            found.activity.clear();
        }
        "turn.completed" => {
            found.model_is_working();
            found.turn_over = true;
            found.activity.clear();
            found.usage = usage(&event["usage"]);
            // If the line that was dropped held the answer, the draft is only the narration before it.
            if !found.dropped_line {
                found.succeeded = true;
                found.answer = Some(found.draft.text().to_owned()).filter(|text| !text.is_empty());
            }
        }
        _ => {}
    }
}

fn item(item: &Value, found: &mut Findings) {
    match item.text("type") {
        // Mostly harmless warnings, but the only sign of a connection that is retried without end.
        "error" => {
            found.trouble = Some(trouble(item)).filter(|new| new.kind.is_some()).or(found.trouble.take());
            return;
        }
        "agent_message" if !is_blank(item.text("text")) => {
            found.draft.replace_from(0, item.text("text"));
            found.dropped_line = false;
            found.text_is_flowing();
        }
        "mcp_tool_call" => found.set_activity(&format!("{}: {}", item.text("server"), item.text("tool"))),
        "command_execution" => found.set_activity("Running a command"),
        "file_change" => found.set_activity("Editing files"),
        "web_search" => found.set_activity("Searching the web"),
        "reasoning" => found.set_activity(THINKING),
        _ => {}
    }
    found.model_is_working();
}

fn trouble(error: &Value) -> Trouble {
    Trouble::new(Kind::of_codex_message(error.text("message")), error.text("message"))
}

fn usage(totals: &Value) -> Usage {
    Usage {
        input_tokens: totals.count("input_tokens"),
        cached_input_tokens: totals.count("cached_input_tokens"),
        output_tokens: totals.count("output_tokens"),
        cumulative: true,
        ..Usage::default()
    }
}
