//! A task: one place where somebody asks for something, and what has been done about it.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Address, Executor, Millis, Observation, Party, RunId, SessionId, Setback, Shown, Status};

/// Chosen by the task's source. A thread's id is that of its first task.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TaskId(pub String);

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
        Self(id.to_owned())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    /// A gate holds it, or is about to let it through.
    Waiting,
    /// Its thread is paused.
    Held,
    /// The run of a later request in its thread answers this one too.
    Riding,
    /// Slot, thread and budget are reserved, and the source is being told.
    Claiming,
    Starting,
    Running,
    Stopping,
    /// Being sent to an ambient session.
    Handing,
    /// The ambient session has it, and is to close it.
    Handed,
    /// The reply is being written.
    Delivering,
    /// The answer has nowhere to go, and is kept.
    Parked,
    /// The final status is being written.
    Marking,
    Closed,
}

impl State {
    /// Counts against `maxConcurrent`.
    pub fn holds_slot(self) -> bool {
        self.has_process() || matches!(self, Self::Claiming | Self::Handing)
    }

    /// Lasts to the final status, because a follow-up reads its session from there.
    pub fn holds_thread(self) -> bool {
        self.holds_slot() || matches!(self, Self::Handed | Self::Delivering | Self::Marking)
    }

    pub fn has_process(self) -> bool {
        matches!(self, Self::Starting | Self::Running | Self::Stopping)
    }

    pub fn is_queued(self) -> bool {
        matches!(self, Self::Waiting | Self::Held)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Task {
    pub id: TaskId,
    pub source: String,
    pub watcher: String,
    /// Who asked, if the owner did not.
    pub peer: Option<String>,
    pub thread: TaskId,
    pub state: State,
    /// When it entered this state.
    pub entered_at: Millis,
    pub ask: Ask,
    /// The current run, or the last.
    pub run: Option<RunId>,
    /// The name of that run's runner.
    pub runner: String,
    /// Set from `Delivering` on.
    pub outcome: Option<Outcome>,
    /// The time that goes with every status we write: the wall clock, but always rising. It tells an old
    /// status of ours, back through undo, sync or a late write, from somebody's new one.
    pub stamp: Millis,
    /// How the last ask that ran ended, with its final stamp.
    pub previous: Option<(Millis, Outcome)>,
}

/// One asking. Asking again starts a new one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ask {
    /// The place in the queue: when it was written, by the wall clock.
    pub order: Millis,
    /// Of the request's text.
    pub digest: u64,
    /// The newest explicit ask that we have seen, by the clock of the owner's device.
    pub asked_at: Option<Millis>,
    /// An explicit ask passes a pause and is not counted against the thread.
    pub by_owner: bool,
    /// The owner has asked for this very text, so an open editor does not hold it.
    pub hurried: bool,
    /// When this text will have rested for long enough.
    pub quiet_at: Millis,
    /// Another daemon's claim is respected until then.
    pub foreign_until: Option<Millis>,
    pub attempts: u32,
    /// The stamps of the latest claims, which tell our `running` from another daemon's.
    pub claims: Vec<Millis>,
    /// The runners that may take it; empty for any of its watcher's.
    pub runners: Vec<String>,
    /// What its source is waiting for, and when that is expected.
    pub condition: Option<(Condition, Option<Millis>)>,
    /// The session that a run would resume.
    pub session: Option<SessionId>,
    /// The CLI has forgotten that session, so the run starts afresh.
    pub forgotten: bool,
    /// The run whose key the reply has. A retry takes over what an earlier attempt streamed.
    pub reply_run: Option<RunId>,
    /// It is to be answered together with its like in the thread: those that were held, or a peer's messages.
    pub shares_run: bool,
    /// For the owner's ask in a peer's thread.
    pub setback: Option<Setback>,
    /// Its row was rebuilt from a run's folder, so what else has run for it is unknown.
    pub adopted: bool,
    /// The owner has been told that it needs them.
    pub announced: bool,
    /// The owner asked again while this ask was being served.
    pub again: bool,
    /// When the ambient session's time is up, on the awake clock.
    pub handed_until: Millis,
}

impl Ask {
    pub fn resumed(&self) -> Option<&SessionId> {
        self.session.as_ref().filter(|_| !self.forgotten)
    }
}

/// A gate of a source's own that holds one request.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Condition {
    pub gate: String,
    pub reason: String,
    /// Its place in the list of gates: after the check for a healthy runner, and not before.
    pub after_runner: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outcome {
    pub ending: Ending,
    /// By the wall clock.
    pub at: Millis,
    /// The run whose folder holds text to deliver.
    pub text_in: Option<RunId>,
    pub session: Option<Session>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ending {
    Done,
    Failed(String),
    Withdrawn,
    /// Its runner had an outage. Only for a source that counts attempts itself, and so asks again.
    Postponed(String),
}

impl Ending {
    pub fn cancelled() -> Self {
        Self::Failed("cancelled".into())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Session {
    pub executor: Executor,
    pub id: SessionId,
    pub model: Option<String>,
}

impl Task {
    pub fn party(&self) -> Party {
        Party { watcher: self.watcher.clone(), peer: self.peer.clone() }
    }

    pub fn address(&self) -> Address {
        Address { thread: self.thread.clone(), source: self.source.clone(), party: self.party() }
    }

    /// For the run's folder, from which a lost row is rebuilt: its time is no earlier than any stamp so far.
    pub fn delivered_outcome(&self) -> Option<Outcome> {
        self.outcome.clone().map(|outcome| Outcome { at: outcome.at.max(self.stamp), ..outcome })
    }

    /// Whether we wrote this status for an earlier ask.
    pub fn is_left_over(&self, shown: &Shown) -> bool {
        self.previous.as_ref().is_some_and(|(stamp, _)| shown.since.is_some_and(|since| since <= *stamp))
    }

    /// Whether somebody else has claimed or closed this ask.
    pub fn is_taken(&self, shown: &Shown) -> bool {
        match shown.status {
            Status::None | Status::Queued => false,
            Status::Running => {
                !self.is_left_over(shown) && !self.ask.claims.contains(&shown.since.unwrap_or(0))
            }
            Status::Done | Status::Error => !self.is_left_over(shown),
        }
    }

    /// Whether the owner has pressed Stop on this ask.
    pub fn is_stopped(&self, observation: &Observation) -> bool {
        observation.stop && !self.is_left_over(&observation.shown)
    }

    /// Whether a look taken just before a write finds the request as this row describes it.
    pub fn is_as_seen(&self, observation: &Observation) -> bool {
        !self.is_stopped(observation)
            && !self.is_taken(&observation.shown)
            && observation.asked_at <= self.ask.asked_at
            && observation.request().is_some_and(|request| {
                request.digest == self.ask.digest
                    && request.watcher == self.watcher
                    && request.thread == self.thread
                    && request.runners == self.ask.runners
                    && request.condition.as_ref().map(|(c, _)| c)
                        == self.ask.condition.as_ref().map(|(c, _)| c)
                    && request.session == self.ask.session
                    && (request.editing_for <= 0 || self.ask.hurried)
            })
    }
}
