//! The events of `codex exec --json`.

mod errors;
mod tools;

use serde_json::Value;

use self::errors::trouble;
use crate::agents::findings::{Fields, Findings, RETRYING, THINKING, is_blank};
use crate::agents::reader::Events;
use crate::agents::steps::{Step, StepKind, plain};
use crate::agents::trouble::Cause;
use crate::core::{SessionId, Usage};

#[derive(Default)]
pub struct Stream;

impl Events for Stream {
    fn read(&mut self, event: &Value, found: &mut Findings) {
        tools::follow(event, found);
        match event.text("type") {
            "thread.started" => found.session = SessionId::parse(event.text("thread_id")),
            "turn.started" => found.turn_over = false,
            // A command that outlived the turn, or an error while closing, is no new turn.
            _ if found.succeeded && found.turn_over => {}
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

    fn steps(event: &Value, session: &mut Option<SessionId>) -> Vec<Step> {
        Vec::from_iter(step(event, session))
    }

    fn read_stderr(stderr: &str, found: &mut Findings) {
        errors::read_refusal(stderr, found);
        tools::read_log(stderr, found);
    }
}

fn item(item: &Value, found: &mut Findings) {
    match item.text("type") {
        // Mostly harmless warnings, but the only sign of a connection that is retried without end.
        "error" => {
            let new = trouble(item);
            if !matches!(new.cause, None | Some(Cause::Request | Cause::Content)) {
                found.trouble = Some(new);
            }
            return;
        }
        "agent_message" if !is_blank(item.text("text")) => {
            found.draft.replace_from(0, item.text("text"));
            (found.dropped_line, found.is_narration) = (false, false);
            found.text_is_flowing();
        }
        "mcp_tool_call" => found.set_activity(&format!("{}: {}", item.text("server"), item.text("tool"))),
        "command_execution" => found.set_activity("Running a command"),
        "file_change" => found.set_activity("Editing files"),
        "web_search" => found.set_activity("Searching the web"),
        "reasoning" => found.set_activity(THINKING),
        _ => {}
    }
    found.is_narration |= match item.text("type") {
        "mcp_tool_call" | "file_change" | "web_search" => true,
        // One that began before the last message may end after it.
        "command_execution" => item["status"] == "in_progress",
        _ => false,
    };
    found.model_is_working();
}

/// Only a completed turn has figures. They are the thread's totals, so they make up for a turn that was cut short.
fn usage(totals: &Value) -> Usage {
    Usage {
        input_tokens: totals.count("input_tokens"),
        cached_input_tokens: totals.count("cached_input_tokens"),
        output_tokens: totals.count("output_tokens"),
        cumulative: true,
        ..Usage::default()
    }
}

fn step(event: &Value, session: &mut Option<SessionId>) -> Option<Step> {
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
