//! The daemon at a glance. `docs/status.md` describes the fields.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize};

use super::{Approval, Cooldown, Pause, Schedule};
use crate::util::time::Millis;
use crate::util::timestamp::Timestamp;

#[derive(Serialize, Deserialize)]
pub struct Status {
    pub daemon: Process,
    pub config: ConfigStatus,
    pub watchers: Vec<Watcher>,
    pub tab: Option<Tab>,
    pub push: Option<Push>,
    pub sweeps: Vec<Sweep>,
    /// The next to come first.
    #[serde(default)]
    pub schedules: Vec<Schedule>,
    #[serde(flatten)]
    pub work: Work,
}

#[derive(Serialize, Deserialize)]
pub struct Process {
    pub running: bool,
    pub pid: Option<u32>,
    pub since: Option<Timestamp>,
    pub version: String,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ConfigStatus {
    pub path: String,
    pub profile: String,
    pub error: Option<String>,
    pub restart_for: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Watcher {
    pub name: String,
    pub kind: String,
}

#[derive(Serialize, Deserialize)]
pub struct Tab {
    pub connected: bool,
    pub reason: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Push {
    pub on: bool,
    pub reason: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Sweep {
    pub source: String,
    pub at: Timestamp,
    pub outcome: SweepOutcome,
    pub reason: Option<String>,
    pub problems: BTreeMap<String, String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SweepOutcome {
    Ok,
    Halted,
    Failed,
}

/// The part of the status that comes from the rows.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Work {
    pub workspace: Option<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub accounts: BTreeMap<String, String>,
    pub kill_switch: KillSwitch,
    pub running: Vec<Running>,
    pub waiting: Vec<Waiting>,
    pub waiting_count: usize,
    pub held_count: usize,
    pub budgets: Budgets,
    pub cooldowns: Vec<Cooldown>,
    pub pauses: Vec<LinkedPause>,
    pub paused_by_peers: Vec<String>,
    pub approvals: Vec<Approval>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fleet: Option<Fleet>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Fleet {
    /// This machine's.
    pub name: String,
    pub connected: bool,
    pub reason: Option<String>,
    pub restored_at: Option<Timestamp>,
    pub machines: Vec<FleetMachine>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FleetMachine {
    pub name: String,
    pub online: bool,
    pub last_heard: Timestamp,
    pub runs: usize,
    pub watchers: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct KillSwitch {
    pub on: bool,
    pub reason: Option<String>,
    pub file: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Running {
    pub id: String,
    pub watcher: String,
    pub run: String,
    pub runner: String,
    pub state: String,
    pub activity: Option<String>,
    pub started_at: Timestamp,
    pub elapsed_ms: Millis,
    pub thread: String,
    pub link: Option<String>,
    pub request: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Waiting {
    #[serde(flatten)]
    pub why: Explanation,
    pub thread: Option<String>,
    pub link: Option<String>,
    pub request: Option<String>,
}

/// Why something waits, or why it is no open task.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    pub id: String,
    pub watcher: Option<String>,
    /// Left out unless the source numbers its gates, and null for a gate that is not the source's own.
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "even_if_null")]
    pub number: Option<Option<usize>>,
    pub gate: String,
    pub clears_at: Option<Timestamp>,
    pub reason: String,
}

fn even_if_null<'de, D: Deserializer<'de>>(field: D) -> Result<Option<Option<usize>>, D::Error> {
    Option::deserialize(field).map(Some)
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Budgets {
    pub runs_per_hour: Budget<u64>,
    pub max_concurrent: Budget<u64>,
    pub cost_per_day_usd: Budget<f64>,
}

#[derive(Serialize, Deserialize)]
pub struct Budget<T> {
    pub used: T,
    pub limit: Option<T>,
}

#[derive(Serialize, Deserialize)]
pub struct LinkedPause {
    #[serde(flatten)]
    pub pause: Pause,
    pub link: Option<String>,
}
