//! What has been sent of one reply. The app keeps no sign of who changed a block, so this tells an edit from our text.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::km::markdown::Todo;
use crate::run::spool::{Entry, RunFolder};
use crate::util::private_file::{self, if_found};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct History {
    /// Noted before a write, since one whose outcome is unknown may be there, or may yet arrive.
    sent: BTreeSet<u64>,
    /// By block id, the last text that the block is known to have had. Noted after the write.
    shown: BTreeMap<String, u64>,
}

impl History {
    /// `None` if nothing has been noted.
    pub fn load(folder: &RunFolder) -> io::Result<Option<Self>> {
        let bytes = if_found(fs::read(folder.entry(Entry::Sent)))?;
        Ok(bytes.map(|bytes| serde_json::from_slice(&bytes)).transpose()?)
    }

    pub fn save(&self, folder: &RunFolder) -> io::Result<()> {
        private_file::replace(&folder.entry(Entry::Sent), &serde_json::to_vec(self)?)
    }

    /// The id counts only for a to-do.
    pub fn note_sent(&mut self, id: &str, text: &str, todo: Option<Todo>) {
        self.sent.insert(fingerprint(id, text, todo));
    }

    pub fn was_sent(&self, id: &str, text: &str, todo: Option<Todo>) -> bool {
        self.sent.contains(&fingerprint(id, text, todo))
    }

    pub fn note_shown(&mut self, id: &str, text: &str) {
        self.shown.insert(id.to_owned(), hash(text));
    }

    /// Before a write that changes the block, since an edit may then start from either text.
    pub fn forget_shown(&mut self, id: &str) {
        self.shown.remove(id);
    }

    /// The [`hash`] of our last text in the block.
    pub fn shown_in(&self, id: &str) -> Option<u64> {
        self.shown.get(id).copied()
    }
}

pub fn hash(text: &str) -> u64 {
    xxh3_64(text.as_bytes())
}

/// The app moves texts from block to block, but never a to-do. With its id, a ticked one cannot pass for another
/// that we sent as done.
fn fingerprint(id: &str, text: &str, todo: Option<Todo>) -> u64 {
    todo.map_or(hash(text), |todo| {
        xxh3_64_with_seed(text.as_bytes(), hash(id) ^ u64::from(todo == Todo::Done))
    })
}
