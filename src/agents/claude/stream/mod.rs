//! The events of `claude -p --output-format stream-json`.

mod errors;
mod meter;
mod tasks;
#[cfg(test)]
mod tests;
mod text;
mod tools;

use serde_json::Value;

use self::errors::Errors;
pub use self::errors::REFUSALS;
use self::meter::Meter;
use self::tasks::Tasks;
use self::text::Text;
use crate::agents::findings::{Fields, Findings, RETRYING, THINKING, is_blank};
use crate::agents::reader::Events;
use crate::agents::steps::{Step, StepKind, plain};
use crate::core::SessionId;

#[derive(Default)]
pub struct Stream {
    text: Text,
    errors: Errors,
    meter: Meter,
    tasks: Tasks,
}

impl Events for Stream {
    fn read(&mut self, event: &Value, found: &mut Findings) {
        tools::follow(event, found);
        self.meter.read(event, &mut found.usage);
        if !event.text("parent_tool_use_id").is_empty() {
            found.worked = true;
            return;
        }
        self.tasks.read(event);
        found.more_to_come = self.tasks.may_bring_a_turn();
        match event.text("type") {
            "system" => self.system(event, found),
            "stream_event" => self.stream(&event["event"], found),
            "assistant" => self.assistant(event, found),
            "rate_limit_event" => self.errors.rate_limit(&event["rate_limit_info"], found),
            "result" => self.result(event, found),
            _ => {}
        }
    }

    fn steps(event: &Value, session: &mut Option<SessionId>) -> Vec<Step> {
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
            ("assistant", _) => blocks.filter_map(step_of_block).collect(),
            ("user", _) => blocks
                .filter(|block| block["type"] == "tool_result")
                .map(|block| Step::result(block["is_error"] == true, &plain(&block["content"])))
                .collect(),
            ("result", _) => event.list("errors").iter().map(|error| Step::note(&plain(error))).collect(),
            _ => Vec::new(),
        }
    }
}

impl Stream {
    fn system(&mut self, event: &Value, found: &mut Findings) {
        match event.text("subtype") {
            // Every turn opens with one.
            "init" => {
                (found.turn_over, found.shows_work_at_once) = (false, true);
                found.session = SessionId::parse(event.text("session_id")).or(found.session.take());
                found.km_failed |= event.list("mcp_servers").iter().any(|server| {
                    server["name"] == "km" && !matches!(server.text("status"), "connected" | "pending")
                });
                self.errors.init(event);
            }
            "api_retry" if !found.turn_over => {
                found.trouble = Some(Errors::retry(event));
                found.set_activity(RETRYING);
            }
            _ => {}
        }
    }

    fn stream(&mut self, event: &Value, found: &mut Findings) {
        match event.text("type") {
            "message_start" => {
                found.turn_over = false;
                self.text.begin_message(event["message"].text("id"));
            }
            "content_block_start" => {
                self.model_is_working(found);
                announce(&event["content_block"], found);
            }
            "content_block_delta" => {
                self.model_is_working(found);
                if event["delta"]["type"] == "text_delta" {
                    self.text.delta(event["delta"].text("text"), &mut found.draft);
                    found.text_is_flowing();
                }
            }
            "message_delta" => self.text.stop(event["delta"].text("stop_reason"), &found.draft),
            _ => {}
        }
    }

    fn assistant(&mut self, event: &Value, found: &mut Findings) {
        let message = &event["message"];
        if !event["error"].is_null() {
            return self.errors.api_error(event, found);
        }
        if message["model"] == "<synthetic>" {
            return;
        }
        self.model_is_working(found);
        if !self.text.is_of_message(message.text("id")) {
            self.text.begin_message(message.text("id"));
        }
        for block in message.list("content") {
            announce(block, found);
            match block.text("type") {
                "text" => self.text.block(block.text("text"), &mut found.draft),
                "tool_use" => self.text.tool_call(),
                _ => {}
            }
        }
        self.text.stop(message.text("stop_reason"), &found.draft);
    }

    fn result(&mut self, event: &Value, found: &mut Findings) {
        found.turn_over = event.count("queued_turn_count") == 0;
        found.activity.clear();
        found.worked |= event["usage"].count("output_tokens") > 0;
        if !event["is_error"].as_bool().unwrap_or(event["subtype"] != "success") {
            found.answer = self.text.answer(event.text("result"), &found.draft).or(found.answer.take());
            found.is_narration = is_blank(event.text("result"));
            found.session = SessionId::parse(event.text("session_id")).or(found.session.take());
            (found.succeeded, found.worked, found.trouble) = (true, true, None);
        } else if found.answer.is_none() || !self.errors.is_empty(event) {
            found.trouble = Some(self.errors.result(event, found.trouble.take()));
        }
        self.text.end_turn(&found.draft);
    }

    fn model_is_working(&mut self, found: &mut Findings) {
        found.model_is_working();
        self.errors.forget();
    }
}

fn announce(block: &Value, found: &mut Findings) {
    let tool = match block.text("type") {
        "tool_use" | "server_tool_use" => block.text("name"),
        "thinking" | "redacted_thinking" => THINKING,
        _ => return,
    };
    match tool.strip_prefix("mcp__").and_then(|name| name.split_once("__")) {
        Some((server, tool)) => found.set_activity(&format!("{server}: {tool}")),
        None => found.set_activity(match tool {
            "WebSearch" | "web_search" => "Searching the web",
            "WebFetch" | "web_fetch" => "Fetching a page",
            "Bash" => "Running a command",
            "Read" => "Reading a file",
            "Glob" | "Grep" => "Searching files",
            "Edit" | "Write" | "NotebookEdit" => "Editing files",
            "Agent" | "Task" => "Running a sub-agent",
            other => other,
        }),
    }
}

fn step_of_block(block: &Value) -> Option<Step> {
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
