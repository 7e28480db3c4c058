//! The mailbox's part of the daemon's API. `docs/mailboxes.md` describes the fields.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::mail::{Intent, PauseNotice, Role};
use crate::util::timestamp::Timestamp;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum MailCommand {
    Send(Draft),
    Inbox,
    Read(String),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Draft {
    /// `PEER`, or `HANDLE/PEER` if two mailboxes have it.
    pub peer: String,
    /// Without a thread, `subject` opens a new thread.
    pub thread: Option<String>,
    pub subject: String,
    pub intent: Intent,
    pub text: String,
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum MailAnswer {
    Sent(Sent),
    Inbox(Inbox),
    Thread(Thread),
}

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

#[derive(Default, Serialize, Deserialize)]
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
    pub by: Role,
    pub at: Timestamp,
    pub intent: Option<Intent>,
    pub notice: Option<PauseNotice>,
    pub text: String,
    /// Whether the peer has given a receipt; null for the peer's own messages.
    pub delivered: Option<bool>,
}
