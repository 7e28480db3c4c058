//! Everything that the machine can ask for. Each effect can be derived again from rows, and is safe to repeat.

use crate::core::{
    Address, CallState, Decision, NoticeKind, Outcome, Party, RunId, Status, Task, TaskId, ThreadMessage,
    Topic, Transaction,
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Effect {
    /// For the task's source; answered by `Input::Wrote`.
    Write {
        task: Box<Task>,
        job: Job,
    },
    /// Start the run unless it has been, and follow it; answered by `Input::Ended`.
    Attend(RunId),
    Stop(RunId),
    /// Note in the run's folder that its answer is not wanted. If this is lost, the folder is only kept longer.
    Discard {
        run: RunId,
        outcome: Outcome,
    },
    /// Tell a run what the owner has decided about its call.
    Answer {
        run: RunId,
        question: RunId,
        decision: Decision,
    },
    /// For the fleet's etcd; answered by `Input::Fleet`.
    Transact(Transaction),
    /// Sweep this source soon.
    Sweep(String),
    /// Answered by `Input::Sent`, as is `Post`.
    Notify(Notice),
    Post {
        address: Address,
        message: ThreadMessage,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Job {
    /// Read the request once more, build the run's folder, and write `running`. `batched` are earlier requests that the
    /// run answers too, and `items` the texts of a batch.
    Claim { run: RunId, batched: Vec<TaskId>, items: Vec<String> },
    /// Send the prompt to the ambient session.
    Hand { run: RunId },
    /// Show a status that is not final. A `first` one is checked against a fresh read, since it disturbs typing.
    Show { status: Status, activity: String, first: bool },
    /// Write the run's text so far, under the key of `key`.
    Stream { run: RunId, key: RunId },
    /// Show the owner a call that waits for approval, or how that has ended.
    Question { id: RunId, text: String, state: CallState },
    /// Write the outcome's text and any failure note, under the key of `key`.
    Reply { key: RunId },
    /// Write the outcome's status. A `first` one may find no status there, and is checked likewise.
    Mark { first: bool },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Notice {
    pub topic: Topic,
    pub kind: NoticeKind,
    pub party: Party,
    pub thread: Option<TaskId>,
    /// The request for approval that it is about, while that waits.
    pub approval: Option<RunId>,
    /// Of the obstacle that it is about, while that stands.
    pub reason: Option<String>,
    pub count: u32,
    /// Channels to pass over.
    pub reached: Vec<String>,
}
