//! What a run's output has shown so far, in terms that all agents share.

use serde_json::Value;

use super::calls::Calls;
use super::trouble::Trouble;
use crate::core::{Denial, Millis, SessionId, Usage};
use crate::util::text::{clean_line, prefix};

pub const RETRYING: &str = "Retrying";
pub const THINKING: &str = "Thinking";
const MAX_ACTIVITY_CHARS: usize = 60;
const MAX_ID_BYTES: usize = 128;
const MAX_DENIALS: usize = 8;
const MAX_TOOL_CHARS: usize = 60;

#[derive(Default)]
pub struct Findings {
    /// Anything at all has come on stdout.
    pub printed: bool,
    pub session: Option<SessionId>,
    pub draft: Draft,
    /// The last successful result that had content.
    pub answer: Option<String>,
    /// The model's last message had no text, so the answer is what it said along the way.
    pub is_narration: bool,
    /// A turn has ended well, with or without content.
    pub succeeded: bool,
    /// The last turn has ended, well or not, and no other has begun.
    pub turn_over: bool,
    /// A background task is awaited, or another turn is about to begin.
    pub more_to_come: bool,
    pub calls: Calls,
    pub denied: Vec<Denial>,
    /// The latest error that the model has not since worked past.
    pub trouble: Option<Trouble>,
    pub resets_at: Option<Millis>,
    pub km_failed: bool,
    /// Why the km server failed, if the CLI gave up for that.
    pub km_error: Option<String>,
    /// A line was too long to read, and no text has come since.
    pub dropped_line: bool,
    pub worked: bool,
    /// The CLI streams the model's first token, so silence means that nothing is being paid for.
    pub shows_work_at_once: bool,
    pub usage: Usage,
    pub activity: String,
}

impl Findings {
    pub fn is_settled(&self) -> bool {
        self.turn_over && !self.more_to_come
    }

    pub fn deny(&mut self, tool: &str, key: &str) {
        let denial = Denial { tool: clean_line(tool, MAX_TOOL_CHARS), key: key.to_owned() };
        if !denial.tool.is_empty() && self.denied.len() < MAX_DENIALS && !self.denied.contains(&denial) {
            self.denied.push(denial);
        }
    }

    pub fn model_is_working(&mut self) {
        self.worked = true;
        self.turn_over = false;
        self.trouble = None;
    }

    /// A tool's label stays until the next one: most calls are over before anybody could read it.
    pub fn text_is_flowing(&mut self) {
        if [RETRYING, THINKING].contains(&self.activity.as_str()) {
            self.activity.clear();
        }
    }

    pub fn set_activity(&mut self, label: &str) {
        self.activity = clean_line(label, MAX_ACTIVITY_CHARS);
    }
}

/// The text of the model's latest message that had any.
#[derive(Default)]
pub struct Draft {
    text: String,
    max_bytes: usize,
    /// Counts every change.
    pub version: u64,
    /// Counts the changes that were not appends.
    pub rewrites: u64,
}

impl Draft {
    pub fn new(max_bytes: usize) -> Self {
        Self { max_bytes, ..Self::default() }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn append(&mut self, text: &str) {
        let fitting = prefix(text, self.max_bytes.saturating_sub(self.text.len()));
        self.text.push_str(fitting);
        self.version += u64::from(!fitting.is_empty());
    }

    /// Makes `text` all that follows the first `kept_bytes`.
    pub fn replace_from(&mut self, kept_bytes: usize, text: &str) {
        let Some(old) = self.text.get(kept_bytes..) else { return };
        if let Some(addition) = text.strip_prefix(old) {
            return self.append(addition);
        }
        self.text.truncate(kept_bytes);
        self.version += 1;
        self.rewrites += 1;
        self.append(text);
    }
}

pub fn is_blank(text: &str) -> bool {
    text.trim_start().is_empty()
}

pub fn short_id(id: &str) -> &str {
    prefix(id, MAX_ID_BYTES)
}

/// Events are read field by field, so that one field of a new shape cannot cost an answer.
pub trait Fields {
    fn text(&self, key: &str) -> &str;
    fn count(&self, key: &str) -> u64;
    fn list(&self, key: &str) -> &[Value];
}

impl Fields for Value {
    fn text(&self, key: &str) -> &str {
        self[key].as_str().unwrap_or_default()
    }

    fn count(&self, key: &str) -> u64 {
        self[key].as_u64().unwrap_or_default()
    }

    fn list(&self, key: &str) -> &[Value] {
        self[key].as_array().map_or(&[], Vec::as_slice)
    }
}
