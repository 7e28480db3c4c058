//! Where a task is on its way from request to reply. Each phase carries the data that only it needs.

use super::{Outcome, TaskId};
use crate::core::{Awake, RunId, Steady};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Phase {
    /// A gate holds the task, or is about to let it through.
    Waiting(Queued),
    /// A pause holds the task.
    Held(Queued),
    /// The run of a later request in the thread, the leader, answers this request too.
    Batched {
        leader: TaskId,
    },
    /// Slot, thread and budget are reserved for the run, and the source is being told.
    Claiming(RunId),
    Starting(Process),
    Running(Process),
    Stopping(Process),
    /// The prompt is being sent to an ambient session.
    Handing(RunId),
    /// The ambient session has the task, and is to close it in time.
    Handed {
        until: Awake,
    },
    /// The reply is being written.
    Delivering(Delivery),
    /// The reply has nowhere to go, and is kept.
    Parked(Delivery),
    /// The final status is being written.
    Marking(Delivery),
    Closed(Outcome),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Queued {
    /// Another daemon's claim is respected until then.
    pub claimed_elsewhere_until: Option<Steady>,
    /// What the source is waiting for, and when that is expected.
    pub condition: Option<(Condition, Option<Steady>)>,
    /// Under `notifyOnly`, the owner has had the notice.
    pub is_announced: bool,
}

/// A source's own gate, which holds one request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Condition {
    pub gate: String,
    pub reason: String,
    /// Its place in the list of gates: after the check for a healthy runner, and not before.
    pub after_runner: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Process {
    pub run: RunId,
    /// The task's row was rebuilt from this run's folder, so what else has run for it is unknown.
    pub is_adopted: bool,
    /// The owner has asked again since the run began.
    pub is_asked_again: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Delivery {
    pub outcome: Outcome,
    /// The task is queued again once the final status is written.
    pub is_asked_again: bool,
}

/// A task's phase, and when it began. The fields are private so that only the transition table changes them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CurrentPhase {
    pub(super) phase: Phase,
    pub(super) since: Steady,
}

impl CurrentPhase {
    /// For reading a stored row.
    pub fn from_store(phase: Phase, since: Steady) -> Self {
        Self { phase, since }
    }

    pub fn phase(&self) -> &Phase {
        &self.phase
    }

    pub fn since(&self) -> Steady {
        self.since
    }
}

impl Phase {
    pub fn state(&self) -> State {
        match self {
            Self::Waiting(_) => State::Waiting,
            Self::Held(_) => State::Held,
            Self::Batched { .. } => State::Batched,
            Self::Claiming(_) => State::Claiming,
            Self::Starting(_) => State::Starting,
            Self::Running(_) => State::Running,
            Self::Stopping(_) => State::Stopping,
            Self::Handing(_) => State::Handing,
            Self::Handed { .. } => State::Handed,
            Self::Delivering(_) => State::Delivering,
            Self::Parked(_) => State::Parked,
            Self::Marking(_) => State::Marking,
            Self::Closed(_) => State::Closed,
        }
    }

    pub fn queued(&self) -> Option<&Queued> {
        if let Self::Waiting(queued) | Self::Held(queued) = self { Some(queued) } else { None }
    }

    /// The run that holds a slot.
    pub fn run(&self) -> Option<RunId> {
        match self {
            Self::Claiming(run) | Self::Handing(run) => Some(*run),
            Self::Starting(process) | Self::Running(process) | Self::Stopping(process) => Some(process.run),
            _ => None,
        }
    }

    pub fn outcome(&self) -> Option<&Outcome> {
        match self {
            Self::Delivering(delivery) | Self::Parked(delivery) | Self::Marking(delivery) => {
                Some(&delivery.outcome)
            }
            Self::Closed(outcome) => Some(outcome),
            _ => None,
        }
    }
}

/// A [`Phase`] without its data.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum State {
    Waiting,
    Held,
    Batched,
    Claiming,
    Starting,
    Running,
    Stopping,
    Handing,
    Handed,
    Delivering,
    Parked,
    Marking,
    Closed,
}

impl State {
    /// Counts against `maxConcurrent`.
    pub fn holds_slot(self) -> bool {
        self.has_process() || self.is_claim()
    }

    /// Admitted, and waiting for a write before anything runs.
    pub fn is_claim(self) -> bool {
        matches!(self, Self::Claiming | Self::Handing)
    }

    /// Lasts to the final status, because a follow-up reads its session from there.
    pub fn holds_thread(self) -> bool {
        self.holds_slot() || matches!(self, Self::Handed | Self::Delivering | Self::Marking)
    }

    pub fn has_process(self) -> bool {
        matches!(self, Self::Starting | Self::Running | Self::Stopping)
    }

    pub fn awaits_reply(self) -> bool {
        self.has_process() || self == Self::Delivering
    }

    pub fn is_queued(self) -> bool {
        matches!(self, Self::Waiting | Self::Held)
    }

    /// The task moves on only once a write to its source is applied.
    pub fn awaits_write(self) -> bool {
        matches!(self, Self::Claiming | Self::Handing | Self::Delivering | Self::Marking)
    }
}
