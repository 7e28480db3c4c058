use serde_json::{Value, json};

use super::Claude;
use crate::agents::tests::Want::*;
use crate::agents::tests::*;
use crate::agents::{Ending, Transcript};
use crate::config::AgentSettings;
use crate::config::tests::{assert_refused, assert_warns, read, top, with_runner};
use crate::core::Verdict;

#[test]
fn a_run_has_the_web_tools_by_default() {
    let config = read(top(json!({}))).unwrap();
    let wanted = Claude { allowed_tools: vec!["WebSearch".into(), "WebFetch".into()], ..Claude::default() };
    assert_eq!(config.watchers[0].runners[0].settings.get(), Some(&wanted));
}

#[test]
fn its_keys_are_ignored_in_another_agents_runner() {
    assert_warns(
        with_runner(json!({"executor": "codex", "allowedTools": ["Read"]})),
        "allowedTools: is ignored",
    );
}

#[test]
fn a_bad_value_is_refused_by_name() {
    for (file, wanted) in [
        (with_runner(json!({"allowedTools": ["Read", " -x"]})), "allowedTools[1]: must not start"),
        (with_runner(json!({"allowedTools": "Read"})), "expected a list"),
        (with_runner(json!({"sandbox": "read-only"})), "sandbox: is for codex only"),
        (top(json!({"defaultAllowedTools": ["-x"]})), "defaultAllowedTools[0]: must not start with `-`"),
    ] {
        assert_refused(file, wanted);
    }
}

#[test]
fn a_graph_only_claude_has_no_built_in_tool_and_expands_nothing() {
    let line = line(json!({}), false);
    let wanted = concat!(
        "-p --output-format stream-json --verbose --include-partial-messages --mcp-config ",
        r#"{"mcpServers":{"km":{"command":"/bin/km","args":["mcp"],"env":{"BLOCKED":"${KM_AGENT_DISPATCH_LITERAL_1}"}}}} "#,
        "--strict-mcp-config --restricted --tools  --permission-mode dontAsk --disable-slash-commands ",
        "--allowedTools mcp__km",
    );
    assert_eq!(line.args.join(" "), wanted);
    let env: Vec<_> = line.env.iter().map(|(name, value)| format!("{name}={value}")).collect();
    assert_eq!(env, ["CLAUDE_CODE_DISABLE_ATTACHMENTS=1", "KM_AGENT_DISPATCH_LITERAL_1=\"${HOME}\u{7f}"]);
}

#[test]
fn claude_gets_each_allowed_tool_by_its_bare_name() {
    let keys = json!({"allowedTools": ["WebFetch", "Bash(git:*)", "Bash(ls)", "mcp__x__y"], "inheritSettings": true});
    let wanted = format!(
        "--strict-mcp-config --setting-sources project,local --tools Bash,WebFetch --permission-mode dontAsk \
         --disable-slash-commands --append-system-prompt {} \
         --allowedTools mcp__km,WebFetch,Bash(git:*),Bash(ls),mcp__x__y \
         --model big --effort high --resume {SESSION}",
        super::BACKGROUND_COMMANDS
    );
    assert_eq!(line(keys, true).args[7..].join(" "), wanted);
}

/// Every recording of the real CLI.
#[rustfmt::skip]
const RECORDINGS: &[Expected] = &[
    ("claude-400-history", Rejected("exit 1: API Error: 400 messages.1.content.5"), "", "d9d96a", None),
    ("claude-400-spend-cap", Out("spending cap"), "", "74c3fa", None),
    ("claude-400-too-long", Rejected("exit 1: Prompt is too long"), "", "ba9d53", None),
    ("claude-401-api-key", Out("not logged in"), "", "bb7f5f", None),
    ("claude-401-oauth", Out("not logged in"), "", "d0c072", None),
    ("claude-403-plan", Out("plan has ended"), "", "a62902", None),
    ("claude-403-unknown", Unexplained("exit 1: API Error: 403 Request not allowed"), "", "fb66ae", None),
    ("claude-404-model", Unexplained("exit 1: There's an issue with the selected model (no-such-model)"), "", "134ca3", None),
    ("claude-429-api-key", Out("is rate limited"), "", "087103", None),
    ("claude-429-long-context", Rejected("exit 1: API Error: Usage credits required"), "", "a614aa", None),
    ("claude-429-model-limit", ModelOut("Opus", Some(1_798_773_729_000)), "", "4412ad", None),
    ("claude-429-spend-cap", Out("spending cap"), "", "177a3a", None),
    ("claude-429-usage-limit", Limit("Dec 25 at 05:42", 1_798_173_729_000), "", "980575", None),
    ("claude-500", Out("overloaded or failing"), "", "18eb02", None),
    ("claude-529-then-ok", Answered, "Recovered.", "fcddf2", Some((100, 20, Some(800)))),
    ("claude-529", Out("overloaded or failing"), "", "ba4598", None),
    ("claude-allowedtools-bash-succeeds", Answered, "R: note.txt\nCANARY-IN-CWD", "362575", Some((200, 40, Some(1600)))),
    ("claude-allowedtools-read-succeeds", Answered, "R: 1\tCANARY-IN-CWD\n2\t", "fea8b6", Some((200, 40, Some(1600)))),
    ("claude-background-job", Answered, "The job is done.", "0f7f02", Some((300, 60, Some(2400)))),
    ("claude-background-server", Answered, "The server is up.", "8218a5", Some((200, 40, Some(1600)))),
    ("claude-denied", Answered, "ok", "1ed4c1", Some((700, 140, Some(5600)))),
    ("claude-empty-prompt", Failed("exit 1: Error: Input must be provided"), "", "", None),
    ("claude-graph-only-read-refused", Answered, "R: <tool_use_error>…as here.</tool_use_error>", "931cf6", Some((200, 40, Some(1600)))),
    ("claude-graph-only", Answered, "R: km-search-ok", "edb38c", Some((200, 40, Some(1600)))),
    ("claude-limit-after-interim", Limit("Dec 25 at 05:42", 1_798_173_729_000), "A helper is on it.", "a295cb", Some((300, 60, Some(2400)))),
    ("claude-max-budget", Failed("exit 1: Reached maximum budget"), "", "526e80", Some((100, 20, Some(800)))),
    ("claude-max-turns", Failed("exit 1: Reached maximum number of turns"), "", "a07fb0", Some((100, 20, Some(800)))),
    ("claude-mcp-call", Answered, "Found: km-search-ok", "529e30", Some((200, 40, Some(1600)))),
    ("claude-mcp-failed", Failed("the km server failed"), "Hello from the mock.", "88616a", Some((100, 20, Some(800)))),
    ("claude-mcp-tool-error", Answered, "The search failed.", "4b57cd", Some((200, 40, Some(1600)))),
    ("claude-multi-message", Answered, "Second part.Third part.", "23f626", Some((200, 40, Some(1600)))),
    ("claude-not-logged-in", Out("not logged in"), "", "008398", None),
    ("claude-output-limit", Answered, "Chapter one. Chapter two. The end.", "78557e", Some((300, 60, Some(2400)))),
    ("claude-overage", Answered, "ok", "6ef5ce", Some((100, 20, Some(800)))),
    ("claude-permission-denied", Answered, "R: touch in…removes files there.", "5b7757", Some((200, 40, Some(1600)))),
    ("claude-plain", Answered, "Hello from the mock.", "f3bcba", Some((100, 20, Some(800)))),
    ("claude-refusal", Failed("exit 1: API Error: Opus 5.6's safeguards"), "", "8fe833", Some((200, 40, Some(1600)))),
    ("claude-resume-not-uuid", Forgotten, "", "", None),
    ("claude-resume-ok", Answered, "Second turn.", "f3bcba", Some((100, 20, Some(800)))),
    ("claude-resume-other-cwd", Answered, "Third turn.", "f3bcba", Some((100, 20, Some(800)))),
    ("claude-resume-unknown", Forgotten, "", "", None),
    ("claude-session-id-in-use", Out("exit 1: Error: Session ID"), "", "", None),
    ("claude-sigint", Failed("exit 0: claude was interrupted"), "Partial answer", "9a71a0", Some((100, 5, Some(500)))),
    ("claude-sigterm", Failed("exit 143: claude ended without an answer"), "Partial answer", "85340e", Some((100, 1, None))),
    ("claude-stalled-stream", Answered, "Partial answer", "3f3be5", Some((200, 25, Some(1300)))),
    ("claude-stream-dropped", Answered, "Partial answer", "4afb12", Some((400, 35, Some(2300)))),
    ("claude-text-then-empty", Answered, "The real answer.", "79f13d", Some((300, 60, Some(2400)))),
    ("claude-unknown-flag", Out("too old"), "", "", None),
    ("claude-unreachable", Out("cannot reach its provider"), "", "97365a", None),
];

#[test]
fn every_recording_gets_its_verdict() {
    check_recordings(Claude::NAME, RECORDINGS);
}

fn result(text: &str) -> Value {
    json!({"result": text, "is_error": false, "type": "result"})
}

fn delta(text: &str) -> Value {
    json!({"type": "stream_event", "event": {"type": "content_block_delta", "delta": {"type": "text_delta", "text": text}}})
}

#[test]
fn the_last_result_with_content_wins_even_if_it_reads_like_an_outage() {
    let error = json!({"type": "result", "is_error": true, "result": "", "api_error_status": 429});
    let stdout = lines(&[result("first"), result("You've hit your usage limit"), result(""), error]);
    let (report, text) = judge("claude", &stdout, &EXIT_1, "error: unknown option");
    assert_eq!((report.verdict, text.as_str()), (Verdict::Answered, "You've hit your usage limit"));
}

#[test]
fn a_sub_agent_writes_no_reply_text() {
    let mut aside = delta(" aside");
    aside["parent_tool_use_id"] = "toolu_1".into();
    assert_eq!(judge("claude", &lines(&[delta("mine"), aside, result("")]), &EXIT_1, "").1, "mine");
}

#[test]
fn progress_follows_tools_and_text() {
    let mut transcript = Transcript::new(kind("claude"));
    let mut seen = Vec::new();
    for line in recording("claude-mcp-call").split_inclusive(|&byte| byte == b'\n') {
        transcript.feed(line);
        let progress = transcript.progress();
        seen.push(format!("{} {}|{}", progress.text_version, transcript.text_so_far(), progress.activity));
    }
    seen.dedup();
    let narration = ["0 |", "1 Let |", "2 Let me |", "3 Let me search.|", "3 Let me search.|km: search"];
    let answer = ["5 Found: |km: search", "6 Found: km-search-ok|km: search", "6 Found: km-search-ok|"];
    assert_eq!(seen, [narration.as_slice(), &answer].concat());
}

#[test]
fn a_run_is_settled_only_with_no_background_task_and_no_new_turn() {
    let tasks = |tasks| json!({"type": "system", "subtype": "background_tasks_changed", "tasks": tasks});
    let mut transcript = Transcript::abridged(kind("claude"));
    for (event, settled) in [
        (json!({"type": "system", "subtype": "task_started", "task_id": "a"}), false),
        (result("started"), false),
        (json!({"type": "system", "subtype": "task_notification", "task_id": "a"}), false),
        (json!({"type": "system", "subtype": "init"}), false),
        (delta("more"), false),
        (result(&"\"\u{1}é".repeat(50_000)), true),
        (tasks(json!([{"task_id": "b"}])), false),
        (tasks(json!([{"task_id": "c", "ambient": true}])), true),
    ] {
        transcript.feed(&lines(std::slice::from_ref(&event)));
        assert_eq!(transcript.is_settled(), settled, "after {:.80}", event.to_string());
    }
}

#[test]
fn half_a_character_or_a_field_of_a_new_shape_costs_no_answer() {
    let stdout = b"{\"type\":\"result\",\"is_error\":false,\"usage\":7,\"result\":\"a\\ud83d\xff\"}\r\n";
    assert_eq!(judge("claude", stdout, &EXIT_1, "").1, "a\u{fffd}\u{fffd}");
}

#[test]
fn usage_without_figures_for_the_run_is_the_session_total() {
    let mut old = result("ok");
    old["total_cost_usd"] = 0.25.into();
    old["modelUsage"] =
        json!({"m": {"inputTokens": 1, "cacheReadInputTokens": 20, "cacheCreationInputTokens": 300}});
    let usage = judge("claude", &lines(&[old.clone(), old]), &EXIT_1, "").0.usage;
    assert_eq!((usage.input_tokens, usage.cached_input_tokens), (321, 20));
    assert_eq!((usage.cost_micro_usd, usage.cumulative), (Some(250_000), true));
}

#[test]
fn a_timeout_spent_on_retries_is_an_outage() {
    let retry = json!({"type": "system", "subtype": "api_retry", "error": "unknown"});
    let verdict =
        |events| judge("claude", &lines(events), &Ending::TimedOut { after_ms: 60_000 }, "").0.verdict;
    let events = [retry, delta("slow")];
    assert!(matches!(verdict(&events[..1]), Verdict::Unavailable(_)));
    assert_eq!(verdict(&events), failed("timed out after 60s"));
}

#[test]
fn ask_for_outranks_the_approvals_and_lets_no_call_of_its_tools_through() {
    for (allowed, ask_for, tools, asks) in [
        (json!([]), "Bash(git push:*)", "Bash", json!(["Bash", "Bash(git push:*)"])),
        (json!(["Bash"]), "Bash(git push:*)", "Bash", json!(["Bash(git push:*)"])),
        (json!(["Write"]), "Write(*.env)", "Write", json!(["Edit", "Edit(*.env)"])),
        (json!(["Read(docs/**)"]), "Read(*.env)", "Read", json!(["Grep", "Glob", "Read", "Read(*.env)"])),
    ] {
        let line = line(json!({"allowedTools": allowed, "askFor": [ask_for]}), false);
        let value = |flag| &line.args[line.args.iter().position(|word| word == flag).unwrap() + 1];
        let settings: Value = value("--settings").parse().unwrap();
        assert_eq!((&**value("--tools"), &settings["permissions"]["ask"]), (tools, &asks));
        assert!(!settings["hooks"].to_string().contains(r#""matcher":"Read""#));
        assert!(!value("--allowedTools").contains(ask_for) && value("--permission-mode") == "default");
    }
}
