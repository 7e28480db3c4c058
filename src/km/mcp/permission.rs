//! The tool that claude calls before a tool in `askFor`. It returns when the owner has decided.

use std::io;
use std::time::{Duration, Instant};

use rmcp::model::Tool;
use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::definition::request_tool;
use crate::core::{CallState, Decision, TaskId, duration};
use crate::km::approvals::{ApprovalFolder, ApprovalRequest};
use crate::limits::{CALL_APPROVAL_LIFETIME, MAX_ASKED_CALLS_IN_A_RUN, MAX_CALL_CHARS};
use crate::util::text::escaped;

const POLL_EVERY: Duration = Duration::from_millis(100);
const WAIT_FOR_HOOK: Duration = Duration::from_secs(30);

pub struct Permissions {
    folder: ApprovalFolder,
    /// The tools that the owner wants to be asked about. A server's name stands for all of its tools.
    tools: Vec<String>,
    /// claude asks a hook about these too, and takes the first answer.
    left_to_hook: Vec<String>,
    lifetime: Duration,
    /// One question at a time, so that a bare yes cannot be mistaken. True once one has lapsed.
    turn: Mutex<bool>,
}

impl Permissions {
    pub const NAME: &str = "ask_owner";

    pub fn new(folder: ApprovalFolder, tools: Vec<String>, left_to_hook: Vec<String>) -> Self {
        Self {
            folder,
            tools,
            left_to_hook,
            lifetime: duration(CALL_APPROVAL_LIFETIME),
            turn: Mutex::default(),
        }
    }

    pub fn tool() -> Tool {
        let schema = json!({
            "type": "object",
            "properties": {
                "tool_name": {"type": "string"}, "input": {"type": "object"}, "tool_use_id": {"type": "string"},
            },
            "required": ["tool_name", "input"],
        });
        let description = "For the client only: asks the owner whether one tool call may go ahead.";
        request_tool(Self::NAME, description, &schema)
    }

    /// The answer as claude takes it. It allows the very input that the owner was shown.
    pub async fn answer(&self, arguments: &Value) -> String {
        let input = &arguments["input"];
        let verdict = self.ask(arguments["tool_name"].as_str().unwrap_or_default(), input).await;
        match verdict.unwrap_or_else(|cause| Err(format!("The owner could not be asked: {cause}"))) {
            Ok(()) => json!({"behavior": "allow", "updatedInput": input}),
            Err(message) => json!({"behavior": "deny", "message": message}),
        }
        .to_string()
    }

    /// A refusal is worded for the model.
    async fn ask(&self, tool: &str, input: &Value) -> io::Result<Result<(), String>> {
        const NOBODY: &str =
            "The owner has not answered, so this is denied. Say in your answer what is left undone.";
        if self.left_to_hook.iter().any(|name| name == tool) {
            tokio::time::sleep(WAIT_FOR_HOOK).await;
        }
        if !self.covers(tool) {
            return Ok(Err("This run may not make that call.".into()));
        }
        let text = escaped(&format!("{tool} {input}"));
        if text.chars().count() > MAX_CALL_CHARS {
            return Ok(Err(format!(
                "The owner has to read the call, so it may have {MAX_CALL_CHARS} characters at most."
            )));
        }
        let mut has_lapsed = self.turn.lock().await;
        if *has_lapsed {
            return Ok(Err(NOBODY.into()));
        }
        if self.folder.ids()?.len() >= MAX_ASKED_CALLS_IN_A_RUN {
            return Ok(Err(format!("A run may ask the owner {MAX_ASKED_CALLS_IN_A_RUN} times at most.")));
        }
        let id = self.folder.ask(&ApprovalRequest { thread: TaskId::default(), text })?;
        // `Instant` stands still while the machine sleeps.
        let (_held, asked_at) = (self.folder.hold(id)?, Instant::now());
        loop {
            match self.folder.state(id)? {
                CallState::Decided(Decision::Approved) => return Ok(Ok(())),
                CallState::Decided(Decision::Denied) => {
                    return Ok(Err(
                        "The owner has denied this call. Do not try to do the same in another way.".into(),
                    ));
                }
                CallState::Lapsed => {
                    *has_lapsed = true;
                    return Ok(Err(NOBODY.into()));
                }
                CallState::Waiting if asked_at.elapsed() >= self.lifetime => self.folder.settle(id, None)?,
                CallState::Waiting => tokio::time::sleep(POLL_EVERY).await,
            }
        }
    }

    /// claude asks about every call that no rule allows, and not only those of `askFor`.
    fn covers(&self, tool: &str) -> bool {
        let is_word = tool.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c));
        let is_of = |name: &String| match name.strip_suffix('*') {
            Some(start) => tool.starts_with(start),
            None => {
                tool.strip_prefix(name.as_str()).is_some_and(|rest| rest.is_empty() || rest.starts_with("__"))
            }
        };
        is_word && self.tools.iter().any(is_of)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn message(permissions: &Permissions, tool: &str, command: &str) -> String {
        let answer = permissions.answer(&json!({"tool_name": tool, "input": {"command": command}})).await;
        let answer: Value = answer.parse().unwrap();
        assert_eq!(answer["behavior"], "deny");
        answer["message"].as_str().unwrap().to_owned()
    }

    #[tokio::test]
    async fn a_question_lapses_and_no_other_follows_it() {
        let scratch = tempfile::tempdir().unwrap();
        let folder = ApprovalFolder(scratch.path().join("approvals"));
        let permissions = Permissions {
            lifetime: Duration::ZERO,
            ..Permissions::new(folder.clone(), vec!["Bash".into()], Vec::new())
        };
        for _ in 0..2 {
            assert!(message(&permissions, "Bash", "ls").await.starts_with("The owner has not answered"));
        }
        let [id] = folder.ids().unwrap()[..] else { panic!() };
        folder.settle(id, Some(Decision::Approved)).unwrap();
        assert_eq!(folder.state(id).unwrap(), CallState::Lapsed);
    }

    #[tokio::test]
    async fn the_owner_is_asked_only_about_the_listed_tools_and_what_can_be_read() {
        let scratch = tempfile::tempdir().unwrap();
        let tools = ["Bash", "mcp__mail", "mcp__shop__*"].map(String::from).into();
        let permissions = Permissions::new(ApprovalFolder(scratch.path().into()), tools, Vec::new());
        assert!(["Bash", "mcp__mail__send", "mcp__shop__buy"].iter().all(|tool| permissions.covers(tool)));
        for tool in ["BashOutput", "mcp__mailer__send", "mcp__mail__a b", ""] {
            assert_eq!(message(&permissions, tool, "").await, "This run may not make that call.");
        }
        assert!(
            message(&permissions, "Bash", &"x".repeat(MAX_CALL_CHARS)).await.contains("50000 characters")
        );
        assert!(permissions.folder.ids().unwrap().is_empty());
    }
}
