//! What `worktrees` answers, and the worktree's part in what `changes` does.

use serde::{Deserialize, Serialize};

use crate::util::time::Millis;
use crate::util::timestamp::Timestamp;

/// A folder whose record is lost has only its path, its size and its state.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Worktree {
    pub thread: Option<String>,
    pub request: Option<String>,
    pub branch: Option<String>,
    pub path: String,
    pub size_bytes: u64,
    pub age_ms: Option<Millis>,
    pub last_used_at: Option<Timestamp>,
    pub state: State,
    pub detail: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    /// Its thread has an open task.
    InUse,
    Uncommitted,
    /// It has commits that would go with its folder.
    UnsavedCommits,
    /// The owner has locked or moved it with git.
    Locked,
    /// It cannot be read.
    Broken,
    /// All is committed, and some of that is not in its base.
    Unmerged,
    Clean,
    /// Its making or its removal was cut off.
    Incomplete,
    /// Only its branch is left.
    BranchOnly,
}

impl State {
    pub fn may_be_pruned(self) -> bool {
        matches!(self, Self::Unmerged | Self::Clean | Self::Incomplete | Self::BranchOnly)
    }
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Pruned {
    /// As it was before, but with the branch that is kept.
    #[serde(flatten)]
    pub worktree: Worktree,
    pub outcome: PruneOutcome,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PruneOutcome {
    Kept,
    /// The folder is gone, and the branch stays.
    BranchKept,
    Removed,
    /// `detail` says why.
    Failed,
}

/// How a worktree differs from its base, with what is not committed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Diff {
    /// `None` if `HEAD` is detached.
    pub branch: Option<String>,
    /// The commit that it is compared with.
    pub base: String,
    pub commits: u32,
    pub uncommitted: bool,
    pub files: Vec<ChangedFile>,
    pub patch: String,
    pub is_cut_short: bool,
}

/// A binary file has no counts.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ChangedFile {
    pub path: String,
    pub added: Option<u32>,
    pub removed: Option<u32>,
}
