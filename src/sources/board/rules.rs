//! The twelve gates, and what the markers in an issue's comments add up to. No I/O.

use crate::core::{Condition, Millis, RUNNER_COOLDOWN, RunId, Wall};

pub const RUN_ALIVE: &str = "run-alive";

/// In order: a gate's number is its place here, from 1. The machine decides `run-alive` and `runner-cooldown`.
pub const GATES: [&str; 12] = [
    "status",
    "lane",
    "parent-closed",
    "blocked-by",
    RUN_ALIVE,
    "last-marker",
    "max-attempts",
    "given-up",
    "person",
    RUNNER_COOLDOWN,
    "sub-issues",
    "settling",
];

fn number(gate: &str) -> Option<usize> {
    GATES.iter().position(|name| *name == gate).map(|index| index + 1)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Glyph {
    Started,
    Finished,
    Failed,
    DidNothing,
    NeedsPerson,
    Limited,
    GaveUp,
}

impl Glyph {
    pub fn sign(self) -> char {
        match self {
            Self::Started => '▶',
            Self::Finished => '✔',
            Self::Failed => '✘',
            Self::DidNothing => '⚠',
            Self::NeedsPerson => '⛔',
            Self::Limited => '🪫',
            Self::GaveUp => '⏸',
        }
    }

    pub fn starting(text: &str) -> Option<Self> {
        use Glyph::*;
        let all = [Started, Finished, Failed, DidNothing, NeedsPerson, Limited, GaveUp];
        all.into_iter().find(|glyph| text.trim_start().starts_with(glyph.sign()))
    }
}

/// A comment that starts with a glyph, by an account that counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Marker {
    pub glyph: Glyph,
    /// A person's marker has none.
    pub run: Option<RunId>,
    pub at: Wall,
}

/// What the gates need to know of an issue. Other issues and people are named for the reason's sake.
#[derive(Clone, Debug, Default)]
pub struct Facts {
    pub status: Option<String>,
    pub lane: Option<String>,
    pub created_at: Wall,
    pub reopened_at: Option<Wall>,
    /// Its name, and whether it is open.
    pub parent: Option<(String, bool)>,
    pub open_blockers: Vec<String>,
    pub has_sub_issues: bool,
    pub open_sub_issues: Vec<String>,
    /// Assignees outside `accounts`.
    pub people: Vec<String>,
    /// Those of `holdLabels` that it has.
    pub hold_labels: Vec<String>,
    /// Oldest first.
    pub markers: Vec<Marker>,
}

pub struct Rules<'a> {
    pub todo: &'a str,
    pub runners: Vec<&'a str>,
    pub max_attempts: u32,
    pub settle_ms: Millis,
}

impl Facts {
    /// Reopening an issue starts it over.
    fn current_markers(&self) -> impl Iterator<Item = &Marker> {
        self.markers.iter().filter(|marker| self.reopened_at.is_none_or(|at| marker.at >= at))
    }

    pub fn has(&self, glyph: Glyph, run: RunId) -> bool {
        self.markers.iter().any(|marker| marker.glyph == glyph && marker.run == Some(run))
    }

    pub fn has_end_of(&self, run: RunId) -> bool {
        self.markers.iter().any(|marker| marker.glyph != Glyph::Started && marker.run == Some(run))
    }

    /// The run whose ▶ is the last word.
    pub fn unended_run(&self) -> Option<RunId> {
        self.last_word().filter(|marker| marker.glyph == Glyph::Started)?.run
    }

    /// The last marker, aside from ⏸ and from a copy that a slow request has posted late. A run that was given
    /// back says nothing at all: a late ▶ and its 🪫 must not cover up an earlier ✔.
    fn last_word(&self) -> Option<&Marker> {
        let is_copy = |marker: &Marker| {
            let is_earlier = |other: &&Marker| !std::ptr::eq(*other, marker);
            let has_ended = |other: &Marker| other.run == marker.run && other.glyph != Glyph::Started;
            marker.run.is_some() && self.markers.iter().take_while(is_earlier).any(has_ended)
        };
        let is_void = |marker: &Marker| marker.run.is_some_and(|run| self.has(Glyph::Limited, run));
        let words = self.current_markers().filter(|m| m.glyph != Glyph::GaveUp && !is_copy(m) && !is_void(m));
        // A run's ✘ takes back its own ▶. One that comes late must not take back what another run has done.
        words.reduce(|last, next| {
            let is_late = next.glyph == Glyph::Failed
                && next.run.is_some()
                && last.run.is_some_and(|run| Some(run) != next.run);
            if is_late { last } else { next }
        })
    }

    /// The runs that were started, less those that a 🪫 gave back.
    pub fn attempts(&self) -> usize {
        let started = self.current_markers().filter(|marker| marker.glyph == Glyph::Started);
        let mut runs: Vec<Option<RunId>> = started.map(|marker| marker.run).collect();
        runs.retain(|run| run.is_none_or(|run| !self.has(Glyph::Limited, run)));
        runs.sort_unstable();
        runs.dedup_by(|a, b| a.is_some() && a == b);
        runs.len()
    }

    /// As the claim of `run` must see it: its own ▶, from a try whose answer was lost, holds nothing.
    pub fn without(&self, run: RunId) -> Self {
        Self {
            markers: self.markers.iter().filter(|marker| marker.run != Some(run)).copied().collect(),
            ..self.clone()
        }
    }

    fn has_given_up(&self) -> bool {
        self.current_markers().any(|marker| marker.glyph == Glyph::GaveUp)
    }
}

impl Rules<'_> {
    pub fn is_todo(&self, facts: &Facts) -> bool {
        facts.status.as_deref().is_some_and(|status| status.eq_ignore_ascii_case(self.todo))
    }

    /// The runner that the issue's lane names.
    pub fn pinned(&self, facts: &Facts) -> Option<&str> {
        let lane = facts.lane.as_deref()?.trim();
        self.runners.iter().copied().find(|runner| runner.eq_ignore_ascii_case(lane))
    }

    /// Whether the cap is what holds it, and nobody has been told.
    pub fn needs_giving_up(&self, facts: &Facts, now: Wall) -> bool {
        self.first_hold(facts, now).is_some_and(|(hold, _)| number(&hold.gate) == Some(7))
            && !facts.has_given_up()
    }

    /// The first of the source's own gates that holds the issue, and for how much longer if that is known.
    pub fn first_hold(&self, facts: &Facts, now: Wall) -> Option<(Condition, Option<Millis>)> {
        let any = |names: &[String], what: &str| {
            (!names.is_empty()).then(|| format!("{what} {}", names.join(", ")))
        };
        let lane =
            facts.lane.as_deref().filter(|lane| !lane.trim().is_empty() && self.pinned(facts).is_none());
        let settles_in = facts.created_at + self.settle_ms - now;
        let is_settling =
            facts.parent.is_none() && !facts.has_sub_issues && self.settle_ms > 0 && settles_in > 0;
        let reasons: [Option<String>; 12] = [
            (!self.is_todo(facts)).then(|| {
                format!("its status is {}, not {}", facts.status.as_deref().unwrap_or("blank"), self.todo)
            }),
            lane.map(|lane| format!("its lane, {lane}, is none of this watcher's runners")),
            facts
                .parent
                .as_ref()
                .filter(|(_, is_open)| !is_open)
                .map(|(name, _)| format!("its parent, {name}, is closed")),
            any(&facts.open_blockers, "it is blocked by"),
            None,
            facts.last_word().and_then(|marker| after(marker.glyph)),
            (facts.attempts() >= self.max_attempts as usize)
                .then(|| format!("it has had its {} attempts; reopen it to start over", self.max_attempts)),
            facts.has_given_up().then(|| "it has a ⏸ comment; delete that, or reopen it".into()),
            any(&facts.people, "it is assigned to").or_else(|| any(&facts.hold_labels, "it has the label")),
            None,
            any(&facts.open_sub_issues, "it has the open sub-issue"),
            is_settling.then(|| "it is new, and may yet get a parent or sub-issues".into()),
        ];
        let (gate, reason) =
            GATES.into_iter().zip(reasons).find_map(|(gate, reason)| Some((gate, reason?)))?;
        let after_runner = number(gate) > number(RUNNER_COOLDOWN);
        Some((
            Condition { gate: gate.into(), reason, after_runner },
            (number(gate) == Some(12)).then_some(settles_in),
        ))
    }
}

fn after(glyph: Glyph) -> Option<String> {
    let meaning = match glyph {
        Glyph::Started => "a run has started",
        Glyph::Finished => "a run has finished it",
        Glyph::DidNothing => "a run found nothing to do",
        Glyph::NeedsPerson => "it needs a person",
        Glyph::Failed | Glyph::Limited | Glyph::GaveUp => return None,
    };
    Some(format!("its last marker is {}: {meaning}. To run it again, comment ✘ or reopen it", glyph.sign()))
}

#[cfg(test)]
mod tests;
