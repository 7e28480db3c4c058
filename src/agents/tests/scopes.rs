//! Whose fault a failure is, for errors that no recording holds.

use serde_json::json;

use super::Want::*;
use super::*;

const INIT: &str = "{\"type\":\"system\",\"subtype\":\"init\",\"model\":\"claude-big\"}\n";

fn verdict(agent: &str, stdout: &[u8], ending: &Ending, stderr: &str) -> Verdict {
    judge(agent, stdout, ending, stderr).0.verdict
}

/// The lines of a turn that the API refused, the first with these fields.
fn claude_refusal(mut fields: Value) -> Vec<u8> {
    (fields["type"], fields["message"]) = ("assistant".into(), json!({"content": [{"text": "No."}]}));
    let result = json!({"type": "result", "is_error": true, "result": "No.", "terminal_reason": "api_error"});
    [INIT.as_bytes(), &lines(&[fields, result])].concat()
}

fn codex_refusal(message: &str) -> Vec<u8> {
    lines(&[json!({"type": "turn.failed", "error": {"message": message}})])
}

#[test]
fn claudes_kind_of_error_outranks_its_class() {
    #[rustfmt::skip]
    let cases = [
        ("invalid_request", "tool_history_mismatch", json!({}), Rejected("exit 1: No.")),
        ("invalid_request", "image_too_large", json!({}), Rejected("exit 1: No.")),
        ("server_error", "dlp_request_denied", json!({}), Failed("exit 1: No.")),
        ("invalid_request", "org_disabled_credential", json!({}), Out("account is disabled")),
        ("invalid_request", "claude_code_version_too_old", json!({}), Out("too old for its provider")),
        ("authentication_failed", "network_edge_blocked", json!({}), Out("cannot reach")),
        ("rate_limit", "usage_limit_reached", json!({"limit_kind": "org_out_of_credits"}), Out("no credit left:")),
        ("rate_limit", "usage_limit_reached", json!({"limit_model": "Fable"}), ModelOut("Fable", None)),
        ("rate_limit", "model_requires_usage_credits", json!({}), ModelOut("claude-big", None)),
        ("account_on_hold", "novel", json!({}), Out("account is disabled")),
        ("novel", "novel", json!({}), Unexplained("exit 1: No.")),
    ];
    for (class, kind, details, want) in cases {
        let stdout = claude_refusal(json!({"error": class, "api_error": kind, "api_error_params": details}));
        want.check(&verdict("claude", &stdout, &EXIT_1, ""), "claude", kind);
    }
}

#[test]
fn claude_says_why_it_will_not_start() {
    for (reason, want) in [
        ("consumer_terms_review_in_terminal", Out("refuses to start: Mend it.")),
        ("session_held_by_background", Rejected("exit 1: Mend it.")),
    ] {
        let result = json!({"type": "result", "is_error": true, "errors": ["Mend it."], "startup_failure_reason": reason});
        want.check(&verdict("claude", &lines(&[result]), &EXIT_1, ""), "claude", reason);
    }
}

#[test]
fn codexs_status_and_code_outrank_its_words() {
    #[rustfmt::skip]
    let cases = [
        ("unexpected status 413 Payload Too Large: big, url: http://x", Rejected("exit 1: unexpected status 413")),
        ("unexpected status 402 Payment Required: context window", Out("no credit left")),
        ("unexpected status 403 Forbidden: Your account was deactivated", Out("account is disabled")),
        ("unexpected status 403 Forbidden: `rate limit` is no tool", Unexplained("exit 1: unexpected status 403")),
        ("To use Codex with your ChatGPT plan, upgrade to Plus: https://chatgpt.com/explore/plus.", Out("plan has ended")),
        ("You’ve hit your usage limit. Upgrade to Plus to continue using Codex", Out("usage limit:")),
        ("Your API project has reached its spend limit.", Out("spending cap")),
        (r#"{"error":{"code":"invalid_prompt","message":"No spend limit."}}"#, Rejected("exit 1: No spend limit.")),
        (r#"{"error":{"param":"input[3].id","message":"Bad id."}}"#, Rejected("exit 1: Bad id.")),
        (r#"{"detail":"The 'x' model is not supported when using Codex"}"#, Unexplained("exit 1: The 'x' model")),
        ("Your organization has been disabled for violating our usage policy", Out("account is disabled")),
    ];
    for (message, want) in cases {
        want.check(&verdict("codex", &codex_refusal(message), &EXIT_1, ""), "codex", message);
    }
}

#[test]
fn an_unknown_failure_reads_the_same_each_time() {
    let refused =
        |id| codex_refusal(&format!("unexpected status 403 Forbidden: No, url: http://x, request id: {id}"));
    assert_eq!(verdict("codex", &refused(1), &EXIT_1, ""), verdict("codex", &refused(2), &EXIT_1, ""));
    let crashed =
        |second| verdict("codex", b"", &EXIT_1, &format!("2026-12-25T02:40:0{second}.49Z ERROR no disk"));
    assert_eq!(crashed(1), crashed(2));
}

#[test]
fn after_work_a_failure_is_the_requests_unless_it_is_an_outage() {
    let claude = json!({"type": "assistant", "message": {"content": [{"type": "text", "text": "Hm."}]}});
    let codex = json!({"type": "item.completed", "item": {"type": "agent_message", "text": "Hm."}});
    for (agent, work) in [("claude", claude), ("codex", codex)] {
        for (name, want) in [
            ("400-too-long", Failed("exit 1")),
            ("403-unknown", Failed("exit 1")),
            ("400-spend-cap", Out("cap")),
        ] {
            let stdout = [lines(std::slice::from_ref(&work)), recording(&format!("{agent}-{name}"))].concat();
            want.check(&verdict(agent, &stdout, &EXIT_1, ""), agent, name);
        }
    }
}

#[test]
fn a_cli_that_fails_before_its_first_line_is_out_and_a_plain_program_is_not() {
    for (ending, after_a_line) in [
        (EXIT_1, Unexplained("exit 1: Error: no disk")),
        (Ending::Signalled { signal: 11 }, Unexplained("killed by signal 11: Error: no disk")),
        (Ending::Stalled { after_ms: 45_000 }, Failed("stalled")),
        (Ending::TimedOut { after_ms: 45_000 }, Failed("timed out")),
    ] {
        let (stderr, case) = ("Error: no disk\n  at main", &format!("{ending:?}"));
        for agent in ["claude", "codex"] {
            let silent = verdict(agent, b"", &ending, stderr);
            Out("before its first line").check(&silent, agent, case);
            Out("Error: no disk").check(&silent, agent, case);
            // codex shows nothing while its model thinks, so its silence may be paid for.
            let is_idle = agent == "claude" && matches!(ending, Ending::Stalled { .. });
            let after_a_line = if is_idle { &Unexplained("stalled") } else { &after_a_line };
            after_a_line.check(&verdict(agent, INIT.as_bytes(), &ending, stderr), agent, case);
        }
        for stdout in ["", "text\n"] {
            Failed("").check(&verdict("exec", stdout.as_bytes(), &ending, stderr), "exec", case);
        }
    }
}

#[test]
fn a_refusal_of_the_prompt_or_the_session_on_stderr_is_no_outage() {
    for (agent, stderr) in [
        ("claude", "Error: piped stdin input exceeds 10MB."),
        ("codex", "Error: thread/resume: thread/resume failed: failed to parse the rollout"),
    ] {
        assert_eq!(
            verdict(agent, b"", &EXIT_1, stderr),
            Verdict::Rejected { cause: format!("exit 1: {stderr}") }
        );
    }
}
