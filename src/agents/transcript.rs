//! Reading a CLI's output as it comes, and judging the run at its end.

use jiff::ZonedDateTime;
use serde::{Deserialize, Serialize};

use super::Kind;
use super::findings::{Draft, Findings};
use super::lines::Lines;
use super::reader::Reader;
use super::trouble::{Cause, Trouble};
use crate::core::{Millis, Outage, Progress, Report, Verdict};
use crate::limits::MAX_OUTPUT_LINE_BYTES;
use crate::util::text::clean_line;

const MAX_ABRIDGED_LINE_BYTES: usize = 64 << 10;
const MAX_CAUSE_CHARS: usize = 300;
const KM_FAILED: &str = "the km server failed to start, so the run could not reach the notes";

/// How a run's process ended, whatever its output says.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "how", rename_all = "snake_case")]
pub enum Ending {
    Exited {
        code: i32,
    },
    Signalled {
        signal: i32,
    },
    Stopped,
    TimedOut {
        after_ms: Millis,
    },
    Stalled {
        after_ms: Millis,
    },
    Overflowed {
        limit_bytes: u64,
    },
    /// Ended for staying silent after its result.
    Lingered,
    /// The supervisor died, or the system told it to leave.
    Lost,
    /// Never started, and no other task of this runner would.
    Unavailable {
        cause: String,
    },
    /// Never started, because of this watcher's settings.
    Misconfigured {
        cause: String,
    },
}

/// An incremental parser of one run's stdout.
pub struct Transcript {
    agent: &'static Kind,
    reader: Box<dyn Reader>,
    found: Findings,
}

impl Transcript {
    pub fn new(agent: &'static Kind) -> Self {
        Self::with(agent, Lines::whole(MAX_OUTPUT_LINE_BYTES), MAX_OUTPUT_LINE_BYTES)
    }

    /// Keeps no text and next to no memory: good only for [`Self::is_settled`] and [`Self::is_in_tool_call`].
    pub fn abridged(agent: &'static Kind) -> Self {
        Self::with(agent, Lines::abridged(MAX_ABRIDGED_LINE_BYTES), 0)
    }

    fn with(agent: &'static Kind, lines: Lines, max_text_bytes: usize) -> Self {
        let found = Findings { draft: Draft::new(max_text_bytes), ..Findings::default() };
        Self { agent, reader: (agent.reader)(lines), found }
    }

    /// Takes the next bytes, split anywhere.
    pub fn feed(&mut self, bytes: &[u8]) {
        self.reader.feed(bytes, &mut self.found);
    }

    /// The CLI has given its result, and has no background task that could bring another.
    pub fn is_settled(&self) -> bool {
        self.found.turn_over && !self.found.background_tasks
    }

    /// A tool call or a command has begun and has no result yet, so silence is no sign of a stall.
    #[allow(dead_code)]
    pub fn is_in_tool_call(&self) -> bool {
        !self.found.calls.is_empty()
    }

    pub fn progress(&self) -> Progress {
        Progress {
            activity: self.found.activity.clone(),
            text_version: self.found.draft.version,
            text_bytes: self.found.draft.text().len(),
        }
    }

    pub fn text_so_far(&self) -> &str {
        self.found.draft.text()
    }

    /// While this stays the same, the text so far has only grown.
    pub fn rewrites(&self) -> u64 {
        self.found.draft.rewrites
    }

    /// The report, and the answer or what there is of it. `stderr` need only be its last part.
    pub fn conclude(mut self, ending: &Ending, stderr: &str, ended_at: &ZonedDateTime) -> (Report, String) {
        let own_verdict = self.reader.finish(ending, stderr, &mut self.found);
        let verdict = own_verdict.unwrap_or_else(|| self.verdict(ending, stderr, ended_at));
        let Findings { answer, draft, session, worked, usage, .. } = self.found;
        let text = answer.unwrap_or_else(|| draft.text().to_owned());
        let session = session.filter(|_| verdict != Verdict::SessionUnknown);
        (Report { verdict, session, worked, has_text: !text.is_empty(), usage, denied: None }, text)
    }

    fn verdict(&self, ending: &Ending, stderr: &str, now: &ZonedDateTime) -> Verdict {
        let found = &self.found;
        // An empty success may have been followed by a turn that did not end as well.
        if found.answer.is_some() || (found.succeeded && self.is_settled() && found.trouble.is_none()) {
            return if found.km_failed { failed(KM_FAILED) } else { Verdict::Answered };
        }
        let judge = |trouble: &Trouble| trouble.verdict(self.agent, found.resets_at, now);
        let reported = found.trouble.as_ref().and_then(judge);
        // A run that spent all its time on retries was not slow: its provider was away.
        let ran_out = |cause: String| reported.clone().filter(|_| !found.worked).unwrap_or(failed(&cause));
        let gave_up = |status: String| {
            let cli = self.agent.cli.as_ref().filter(|_| !found.worked);
            let refusal = Trouble::new(cli.and_then(|cli| Cause::of_refusal(stderr, cli.refusals)), "");
            let cause = || failed(&format!("{status}: {}", self.cause(stderr)));
            reported.clone().or_else(|| judge(&refusal)).unwrap_or_else(cause)
        };
        match ending {
            Ending::Stopped => Verdict::Cancelled,
            Ending::Lost => Verdict::Lost,
            Ending::Unavailable { cause } => unavailable(cause),
            Ending::Misconfigured { cause } => failed(cause),
            Ending::TimedOut { after_ms } => ran_out(format!("timed out after {}s", seconds(*after_ms))),
            Ending::Stalled { after_ms } => {
                ran_out(format!("stalled: no output for {}s (runner.stallMs)", seconds(*after_ms)))
            }
            Ending::Overflowed { limit_bytes } => {
                failed(&format!("the run passed the output limit of {} MiB", limit_bytes >> 20))
            }
            // The shell's codes for a wrapper script whose interpreter or target is missing.
            Ending::Exited { code: 126 | 127 } if found.session.is_none() && !found.worked => {
                let (cli, key) = (self.agent.name(), self.agent.keys.program_key);
                unavailable(&format!("{cli} cannot start: check PATH and {key} ({})", self.cause(stderr)))
            }
            Ending::Exited { code } => gave_up(format!("exit {code}")),
            Ending::Signalled { signal } => gave_up(format!("killed by signal {signal}")),
            Ending::Lingered => gave_up("hung after an error".to_owned()),
        }
    }

    fn cause(&self, stderr: &str) -> String {
        if let Some(trouble) = self.found.trouble.as_ref().filter(|trouble| !trouble.message.is_empty()) {
            trouble.message.clone()
        } else if self.found.dropped_line {
            format!("a line passed the output line limit of {} MiB", MAX_OUTPUT_LINE_BYTES >> 20)
        } else if let Some(why) = &self.found.km_error {
            format!("{KM_FAILED} ({why})")
        } else {
            let mut lines = stderr.lines().rev().map(str::trim).filter(|line| !line.is_empty());
            // A stack trace or a usage hint often follows the line that matters.
            let headline = lines.clone().find(|line| line.starts_with("error") || line.contains("Error: "));
            let silent = || format!("{} ended without an answer", self.agent.name());
            headline.or(lines.next()).map_or_else(silent, str::to_owned)
        }
    }
}

pub(super) fn failed(cause: &str) -> Verdict {
    Verdict::Failed { cause: clean_line(cause, MAX_CAUSE_CHARS) }
}

pub(super) fn unavailable(cause: &str) -> Verdict {
    Verdict::Unavailable(Outage::new(clean_line(cause, MAX_CAUSE_CHARS)))
}

fn seconds(span: Millis) -> u64 {
    span.unsigned_abs().div_ceil(1000)
}
