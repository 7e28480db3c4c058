//! An order that the owner has typed where a request would be.

use super::{Millis, RunId, TaskId, Wall};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Command {
    pub verb: Verb,
    pub watcher: String,
    /// Of its text.
    pub digest: u64,
    pub written_at: Wall,
    /// As for a request.
    pub quiet_in: Millis,
    pub editing_for: Millis,
    /// All that it is under, other commands aside, nearest first. The rows tell which of those are tasks.
    pub above: Vec<TaskId>,
    /// The first of those that looks like a task, though its row may be gone.
    pub nearest_task: Option<TaskId>,
    /// The question whose note it is under.
    pub question: Option<RunId>,
    /// Why it does not count, whatever it says.
    pub refusal: Option<String>,
}

impl Command {
    /// Until then, `/stop` may be the start of a sentence.
    pub fn is_finished(&self) -> bool {
        self.quiet_in <= 0 && self.editing_for <= 0
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    Stop,
    Retry,
    /// The source carries this one out, as the task's reply.
    Undo,
    Approve,
    Deny,
    Pause,
    Resume,
}

impl Verb {
    pub const ALL: [Self; 7] =
        [Self::Stop, Self::Retry, Self::Undo, Self::Approve, Self::Deny, Self::Pause, Self::Resume];

    /// As it is typed.
    pub fn name(self) -> &'static str {
        match self {
            Self::Stop => "/stop",
            Self::Retry => "/retry",
            Self::Undo => "/undo",
            Self::Approve => "/approve",
            Self::Deny => "/deny",
            Self::Pause => "/pause",
            Self::Resume => "/resume",
        }
    }
}
