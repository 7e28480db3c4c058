//! What a source sees, in words that fit every source.

use super::{Command, Condition, ForeignText, Millis, SessionId, TaskId, Wall};

/// One read of one task's target: the block, issue or message that holds the request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Observation {
    pub task: TaskId,
    pub presence: Presence,
    pub shown: Shown,
    /// The owner has pressed Stop.
    pub stop: bool,
    /// The owner's latest explicit ask.
    pub asked_at: Option<Wall>,
    /// The read covered the replies, and the reply to the latest ask is not among them.
    pub lacks_reply: bool,
}

impl Observation {
    pub fn gone(task: TaskId) -> Self {
        Self {
            task,
            presence: Presence::Gone,
            shown: Shown::default(),
            stop: false,
            asked_at: None,
            lacks_reply: false,
        }
    }

    pub fn request(&self) -> Option<&Request> {
        match &self.presence {
            Presence::Requested(request) => Some(request),
            Presence::Gone | Presence::Unrequested | Presence::Unread | Presence::Command(_) => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Presence {
    /// Known to be deleted. A failed read is never this.
    Gone,
    /// It is there, and asks for nothing.
    Unrequested,
    /// It is there; its text did not matter to this read.
    Unread,
    Requested(Request),
    /// It holds an order, and has no final status.
    Command(Command),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Request {
    pub watcher: String,
    pub thread: TaskId,
    pub written_at: Wall,
    pub digest: u64,
    /// The start of its text, on one line, by which the owner knows it.
    pub title: Option<String>,
    /// How much longer the text must go unedited.
    pub quiet_in: Millis,
    /// How much longer an open editor holds it.
    pub editing_for: Millis,
    pub session: Option<SessionId>,
    /// The runners that may take it; empty for any of its watcher's.
    pub runners: Vec<String>,
    /// What the source is waiting for, and for how much longer if that is known.
    pub condition: Option<(Condition, Option<Millis>)>,
    pub foreign: Vec<ForeignText>,
    /// The tasks whose text is a part of this one's, if it matters who wrote them.
    pub follow_ups: Vec<TaskId>,
}

/// The status that the owner sees on a task.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Shown {
    pub status: Status,
    /// The stamp that was written with it.
    pub since: Option<Wall>,
    pub activity: String,
    pub attempts: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Status {
    #[default]
    None,
    Queued,
    Running,
    Done,
    Error,
}

impl Status {
    pub fn is_open(self) -> bool {
        matches!(self, Self::Queued | Self::Running)
    }

    pub fn is_final(self) -> bool {
        matches!(self, Self::Done | Self::Error)
    }
}
