//! What goes into the transition table, and what comes out besides the next phase.

use super::{Ask, Ending, Outcome, Queued, Session, TaskId};
use crate::core::{Now, Report, Run, RunId, SessionId};
use crate::limits::MAX_ATTEMPTS;

/// Something that has happened to one task. The docs' table is generated from these comments.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    /// A new request, message or decision, or a finished request whose status was cleared.
    Asked(Ask),
    /// Ask Agent or Retry is pressed on an open task. Once a run has begun, another follows the final status.
    AskedAgain,
    /// The owner runs `retry`. A task that is being delivered is queued again after its final status.
    Retry,
    /// The owner presses Stop in the app.
    Stop,
    /// The owner runs `cancel`, which also takes back every earlier ask and retry.
    Cancel,
    /// The owner has typed a command, which has been carried out or refused. It needs no run.
    Commanded(Ask, Ending),
    /// A pause now covers the task.
    Paused,
    /// No pause covers the task any more.
    Resumed,

    /// There is news of what a queued task waits for.
    Updated(Queued),
    /// The text asks for nothing any more. A status that we wrote has to be cleared.
    Withdrawn { has_status: bool },
    /// Undo has taken the request back to an ask that has run already.
    Undone,
    /// Somebody else, such as the ambient session, has written a final status.
    ClosedElsewhere(Ending),
    /// A sweep finds that the block or issue is deleted.
    TargetDeleted,
    /// A sweep finds the block or issue again.
    TargetRestored,
    /// Undo or sync has brought back a status from before the final one. The ending to write may have changed.
    StaleStatusSeen(Ending),

    /// No gate holds the task.
    Admitted(Box<Run>),
    /// The task has used up `maxAttempts`.
    OutOfAttempts,
    /// A later request in the thread will answer this one too.
    Batched { leader: TaskId },
    /// The leader of the task's batch has its outcome.
    LeaderFinished(Outcome),
    /// The source shows the claim. The runner is either a CLI or an ambient session.
    Claimed { is_ambient: bool },
    /// Nothing was started this time: the write failed, the request changed, or a pause began.
    Released,
    /// The run can never start, as when its prompt is too big, or the source cannot carry out a command.
    Refused { cause: String, batched: usize },
    /// The prompt has reached the ambient session, or may have. Some sources expect no report back.
    HandedOver { expects_report: bool },
    /// The ambient session has not closed the task in 30 minutes.
    TimedOut,

    /// The run shows a sign of life.
    Alive,
    /// The run's process is gone, and its folder says how it ended.
    RunEnded { report: Report, session: Option<Session> },

    /// The reply is written.
    Replied,
    /// The reply's target is deleted. Another request of the batch, the heir, may be able to take the answer.
    Undeliverable { heir: Option<TaskId> },
    /// The request that passed its answer to this task is restored.
    Reclaimed { by: TaskId },
    /// Another request of the batch passes this task their answer.
    Inherited(Outcome),
    /// Another machine of the fleet has the ask, so this one's ending, which had no run, is not written.
    Superseded,
    /// The final status is written.
    Marked,

    /// A started run's folder has no row, because the store was lost or restored.
    Adopted { run: RunId, was_stopped: bool, delivered: Option<Outcome> },
    /// The task is open in a restored backup, and nothing shows whether it has run since.
    MayHaveRun,
}

/// What the machine does along with a change of phase, in the same commit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    /// Replace the task's ask, and start counting attempts anew.
    BeginAsk(Ask),
    /// Treat the ask as the owner's own.
    MakeExplicit,
    /// The same, and let it wait for no editor, batch or backoff.
    Hurry,
    /// Let it run although somebody who may not ask has written a part of it.
    AcceptAuthors,
    /// Record the run, count the attempt, and charge the budgets.
    Reserve(Box<Run>),
    /// Refund the run, and delete its record.
    Unreserve(RunId),
    /// Give back the attempt and the charges.
    Refund(RunId),
    /// Put at most this many requests in the thread's next run.
    LimitBatch(usize),
    /// Start the next run without a session.
    ForgetSession,
    /// Let the next run go on in the session that an outage cut off.
    ResumeSession(SessionId),
    /// Resume this session at the peer's next message.
    ContinueConversation(Option<SessionId>),
    /// Count the failure, and wait longer before the next run.
    BackOff(String),
    /// Keep count of the watcher's failures in a row, which lead to a notice.
    CountEnding(Ending),
    /// Give the answer, and the rest of the batch, to another task.
    PassAnswer(TaskId, Outcome),
    /// Note on the run, and in its folder, that its answer is not wanted.
    DiscardAnswer(RunId),
    /// Note on the run that its request is deleted, so that it has had no reply.
    NoteDeleted(RunId),
    /// Tell the owner that an answer is parked.
    NotifyParked,
}

/// Why an event changes nothing. It reads as a sentence after the task's id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Ignored {
    #[error("has finished already")]
    Finished,
    #[error("is running; cancel it first")]
    InProgress,
    #[error("has an answer that waits for its block; restore the block")]
    Parked,
    #[error("is stopping already")]
    Stopping,
    #[error("is answered by a later request's run")]
    Batched,
    #[error("has a write under way, whose result comes first")]
    Writing,
    #[error("is a command; write it again")]
    Command,
    #[error("does not expect this in its phase")]
    Unexpected,
}

/// What the table needs to know besides the task.
#[derive(Clone, Copy, Debug)]
pub struct Rules {
    pub now: Now,
    pub max_attempts: u32,
    /// The source counts the attempts and asks again, so no run is retried here.
    pub source_counts_attempts: bool,
}

impl Rules {
    /// For a task whose watcher is not in the config.
    pub fn without_limits(now: Now) -> Self {
        Self { now, max_attempts: u32::MAX, source_counts_attempts: false }
    }

    /// A run that resumes repeats no work, so even a task that has only one attempt may go on.
    pub fn attempts_allowed(&self, resumes: bool) -> u32 {
        if resumes { self.max_attempts.max(MAX_ATTEMPTS) } else { self.max_attempts }
    }
}
