//! What the daemon has to tell the owner, or a thread.

use super::{Party, RunId, Steady, TaskId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum NoticeKind {
    Paused,
    RunnerUnavailable,
    BudgetExhausted,
    Parked,
    Failing,
    NeedsYou,
    StoreDamaged,
    Overage,
    PeerPaused,
    Approval,
    AccountChanged,
    MayHaveAnswered,
    NoTab,
    NotAllowed,
    NoFleet,
    Stranded,
    FleetRestored,
}

/// Repeats of one topic fold into one row.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Topic {
    /// For a thread. The newest message replaces one that has not gone out yet.
    Message { thread: TaskId },
    /// For the owner. Without a thread it is the party's fixed slot for that kind.
    Notice { kind: NoticeKind, party: Party, thread: Option<TaskId> },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ThreadMessage {
    /// The key makes posting it again harmless. Without `wakes`, the owner has paused it.
    Paused { key: RunId, wakes: Option<u32> },
    /// Carries the source's receipt for the `Paused` message.
    Resumed { key: RunId, receipt: String },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OutboxItem {
    pub topic: Topic,
    pub party: Party,
    /// The source to post it through, and what to post.
    pub message: Option<(String, ThreadMessage)>,
    /// Occurrences that no attempt has covered yet.
    pub count: u32,
    /// Occurrences that the attempts so far have covered.
    pub sending: u32,
    /// False while the queue has no room for it.
    pub queued: bool,
    pub attempts: u32,
    pub created_at: Steady,
    pub next_attempt_at: Steady,
    /// The channels that have it, which a retry passes over.
    pub reached: Vec<String>,
}
