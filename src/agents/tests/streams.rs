//! Output that no recording holds: odd endings, odd lines, and any bytes at all.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use serde_json::json;

use super::*;
use crate::agents::reset_time;
use crate::core::Verdict;
use crate::limits::MAX_OUTPUT_LINE_BYTES;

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
        let (report, text) = judge("claude", &recording("claude-sigterm"), &ending, "\nit\u{1b}fell over\n");
        assert_eq!((report.verdict, text.as_str()), (without_answer, "Partial answer"));
        for (agent, name) in [("claude", "claude-plain"), ("codex", "codex-plain")] {
            assert_eq!(judge(agent, &recording(name), &ending, "").0.verdict, Verdict::Answered);
        }
    }
}

#[test]
fn an_endless_line_is_dropped_and_a_16_mib_answer_is_not() {
    let endless = |agent| {
        let mut transcript = Transcript::new(kind(agent));
        transcript.feed(&lines(&[
            json!({"type": "item.completed", "item": {"type": "agent_message", "text": "Wait."}}),
        ]));
        let chunk = vec![b'x'; 1 << 20];
        (0..=MAX_OUTPUT_LINE_BYTES >> 20).for_each(|_| transcript.feed(&chunk));
        transcript.feed(b"\n{\"type\":\"turn.completed\"}\n");
        transcript
    };
    let (report, _) = endless("codex").conclude(&EXIT_1, "", &now());
    assert_eq!(report.verdict, failed("exit 1: a line passed the output line limit of 64 MiB"));

    let (mut transcript, answer) = (endless("claude"), "x".repeat(16 << 20));
    transcript.feed(format!(r#"{{"type":"result","is_error":false,"result":"{answer}"}}"#).as_bytes());
    assert!(transcript.conclude(&EXIT_1, "", &now()).1 == answer);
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
        agent in select(vec!["claude", "codex"]),
        stdout in any_output(),
        cuts in vec(any::<Index>(), 0..30),
        stderr in any::<String>(),
    ) {
        let mut cuts: Vec<_> = cuts.iter().map(|cut| cut.index(stdout.len() + 1)).chain([0, stdout.len()]).collect();
        cuts.sort_unstable();
        let (mut split, mut abridged) = (Transcript::new(kind(agent)), Transcript::abridged(kind(agent)));
        for cut in cuts.windows(2) {
            split.feed(&stdout[cut[0]..cut[1]]);
            abridged.feed(&stdout[cut[0]..cut[1]]);
        }
        prop_assert_eq!(split.conclude(&EXIT_1, &stderr, &now()), judge(agent, &stdout, &EXIT_1, &stderr));
    }
}
