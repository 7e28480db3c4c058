//! Threads with a peer: somebody other than the owner, whose messages wake an agent.

use super::{RunId, SessionId, Steady, TaskId};

/// Whose work something is. Each party has its own share of notices, and each peer of the hour's runs.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Party {
    /// Empty for the daemon itself.
    pub watcher: String,
    pub peer: Option<String>,
}

impl Party {
    pub fn watcher(name: &str) -> Self {
        Self { watcher: name.to_owned(), peer: None }
    }
}

/// A thread, with the source and the party that it belongs to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    pub thread: TaskId,
    pub source: String,
    pub party: Party,
}

/// What is remembered of a thread with a peer, which has no block to show its status.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Conversation {
    pub address: Address,
    /// The owner has written in it, or an agent has been woken for it. The peer alone cannot make it so.
    pub is_known: bool,
    pub session: Option<SessionId>,
    /// When the first and the last of the waiting messages arrived.
    pub arrivals: (Steady, Steady),
    pub backoff: Option<Backoff>,
    /// The peer's latest report of its own pause.
    pub peer_pause: Option<PeerPause>,
    pub expires_at: Steady,
}

impl Conversation {
    pub fn is_paused_by_peer(&self) -> bool {
        self.peer_pause.is_some_and(|pause| pause.is_paused)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PeerPause {
    /// The message's ULID, which puts the peer's pauses and resumptions in order.
    pub id: RunId,
    pub is_paused: bool,
}

/// Runs that have failed in a row, and when to try again.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Backoff {
    pub failures: u32,
    pub retry_at: Steady,
    pub cause: String,
}
