//! codex's tool calls: which are under way, and which were denied.

use serde_json::Value;

use crate::agents::findings::{Fields, Findings};

/// How a write fails in the sandbox of Linux, and of macOS. codex has no other way to tell either.
const SANDBOX_ERRORS: [&str; 2] = [": Read-only file system", ": Operation not permitted"];

/// The words of a refusal in codex's log, the tool, and the key that would allow it.
const LOGGED_REFUSALS: [(&str, &str, &str); 4] = [
    ("blocked by read-only sandbox", "apply_patch", "sandbox"),
    ("writing outside of the project", "apply_patch", "addDirs"),
    ("; reject command", "shell", "approvalPolicy"),
    ("approval request failed", "shell", "approvalsReviewer"),
];

pub fn follow(event: &Value, found: &mut Findings) {
    let item = &event["item"];
    match (event.text("type"), item.text("type")) {
        ("item.started", "command_execution" | "mcp_tool_call" | "collab_tool_call") => {
            found.calls.begin(item.text("id"), "");
        }
        ("item.completed", _) => {
            found.calls.end(item.text("id"));
            let output = item.text("aggregated_output");
            if item["status"] == "failed" && SANDBOX_ERRORS.iter().any(|error| output.contains(error)) {
                found.deny("shell", "sandbox");
            }
        }
        ("turn.completed" | "turn.failed", _) => found.calls.end_all(),
        _ => {}
    }
}

/// A call that codex itself refuses leaves nothing on stdout.
pub fn read_log(stderr: &str, found: &mut Findings) {
    for line in stderr.lines().filter(|line| line.contains(" ERROR codex_core::tools::")) {
        if let Some((_, tool, key)) = LOGGED_REFUSALS.iter().find(|(words, ..)| line.contains(words)) {
            found.deny(tool, key);
        }
    }
}
