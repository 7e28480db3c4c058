//! Past runs, and what they used. `docs/status.md` describes the fields.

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

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RunOutcome {
    Running,
    Done,
    Error,
    Cancelled,
    Lost,
    SessionUnknown,
    Unavailable,
    Handed,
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
#[derive(Serialize, Deserialize)]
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
