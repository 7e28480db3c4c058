use std::path::PathBuf;

use serde_json::{Value, json};

use super::Codex;
use crate::agents::Ending;
use crate::agents::tests::Want::*;
use crate::agents::tests::*;
use crate::config::AgentSettings;
use crate::config::tests::{assert_refused, merged, runner, with_runner};
use crate::core::Verdict;

fn codex(keys: Value) -> String {
    with_runner(merged(json!({"executor": "codex"}), keys))
}

#[test]
fn more_folders_start_from_home() {
    let runner =
        runner(json!({"executor": "codex", "sandbox": "workspace-write", "addDirs": ["~//a", "/b"]}));
    assert_eq!(runner.settings.get::<Codex>().unwrap().add_dirs, ["/home/u/a", "/b"].map(PathBuf::from));
}

#[test]
fn a_bad_value_is_refused_by_name() {
    for (file, wanted) in [
        (codex(json!({"sandbox": "none"})), "sandbox: cannot be `none`"),
        (codex(json!({"sandbox": "danger-full-access", "networkAccess": true})), "networkAccess: needs"),
        (codex(json!({"networkAccess": true})), "networkAccess: needs \"sandbox\""),
        (codex(json!({"addDirs": ["/tmp"]})), "addDirs: needs \"sandbox\""),
        (codex(json!({"approvalPolicy": "untrusted"})), "approvalPolicy: cannot be"),
        (codex(json!({"approvalPolicy": "on-request"})), "approvalPolicy: needs"),
        (codex(json!({"approvalsReviewer": "auto_review"})), "approvalsReviewer: needs"),
    ] {
        assert_refused(file, wanted);
    }
}

#[test]
fn codex_is_sandboxed_and_needs_its_km_server() {
    let wanted = concat!(
        "exec --json -s read-only --skip-git-repo-check --ignore-user-config --ignore-rules ",
        r#"--disable unbounded_connection_retries -C /repo -c approval_policy="never" "#,
        r#"-c mcp_servers.km.command="/bin/km" -c mcp_servers.km.args=["mcp"] "#,
        r#"-c mcp_servers.km.env.BLOCKED="\"${HOME}\u007f" -c mcp_servers.km.env_vars=["TOKEN"] "#,
        r#"-c mcp_servers.km.default_tools_approval_mode="approve" -c mcp_servers.km.required=true -"#,
    );
    assert_eq!(line(json!({"executor": "codex", "cwd": "/repo"}), false).args.join(" "), wanted);

    let keys = json!({"executor": "codex", "sandbox": "workspace-write", "networkAccess": true,
        "approvalPolicy": "on-request", "approvalsReviewer": "auto_review"});
    let args = line(keys, true).args.join(" ");
    for part in [
        "-s workspace-write",
        r#"-c approval_policy="on-request" -c approvals_reviewer="auto_review""#,
        "-c sandbox_workspace_write.writable_roots=[] -c sandbox_workspace_write.network_access=true",
        &format!(r#"-c model_reasoning_effort="high" -m big resume {SESSION} -"#),
    ] {
        assert!(args.contains(part), "{part} is not in {args}");
    }
}

/// Every recording of the real CLI.
#[rustfmt::skip]
const RECORDINGS: &[Expected] = &[
    ("codex-400-history", Rejected("exit 1: The encrypted content"), "", "5250e0", None),
    ("codex-400-spend-cap", Out("spending cap"), "", "b096f9", None),
    ("codex-400-too-long", Rejected("exit 1: Codex ran out of room"), "", "bbbe1e", None),
    ("codex-400-unknown", Unexplained("exit 1: Something new"), "", "8d1c58", None),
    ("codex-401-api-key", Out("not logged in"), "", "c2bb60", None),
    ("codex-401-chatgpt", Out("not logged in"), "", "ecae69", None),
    ("codex-403-unknown", Unexplained("exit 1: unexpected status 403"), "", "8987fc", None),
    ("codex-404-model", Unexplained("exit 1: The model `nope` does not exist"), "", "c8cf61", None),
    ("codex-429-model-limit", ModelOut("GPT-5.3-Codex-Spark", Some(1_798_770_120_000)), "", "41e762", None),
    ("codex-429-plain", Out("is rate limited"), "", "403354", None),
    ("codex-429-spend-cap", Out("spending cap"), "", "f6a47e", None),
    ("codex-429-usage-limit", Limit("Dec 25 at 04:40", 1_798_170_000_000), "", "1b8967", None),
    ("codex-500-then-ok", Answered, "Recovered.", "5291bb", Some((100, 20, None))),
    ("codex-500", Out("overloaded or failing"), "", "6c203b", None),
    ("codex-503-overloaded", ModelOut("the selected model", None), "", "0a7bb1", None),
    ("codex-529", Out("overloaded or failing"), "", "8c16de", None),
    ("codex-approval-rejected", Answered, "R: Script failed…)\" }", "d931eb", Some((200, 40, None))),
    ("codex-content-filter", Rejected("exit 1: stream disconnected"), "", "eae1d4", None),
    ("codex-empty-prompt", Failed("exit 1: No prompt provided"), "", "", None),
    ("codex-escalation-refused", Answered, "R: Script failed…is Never", "91f30a", Some((200, 40, None))),
    ("codex-graph-only", Answered, "R: Script completed…", "62f572", Some((200, 40, None))),
    ("codex-incomplete", Failed("exit 1: Incomplete response"), "Chapter one. ", "eccdf0", Some((0, 0, None))),
    ("codex-input-too-long", Rejected("exit 1: Error: turn/start"), "", "84dd79", None),
    ("codex-mcp-call-code-mode", Answered, "R: Script completed…km-search-ok\"}]}", "bb1be4", Some((200, 40, None))),
    ("codex-mcp-call", Answered, "Found: Wall time…km-search-ok", "2c81c7", Some((200, 40, None))),
    ("codex-mcp-failed", Answered, "Hello from the mock.", "b7e0cf", Some((100, 20, None))),
    ("codex-mcp-required-failed", Out("exit 1: the km server failed"), "", "", None),
    ("codex-mcp-tool-error", Answered, "R: Wall time…no app tab connected", "23ef32", Some((200, 40, None))),
    ("codex-multi-message", Answered, "Third part.", "b910a9", Some((200, 40, None))),
    ("codex-not-logged-in", Out("not logged in"), "", "fcb755", None),
    ("codex-patch-refused", Answered, "R: Script failed…approval settings", "164741", Some((200, 40, None))),
    ("codex-plain", Answered, "Hello from the mock.", "e6de1c", Some((100, 20, None))),
    ("codex-resume-not-uuid", Answered, "Hello from the mock.", "005ec1", Some((100, 20, None))),
    ("codex-resume-ok", Answered, "Second turn.", "e6de1c", Some((200, 40, None))),
    ("codex-resume-other-cwd", Answered, "R: Script completed…proj\\n\"}", "e6de1c", Some((400, 80, None))),
    ("codex-resume-unknown", Forgotten, "", "", None),
    ("codex-shell-read", Answered, "R: Script completed…system\\n\"}", "904875", Some((200, 40, None))),
    ("codex-sigint", Unexplained("exit 1: codex ended without an answer"), "", "75e826", None),
    ("codex-sigterm", Unexplained("exit 1: codex ended without an answer"), "", "981946", None),
    ("codex-stream-dropped", Out("cannot reach its provider"), "", "50e6e6", None),
    ("codex-unreachable-bounded", Out("cannot reach its provider"), "", "f30768", None),
    ("codex-unreachable", Out("cannot reach its provider"), "", "5e1721", None),
    ("codex-write-refused", Answered, "R: Script completed…", "c6d920", Some((300, 60, None))),
];

#[test]
fn every_recording_gets_its_verdict() {
    check_recordings(Codex::NAME, RECORDINGS);
}

#[test]
fn refusals_are_sorted_by_who_can_fix_them() {
    let verdict =
        |stdout: &[u8], code, stderr| judge("codex", stdout, &Ending::Exited { code }, stderr).0.verdict;
    for (code, stderr, part) in [
        (2, "error: unexpected argument '--ignore-rules' found\n\nUsage: codex", "too old"),
        (127, "env: node: No such file or directory", "codexBin"),
    ] {
        assert!(
            matches!(verdict(b"", code, stderr), Verdict::Unavailable(outage) if outage.cause.contains(part))
        );
    }
    let message = "unexpected status 404 Not Found: no model `overloaded`";
    let stdout = lines(&[json!({"type": "turn.failed", "error": {"message": message}})]);
    assert_eq!(verdict(&stdout, 1, ""), Verdict::Unexplained { cause: format!("exit 1: {message}") });
}

#[test]
fn a_timeout_spent_on_retries_is_an_outage() {
    let (report, _) =
        judge("codex", &recording("codex-unreachable"), &Ending::TimedOut { after_ms: 60_000 }, "");
    assert!(matches!(report.verdict, Verdict::Unavailable(_)));
}
