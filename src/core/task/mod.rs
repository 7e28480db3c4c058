//! A task: a block, issue or message in which somebody asks for something, and what has been done about it.

mod event;
#[cfg(test)]
pub mod listing;
mod phase;
mod table;

use std::borrow::Borrow;
use std::fmt;
use std::sync::Arc;

pub use event::{Action, Event, Ignored, Rules};
pub use phase::{Condition, CurrentPhase, Delivery, Phase, Process, Queued, State};
use serde::{Deserialize, Serialize};

use super::{
    Address, Authors, Backoff, Executor, FleetState, ForeignText, Now, Observation, Party, RunId, SessionId,
    Shown, Status, Steady, Verb, Wall,
};
use crate::limits::MAX_CLAIMS_REMEMBERED;

/// Chosen by the task's source. A thread's id is that of its first task.
///
/// Its clones share the text, since an open task's id is in several indexes.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", from = "String")]
pub struct TaskId(Arc<str>);

impl TaskId {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for TaskId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl From<&str> for TaskId {
    fn from(id: &str) -> Self {
        Self(id.into())
    }
}

impl From<String> for TaskId {
    fn from(id: String) -> Self {
        Self(id.into())
    }
}

impl From<TaskId> for String {
    fn from(id: TaskId) -> Self {
        id.to_string()
    }
}

impl Borrow<str> for TaskId {
    fn borrow(&self) -> &str {
        &self.0
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Task {
    pub id: TaskId,
    pub source: String,
    pub watcher: String,
    /// Who asked, if the owner did not.
    pub peer: Option<String>,
    pub thread: TaskId,
    pub current: CurrentPhase,
    pub ask: Ask,
    pub attempts: Attempts,
    /// The last run that has given up its slot.
    pub last_run: Option<RunId>,
    /// The runner of the current run, or of the last.
    pub runner: String,
    /// The time that goes with every status we write: the wall clock, but always rising. It tells an old
    /// status of ours, back through undo, sync or a late write, from somebody's new one.
    pub stamp: Wall,
    /// How the last ask that ran ended, with its final stamp.
    pub previous: Option<Box<(Wall, Outcome)>>,
    pub fleet: Option<Box<FleetState>>,
}

/// What is asked for. A task that is asked for again gets a new `Ask`, and new `Attempts`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Ask {
    /// The place in the queue: when the request was written.
    pub order: Wall,
    /// Of the request's text.
    pub digest: u64,
    /// When this text will have gone unedited for long enough.
    pub quiet_at: Steady,
    /// The newest explicit ask that we have seen, by the clock of the owner's device.
    pub asked_at: Option<Wall>,
    pub priority: Priority,
    /// One run may answer it together with others in its thread, as for held requests or a peer's messages.
    pub shares_run: bool,
    /// The runners that may take it; empty for any of its watcher's.
    pub runners: Vec<String>,
    /// The session that a run would resume.
    pub session: Option<SessionId>,
    /// When the owner last ran `cancel`. That takes back every earlier ask, even one that no sweep has seen yet.
    pub cancelled_at: Option<Wall>,
    /// The start of the request's text, if its source gives that.
    pub title: Option<String>,
    /// It is an order, which needs no run.
    pub command: Option<Verb>,
    pub authors: Option<Authors>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    #[default]
    Normal,
    /// The owner has asked in person, so no pause applies and the thread's budget is not charged.
    Explicit,
    /// The owner has asked for this very text, so an open editor does not hold it either.
    Immediate,
}

impl Ask {
    pub fn is_explicit(&self) -> bool {
        self.priority >= Priority::Explicit
    }

    /// The foreign texts that the owner has not accepted.
    pub fn refused(&self) -> &[ForeignText] {
        self.authors.as_ref().map_or(&[], |authors| &authors.refused)
    }
}

/// What has been tried for the current ask.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Attempts {
    pub count: u32,
    /// The stamps of the latest claims, which tell our `running` from another daemon's.
    pub claims: Vec<Wall>,
    /// The key of the reply. It outlasts a run, so that a retry takes over the text that was streamed.
    pub reply_key: Option<RunId>,
    /// The ask's session is forgotten or broken, so the next run starts afresh.
    pub session_is_lost: bool,
    /// For the owner's ask in a peer's thread. The peer's messages share their conversation's.
    pub backoff: Option<Backoff>,
    /// The session of a run that an outage cut off in its work. The next run resumes it.
    pub cut_off: Option<SessionId>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outcome {
    pub ending: Ending,
    pub at: Wall,
    /// The run whose folder holds text to deliver.
    pub text_in: Option<RunId>,
    pub session: Option<Session>,
}

impl Outcome {
    pub fn without_text(ending: Ending, at: Wall) -> Self {
        Self { ending, at, text_in: None, session: None }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ending {
    Done,
    Failed(String),
    Withdrawn,
    /// The runner had an outage. Only for a source that counts attempts itself, and so asks again.
    Postponed(String),
}

impl Ending {
    /// Stored rows are recognized by these words, so they must not change.
    const MAY_HAVE_ANSWERED: &str = "; it may have answered, so it runs again only if you ask";

    pub fn cancelled() -> Self {
        Self::Failed("cancelled".into())
    }

    pub fn unrecorded(cause: &str) -> Self {
        Self::Failed(format!("{cause}{}", Self::MAY_HAVE_ANSWERED))
    }

    /// A failure after which not even a source that counts attempts itself may ask again.
    pub fn waits_for_owner(&self) -> bool {
        *self == Self::cancelled()
            || matches!(self, Self::Failed(cause) if cause.ends_with(Self::MAY_HAVE_ANSWERED))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Session {
    pub executor: Executor,
    pub id: SessionId,
    pub model: Option<String>,
}

impl Task {
    /// A task that has no row yet. It counts as closed, with nothing ever run.
    pub fn new(id: TaskId, Address { thread, source, party }: Address, now: Now) -> Self {
        Self {
            id,
            source,
            watcher: party.watcher,
            peer: party.peer,
            thread,
            current: CurrentPhase {
                phase: Phase::Closed(Outcome::without_text(Ending::Withdrawn, now.wall)),
                since: now.steady,
            },
            ask: Ask::default(),
            attempts: Attempts::default(),
            last_run: None,
            runner: String::new(),
            stamp: Wall::default(),
            previous: None,
            fleet: None,
        }
    }

    /// Moves to the phase that the table gives, and returns the actions for the caller to carry out. This is the
    /// only way to change a phase.
    pub fn apply(&mut self, event: &Event, rules: &Rules) -> Result<Vec<Action>, Ignored> {
        let (phase, actions) = table::transition(self, event, rules)?;
        if let Some(run) = self.phase().run().filter(|_| phase.run().is_none()) {
            // A run that never started leaves the last real one in place, whose folder then notes the outcome.
            let earlier = self.last_run.filter(|_| actions.contains(&Action::Unreserve(run)));
            self.last_run = earlier.or(Some(run));
        }
        if let Some(outcome) = self.outcome().filter(|outcome| outcome.ending != Ending::Withdrawn)
            && phase.state() == State::Waiting
        {
            self.previous = Some((self.stamp, outcome.clone()).into());
        }
        if phase.state() != self.state() {
            self.current.since = rules.now.steady;
            // Each of these writes a new status.
            if matches!(phase.state(), State::Waiting | State::Claiming | State::Marking) {
                self.stamp = rules.now.wall.max(self.stamp + 1);
            }
            if phase.state() == State::Claiming {
                self.attempts.claims.insert(0, self.stamp);
                self.attempts.claims.truncate(MAX_CLAIMS_REMEMBERED);
            }
        }
        self.current.phase = phase;
        Ok(actions)
    }

    /// Why the table would ignore the event, if it would.
    pub fn would_ignore(&self, event: &Event, rules: &Rules) -> Option<Ignored> {
        table::transition(self, event, rules).err()
    }

    pub fn phase(&self) -> &Phase {
        &self.current.phase
    }

    pub fn state(&self) -> State {
        self.phase().state()
    }

    pub fn is_closed(&self) -> bool {
        self.state() == State::Closed
    }

    /// The current run, or the last.
    pub fn run(&self) -> Option<RunId> {
        self.phase().run().or(self.last_run)
    }

    /// Known from `Delivering` on.
    pub fn outcome(&self) -> Option<&Outcome> {
        self.phase().outcome()
    }

    pub fn ending(&self) -> Option<&Ending> {
        self.outcome().map(|outcome| &outcome.ending)
    }

    pub fn has_failed(&self) -> bool {
        matches!(self.ending(), Some(Ending::Failed(_)))
    }

    /// The run whose folder holds text for this task.
    pub fn text_in(&self) -> Option<RunId> {
        self.outcome()?.text_in
    }

    /// The session that the task's run resumes.
    pub fn resumed(&self) -> Option<&SessionId> {
        let asked = self.ask.session.as_ref().filter(|_| !self.attempts.session_is_lost);
        self.attempts.cut_off.as_ref().or(asked)
    }

    /// What the task's source is waiting for.
    pub fn condition(&self) -> Option<&Condition> {
        self.phase().queued()?.condition.as_ref().map(|(condition, _)| condition)
    }

    pub fn party(&self) -> Party {
        Party { watcher: self.watcher.clone(), peer: self.peer.clone() }
    }

    pub fn address(&self) -> Address {
        Address { thread: self.thread.clone(), source: self.source.clone(), party: self.party() }
    }

    /// For the run's folder, from which a lost row is rebuilt: its time is no earlier than any stamp so far.
    pub fn delivered_outcome(&self) -> Option<Outcome> {
        self.outcome().map(|outcome| Outcome { at: outcome.at.max(self.stamp), ..outcome.clone() })
    }

    /// Whether we wrote this status for an earlier ask.
    pub fn is_left_over(&self, shown: &Shown) -> bool {
        self.previous.as_deref().is_some_and(|(stamp, _)| shown.since.is_some_and(|since| since <= *stamp))
    }

    /// Whether somebody else has claimed or closed this ask.
    pub fn is_taken(&self, shown: &Shown) -> bool {
        match shown.status {
            Status::None | Status::Queued => false,
            Status::Running => {
                !self.is_left_over(shown) && !self.attempts.claims.contains(&shown.since.unwrap_or_default())
            }
            Status::Done | Status::Error => !self.is_left_over(shown),
        }
    }

    /// Whether the owner has pressed Stop on this ask.
    pub fn is_stopped(&self, observation: &Observation) -> bool {
        observation.stop && !self.is_left_over(&observation.shown)
    }

    /// Whether the owner has run `cancel` since an ask that is new to this row.
    pub fn is_cancelled(&self, observation: &Observation) -> bool {
        let Observation { asked_at, shown, .. } = observation;
        // After `retry`, a row that was rebuilt from its last run knows of the ask only by its status.
        let queued_at = shown.since.filter(|&since| shown.status == Status::Queued && since > self.stamp);
        let new_ask = asked_at.filter(|_| *asked_at > self.ask.asked_at).or(queued_at);
        new_ask.is_some() && new_ask < self.ask.cancelled_at
    }

    pub fn has_unseen_authors(&self, observation: &Observation) -> bool {
        let is_known = |text| self.ask.authors.as_ref().is_some_and(|authors| authors.knows(text));
        observation.request().is_some_and(|request| !request.foreign.iter().all(is_known))
    }

    /// Whether a read made just before a write finds the request as this row describes it.
    pub fn is_as_seen(&self, observation: &Observation) -> bool {
        !self.is_stopped(observation)
            && !self.is_taken(&observation.shown)
            && !self.has_unseen_authors(observation)
            && observation.asked_at <= self.ask.asked_at
            && observation.request().is_some_and(|request| {
                request.digest == self.ask.digest
                    && request.watcher == self.watcher
                    && request.thread == self.thread
                    && request.runners == self.ask.runners
                    && request.condition.as_ref().map(|(condition, _)| condition) == self.condition()
                    && request.session == self.ask.session
                    && (request.editing_for <= 0 || self.ask.priority == Priority::Immediate)
            })
    }
}
