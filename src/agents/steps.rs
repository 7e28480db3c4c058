//! A CLI's output as the steps that a person wants to read.

use serde::Serialize;
use serde_json::Value;

use super::Kind;
use super::findings::{Fields, is_blank};
use super::lines::Lines;
use super::reader::Reader;
use crate::core::SessionId;
use crate::limits::MAX_OUTPUT_LINE_BYTES;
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

    pub(super) fn said(text: &str) -> Option<Self> {
        (!is_blank(text)).then(|| Self::new(StepKind::Text, "", text))
    }

    pub(super) fn result(failed: bool, text: &str) -> Self {
        Self::new(StepKind::Result, if failed { "error" } else { "" }, text)
    }
}

/// An incremental parser of one run's stdout, which keeps only the unfinished line.
pub struct Steps {
    reader: Box<dyn Reader>,
    session: Option<SessionId>,
}

impl Steps {
    pub fn new(agent: &Kind) -> Self {
        Self { reader: (agent.reader)(Lines::whole(MAX_OUTPUT_LINE_BYTES)), session: None }
    }

    /// Takes the next bytes, split anywhere.
    pub fn feed(&mut self, bytes: &[u8]) -> Vec<Step> {
        self.reader.steps(bytes, &mut self.session)
    }

    pub fn session(&self) -> Option<&SessionId> {
        self.session.as_ref()
    }
}

/// Content is a string, or a list of blocks.
pub fn plain(content: &Value) -> String {
    match content {
        Value::String(text) => text.clone(),
        Value::Array(blocks) => Vec::from_iter(blocks.iter().map(plain)).join("\n"),
        Value::Object(_) if content["type"] == "text" => content.text("text").to_owned(),
        Value::Object(_) => format!("[{}]", content.text("type")),
        _ => String::new(),
    }
}
