//! Judging a run at its end, from what its output showed and how its process ended.

use jiff::{Timestamp, ZonedDateTime};

use super::Kind;
use super::findings::Findings;
use super::transcript::Ending;
use super::trouble::{Cause, MAX_CAUSE_CHARS, Trouble};
use crate::core::{Millis, Outage, Verdict};
use crate::limits::MAX_OUTPUT_LINE_BYTES;
use crate::util::text::clean_line;

const KM_FAILED: &str = "the km server failed to start, so the run could not reach the notes";

pub struct Evidence<'a> {
    pub agent: &'a Kind,
    pub found: &'a Findings,
    pub ending: &'a Ending,
    pub stderr: &'a str,
    pub now: &'a ZonedDateTime,
}

impl Evidence<'_> {
    pub fn verdict(&self) -> Verdict {
        let found = self.found;
        if self.is_answered() {
            return if found.km_failed { failed(KM_FAILED) } else { Verdict::Answered };
        }
        match self.ending {
            Ending::Stopped => Verdict::Cancelled,
            // Another run would pay again for the answer that there is.
            Ending::Lost if found.answer.is_some() => failed("the run was lost before its last turn"),
            Ending::Lost => Verdict::Lost,
            Ending::Unrecorded { cause } => Verdict::Unrecorded { cause: clean_line(cause, MAX_CAUSE_CHARS) },
            Ending::Unavailable { cause } => unavailable(cause),
            Ending::Misconfigured { cause } => failed(cause),
            Ending::TimedOut { after_ms } => {
                self.ran_out(&format!("timed out after {}s", seconds(*after_ms)))
            }
            Ending::Stalled { after_ms } => {
                self.ran_out(&format!("stalled: no output for {}s (runner.stallMs)", seconds(*after_ms)))
            }
            Ending::Overflowed { limit_bytes } => {
                failed(&format!("the run passed the output limit of {} MiB", limit_bytes >> 20))
            }
            // The shell's codes for a wrapper script whose interpreter or target is missing.
            Ending::Exited { code: 126 | 127 } if found.session.is_none() && !found.worked => {
                let (cli, key) = (self.agent.name(), self.agent.keys.program_key);
                unavailable(&format!("{cli} cannot start: check PATH and {key} ({})", self.reason()))
            }
            Ending::Exited { code } => self.gave_up(&format!("exit {code}")),
            Ending::Signalled { signal } => self.gave_up(&format!("killed by signal {signal}")),
            Ending::Lingered => self.gave_up("hung after an error"),
        }
    }

    /// An answer outranks every ending, unless a later turn shows that it was only an interim one.
    pub fn is_answered(&self) -> bool {
        let found = self.found;
        if found.answer.is_none() {
            return found.succeeded && found.is_settled() && found.trouble.is_none();
        }
        // A turn can begin just as the run is being ended for its silence. That is no failure of the turn.
        let is_blameless = matches!(self.ending, Ending::Lingered | Ending::Exited { code: 0 })
            || matches!(self.ending, Ending::Lost | Ending::Unrecorded { .. }) && !found.more_to_come;
        found.trouble.is_none() && (found.is_settled() || is_blameless)
    }

    fn ran_out(&self, cause: &str) -> Verdict {
        if self.is_silent_cli() {
            let said = headline(self.stderr).map(|line| format!(": {line}")).unwrap_or_default();
            return unavailable(&format!("{} hung before its first line of output{said}", self.agent.name()));
        }
        // A run that spent all its time on retries was not slow: its provider was away.
        let trouble = self.found.trouble.as_ref().filter(|_| !self.found.worked || self.found.turn_over);
        trouble.and_then(|trouble| self.excuse(trouble)).unwrap_or_else(|| match self.ending {
            Ending::Stalled { .. } if self.found.shows_work_at_once && !self.found.worked => {
                Verdict::Unexplained { cause: cause.to_owned() }
            }
            _ => failed(cause),
        })
    }

    fn gave_up(&self, status: &str) -> Verdict {
        let found = self.found;
        let idle_cli = self.agent.cli.as_ref().filter(|_| !found.worked);
        let refusal = Trouble::new(idle_cli.and_then(|cli| Cause::of_refusal(self.stderr, cli.refusals)), "");
        let trouble = found.trouble.as_ref().filter(|trouble| trouble.cause.is_some()).unwrap_or(&refusal);
        let cause = clean_line(&format!("{status}: {}", self.reason()), MAX_CAUSE_CHARS);
        self.excuse(trouble).unwrap_or_else(|| match trouble.cause {
            _ if idle_cli.is_none() || found.dropped_line => Verdict::Failed { cause },
            Some(Cause::Content) => Verdict::Rejected { cause },
            Some(_) => Verdict::Failed { cause },
            None if found.printed => Verdict::Unexplained { cause },
            None => {
                unavailable(&format!("{} ended before its first line of output: {cause}", self.agent.name()))
            }
        })
    }

    fn is_silent_cli(&self) -> bool {
        self.agent.cli.is_some() && !self.found.printed
    }

    fn excuse(&self, trouble: &Trouble) -> Option<Verdict> {
        trouble.excuse(self.agent, self.found.resets_at, self.now)
    }

    /// In the CLI's own words, if it had any.
    fn reason(&self) -> String {
        if let Some(trouble) = self.found.trouble.as_ref().filter(|trouble| !trouble.message.is_empty()) {
            trouble.message.clone()
        } else if self.found.dropped_line {
            format!("a line passed the output line limit of {} MiB", MAX_OUTPUT_LINE_BYTES >> 20)
        } else if let Some(why) = &self.found.km_error {
            format!("{KM_FAILED} ({why})")
        } else {
            let silent = || format!("{} ended without an answer", self.agent.name());
            headline(self.stderr).map_or_else(silent, str::to_owned)
        }
    }
}

fn headline(stderr: &str) -> Option<&str> {
    // A warning is not why a run ended, and one about an MCP server may quote that server.
    let mut lines =
        stderr.lines().rev().map(str::trim).filter(|line| !line.is_empty() && !line.contains("Z  WARN "));
    // A stack trace or a usage hint often follows the line that matters.
    let line =
        lines.clone().find(|line| line.starts_with("error") || line.contains("Error: ")).or(lines.next())?;
    // A log line's time would make the same failure look new each time.
    Some(match line.split_once(' ') {
        Some((time, rest)) if time.parse::<Timestamp>().is_ok() => rest,
        _ => line,
    })
}

pub fn failed(cause: &str) -> Verdict {
    Verdict::Failed { cause: clean_line(cause, MAX_CAUSE_CHARS) }
}

pub fn unavailable(cause: &str) -> Verdict {
    Verdict::Unavailable(Outage::new(clean_line(cause, MAX_CAUSE_CHARS)))
}

fn seconds(span: Millis) -> u64 {
    span.unsigned_abs().div_ceil(1000)
}
