//! Holding the recordings of a real CLI to what they mean.

use std::collections::BTreeSet;
use std::fs;

use Want::*;

use super::*;
use crate::core::{Millis, Usage, Verdict, Wall};

#[derive(Debug)]
pub enum Want {
    Answered,
    Forgotten,
    /// The start of the cause.
    Failed(&'static str),
    Rejected(&'static str),
    Unexplained(&'static str),
    /// A part of the cause.
    Out(&'static str),
    Limit(&'static str, Millis),
    /// The model's name, and when its limit resets.
    ModelOut(&'static str, Option<Millis>),
}

/// Tokens in and out, and the cost; `None` if the model did no work.
type Work = Option<(u64, u64, Option<u64>)>;

/// Name, verdict, text (`…` stands for its middle), the end of the session id, and work.
pub type Expected = (&'static str, Want, &'static str, &'static str, Work);

pub fn check_recordings(agent: &str, expected: &[Expected]) {
    let files =
        fs::read_dir(FIXTURES).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let recorded: BTreeSet<_> = files
        .filter(|file| file.starts_with(agent))
        .filter_map(|file| Some(file.strip_suffix(".jsonl")?.to_owned()))
        .collect();
    assert_eq!(recorded, expected.iter().map(|row| row.0.to_owned()).collect());

    for (name, want, text, session, work) in expected {
        let (report, found) = replay(name);
        want.check(&report.verdict, agent, name);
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
            cumulative: agent == "codex" && input_tokens > 0,
            overage: *name == "claude-overage",
        };
        assert_eq!(report.usage, usage, "{name}");
    }
}

/// Judges a recording with the exit code and the stderr that it had.
pub fn replay(name: &str) -> (Report, String) {
    let index = fs::read_to_string(format!("{FIXTURES}/index.tsv")).unwrap();
    let mut rows = index.lines().map(|row| row.split('\t').collect::<Vec<_>>());
    let row = rows.find(|row| row[0] == name).unwrap();
    let ending = Ending::Exited { code: row[2].parse().unwrap() };
    let stderr: String = serde_json::from_str(row[3]).unwrap();
    judge(name.split_once('-').unwrap().0, &recording(name), &ending, &stderr)
}

impl Want {
    #[track_caller]
    pub fn check(&self, verdict: &Verdict, agent: &str, case: &str) {
        let is_outage = |part: &str, resets_at: Option<Millis>, model: Option<&str>| {
            matches!(verdict, Verdict::Unavailable(outage)
                if outage.cause.starts_with(agent) && outage.cause.contains(part)
                    && outage.resets_at == resets_at.map(Wall) && outage.model.as_deref() == model)
        };
        let is_wanted = match (self, verdict) {
            (Answered, Verdict::Answered) | (Forgotten, Verdict::SessionUnknown) => true,
            (Failed(start), Verdict::Failed { cause })
            | (Rejected(start), Verdict::Rejected { cause })
            | (Unexplained(start), Verdict::Unexplained { cause }) => cause.starts_with(start),
            (Out(part), _) => is_outage(part, None, None),
            (Limit(part, at), _) => is_outage(part, Some(*at), None),
            (ModelOut(model, at), _) => is_outage(model, *at, Some(model)),
            _ => false,
        };
        assert!(is_wanted, "{agent}, {case}: {verdict:?}, not {self:?}");
    }
}
