//! The schedules' part of the daemon's API. `docs/schedules.md` describes the fields.

use serde::{Deserialize, Serialize};

use crate::util::timestamp::Timestamp;

/// One of the config's, or a reminder.
#[derive(Serialize, Deserialize)]
pub struct Schedule {
    /// The watcher's, or the id of a reminder's note.
    pub name: String,
    pub watcher: String,
    pub cron: Option<String>,
    pub timezone: String,
    /// When it comes, in words.
    pub description: String,
    pub next: Vec<Timestamp>,
    pub last: Option<LastTime>,
    /// Why a time that has come has no task yet.
    pub waiting: Option<String>,
    /// A reminder's.
    pub prompt: Option<String>,
    /// To a reminder's note.
    pub link: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct LastTime {
    pub at: Timestamp,
    pub outcome: String,
    pub task: Option<String>,
}
