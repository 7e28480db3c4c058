//! Reading a CLI's output as it comes, and reporting on the run at its end.

use jiff::ZonedDateTime;
use serde::{Deserialize, Serialize};

use super::Kind;
use super::findings::{Draft, Findings};
use super::lines::Lines;
use super::reader::Reader;
use super::verdict::Evidence;
use crate::core::{Millis, Progress, Report, Verdict};
use crate::limits::MAX_OUTPUT_LINE_BYTES;

const MAX_ABRIDGED_LINE_BYTES: usize = 64 << 10;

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
    /// The output may lack a part or all of what the agent wrote.
    Unrecorded {
        cause: String,
    },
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
        self.found.printed |= !bytes.is_empty();
        self.reader.feed(bytes, &mut self.found);
    }

    /// The CLI has given its result, and has shown nothing that would bring another. A shell command in the
    /// background does not count until it ends, since it may be a server.
    pub fn is_settled(&self) -> bool {
        self.found.is_settled()
    }

    /// A tool call or a command has begun and has no result yet, so silence is no sign of a stall.
    pub fn is_in_tool_call(&self) -> bool {
        !self.found.calls.is_empty()
    }

    /// The answer is only what the model said before a tool call. That is better than nothing for the owner alone.
    pub fn is_narration(&self) -> bool {
        self.found.is_narration
    }

    pub fn progress(&self) -> Progress {
        Progress {
            activity: self.found.activity.clone(),
            text_version: self.found.draft.version,
            text_bytes: self.found.draft.text().len(),
            questions: Vec::new(),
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
        let evidence = Evidence { agent: self.agent, found: &self.found, ending, stderr, now: ended_at };
        let verdict = own_verdict.unwrap_or_else(|| evidence.verdict());
        let is_answered = evidence.is_answered();
        let Findings { answer, draft, session, worked, usage, denied, .. } = self.found;
        let text = match answer {
            // A later turn that did not end well takes nothing from the answer before it.
            Some(answer) if !is_answered && !answer.contains(draft.text().trim()) => {
                format!("{answer}\n\n{}", draft.text())
            }
            answer => answer.unwrap_or_else(|| draft.text().to_owned()),
        };
        let session = session.filter(|_| verdict != Verdict::SessionUnknown);
        let denied = Some(denied).filter(|denied| !denied.is_empty());
        (Report { verdict, session, worked, has_text: !text.is_empty(), usage, denied }, text)
    }
}
