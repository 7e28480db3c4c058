//! What a run has changed in the notes. Each write is recorded before it is sent, so that it can be shown and taken
//! back whatever crashes. `migrations/run-folder.md` describes the file.

mod block;
mod property_rows;
mod record;
#[cfg(test)]
mod tests;
mod undo;

use std::collections::HashMap;
use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

pub use self::block::BlockState;
pub use self::undo::{Left, Undo};
use crate::km::bridge::BridgeError;
use crate::limits::MAX_JOURNAL_BYTES;
use crate::util::private_file;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Change {
    pub op: Op,
    /// `None` for a new block whose id is the app's to choose, until the app has told it.
    pub block: Option<String>,
    /// `None` if it did not exist, or was deleted.
    pub before: Option<BlockState>,
    pub after: Option<BlockState>,
    /// What a delete took with it, parents first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub descendants: Vec<(String, BlockState)>,
    /// Where properties are blocks, it took those too: each field row's id, and then those of the rows under it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub property_rows: Vec<Vec<String>>,
}

impl Change {
    /// The block's text as the run left it, or as it was when the run deleted it.
    pub fn content(&self) -> &str {
        self.after.as_ref().or(self.before.as_ref()).map_or("", |state| &state.content)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Op {
    Create,
    Update,
    Move,
    Delete,
    Restore,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Stage {
    /// It may or may not have been applied, and `after` is what it was meant to give.
    Sent,
    Applied,
    /// It changed nothing.
    Void,
    /// An undo has begun to restore its blocks.
    Restoring,
    Undone,
}

#[derive(Clone, Debug)]
pub struct Record {
    id: String,
    pub stage: Stage,
    pub change: Change,
}

/// A later line replaces what an earlier one has said of the same id.
#[derive(Serialize, Deserialize)]
struct Line {
    id: String,
    stage: Stage,
    #[serde(skip_serializing_if = "Option::is_none")]
    change: Option<Change>,
}

#[derive(Debug, thiserror::Error)]
pub enum JournalError {
    #[error(transparent)]
    Bridge(#[from] BridgeError),
    #[error("the run's journal cannot be used: {0}")]
    File(#[from] io::Error),
    #[error("the run's journal is at its limit of {} MiB", MAX_JOURNAL_BYTES >> 20)]
    Full,
    #[error("what it would change is too large to keep for an undo; change a smaller part")]
    TooLarge,
    #[error("its parent {0} is deleted too; restore that first")]
    ParentDeleted(String),
    #[error("there is no block {0}; it may have been deleted")]
    NoBlock(String),
}

#[derive(Clone, Debug)]
pub struct Journal {
    path: PathBuf,
}

impl Journal {
    pub fn at(path: PathBuf) -> Self {
        Self { path }
    }

    /// The writes that may have changed something, oldest first. A line that a crash has cut short is passed over:
    /// its write was never sent.
    pub fn read(&self) -> io::Result<Vec<Record>> {
        let (mut records, mut places) = (Vec::<Record>::new(), HashMap::<String, usize>::new());
        let bytes = fs::read(&self.path)?;
        let lines = bytes.split(|&byte| byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok());
        for Line { id, stage, change } in lines {
            match (places.get(&id).copied(), change) {
                (Some(place), Some(change)) => records[place] = Record { id, stage, change },
                (Some(place), None) => records[place].stage = stage,
                (None, Some(change)) => {
                    places.insert(id.clone(), records.len());
                    records.push(Record { id, stage, change });
                }
                (None, None) => {}
            }
        }
        records.retain(|record| record.stage != Stage::Void);
        Ok(records)
    }

    /// Returns once the line is on the disk.
    async fn append(&self, id: &str, stage: Stage, change: Option<Change>) -> Result<(), JournalError> {
        let (path, line) = (self.path.clone(), Line { id: id.to_owned(), stage, change });
        let append = move || {
            // The line break comes first, so that a line which was cut short cannot spoil the next.
            let text = format!("\n{}", serde_json::to_string(&line).map_err(io::Error::from)?);
            let mut file = private_file::append(&path)?;
            if stage == Stage::Sent && file.metadata()?.len() + text.len() as u64 > MAX_JOURNAL_BYTES {
                return Err(JournalError::Full);
            }
            file.write_all(text.as_bytes())?;
            Ok(private_file::sync(&file)?)
        };
        tokio::task::spawn_blocking(append).await.map_err(io::Error::from)?
    }
}
