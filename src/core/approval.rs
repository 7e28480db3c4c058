//! A run's questions to the owner.

use super::{Address, RunId, Steady, TaskId};

/// A peer's agent asks and ends its turn, and the decision becomes a task with the same id. A tool call waits for the
/// decision, in its run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Approval {
    pub id: RunId,
    pub address: Address,
    pub text: String,
    /// A call lapses later than this if the machine sleeps meanwhile.
    pub lapses_at: Steady,
    pub decision: Option<Decision>,
    pub call: Option<Call>,
}

/// A tool call that needs approval.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Call {
    pub run: RunId,
    pub task: TaskId,
    /// As the run's folder last said.
    pub is_waiting: bool,
    /// The task's source shows it as it now is.
    pub is_shown: bool,
}

/// A call as its run's folder has it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Question {
    pub id: RunId,
    pub state: CallState,
    /// The tool's name, a space, and its input as JSON. Only while it waits.
    pub text: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallState {
    Waiting,
    Decided(Decision),
    /// Its time ran out, or the run no longer waits.
    Lapsed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decision {
    Approved,
    Denied,
}

impl Decision {
    pub fn name(self) -> &'static str {
        match self {
            Self::Approved => "approved",
            Self::Denied => "denied",
        }
    }
}

impl Approval {
    pub fn task(&self) -> TaskId {
        TaskId::from(self.id.to_string())
    }

    pub fn is_pending(&self, now: Steady) -> bool {
        self.decision.is_none() && self.call.as_ref().map_or(self.lapses_at > now, |call| call.is_waiting)
    }
}
