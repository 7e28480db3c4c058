//! Everything that the machine can be told.

use std::collections::BTreeMap;

use super::Policy;
use crate::core::{
    Address, Checkpoint, Cursor, Decision, Executor, Fact, FleetNews, Hold, NoticeKind, Observation, Outage,
    Outcome, PeerPause, Progress, Report, RunId, Scope, SessionId, TaskId, Topic, Wall,
};

#[derive(Clone, Debug)]
pub enum Input {
    /// Time has passed.
    Tick,
    Configure(Policy),
    /// Why the local kill switch holds everything, if it does.
    Switch(Option<String>),
    Swept(Sweep),
    /// Some of a large sweep's observations and arrivals, ahead of the rest, so that not all are in memory at once.
    Found(Sweep),
    /// A peer's messages, each thread's in order.
    PeerMessages(Vec<PeerMessage>),
    /// The owner has sent a peer a message in person.
    OwnerWrote(Address),
    ApprovalAsked {
        id: RunId,
        address: Address,
        text: String,
    },
    /// The answer to the task's one [`Job`](super::Job) in flight.
    Wrote {
        task: TaskId,
        outcome: WriteResult,
    },
    Progress {
        run: RunId,
        progress: Progress,
    },
    Ended {
        run: RunId,
        /// As its folder says, if it does. No daemon may have been running then.
        at: Option<Wall>,
        report: Report,
    },
    /// The answer to an outbox effect.
    Sent {
        topic: Topic,
        outcome: SendResult,
    },
    Order(Order),
    /// Items that their watchers are to take for history.
    Seen(Vec<Cursor>),
    Remember(Fact),
    Checkpoint(Box<CheckpointUpdate>),
    Fleet(FleetNews),
    /// The source is about to create a task's block, if [`Machine::turn`](super::Machine::turn) lets it.
    WantTurn {
        id: TaskId,
        source: String,
        watcher: String,
    },
    /// Another program's state, which replaces ours for the watchers that it names.
    Import(Import),
    /// A task's latest run folder, if the store has no row for it.
    Adopt(Orphan),
    /// The store was damaged and this one is new.
    Damaged,
}

/// What one read of a source found.
#[derive(Clone, Debug, Default)]
pub struct Sweep {
    pub source: String,
    /// From the [`Plan`](super::Plan), taken before the first read.
    pub ticket: u64,
    /// Why the source cannot be worked with now.
    pub obstacle: Option<Obstacle>,
    /// Why a watcher's tasks cannot start, though the source can be read and written.
    pub obstacles_by_watcher: BTreeMap<String, Obstacle>,
    /// Why the source's own kill switch holds everything, if it does.
    pub halt: Option<String>,
    pub observations: Vec<Observation>,
    pub arrivals: Vec<Arrivals>,
    pub unready: Vec<UnreadyItem>,
    /// Receipts of pause notes that are known to be deleted.
    pub lost_receipts: Vec<String>,
}

/// What is no task yet.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UnreadyItem {
    pub watcher: String,
    pub id: TaskId,
    /// Without one, it is behind its watcher's obstacle, or else its author is still writing it.
    pub hold: Option<Hold>,
}

/// A compare-and-swap: nothing happens unless the row is still as it was `before`.
#[derive(Clone, Debug)]
pub struct CheckpointUpdate {
    pub before: Option<Checkpoint>,
    /// `None` removes the row.
    pub after: Option<Checkpoint>,
    /// Opened in the same commit, for the checkpoint's watcher.
    pub opens: Option<NewTask>,
}

#[derive(Clone, Debug)]
pub struct NewTask {
    pub id: TaskId,
    /// The source that serves it.
    pub source: String,
    /// Comes back with each claim, as the task's one item.
    pub text: String,
}

/// A gate of the source's own, such as `no-tab`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Obstacle {
    pub gate: &'static str,
    pub reason: String,
    /// Whether a message to a thread would fail too.
    pub stops_messages: bool,
    /// For an obstacle that only the owner can remove. A watcher's is announced at once, and a whole source's once it
    /// has lasted and holds up work.
    pub notice: Option<NoticeKind>,
}

impl Obstacle {
    pub fn new(gate: &'static str, reason: impl ToString) -> Self {
        Self { gate, reason: reason.to_string(), stops_messages: true, notice: None }
    }
}

/// Items that a watcher's cursor may not hold yet, as `(id, text)`. One without text is only remembered.
#[derive(Clone, Debug)]
pub struct Arrivals {
    pub watcher: String,
    /// The baseline that they were read under. Under another they are dropped, and read again.
    pub baseline: crate::core::Baseline,
    pub items: Vec<(String, String)>,
}

/// One message of a peer's. Its text stays with its source.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PeerMessage {
    pub id: TaskId,
    pub address: Address,
    pub purpose: Purpose,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Wake,
    /// It is for reading only.
    Inform,
    Pause(PeerPause),
    Unknown,
}

#[derive(Clone, Debug)]
pub enum WriteResult {
    Applied,
    /// Handed over, and nobody will report back.
    Finished,
    /// Not applied, because the task's target is deleted.
    NoTarget,
    /// Not applied, because a read just before the write found this instead.
    Changed(Box<Observation>),
    /// Not applied, and it never can be.
    Refused(String),
    /// Not applied, because the runner cannot work.
    Unavailable(Outage),
    NotApplied(String),
    /// It may have been applied, or may be yet.
    Unknown(String),
}

#[derive(Clone, Debug)]
pub enum SendResult {
    Delivered { receipt: Option<String> },
    Failed { reached: Vec<String> },
}

/// What the owner can do by hand.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Order {
    Cancel(TaskId),
    /// It takes with it the earlier requests that failed in the task's last run.
    Retry(TaskId),
    /// Those of such a batch that are still wanted, oldest first. All are closed.
    RetryTogether(Vec<TaskId>),
    Pause(Scope),
    /// Lifts the scope's pause, and the narrower ones inside it.
    Resume(Scope),
    /// Lifts the scope's own pause, and no other.
    Unpause(Scope),
    Rebaseline(String),
    Decide(RunId, Decision),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Import {
    pub cursors: Vec<(String, Vec<String>)>,
    pub baselines: Vec<(String, Wall)>,
    pub launches: Vec<Wall>,
    pub item_tasks: Vec<ItemTasks>,
}

/// The state of a watcher whose items are each a task.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ItemTasks {
    pub watcher: String,
    pub since: Wall,
    /// The ids that were there at its start.
    pub history: Vec<String>,
    /// The unfinished items, as `(id, text)`.
    pub pending: Vec<(String, String)>,
}

#[derive(Clone, Debug)]
pub struct Orphan {
    pub run: RunId,
    pub task: TaskId,
    pub address: Address,
    pub runner: String,
    pub executor: Executor,
    pub model: Option<String>,
    pub resumed: Option<SessionId>,
    pub subscription: bool,
    pub attempt: u32,
    pub stamp: Wall,
    /// Of the ask that it serves, so that the same ask is not taken for a new one.
    pub digest: u64,
    pub asked_at: Option<Wall>,
    pub was_stopped: bool,
    /// How its task ended, if the reply was delivered.
    pub delivered: Option<Outcome>,
}
