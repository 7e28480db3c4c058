//! What holds for every agent, and helpers for each agent's own tests.

mod calls;
mod command_lines;
mod denials;
mod recordings;
mod scopes;
mod streams;

use jiff::ZonedDateTime;
use jiff::tz::{TimeZone, offset};
pub use recordings::{Expected, Want, check_recordings, replay};
use serde_json::Value;

use super::{CommandLine, Ending, Kind, KmServer, Transcript, command_line};
use crate::config::{self, Billing};
use crate::core::{Report, SessionId, Verdict};

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/transcripts");
pub const SESSION: &str = "5472c156-32d0-4df9-b54f-b84086f3bcba";
pub const EXIT_1: Ending = Ending::Exited { code: 1 };

pub fn kind(name: &str) -> &'static Kind {
    super::named(name).unwrap()
}

/// Of a runner with these keys. With `tuned`, it also has a model, an effort and a session to resume.
pub fn line(mut keys: Value, tuned: bool) -> CommandLine {
    if tuned {
        (keys["model"], keys["effort"]) = ("big".into(), "high".into());
    }
    let km = KmServer {
        program: "/bin/km".into(),
        args: vec!["mcp".into()],
        env: vec![("BLOCKED".into(), "\"${HOME}\u{7f}".into())],
        inherited: vec!["TOKEN".into()],
    };
    let session = SessionId::parse(SESSION).filter(|_| tuned);
    command_line(&config::tests::runner(keys), Billing::Api, Some(&km), session.as_ref())
}

/// The night of the recordings, an hour east of UTC.
fn now() -> ZonedDateTime {
    jiff::civil::date(2026, 12, 25).at(3, 45, 0, 0).to_zoned_datetime(TimeZone::fixed(offset(1))).unwrap()
}

pub fn recording(name: &str) -> Vec<u8> {
    std::fs::read(format!("{FIXTURES}/{name}.jsonl")).unwrap()
}

pub fn judge(agent: &str, stdout: &[u8], ending: &Ending, stderr: &str) -> (Report, String) {
    let mut transcript = Transcript::new(kind(agent));
    transcript.feed(stdout);
    transcript.conclude(ending, stderr, &now())
}

pub fn lines(events: &[Value]) -> Vec<u8> {
    events.iter().flat_map(|event| format!("{event}\n").into_bytes()).collect()
}

pub fn failed(cause: &str) -> Verdict {
    Verdict::Failed { cause: cause.into() }
}
