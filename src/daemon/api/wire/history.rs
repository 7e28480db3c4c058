//! Past runs, and what they used. `docs/status.md` describes the fields.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::util::time::Millis;
use crate::util::timestamp::Timestamp;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Run {
    pub id: String,
    pub task: String,
    pub thread: String,
    pub watcher: String,
    pub runner: String,
    pub executor: Option<String>,
    pub model: Option<String>,
    pub attempt: u32,
    pub outcome: RunOutcome,
    pub error: Option<String>,
    /// A daemon of an older release does not send it.
    #[serde(default)]
    pub denied: Vec<Denial>,
    pub started_at: Timestamp,
    pub ended_at: Option<Timestamp>,
    pub duration_ms: Option<Millis>,
    pub session: Option<String>,
    pub input_tokens: u64,
    pub cached_input_tokens: u64,
    pub output_tokens: u64,
    pub cost_usd: Option<f64>,
    pub cost_kind: CostKind,
    pub overage: bool,
    pub includes_earlier_runs: bool,
    pub link: Option<String>,
    pub request: Option<String>,
    /// The earlier tasks that it answered too.
    #[serde(default)]
    pub batched: Vec<String>,
    #[serde(default)]
    pub undelivered: Option<Undelivered>,
}

impl Run {
    pub fn shown_outcome(&self) -> RunOutcome {
        self.outcome.with_delivery(self.undelivered)
    }
}

/// Why a finished run's reply is not where it was asked for.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Undelivered {
    /// It has yet to be written.
    Pending,
    /// Its request is deleted, and it is kept until that is restored.
    Parked,
    Discarded,
    /// Its request was deleted before there was any text.
    Deleted,
}

/// A tool that the run was not allowed to use, and the runner's key that would allow it.
#[derive(Serialize, Deserialize)]
pub struct Denial {
    pub tool: String,
    pub key: String,
}

#[derive(Serialize, Deserialize)]
pub struct RunWithFolder {
    #[serde(flatten)]
    pub run: Run,
    pub folder: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum RunOutcome {
    Running,
    Done,
    #[value(alias = "failed")]
    Error,
    Cancelled,
    Lost,
    SessionUnknown,
    Unavailable,
    Handed,
    // Never a run's own `outcome`, which users' programs know; see `with_delivery`.
    Undelivered,
}

impl RunOutcome {
    /// As people read it and filter by it: a run is not done until its reply is written. A failure stays a failure.
    pub fn with_delivery(self, undelivered: Option<Undelivered>) -> Self {
        match (self, undelivered) {
            (Self::Done, Some(_)) | (Self::Cancelled, Some(Undelivered::Parked | Undelivered::Deleted)) => {
                Self::Undelivered
            }
            _ => self,
        }
    }
}

/// One page of what has finished, newest first.
#[derive(Serialize, Deserialize)]
pub struct History {
    /// Of all pages.
    pub total: usize,
    pub entries: Vec<HistoryEntry>,
    /// Every watcher that has a run on record, whatever the filter.
    pub watchers: BTreeSet<String>,
}

/// A finished run, or a request that was cancelled or failed without one.
#[derive(Serialize, Deserialize)]
pub struct HistoryEntry {
    pub task: String,
    pub thread: String,
    pub watcher: String,
    /// When it ended.
    pub at: Timestamp,
    pub outcome: RunOutcome,
    pub error: Option<String>,
    /// Its first line.
    pub request: Option<String>,
    pub link: Option<String>,
    pub run: Option<Run>,
    /// The starts of the earlier requests that shared the run.
    pub batched: Vec<String>,
    /// Where a search has matched, if that is not in `request`.
    pub excerpt: Option<String>,
    pub retry: Option<RetryOffer>,
}

#[derive(Serialize, Deserialize)]
pub struct RetryOffer {
    /// For [`GuardedOrder::Retry`](super::GuardedOrder::Retry).
    pub version: String,
    /// How many would run again, together.
    pub requests: usize,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum CostKind {
    Billed,
    /// What the API would have charged for a run that a subscription covered.
    Notional,
    Unknown,
}

/// The sums of one day's, watcher's or runner's finished runs.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct UsageGroup {
    pub key: String,
    pub runs: usize,
    pub input_tokens: u64,
    pub cached_input_tokens: u64,
    pub output_tokens: u64,
    pub cost_usd: Option<f64>,
    pub billed_usd: f64,
    pub notional_usd: f64,
    pub runs_with_unknown_cost: usize,
}
