//! The tools that a run was not allowed to use.

use serde_json::json;

use super::*;

fn denied(report: Report) -> Option<Vec<String>> {
    Some(report.denied?.iter().map(|denial| format!("{} {}", denial.tool, denial.key)).collect())
}

#[test]
fn each_denied_tool_is_named_once_with_its_key() {
    for (name, wanted) in [
        // The model also calls two tools that do not exist.
        ("claude-denied", "Bash allowedTools, Read allowedTools, WebFetch allowedTools, Glob allowedTools"),
        ("codex-write-refused", "shell sandbox"),
        ("codex-patch-refused", "apply_patch sandbox"),
        ("codex-escalation-refused", "shell approvalPolicy"),
        ("codex-approval-rejected", "shell approvalsReviewer"),
    ] {
        assert_eq!(denied(replay(name).0).unwrap().join(", "), wanted);
    }
}

#[test]
fn a_tool_that_fails_was_not_denied() {
    for name in ["claude-mcp-tool-error", "codex-mcp-tool-error"] {
        assert_eq!(denied(replay(name).0), None);
    }
}

#[test]
fn denials_are_few_and_clean() {
    let denials = Vec::from_iter((0..100).map(|number| json!({"tool_name": format!("a\n{number}")})));
    let stdout = lines(&[json!({"type": "result", "permission_denials": denials})]);
    let found = denied(judge("claude", &stdout, &EXIT_1, "").0).unwrap();
    assert_eq!((found.len(), found[0].as_str()), (8, "a 0 allowedTools"));
}
