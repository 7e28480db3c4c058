//! Output that no recording holds: odd endings, odd lines, and any bytes at all.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use serde_json::{Value, json};

use super::*;
use crate::agents::reset_time;
use crate::agents::transcript::MAX_LINE_BYTES;
use crate::core::Verdict;

const EXIT_1: Ending = Ending::Exited { code: 1 };

fn lines(events: &[Value]) -> Vec<u8> {
    events.iter().flat_map(|event| format!("{event}\n").into_bytes()).collect()
}

fn result(text: &str) -> Value {
    json!({"result": text, "is_error": false, "type": "result"})
}

fn delta(text: &str) -> Value {
    json!({"type": "stream_event", "event": {"type": "content_block_delta", "delta": {"type": "text_delta", "text": text}}})
}

fn failed(cause: &str) -> Verdict {
    Verdict::Failed { cause: cause.into() }
}

#[test]
fn an_answer_outranks_every_ending_and_a_part_outranks_none() {
    for (ending, without_answer) in [
        (Ending::Stopped, Verdict::Cancelled),
        (Ending::Lost, Verdict::Lost),
        (Ending::TimedOut { after_ms: 1500 }, failed("timed out after 2s")),
        (Ending::Stalled { after_ms: 360_000 }, failed("stalled: no output for 360s (runner.stallMs)")),
        (Ending::Signalled { signal: 9 }, failed("killed by signal 9: it fell over")),
        (Ending::Exited { code: 3 }, failed("exit 3: it fell over")),
    ] {
        let (report, text) =
            judge(Executor::Claude, &recording("claude-sigterm"), &ending, "\nit\u{1b}fell over\n");
        assert_eq!((report.verdict, text.as_str()), (without_answer, "Partial answer"));
        for (executor, name) in [(Executor::Claude, "claude-plain"), (Executor::Codex, "codex-plain")] {
            assert_eq!(judge(executor, &recording(name), &ending, "").0.verdict, Verdict::Answered);
        }
    }
}

#[test]
fn the_last_result_with_content_wins_even_if_it_reads_like_an_outage() {
    let error = json!({"type": "result", "is_error": true, "result": "", "api_error_status": 429});
    let stdout = lines(&[result("first"), result("You've hit your usage limit"), result(""), error]);
    let (report, text) = judge(Executor::Claude, &stdout, &EXIT_1, "error: unknown option");
    assert_eq!((report.verdict, text.as_str()), (Verdict::Answered, "You've hit your usage limit"));
}

#[test]
fn a_timeout_spent_on_retries_is_an_outage() {
    let ending = Ending::TimedOut { after_ms: 60_000 };
    let retry = json!({"type": "system", "subtype": "api_retry", "error": "unknown"});
    let verdict = |executor, stdout: &[u8]| judge(executor, stdout, &ending, "").0.verdict;
    assert!(matches!(verdict(Executor::Codex, &recording("codex-unreachable")), Verdict::Unavailable(_)));
    assert!(matches!(
        verdict(Executor::Claude, &lines(std::slice::from_ref(&retry))),
        Verdict::Unavailable(_)
    ));
    assert_eq!(verdict(Executor::Claude, &lines(&[retry, delta("slow")])), failed("timed out after 60s"));
}

#[test]
fn codex_refusals_are_sorted_by_who_can_fix_them() {
    let verdict = |stdout: &[u8], code, stderr| {
        judge(Executor::Codex, stdout, &Ending::Exited { code }, stderr).0.verdict
    };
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
    assert_eq!(verdict(&stdout, 1, ""), failed(&format!("exit 1: {message}")));
}

#[test]
fn a_sub_agent_writes_no_reply_text() {
    let mut aside = delta(" aside");
    aside["parent_tool_use_id"] = "toolu_1".into();
    assert_eq!(judge(Executor::Claude, &lines(&[delta("mine"), aside, result("")]), &EXIT_1, "").1, "mine");
}

#[test]
fn progress_follows_tools_and_text() {
    let mut transcript = Transcript::new(Executor::Claude);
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
    let mut transcript = Transcript::abridged(Executor::Claude);
    for (event, settled) in [
        (json!({"type": "system", "subtype": "task_started", "task_id": "a"}), false),
        (result("started"), false),
        (json!({"type": "system", "subtype": "task_notification", "task_id": "a"}), true),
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
fn an_endless_line_is_dropped_and_a_16_mib_answer_is_not() {
    let endless = |executor| {
        let mut transcript = Transcript::new(executor);
        transcript.feed(&lines(&[
            json!({"type": "item.completed", "item": {"type": "agent_message", "text": "Wait."}}),
        ]));
        let chunk = vec![b'x'; 1 << 20];
        (0..=MAX_LINE_BYTES >> 20).for_each(|_| transcript.feed(&chunk));
        transcript.feed(b"\n{\"type\":\"turn.completed\"}\n");
        transcript
    };
    let (report, _) = endless(Executor::Codex).conclude(&EXIT_1, "", &now());
    assert_eq!(report.verdict, failed("exit 1: a line passed the output line limit of 64 MiB"));

    let (mut transcript, answer) = (endless(Executor::Claude), "x".repeat(16 << 20));
    transcript.feed(format!(r#"{{"type":"result","is_error":false,"result":"{answer}"}}"#).as_bytes());
    assert!(transcript.conclude(&EXIT_1, "", &now()).1 == answer);
}

#[test]
fn half_a_character_or_a_field_of_a_new_shape_costs_no_answer() {
    let stdout = b"{\"type\":\"result\",\"is_error\":false,\"usage\":7,\"result\":\"a\\ud83d\xff\"}\r\n";
    assert_eq!(judge(Executor::Claude, stdout, &EXIT_1, "").1, "a\u{fffd}\u{fffd}");
}

#[test]
fn usage_without_figures_for_the_run_is_the_session_total() {
    let mut old = result("ok");
    old["total_cost_usd"] = 0.25.into();
    old["modelUsage"] =
        json!({"m": {"inputTokens": 1, "cacheReadInputTokens": 20, "cacheCreationInputTokens": 300}});
    let usage = judge(Executor::Claude, &lines(&[old.clone(), old]), &EXIT_1, "").0.usage;
    assert_eq!((usage.input_tokens, usage.cached_input_tokens), (321, 20));
    assert_eq!((usage.cost_micro_usd, usage.cumulative), (Some(250_000), true));
}

#[test]
fn reset_times_are_read_from_prose() {
    for (prose, wanted) in [
        ("or try again at 12:05 PM.", Some("2026-12-25T12:05:00")),
        ("Try again at Jan 2nd, 2027 12:40 AM.", Some("2027-01-02T00:40:00")),
        ("try again at 25:99 PM", None),
        ("try again later", None),
    ] {
        assert_eq!(reset_time::find(prose, &now()).map(|at| at.datetime().to_string()).as_deref(), wanted);
    }
}

/// Real lines, some with a byte changed, among noise.
fn any_output() -> impl Strategy<Value = Vec<u8>> {
    let real = ["claude-mcp-call", "claude-429-usage-limit", "codex-multi-message", "codex-429-usage-limit"]
        .map(recording)
        .concat();
    let line = select(real.split_inclusive(|&byte| byte == b'\n').map(<[u8]>::to_vec).collect::<Vec<_>>());
    let damaged = (line.clone(), any::<Index>(), any::<u8>()).prop_map(|(mut line, at, byte)| {
        *at.get_mut(&mut line) = byte;
        line
    });
    vec(prop_oneof![4 => line, 2 => damaged, 1 => vec(any::<u8>(), 0..40)], 0..25)
        .prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(crate::util::seeded::config())]

    #[test]
    fn any_bytes_split_anywhere_read_the_same(
        executor in select(vec![Executor::Claude, Executor::Codex]),
        stdout in any_output(),
        cuts in vec(any::<Index>(), 0..30),
        stderr in any::<String>(),
    ) {
        let mut cuts: Vec<_> = cuts.iter().map(|cut| cut.index(stdout.len() + 1)).chain([0, stdout.len()]).collect();
        cuts.sort_unstable();
        let (mut split, mut abridged) = (Transcript::new(executor), Transcript::abridged(executor));
        for cut in cuts.windows(2) {
            split.feed(&stdout[cut[0]..cut[1]]);
            abridged.feed(&stdout[cut[0]..cut[1]]);
        }
        prop_assert_eq!(split.conclude(&EXIT_1, &stderr, &now()), judge(executor, &stdout, &EXIT_1, &stderr));
    }
}
