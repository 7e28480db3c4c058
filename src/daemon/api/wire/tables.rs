//! The store's rows, as `inspect` shows them.

use serde::{Deserialize, Serialize};

use crate::util::timestamp::Timestamp;

/// A table that was not asked for is left out.
#[derive(Serialize, Deserialize)]
pub struct Tables {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tasks: Option<Vec<Task>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cursors: Option<Vec<Cursor>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub baselines: Option<Vec<Baseline>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub budgets: Option<Vec<Charge>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub held: Option<Vec<Task>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outbox: Option<Vec<OutboxItem>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pauses: Option<Vec<Pause>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cooldowns: Option<Vec<Cooldown>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approvals: Option<Vec<Approval>>,
}

impl Tables {
    pub const NAMES: [&str; 9] =
        ["tasks", "cursors", "baselines", "budgets", "held", "outbox", "pauses", "cooldowns", "approvals"];
}

#[derive(Serialize, Deserialize)]
pub struct Task {
    pub id: String,
    pub watcher: String,
    pub state: String,
    pub since: Timestamp,
    pub attempts: u32,
    pub outcome: Option<String>,
    pub error: Option<String>,
    pub run: Option<String>,
    pub thread: String,
}

#[derive(Serialize, Deserialize)]
pub struct Cursor {
    pub watcher: String,
    pub id: String,
}

#[derive(Serialize, Deserialize)]
pub struct Baseline {
    pub watcher: String,
    pub since: Timestamp,
}

/// Runs that count against the hour's budget, or a thread's.
#[derive(Serialize, Deserialize)]
pub struct Charge {
    pub kind: String,
    pub id: String,
    pub runs: RunCount,
    pub until: Timestamp,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RunCount {
    /// The whole budget, whatever its size.
    All,
    #[serde(untagged)]
    Exactly(u32),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct OutboxItem {
    pub kind: String,
    pub watcher: String,
    pub peer: Option<String>,
    pub thread: Option<String>,
    pub count: u32,
    pub queued: bool,
    pub attempts: u32,
    pub next_attempt: Timestamp,
}

#[derive(Serialize, Deserialize)]
pub struct Pause {
    pub scope: String,
    pub id: Option<String>,
    pub by: PausedBy,
    pub since: Timestamp,
}

#[derive(PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PausedBy {
    Owner,
    WakeBudget,
}

#[derive(Serialize, Deserialize)]
pub struct Cooldown {
    pub runner: String,
    /// The one model that rests, if the runner's others do not.
    pub model: Option<String>,
    pub until: Timestamp,
    pub cause: String,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Approval {
    pub id: String,
    pub watcher: String,
    pub peer: Option<String>,
    pub thread: String,
    pub state: String,
    pub asked_at: Timestamp,
    pub lapses_at: Timestamp,
    pub request: String,
    /// For a tool call, the task whose run waits.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub task: Option<String>,
}
