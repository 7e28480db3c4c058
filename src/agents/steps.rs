//! A CLI's output as the steps that a person wants to read.

use serde::Serialize;
use serde_json::Value;

use super::exec::Decoder;
use super::findings::{Fields, is_blank};
use super::lines::{Line, Lines};
use super::transcript::MAX_LINE_BYTES;
use crate::core::{Executor, SessionId};
use crate::util::text::abridge;

const MAX_NAME_BYTES: usize = 200;
const MAX_TEXT_BYTES: usize = 64 << 10;
const MAX_DETAIL_BYTES: usize = 8 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum StepKind {
    /// The model's own words.
    Text,
    /// A call, with the tool's name and its input.
    Tool,
    /// What a tool gave back; named `error` if it failed.
    Result,
    /// Something that happened to the run, such as a retry.
    Note,
}

/// Both strings are the agent's, and may hold anything.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Step {
    pub kind: StepKind,
    pub name: String,
    pub text: String,
}

impl Step {
    pub fn new(kind: StepKind, name: &str, text: &str) -> Self {
        let room = if kind == StepKind::Text { MAX_TEXT_BYTES } else { MAX_DETAIL_BYTES };
        Self { kind, name: abridge(name, MAX_NAME_BYTES), text: abridge(text, room) }
    }

    pub fn note(text: &str) -> Self {
        Self::new(StepKind::Note, "", text)
    }

    fn said(text: &str) -> Option<Self> {
        (!is_blank(text)).then(|| Self::new(StepKind::Text, "", text))
    }

    fn result(failed: bool, text: &str) -> Self {
        Self::new(StepKind::Result, if failed { "error" } else { "" }, text)
    }
}

/// An incremental parser of one run's stdout, which keeps only the unfinished line.
pub struct Steps {
    executor: Executor,
    lines: Lines,
    plain: Decoder,
    session: Option<SessionId>,
}

impl Steps {
    pub fn new(executor: Executor) -> Self {
        Self { executor, lines: Lines::whole(MAX_LINE_BYTES), plain: Decoder::default(), session: None }
    }

    /// Takes the next bytes, split anywhere.
    pub fn feed(&mut self, bytes: &[u8]) -> Vec<Step> {
        if self.executor == Executor::Exec {
            return Vec::from_iter(Step::said(&self.plain.feed(bytes)));
        }
        let mut steps = Vec::new();
        self.lines.feed(bytes, |line| match (line, self.executor) {
            (Line::TooLong, _) => steps.push(Step::note("a line of output is too long to show")),
            (Line::Event(event), Executor::Claude) => steps.extend(claude(&event, &mut self.session)),
            (Line::Event(event), Executor::Codex) => steps.extend(codex(&event, &mut self.session)),
            (Line::Event(_), Executor::Exec) => {}
        });
        steps
    }

    pub fn session(&self) -> Option<&SessionId> {
        self.session.as_ref()
    }
}

fn claude(event: &Value, session: &mut Option<SessionId>) -> Vec<Step> {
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
        ("assistant", _) => blocks.filter_map(claude_block).collect(),
        ("user", _) => blocks
            .filter(|block| block["type"] == "tool_result")
            .map(|block| Step::result(block["is_error"] == true, &plain(&block["content"])))
            .collect(),
        ("result", _) => event.list("errors").iter().map(|error| Step::note(&plain(error))).collect(),
        _ => Vec::new(),
    }
}

fn claude_block(block: &Value) -> Option<Step> {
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

fn codex(event: &Value, session: &mut Option<SessionId>) -> Option<Step> {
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

/// Content is a string, or a list of blocks.
fn plain(content: &Value) -> String {
    match content {
        Value::String(text) => text.clone(),
        Value::Array(blocks) => Vec::from_iter(blocks.iter().map(plain)).join("\n"),
        Value::Object(_) if content["type"] == "text" => content.text("text").to_owned(),
        Value::Object(_) => format!("[{}]", content.text("type")),
        _ => String::new(),
    }
}
