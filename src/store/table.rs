//! Rows by key and by scan: what is committed, with the machine's later writes laid over it.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::{fmt, io};

use super::formats::v3::{self, Entry, Plan};
use super::formats::{DecodeError, decode_row};
use super::packs::{Changes, Pack};
use crate::core::{ColdRows, Key, Row, Scan, Write};
use crate::util::mutex::Mutex;

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error(transparent)]
    Tree(#[from] sled::Error),
    #[error("a row cannot be decoded")]
    Row(DecodeError),
}

impl From<io::Error> for ReadError {
    fn from(cause: io::Error) -> Self {
        Self::Tree(cause.into())
    }
}

type Result<T> = std::result::Result<T, ReadError>;

pub struct Table {
    pub tree: sled::Db,
    uncommitted: Changes,
    /// The pack that was read last, and the least key known to belong to it. Reads come in runs of neighbours.
    recent: Option<(Vec<u8>, Pack)>,
    /// A read of the machine's that has failed.
    pub failure: Option<ReadError>,
    #[cfg(test)]
    pub packs_read: usize,
}

impl Table {
    /// Reads show the write from now on.
    pub fn stage(&mut self, write: &Write) -> Result<()> {
        let key = write.key();
        let cold_key = v3::cold_key(&key);
        if let Some(cold_key) = &cold_key
            && let Some(before) = self.row_at(cold_key)?
        {
            let stale = v3::index_keys(&before, cold_key).chain([cold_key.clone()]);
            self.uncommitted.extend(stale.map(|key| (key, None)));
        }
        // A task is hot while it is open.
        if cold_key.is_none() || matches!(key, Key::Task(_)) {
            self.uncommitted.insert(v3::hot_key(&key)?, None);
        }
        if let Write::Put(row) = write {
            self.uncommitted.extend(v3::entries_of(row)?.into_iter().map(|(key, value)| (key, Some(value))));
        }
        Ok(())
    }

    /// What has been staged, for a caller that is about to change the tree.
    pub fn take_changes(&mut self) -> Changes {
        self.recent = None;
        std::mem::take(&mut self.uncommitted)
    }

    /// For a tree with the same rows.
    pub fn move_to(&mut self, tree: sled::Db) {
        (self.tree, self.recent) = (tree, None);
    }

    fn row(&mut self, key: &Key) -> Result<Option<Row>> {
        v3::cold_key(key).map_or(Ok(None), |key| self.row_at(&key))
    }

    fn row_at(&mut self, key: &[u8]) -> Result<Option<Row>> {
        self.value(key)?.map(decode_row).transpose().map_err(ReadError::Row)
    }

    fn value(&mut self, key: &[u8]) -> Result<Option<&[u8]>> {
        if self.uncommitted.contains_key(key) {
            return Ok(self.uncommitted[key].as_deref());
        }
        Ok(self.pack(key)?.entries().find(|(other, _)| *other == key).map(|(_, value)| value))
    }

    fn pack(&mut self, key: &[u8]) -> Result<&Pack> {
        let recent = match self.recent.take().filter(|(least, pack)| **least <= *key && *key <= *pack.bound) {
            Some(recent) => recent,
            None => {
                #[cfg(test)]
                (self.packs_read += 1);
                let pack = Pack::find(&self.tree, key)?;
                let least = pack.entries().next().map_or(key, |(first, _)| first.min(key)).to_vec();
                (least, pack)
            }
        };
        Ok(&self.recent.insert(recent).1)
    }

    /// The entries at the start of `keys`, as far as one pack goes. Takes them out of the range.
    fn next_entries(&mut self, keys: &mut Range<Vec<u8>>) -> Result<Vec<Entry>> {
        let pack = self.pack(&keys.start)?;
        let end = if pack.is_last() { keys.end.clone() } else { pack.next_key().min(keys.end.clone()) };
        let here = std::mem::replace(&mut keys.start, end.clone())..end;
        let stored = pack.entries().filter(|(key, _)| *here.start <= **key && **key < *here.end);
        let mut entries =
            BTreeMap::from_iter(stored.map(|(key, value)| (key.to_vec(), Some(value.to_vec()))));
        entries.extend(self.uncommitted.range(here).map(|(key, value)| (key.clone(), value.clone())));
        Ok(entries.into_iter().filter_map(|(key, value)| Some((key, value?))).collect())
    }
}

/// The store and the machine each hold one. The tree stays open until both have let go.
#[derive(Clone)]
pub struct SharedTable(pub Arc<Mutex<Table>>);

impl SharedTable {
    pub fn new(tree: sled::Db) -> Self {
        Self(Arc::new(Mutex::new(Table {
            tree,
            uncommitted: Changes::new(),
            recent: None,
            failure: None,
            #[cfg(test)]
            packs_read: 0,
        })))
    }

    pub fn read(&self, Plan { mut keys, index_bytes }: Plan) -> impl Iterator<Item = Result<Row>> {
        let mut entries = Vec::<Entry>::new().into_iter();
        let mut next = move || loop {
            match (entries.next(), index_bytes) {
                (Some((_, value)), None) => return decode_row(&value).map(Some).map_err(ReadError::Row),
                (Some((key, _)), Some(index_bytes)) => {
                    let row = self.0.lock().row_at(key.get(index_bytes..).unwrap_or_default())?;
                    return row.map(Some).ok_or(ReadError::Row(DecodeError::Malformed));
                }
                (None, _) if keys.is_empty() => return Ok(None),
                (None, _) => entries = self.0.lock().next_entries(&mut keys)?.into_iter(),
            }
        };
        std::iter::from_fn(move || next().transpose())
    }

    fn or_note_failure<T>(&self, read: Result<T>) -> Option<T> {
        read.map_err(|error| self.0.lock().failure = Some(error)).ok()
    }

    fn with<T>(&self, read: impl FnOnce(&mut Table) -> Result<T>) -> Option<T> {
        let read = read(&mut self.0.lock());
        self.or_note_failure(read)
    }
}

impl ColdRows for SharedTable {
    fn get(&self, key: &Key) -> Option<Row> {
        self.with(|table| table.row(key))?
    }

    fn contains(&self, key: &Key) -> bool {
        v3::cold_key(key).and_then(|key| self.with(|table| Ok(table.value(&key)?.is_some()))) == Some(true)
    }

    fn scan(&self, scan: &Scan) -> Box<dyn Iterator<Item = Row> + '_> {
        Box::new(self.read(v3::plan(scan)).map_while(|row| self.or_note_failure(row)))
    }

    fn apply(&mut self, write: Write) {
        self.with(|table| table.stage(&write));
    }
}

impl fmt::Debug for SharedTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the store")
    }
}
