//! What `changes` and `undo` answer.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::km::journal::{BlockState, Op, Record, Stage};
use crate::worktrees::wire::Diff;

pub const NO_CHANGE: &str = "No change to the notes is on record.";

#[derive(Serialize, Deserialize)]
pub struct Changes {
    /// Oldest first.
    pub changes: Vec<Change>,
    /// What else the run may have changed.
    pub caveat: Option<String>,
    pub worktree: Option<WorktreeChange>,
}

/// The run's worktree, as the run left it.
#[derive(Serialize, Deserialize)]
#[serde(tag = "op", rename = "worktree")]
pub struct WorktreeChange {
    pub run: String,
    #[serde(flatten)]
    pub diff: Diff,
}

#[derive(Serialize, Deserialize)]
pub struct Change {
    pub op: Op,
    pub block: Option<String>,
    pub before: Option<ChangedBlock>,
    pub after: Option<ChangedBlock>,
    /// What a delete took with it, in reading order.
    pub descendants: Vec<Descendant>,
    pub run: String,
    pub state: Stage,
}

#[derive(Serialize, Deserialize)]
pub struct ChangedBlock {
    pub content: String,
    pub properties: Map<String, Value>,
    pub parent: Option<String>,
    /// The sibling before it.
    pub previous: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Descendant {
    pub block: String,
    #[serde(flatten)]
    pub before: ChangedBlock,
}

#[derive(Serialize, Deserialize)]
pub struct Undone {
    /// For a person.
    pub lines: Vec<String>,
}

impl From<BlockState> for ChangedBlock {
    fn from(BlockState { content, properties, parent, previous, .. }: BlockState) -> Self {
        Self { content, properties, parent, previous }
    }
}

impl Change {
    pub(super) fn new(run: String, Record { stage, change, .. }: Record) -> Self {
        let descendant = |(block, before): (String, BlockState)| Descendant { block, before: before.into() };
        Self {
            op: change.op,
            block: change.block,
            before: change.before.map(Into::into),
            after: change.after.map(Into::into),
            descendants: change.descendants.into_iter().map(descendant).collect(),
            run,
            state: stage,
        }
    }
}
