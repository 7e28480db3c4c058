//! The keys and values in etcd. The values are stored as JSON, which `migrations/fleet-1.golden` holds still.
//!
//! They carry ids, names from the config, hashes and times, and never a note's text.

use serde::{Deserialize, Serialize};

use crate::core::{DAY, HOUR, Millis, RunId, Scope, TaskId, Wall};
use crate::limits::RETENTION;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum FleetKey {
    Epoch,
    /// Exists while the machine of this name keeps its lease alive.
    Online(String),
    Member(String),
    /// The machine that has the watcher of this name to itself.
    Owner(String),
    Pause(Scope),
    /// One of the hour's runs. There are `runsPerHour` such keys to take, and each expires after an hour.
    Charge(u32),
    Run(RunId),
    Claim(TaskId),
    Thread(TaskId),
    Wakes(TaskId),
}

impl FleetKey {
    /// Every machine has a copy of these. The others are many, and are read for the tasks that need them.
    pub fn is_replicated(&self) -> bool {
        !matches!(self, Self::Claim(_) | Self::Thread(_) | Self::Wakes(_))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(untagged)]
pub enum FleetValue {
    Epoch(Epoch),
    Online(Online),
    Member(Member),
    Owner(Owner),
    Pause(SharedPause),
    Charge(Charge),
    Run(Reservation),
    Claim(Box<Claim>),
    Thread(SharedThread),
    Wakes(SharedWakes),
    /// Somebody else's, or a later release's.
    Unreadable,
}

impl FleetValue {
    /// How long etcd keeps it, by its own clock, so that no machine's wrong clock can end a claim or refill a budget.
    pub fn lifetime(&self) -> Option<Millis> {
        match self {
            Self::Charge(_) => Some(HOUR),
            Self::Claim(claim) if claim.served.as_ref().is_some_and(|served| served.ended_at.is_none()) => {
                None
            }
            Self::Claim(_) | Self::Thread(_) | Self::Wakes(_) => Some(RETENTION),
            _ => None,
        }
    }
}

/// Stands for one unbroken history of the fleet's keys.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Epoch {
    pub id: RunId,
    /// When a machine found that etcd had been restored or emptied. Claims from before then may be missing.
    pub restored_at: Option<Wall>,
    /// That machine, which tells the owner.
    pub found_by: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Online {
    pub host: String,
    /// Tells a daemon's own earlier key, after a restart, from that of another machine with its name.
    pub token: String,
}

/// What a machine last said of itself.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Member {
    pub heard_at: Wall,
    /// The watchers whose tasks it could run, given a slot.
    pub watchers: Vec<String>,
    /// What its runs have cost on the UTC day of `heard_at`, in millionths of a dollar.
    pub cost: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Owner {
    pub machine: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SharedPause {
    pub machine: String,
    pub since: Wall,
    pub after_wakes: Option<u32>,
    /// Of a thread.
    pub source: Option<String>,
    pub watcher: Option<String>,
    pub peer: Option<String>,
    /// The id of its note.
    pub receipt: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Charge {
    pub run: RunId,
    pub at: Wall,
}

/// What a run has taken. It lasts from the claim to the task's final status.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Reservation {
    pub machine: String,
    pub task: TaskId,
    pub thread: TaskId,
    pub claims: Vec<TaskId>,
    pub charge: u32,
    pub woke_thread: bool,
    pub stage: Stage,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Stage {
    /// The run has provably not started.
    Reserved,
    /// Set before the run starts.
    Started,
    /// The run broke off, and its tasks wait for another attempt on the same machine.
    Ended,
}

/// Who may write to a task, and which of its asks has had a run.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Claim {
    /// The one that may write to the task.
    pub machine: String,
    /// Its statuses begin at this stamp. It rises from machine to machine, so a late write shows as one.
    pub stamp: Wall,
    /// The machine only shows why the task waits, and any other may run it.
    pub is_waiting: bool,
    /// The run that is about to start.
    pub reserved: Option<RunId>,
    /// The last run that was reserved and never started.
    pub given_back: Option<RunId>,
    /// The latest ask that has had a run, or has been ended without one.
    pub served: Option<Served>,
    /// The one before, which stands again if the latest run does no work.
    pub earlier: Option<Served>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Served {
    pub machine: String,
    pub run: Option<RunId>,
    pub stamp: Wall,
    pub asked_at: Option<Wall>,
    /// Of the request's text. In hex, since many readers of JSON round a number this large.
    pub digest: String,
    pub ended_at: Option<Wall>,
    /// The machine that has told the owner of this one's silence.
    pub announced_by: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SharedThread {
    /// The run that has the thread.
    pub run: Option<RunId>,
    /// That run's machine.
    pub machine: String,
    /// The machine of its last run, which has its session and its worktree.
    pub home: Option<String>,
}

/// A thread's runs in one UTC day.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SharedWakes {
    /// Since the Unix epoch.
    pub day: i64,
    pub count: u32,
}

pub fn day_of(time: Wall) -> i64 {
    time.0.div_euclid(DAY)
}
