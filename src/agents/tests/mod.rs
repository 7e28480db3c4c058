mod command_lines;
mod recorded;
mod streams;

use jiff::ZonedDateTime;
use jiff::tz::{TimeZone, offset};

use super::{Ending, Transcript};
use crate::core::{Executor, Report};

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/transcripts");

/// The night of the recordings, an hour east of UTC.
fn now() -> ZonedDateTime {
    jiff::civil::date(2026, 12, 25).at(3, 45, 0, 0).to_zoned_datetime(TimeZone::fixed(offset(1))).unwrap()
}

fn recording(name: &str) -> Vec<u8> {
    std::fs::read(format!("{FIXTURES}/{name}.jsonl")).unwrap()
}

fn judge(executor: Executor, stdout: &[u8], ending: &Ending, stderr: &str) -> (Report, String) {
    let mut transcript = Transcript::new(executor);
    transcript.feed(stdout);
    transcript.conclude(ending, stderr, &now())
}
