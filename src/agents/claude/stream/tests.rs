//! Runs of several messages or turns, and runs that are cut short.

use serde_json::{Value, json};

use crate::agents::tests::{EXIT_1, failed, judge, kind, lines, recording};
use crate::agents::{Ending, Transcript};
use crate::core::Verdict;

const TIMED_OUT: Ending = Ending::TimedOut { after_ms: 1000 };

fn each_line(stdout: &[u8]) -> impl Iterator<Item = &[u8]> {
    stdout.split_inclusive(|&byte| byte == b'\n')
}

/// A recording without its last result.
fn unfinished(name: &str) -> Vec<u8> {
    let stdout = recording(name);
    Vec::from_iter(each_line(&stdout)).split_last().unwrap().1.concat()
}

fn message(id: &str, content: Value, stop_reason: &str) -> Value {
    let usage = json!({"input_tokens": 1, "cache_read_input_tokens": 9, "output_tokens": 2});
    json!({"type": "assistant", "message": {"id": id, "content": content, "stop_reason": stop_reason, "usage": usage}})
}

fn text(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

fn result(text: &str) -> Value {
    json!({"type": "result", "is_error": false, "result": text})
}

#[test]
fn the_draft_of_a_continued_answer_only_grows() {
    let mut transcript = Transcript::new(kind("claude"));
    transcript.feed(&unfinished("claude-output-limit"));
    assert_eq!((transcript.text_so_far(), transcript.rewrites()), ("Chapter one. Chapter two. The end.", 0));
}

#[test]
fn a_retry_replaces_only_its_own_part_of_a_continued_answer() {
    let stream = |event| json!({"type": "stream_event", "event": event});
    let stdout = lines(&[
        message("a", json!([text("One.")]), "max_tokens"),
        message("b", json!([{"type": "thinking"}]), "max_tokens"),
        stream(json!({"type": "message_start", "message": {"id": "c"}})),
        stream(json!({"type": "content_block_delta", "delta": {"type": "text_delta", "text": "Lost"}})),
        message("d", json!([text("\n\n"), text("Two.")]), "end_turn"),
        result("Two."),
    ]);
    assert_eq!(judge("claude", &stdout, &EXIT_1, "").1, "One.\n\nTwo.");
}

#[test]
fn words_before_a_tool_call_are_no_part_of_the_answer_even_at_the_limit() {
    let stdout = lines(&[
        message("a", json!([text("Looking."), {"type": "tool_use"}]), "max_tokens"),
        message("b", json!([text("Found.")]), "end_turn"),
        result("Found."),
    ]);
    assert_eq!(judge("claude", &stdout, &EXIT_1, "").1, "Found.");
}

#[test]
fn a_background_command_is_awaited_only_once_it_has_ended() {
    for (name, wanted) in [
        ("claude-background-server", [false, true].as_slice()),
        ("claude-background-job", &[false, true, false, true]),
    ] {
        let (mut transcript, stdout) = (Transcript::abridged(kind("claude")), recording(name));
        let mut seen = Vec::new();
        for line in each_line(&stdout) {
            transcript.feed(line);
            seen.push(transcript.is_settled());
        }
        seen.dedup();
        assert_eq!(seen, wanted, "{name}");
    }
}

#[test]
fn a_later_turn_that_fails_is_shown_below_the_earlier_answer() {
    let stdout = unfinished("claude-background-job");
    let ended = |ending| {
        let (report, text) = judge("claude", &stdout, &ending, "");
        (report.verdict, text)
    };
    assert_eq!(ended(TIMED_OUT), (failed("timed out after 1s"), "Started.\n\nThe job is done.".into()));
    assert_eq!(ended(Ending::Lingered), (Verdict::Answered, "Started.".into()));

    let capped = json!({"type": "result", "subtype": "error_max_turns", "errors": ["Too many turns"]});
    let verdict = judge("claude", &lines(&[result("Started."), capped]), &EXIT_1, "").0.verdict;
    assert_eq!(verdict, failed("exit 1: Too many turns"));
}

#[test]
fn a_result_is_only_an_interim_one_while_a_sub_agent_is_at_work() {
    let started =
        json!({"type": "system", "subtype": "task_started", "task_id": "a", "task_type": "local_agent"});
    let stdout = lines(&[started, result("A helper is on it.")]);
    for (ending, verdict) in [
        (TIMED_OUT, failed("timed out after 1s")),
        (Ending::Stopped, Verdict::Cancelled),
        (Ending::Lost, failed("the run was lost before its last turn")),
    ] {
        let (report, text) = judge("claude", &stdout, &ending, "");
        assert_eq!((report.verdict, text.as_str()), (verdict, "A helper is on it."));
    }
}

#[test]
fn a_run_that_is_cut_short_books_each_message_once() {
    let zeros = lines(&[json!({"type": "result", "is_error": true, "model_usage_since_last_result": {}})]);
    for (stdout, wanted) in [
        (unfinished("claude-mcp-call"), (200, 40, None)),
        ([unfinished("claude-mcp-call"), zeros].concat(), (200, 40, None)),
        // The first turn's result has a cost, and covers its two messages.
        (unfinished("claude-background-job"), (300, 60, Some(1600))),
    ] {
        let usage = judge("claude", &stdout, &TIMED_OUT, "").0.usage;
        assert_eq!((usage.input_tokens, usage.output_tokens, usage.cost_micro_usd), wanted);
        assert!(!usage.cumulative);
    }
}

#[test]
fn a_sub_agents_messages_count_however_many_there_are() {
    let twice = (0..2000).map(|number| {
        let mut line = message(&(number / 2).to_string(), json!([]), "");
        line["parent_tool_use_id"] = "toolu_1".into();
        line
    });
    let usage = judge("claude", &lines(&Vec::from_iter(twice)), &Ending::Stopped, "").0.usage;
    assert_eq!((usage.input_tokens, usage.cached_input_tokens, usage.output_tokens), (10_000, 9000, 2000));
}
