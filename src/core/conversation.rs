//! Threads with a peer: somebody other than the owner, whose messages wake an agent.

use serde::{Deserialize, Serialize};

use super::{DAY, MINUTE, Millis, RunId, SessionId, TaskId};

/// A peer's id that is further ahead of our clock says nothing of when it was written, and would outrank every
/// honest one.
pub const MAX_CLOCK_LEAD: Millis = 10 * MINUTE;

/// Whose work something is. Each party has its own share of notices, and each peer of the hour's runs.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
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

/// A thread, with the way to it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Address {
    pub thread: TaskId,
    pub source: String,
    pub party: Party,
}

/// What is remembered of a thread with a peer, which has no place of its own to show anything.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Conversation {
    pub address: Address,
    /// The owner has written in it, or an agent has been woken for it. The peer alone cannot make it so.
    pub is_known: bool,
    pub session: Option<SessionId>,
    /// When the first and the last of the waiting messages arrived.
    pub arrivals: (Millis, Millis),
    pub setback: Option<Setback>,
    /// The peer's newest word on its own pause.
    pub peer_pause: Option<PeerPause>,
    pub expires_at: Millis,
}

impl Conversation {
    pub fn is_paused_by_peer(&self) -> bool {
        self.peer_pause.is_some_and(|pause| pause.is_paused)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PeerPause {
    /// The message's ULID, which puts the peer's pauses and resumptions in order.
    pub id: RunId,
    pub is_paused: bool,
}

/// Wakes that have failed in a row.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Setback {
    pub failures: u32,
    pub retry_at: Millis,
    pub cause: String,
}

/// A run's question to the owner. The decision becomes a task with the same id.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Approval {
    pub id: RunId,
    pub address: Address,
    pub text: String,
    pub lapses_at: Millis,
    pub decision: Option<Decision>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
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
    pub const LIFETIME: Millis = DAY;

    pub fn task(&self) -> TaskId {
        TaskId(self.id.to_string())
    }

    pub fn is_pending(&self, now: Millis) -> bool {
        self.decision.is_none() && self.lapses_at > now
    }
}
