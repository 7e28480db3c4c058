//! Every recording of the real CLIs, held to what it means.

use std::collections::BTreeSet;
use std::fs;

use Want::*;

use super::*;
use crate::core::{Millis, Usage, Verdict};

#[derive(Debug)]
enum Want {
    Answered,
    Forgotten,
    /// The start of the cause.
    Failed(&'static str),
    /// A part of the cause.
    Out(&'static str),
    Limit(&'static str, Millis),
}

/// Tokens in and out, and the cost; `None` if the model did no work.
type Work = Option<(u64, u64, Option<u64>)>;

/// Name, verdict, text (`…` stands for its middle), the end of the session id, and work.
#[rustfmt::skip]
const EXPECTED: &[(&str, Want, &str, &str, Work)] = &[
    ("claude-401-api-key", Out("not logged in"), "", "bb7f5f", None),
    ("claude-401-oauth", Out("not logged in"), "", "d0c072", None),
    ("claude-404-model", Failed("exit 1: There's an issue with the selected model (no-such-model)"), "", "134ca3", None),
    ("claude-429-api-key", Out("is rate limited"), "", "087103", None),
    ("claude-429-usage-limit", Limit("Dec 25 at 05:42", 1_798_173_729_000), "", "980575", None),
    ("claude-500", Out("overloaded or failing"), "", "18eb02", None),
    ("claude-529-then-ok", Answered, "Recovered.", "fcddf2", Some((100, 20, Some(800)))),
    ("claude-529", Out("overloaded or failing"), "", "ba4598", None),
    ("claude-allowedtools-bash-succeeds", Answered, "R: note.txt\nCANARY-IN-CWD", "362575", Some((200, 40, Some(1600)))),
    ("claude-allowedtools-read-succeeds", Answered, "R: 1\tCANARY-IN-CWD\n2\t", "fea8b6", Some((200, 40, Some(1600)))),
    ("claude-empty-prompt", Failed("exit 1: Error: Input must be provided"), "", "", None),
    ("claude-graph-only-read-refused", Answered, "R: <tool_use_error>…as here.</tool_use_error>", "931cf6", Some((200, 40, Some(1600)))),
    ("claude-graph-only", Answered, "R: km-search-ok", "edb38c", Some((200, 40, Some(1600)))),
    ("claude-max-budget", Failed("exit 1: Reached maximum budget"), "", "526e80", Some((100, 20, Some(800)))),
    ("claude-max-turns", Failed("exit 1: Reached maximum number of turns"), "", "a07fb0", Some((100, 20, Some(800)))),
    ("claude-mcp-call", Answered, "Found: km-search-ok", "529e30", Some((200, 40, Some(1600)))),
    ("claude-mcp-failed", Failed("the km server failed"), "Hello from the mock.", "88616a", Some((100, 20, Some(800)))),
    ("claude-mcp-tool-error", Answered, "The search failed.", "4b57cd", Some((200, 40, Some(1600)))),
    ("claude-multi-message", Answered, "Second part.Third part.", "23f626", Some((200, 40, Some(1600)))),
    ("claude-not-logged-in", Out("not logged in"), "", "008398", None),
    ("claude-overage", Answered, "ok", "6ef5ce", Some((100, 20, Some(800)))),
    ("claude-permission-denied", Answered, "R: touch in…removes files there.", "5b7757", Some((200, 40, Some(1600)))),
    ("claude-plain", Answered, "Hello from the mock.", "f3bcba", Some((100, 20, Some(800)))),
    ("claude-resume-not-uuid", Forgotten, "", "", None),
    ("claude-resume-ok", Answered, "Second turn.", "f3bcba", Some((100, 20, Some(800)))),
    ("claude-resume-other-cwd", Answered, "Third turn.", "f3bcba", Some((100, 20, Some(800)))),
    ("claude-resume-unknown", Forgotten, "", "", None),
    ("claude-session-id-in-use", Failed("exit 1: Error: Session ID"), "", "", None),
    ("claude-sigint", Failed("exit 0: claude was interrupted"), "Partial answer", "9a71a0", Some((100, 5, Some(500)))),
    ("claude-sigterm", Failed("exit 143: claude ended without an answer"), "Partial answer", "85340e", Some((0, 0, None))),
    ("claude-stalled-stream", Answered, "Partial answer", "3f3be5", Some((200, 25, Some(1300)))),
    ("claude-stream-dropped", Answered, "Partial answer", "4afb12", Some((400, 35, Some(2300)))),
    ("claude-text-then-empty", Answered, "The real answer.", "79f13d", Some((300, 60, Some(2400)))),
    ("claude-unknown-flag", Out("too old"), "", "", None),
    ("claude-unreachable", Out("cannot reach its provider"), "", "97365a", None),
    ("codex-401-api-key", Out("not logged in"), "", "c2bb60", None),
    ("codex-401-chatgpt", Out("not logged in"), "", "ecae69", None),
    ("codex-429-plain", Out("is rate limited"), "", "403354", None),
    ("codex-429-usage-limit", Limit("Dec 25 at 04:40", 1_798_170_000_000), "", "1b8967", None),
    ("codex-500-then-ok", Answered, "Recovered.", "5291bb", Some((100, 20, None))),
    ("codex-500", Out("overloaded or failing"), "", "6c203b", None),
    ("codex-503-overloaded", Out("overloaded or failing"), "", "0a7bb1", None),
    ("codex-529", Out("overloaded or failing"), "", "8c16de", None),
    ("codex-approval-rejected", Answered, "R: Script failed…)\" }", "d931eb", Some((200, 40, None))),
    ("codex-empty-prompt", Failed("exit 1: No prompt provided"), "", "", None),
    ("codex-graph-only", Answered, "R: Script completed…", "62f572", Some((200, 40, None))),
    ("codex-mcp-call-code-mode", Answered, "R: Script completed…km-search-ok\"}]}", "bb1be4", Some((200, 40, None))),
    ("codex-mcp-call", Answered, "Found: Wall time…km-search-ok", "2c81c7", Some((200, 40, None))),
    ("codex-mcp-failed", Answered, "Hello from the mock.", "b7e0cf", Some((100, 20, None))),
    ("codex-mcp-required-failed", Failed("exit 1: the km server failed"), "", "", None),
    ("codex-mcp-tool-error", Answered, "R: Wall time…no app tab connected", "23ef32", Some((200, 40, None))),
    ("codex-multi-message", Answered, "Third part.", "b910a9", Some((200, 40, None))),
    ("codex-not-logged-in", Out("not logged in"), "", "fcb755", None),
    ("codex-plain", Answered, "Hello from the mock.", "e6de1c", Some((100, 20, None))),
    ("codex-resume-not-uuid", Answered, "Hello from the mock.", "005ec1", Some((100, 20, None))),
    ("codex-resume-ok", Answered, "Second turn.", "e6de1c", Some((200, 40, None))),
    ("codex-resume-other-cwd", Answered, "R: Script completed…proj\\n\"}", "e6de1c", Some((400, 80, None))),
    ("codex-resume-unknown", Forgotten, "", "", None),
    ("codex-shell-read", Answered, "R: Script completed…system\\n\"}", "904875", Some((200, 40, None))),
    ("codex-sigint", Failed("exit 1: codex ended without an answer"), "", "75e826", None),
    ("codex-sigterm", Failed("exit 1: codex ended without an answer"), "", "981946", None),
    ("codex-stream-dropped", Out("cannot reach its provider"), "", "50e6e6", None),
    ("codex-unreachable-bounded", Out("cannot reach its provider"), "", "f30768", None),
    ("codex-unreachable", Out("cannot reach its provider"), "", "5e1721", None),
];

#[test]
fn every_recording_gets_its_verdict() {
    let files =
        fs::read_dir(FIXTURES).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let recorded: BTreeSet<_> =
        files.filter_map(|file| Some(file.strip_suffix(".jsonl")?.to_owned())).collect();
    assert_eq!(recorded, EXPECTED.iter().map(|row| row.0.to_owned()).collect());

    let index = fs::read_to_string(format!("{FIXTURES}/index.tsv")).unwrap();
    for (name, want, text, session, work) in EXPECTED {
        let mut rows = index.lines().map(|row| row.split('\t').collect::<Vec<_>>());
        let row = rows.find(|row| row[0] == *name).unwrap();
        let executor = if name.starts_with("codex") { Executor::Codex } else { Executor::Claude };
        let ending = Ending::Exited { code: row[2].parse().unwrap() };
        let stderr: String = serde_json::from_str(row[3]).unwrap();
        let (report, found) = judge(executor, &recording(name), &ending, &stderr);

        assert!(is_wanted(&report.verdict, want, executor), "{name}: {:?}, not {want:?}", report.verdict);
        match text.split_once('…') {
            Some((start, end)) => {
                assert!(found.starts_with(start) && found.ends_with(end), "{name}: {found}")
            }
            None => assert_eq!(found, *text, "{name}"),
        }
        assert_eq!(report.session.as_ref().map_or("", |id| &id.as_str()[30..]), *session, "{name}");
        assert_eq!((report.worked, report.has_text), (work.is_some(), !text.is_empty()), "{name}");
        let (input_tokens, output_tokens, cost_micro_usd) = work.unwrap_or_default();
        let usage = Usage {
            input_tokens,
            cached_input_tokens: 0,
            output_tokens,
            cost_micro_usd,
            cumulative: executor == Executor::Codex && work.is_some(),
            overage: *name == "claude-overage",
        };
        assert_eq!(report.usage, usage, "{name}");
    }
}

fn is_wanted(verdict: &Verdict, want: &Want, executor: Executor) -> bool {
    let is_outage = |part: &str, resets_at| {
        matches!(verdict, Verdict::Unavailable(outage)
            if outage.cause.starts_with(executor.name()) && outage.cause.contains(part) && outage.resets_at == resets_at)
    };
    match want {
        Answered => *verdict == Verdict::Answered,
        Forgotten => *verdict == Verdict::SessionUnknown,
        Failed(start) => matches!(verdict, Verdict::Failed { cause } if cause.starts_with(start)),
        Out(part) => is_outage(part, None),
        Limit(part, at) => is_outage(part, Some(*at)),
    }
}
