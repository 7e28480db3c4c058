//! The JSON files of a run's folder.

use serde::{Deserialize, Serialize};

use crate::agents::{self, CommandLine, Ending};
use crate::core::{self, Executor, Millis, Outcome, RunId, Session, SessionId, Wall};
use crate::worktrees::Plan;

/// The version of the folder's layout. Runs outlive upgrades, so a release must read older ones.
pub const FORMAT: u32 = 1;

/// What to run, and within which limits.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RunSpec {
    pub format: u32,
    #[serde(rename = "executor")]
    pub agent: &'static agents::Kind,
    pub command: CommandLine,
    pub timeout_ms: Millis,
    pub stall_ms: Millis,
    pub origin: Origin,
    /// To be prepared before the agent starts. `command.cwd` is in it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub worktree: Option<Plan>,
}

/// Whom the run is for: enough to deliver its answer if the store is lost.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    pub source: String,
    pub task: String,
    pub watcher: String,
    pub peer: Option<String>,
    pub thread: String,
    pub attempt: u32,
    pub claimed_at: Wall,
    /// Of the request's text.
    #[serde(default)]
    pub digest: u64,
    /// The owner's latest explicit ask.
    pub asked_at: Option<Wall>,
    pub split_reply: bool,
    pub model: Option<String>,
    pub resumed: Option<SessionId>,
    pub subscription: bool,
    /// Its name. Older folders have none: their runners were named after their agents.
    pub runner: Option<String>,
    /// What was asked, without the prompt's wording and context, for the history. Older folders have none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub request: Option<String>,
}

/// The processes of a run, recorded before the agent starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Group {
    /// Also the id of the session that the group is in.
    pub supervisor: i32,
    pub id: i32,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Exit {
    pub ending: Ending,
    pub ended_at: Wall,
}

/// A task's outcome, as the file `delivered` holds it.
#[derive(Serialize, Deserialize)]
pub(super) struct Delivered {
    #[serde(with = "TaskEnding")]
    ending: core::Ending,
    at: Wall,
    text_in: Option<RunId>,
    session: Option<DeliveredSession>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "core::Ending")]
enum TaskEnding {
    Done,
    Failed(String),
    Withdrawn,
    Postponed(String),
}

#[derive(Serialize, Deserialize)]
struct DeliveredSession {
    executor: Executor,
    id: SessionId,
    model: Option<String>,
}

impl From<Outcome> for Delivered {
    fn from(Outcome { ending, at, text_in, session }: Outcome) -> Self {
        let session = session.map(|Session { executor, id, model }| DeliveredSession { executor, id, model });
        Self { ending, at, text_in, session }
    }
}

impl From<Delivered> for Outcome {
    fn from(Delivered { ending, at, text_in, session }: Delivered) -> Self {
        let session = session.map(|DeliveredSession { executor, id, model }| Session { executor, id, model });
        Self { ending, at, text_in, session }
    }
}
