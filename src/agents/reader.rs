//! How an agent's stdout is read.

use serde_json::Value;

use super::findings::Findings;
use super::lines::{Line, Lines};
use super::steps::Step;
use super::transcript::Ending;
use crate::core::{SessionId, Verdict};

/// Takes one run's stdout in pieces that are split anywhere: all through `feed`, or all through `steps`.
pub trait Reader: Send + Sync {
    fn feed(&mut self, bytes: &[u8], found: &mut Findings);

    /// The output has ended. Gives a verdict if the agent has a rule of its own for this ending.
    fn finish(&mut self, ending: &Ending, stderr: &str, found: &mut Findings) -> Option<Verdict>;

    /// What a person wants to read of these bytes.
    fn steps(&mut self, bytes: &[u8], session: &mut Option<SessionId>) -> Vec<Step>;
}

/// The same, for an agent that prints one JSON event a line.
pub trait Events: Default + Send + Sync + 'static {
    fn read(&mut self, event: &Value, found: &mut Findings);

    fn steps(event: &Value, session: &mut Option<SessionId>) -> Vec<Step>;

    /// What only stderr tells.
    fn read_stderr(_stderr: &str, _found: &mut Findings) {}

    fn reader(lines: Lines) -> Box<dyn Reader> {
        Box::new(JsonLines { lines, events: Self::default() })
    }
}

struct JsonLines<E> {
    lines: Lines,
    events: E,
}

fn read_line(line: Line, events: &mut impl Events, found: &mut Findings) {
    match line {
        Line::Event(event) => events.read(&event, found),
        Line::TooLong => {
            found.dropped_line = true;
            // It may have been the result of any of them.
            found.calls.end_all();
        }
    }
}

impl<E: Events> Reader for JsonLines<E> {
    fn feed(&mut self, bytes: &[u8], found: &mut Findings) {
        self.lines.feed(bytes, |line| read_line(line, &mut self.events, found));
    }

    fn finish(&mut self, _: &Ending, stderr: &str, found: &mut Findings) -> Option<Verdict> {
        if let Some(line) = self.lines.finish() {
            read_line(line, &mut self.events, found);
        }
        E::read_stderr(stderr, found);
        None
    }

    fn steps(&mut self, bytes: &[u8], session: &mut Option<SessionId>) -> Vec<Step> {
        let mut steps = Vec::new();
        self.lines.feed(bytes, |line| match line {
            Line::Event(event) => steps.extend(E::steps(&event, session)),
            Line::TooLong => steps.push(Step::note("a line of output is too long to show")),
        });
        steps
    }
}
