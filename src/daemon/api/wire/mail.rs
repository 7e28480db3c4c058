//! The answers to the owner's own use of a mailbox. `docs/mailboxes.md` describes the fields.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::sources::mailbox::mail::Intent;
use crate::util::timestamp::Timestamp;

#[derive(Serialize, Deserialize)]
pub struct WithProblems<T> {
    #[serde(flatten)]
    pub answer: T,
    /// Why some mail could not be fetched first.
    pub problems: BTreeSet<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Sent {
    pub thread: String,
    pub message: String,
}

#[derive(Serialize, Deserialize)]
pub struct Inbox {
    pub threads: Vec<Thread>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Thread {
    pub thread: String,
    pub watcher: String,
    pub peer: String,
    pub subject: Option<String>,
    pub count: usize,
    pub last_at: Option<Timestamp>,
    pub last_from: Option<String>,
    /// Left out of the inbox.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub messages: Option<Vec<ThreadMessage>>,
    pub approvals: Vec<String>,
    pub unanswered: usize,
    pub peer_paused: bool,
    pub paused: bool,
}

#[derive(Serialize, Deserialize)]
pub struct ThreadMessage {
    pub id: String,
    pub from: String,
    pub by: String,
    pub at: Timestamp,
    pub intent: Option<Intent>,
    pub notice: Option<String>,
    pub text: String,
    /// Whether the peer has given a receipt; null for the peer's own messages.
    pub delivered: Option<bool>,
}
