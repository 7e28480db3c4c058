//! The events of `claude -p --output-format stream-json`.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::agents::findings::{Fields, Findings, RETRYING, THINKING, is_blank, short_id};
use crate::agents::reader::Events;
use crate::agents::steps::{Step, StepKind, plain};
use crate::agents::trouble::{Cause, Phrases, Trouble};
use crate::core::{SessionId, Usage};

const MAX_TASKS: usize = 1_000;

pub const REFUSALS: &Phrases = &[
    (Cause::TooOld, &["argument 'dontask' is invalid"]),
    (Cause::SessionUnknown, &["no conversation found", "not match any session"]),
];

#[derive(Default)]
pub struct Stream {
    message_id: String,
    /// The draft holds text of the current message, not of an earlier one.
    drafting: bool,
    /// How much of the draft `assistant` lines have confirmed; the rest came as deltas.
    confirmed_bytes: usize,
    version_at_last_result: u64,
    tasks: BTreeSet<String>,
}

impl Events for Stream {
    fn read(&mut self, event: &Value, found: &mut Findings) {
        follow_calls(event, found);
        let from_sub_agent = !event.text("parent_tool_use_id").is_empty();
        match event.text("type") {
            "assistant" | "stream_event" | "result" if from_sub_agent => found.worked = true,
            "system" => self.system(event, found),
            "stream_event" => self.stream(&event["event"], found),
            "assistant" => self.assistant(event, found),
            "rate_limit_event" => rate_limit(&event["rate_limit_info"], found),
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
        let task_id = |task: &Value| short_id(task.text("task_id")).to_owned();
        // An ambient task is the CLI's own housekeeping, and no answer waits for it.
        let is_awaited = |task: &&Value| task["ambient"] != true;
        match event.text("subtype") {
            "init" => {
                found.session = SessionId::parse(event.text("session_id")).or(found.session.take());
                found.km_failed |= event.list("mcp_servers").iter().any(|server| {
                    server["name"] == "km" && !matches!(server.text("status"), "connected" | "pending")
                });
            }
            "api_retry" => {
                let cause = cause_of(event.text("error"), event["error_status"].as_u64());
                found.trouble = Some(Trouble::new(cause.or(Some(Cause::Unreachable)), event.text("error")));
                found.set_activity(RETRYING);
            }
            "background_tasks_changed" => {
                self.tasks =
                    event.list("tasks").iter().filter(is_awaited).take(MAX_TASKS).map(task_id).collect();
            }
            "task_started" if is_awaited(&event) && self.tasks.len() < MAX_TASKS => {
                self.tasks.insert(task_id(event));
            }
            "task_notification" => {
                self.tasks.remove(&task_id(event));
            }
            _ => {}
        }
        found.background_tasks = !self.tasks.is_empty();
    }

    fn stream(&mut self, event: &Value, found: &mut Findings) {
        match event.text("type") {
            "message_start" => {
                found.turn_over = false;
                self.begin_message(event["message"].text("id"));
            }
            "content_block_start" => {
                found.model_is_working();
                announce(&event["content_block"], found);
            }
            "content_block_delta" => {
                found.model_is_working();
                if event["delta"]["type"] == "text_delta" {
                    self.delta(event["delta"].text("text"), found);
                }
            }
            _ => {}
        }
    }

    /// The draft stays until the new message has text: it may be the only answer there will be.
    fn begin_message(&mut self, id: &str) {
        short_id(id).clone_into(&mut self.message_id);
        self.drafting = false;
        self.confirmed_bytes = 0;
    }

    fn delta(&mut self, text: &str, found: &mut Findings) {
        if self.drafting {
            found.draft.append(text);
        } else if !is_blank(text) {
            found.draft.replace_from(0, text);
            self.drafting = true;
        }
        found.text_is_flowing();
    }

    fn assistant(&mut self, event: &Value, found: &mut Findings) {
        let message = &event["message"];
        if !event["error"].is_null() {
            let text = message.list("content").first().map_or("", |block| block.text("text"));
            found.trouble = Some(Trouble::new(cause_of(event.text("error"), None), text));
            return;
        }
        if message["model"] == "<synthetic>" {
            return;
        }
        found.model_is_working();
        if short_id(message.text("id")) != self.message_id {
            self.begin_message(message.text("id"));
        }
        for block in message.list("content") {
            announce(block, found);
            if block["type"] == "text" && (self.drafting || !is_blank(block.text("text"))) {
                found.draft.replace_from(self.confirmed_bytes, block.text("text"));
                self.confirmed_bytes = found.draft.text().len();
                self.drafting = true;
            }
        }
    }

    fn result(&mut self, event: &Value, found: &mut Findings) {
        found.turn_over = true;
        found.activity.clear();
        add_usage(event, &mut found.usage);
        found.worked |= event["usage"].count("output_tokens") > 0;
        let text = event.text("result");
        if event["is_error"].as_bool().unwrap_or(event["subtype"] != "success") {
            found.trouble = Some(failure(event, found.trouble.take()));
        } else {
            if !is_blank(text) {
                found.answer = Some(text.to_owned());
            } else if found.draft.version != self.version_at_last_result {
                found.answer = Some(found.draft.text().to_owned());
            }
            found.session = SessionId::parse(event.text("session_id")).or(found.session.take());
            (found.succeeded, found.worked, found.trouble) = (true, true, None);
        }
        self.version_at_last_result = found.draft.version;
        self.begin_message("");
    }
}

fn follow_calls(event: &Value, found: &mut Findings) {
    let parent = event.text("parent_tool_use_id");
    for block in event["message"].list("content") {
        match block.text("type") {
            "tool_use" => found.calls.begin(block.text("id"), parent),
            "tool_result" => found.calls.end(block.text("tool_use_id")),
            _ => {}
        }
    }
    match (event.text("type"), event.text("subtype")) {
        ("result", _) if parent.is_empty() && !found.background_tasks => found.calls.end_all(),
        ("result", _) => found.calls.end_those_of(parent),
        ("stream_event", _) if event["event"]["type"] == "message_start" => found.calls.end_those_of(parent),
        ("system", "task_notification") => {
            if let Some(call) = event["tool_use_id"].as_str() {
                found.calls.end_those_of(call);
            }
        }
        _ => {}
    }
}

fn cause_of(error: &str, http_status: Option<u64>) -> Option<Cause> {
    match error {
        "authentication_failed" => Some(Cause::Login),
        "billing_error" => Some(Cause::Credit),
        "rate_limit" => Some(Cause::RateLimit),
        "overloaded" => Some(Cause::Overloaded),
        // Also what claude says when no server answered; the result's status tells the two apart.
        "server_error" => Some(http_status.map_or(Cause::Unreachable, |_| Cause::Overloaded)),
        _ => http_status.and_then(Cause::of_status),
    }
}

fn failure(result: &Value, earlier: Option<Trouble>) -> Trouble {
    let first_error = result.list("errors").first().and_then(Value::as_str).unwrap_or_default();
    let message = match result.text("terminal_reason") {
        "aborted_streaming" | "aborted_tools" => "claude was interrupted",
        _ => [result.text("result"), first_error, result.text("subtype")]
            .into_iter()
            .find(|text| !is_blank(text))
            .unwrap_or_default(),
    };
    let cause = if result["startup_failure_reason"] == "resume_target_not_found" {
        Some(Cause::SessionUnknown)
    } else {
        let of_status = result["api_error_status"].as_u64().and_then(Cause::of_status);
        of_status
            .or(earlier.and_then(|trouble| trouble.cause))
            .or_else(|| Cause::of_refusal(message, REFUSALS))
    };
    Trouble::new(cause, message)
}

fn rate_limit(info: &Value, found: &mut Findings) {
    let overage = info["isUsingOverage"] == true;
    found.usage.overage |= overage;
    let refused = info["status"] == "rejected" && !overage;
    found.resets_at = info["resetsAt"].as_i64().filter(|_| refused).map(|at| at.saturating_mul(1000));
}

/// Prefers the figures that cover this run alone; older releases give only the session's totals.
fn add_usage(result: &Value, usage: &mut Usage) {
    let of_this_run = result["model_usage_since_last_result"].as_object();
    let cumulative = of_this_run.is_none();
    if cumulative {
        let Some(cost) = result["total_cost_usd"].as_f64().filter(|&cost| cost > 0.0) else { return };
        *usage = Usage {
            cost_micro_usd: Some(micro(cost)),
            cumulative,
            overage: usage.overage,
            ..Usage::default()
        };
    }
    let mut add = |fresh: u64, written: u64, read: u64, output: u64| {
        usage.input_tokens = [fresh, written, read].into_iter().fold(usage.input_tokens, u64::saturating_add);
        usage.cached_input_tokens = usage.cached_input_tokens.saturating_add(read);
        usage.output_tokens = usage.output_tokens.saturating_add(output);
    };
    if let Some(models) = of_this_run.or(result["modelUsage"].as_object()) {
        for model in models.values() {
            let (written, read) =
                (model.count("cacheCreationInputTokens"), model.count("cacheReadInputTokens"));
            add(model.count("inputTokens"), written, read, model.count("outputTokens"));
        }
    } else {
        let plain = &result["usage"];
        let (written, read) =
            (plain.count("cache_creation_input_tokens"), plain.count("cache_read_input_tokens"));
        add(plain.count("input_tokens"), written, read, plain.count("output_tokens"));
    }
    for cost in of_this_run.into_iter().flatten().filter_map(|(_, model)| model["costUSD"].as_f64()) {
        usage.cost_micro_usd = Some(usage.cost_micro_usd.unwrap_or_default().saturating_add(micro(cost)));
    }
}

fn micro(dollars: f64) -> u64 {
    (dollars * 1e6).round() as u64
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
