//! The tool `request_approval`. An agent can only ask: the decision is made where no run's tools reach.

use std::sync::atomic::{AtomicUsize, Ordering};

use rmcp::model::Tool;
use serde_json::{Value, json};

use super::definition::request_tool;
use crate::core::TaskId;
use crate::km::approvals::{ApprovalFolder, ApprovalRequest};
use crate::limits::{MAX_APPROVAL_CHARS, MAX_APPROVALS_IN_A_RUN};
use crate::util::text;

pub const NAME: &str = "request_approval";

pub struct Approvals {
    folder: ApprovalFolder,
    thread: TaskId,
    asked: AtomicUsize,
}

impl Approvals {
    pub fn new(folder: ApprovalFolder, thread: TaskId) -> Self {
        Self { folder, thread, asked: AtomicUsize::new(0) }
    }

    pub fn tool() -> Tool {
        let description = "Ask your owner to approve something. It returns at once, with no decision: end your turn, \
            and you are woken again when the owner has decided. A request lapses after 24 hours.";
        let schema = json!({
            "type": "object",
            "properties": {"summary": {
                "type": "string",
                "maxLength": MAX_APPROVAL_CHARS,
                "description": "Exactly what you would do, and why. The owner may read nothing else.",
            }},
            "required": ["summary"],
        });
        request_tool(NAME, description, &schema)
    }

    pub fn request(&self, arguments: &Value) -> Result<String, String> {
        let text =
            text::clean_line(arguments["summary"].as_str().unwrap_or_default(), MAX_APPROVAL_CHARS + 1);
        if !(1..=MAX_APPROVAL_CHARS).contains(&text.chars().count()) {
            return Err(format!("bad call: give `summary`, a text of 1 to {MAX_APPROVAL_CHARS} characters"));
        }
        if self.asked.load(Ordering::Relaxed) >= MAX_APPROVALS_IN_A_RUN {
            return Err(format!(
                "a run may ask {MAX_APPROVALS_IN_A_RUN} times; end your turn, and wait for the decisions"
            ));
        }
        self.folder
            .ask(&ApprovalRequest { thread: self.thread.clone(), text })
            .map_err(|cause| format!("the owner has not been asked: {cause}"))?;
        self.asked.fetch_add(1, Ordering::Relaxed);
        Ok("Your owner has been asked, and nothing is approved yet. End your turn; you are woken with the decision.".into())
    }
}
