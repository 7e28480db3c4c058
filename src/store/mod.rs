//! The rows on disk, in one sled tree. sled opens a damaged file without complaint, so every commit also
//! keeps a digest of all rows, and a witness of its sequence number outside the tree.

mod archive;
mod entries;
mod formats;
mod late_timers;
mod open;
mod packs;
mod place;
mod sample_history;
mod swap;
mod table;
mod witness;

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

pub use archive::Archive;
use formats::v3;
pub use open::Lock;
pub use place::own_files;
pub use sample_history::{SampleTask, add_finished_tasks};
pub use swap::prune_set_aside;
use table::SharedTable;
use witness::Witness;

use crate::core::{Row, Rows, Scan, Write};
use crate::util::{privacy, private_file};

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("the store {} is in use by another process", .0.display())]
    Locked(PathBuf),
    #[error("the store {} was deleted or replaced while in use, so this daemon leaves; start another if none runs", .0.display())]
    Replaced(PathBuf),
    #[error("the store {} is damaged ({cause})", .dir.display())]
    Damaged { dir: PathBuf, cause: String },
    #[error("the store {} was written by a newer release (format {format}); upgrade km-agent-dispatch", .dir.display())]
    Newer { dir: PathBuf, format: u8 },
    #[error("cannot use the store {}: {cause}{}", .dir.display(), advice(.cause))]
    Io { dir: PathBuf, cause: io::Error },
}

fn advice(cause: &io::Error) -> &'static str {
    match cause.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => "; the disk is full, so free some space",
        io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem => {
            "; make its folder writable, or set statePath"
        }
        // sled's own syncs have nothing to fall back on.
        _ if private_file::is_unsupported(cause) => "; set statePath to a file on a local disk",
        _ => "",
    }
}

impl StoreError {
    fn io(dir: &Path, cause: impl Into<io::Error>) -> Self {
        Self::Io { dir: dir.to_owned(), cause: privacy::explain(cause) }
    }
}

pub struct Store {
    dir: PathBuf,
    table: SharedTable,
    /// On Linux sled's own flush stops short of the disk.
    file: File,
    witness: Witness,
    head: entries::Head,
    bytes_at_open: u64,
    /// All its rows, if it is in an older format.
    old_rows: Option<Vec<Row>>,
    lock: Lock,
}

impl Store {
    /// The hot rows, and the way to the cold ones.
    pub fn load(&self) -> Result<Rows, StoreError> {
        // Such a store takes no commit, so these stay staged, and are read as any others.
        for row in self.old_rows.iter().flatten() {
            self.table
                .0
                .lock()
                .stage(&Write::Put(row.clone()))
                .map_err(|error| self.lock.unreadable(error))?;
        }
        let hot = self.table.read(v3::hot_rows());
        let hot = hot.collect::<Result<Vec<Row>, _>>().map_err(|error| self.lock.unreadable(error))?;
        Ok(Rows::new(hot, Box::new(self.table.clone())))
    }

    pub fn have_reads_worked(&self) -> bool {
        self.table.0.lock().failure.is_none()
    }

    /// Fails if a read of the cold rows has failed, since what was decided after it may be wrong.
    pub fn confirm_reads(&self) -> Result<(), StoreError> {
        self.table.0.lock().failure.take().map_or(Ok(()), |error| Err(self.lock.unreadable(error)))
    }

    /// Applies all of `writes` or none, durably. After an error the store must not be used again.
    pub fn commit(&mut self, writes: impl IntoIterator<Item = Write>) -> Result<(), StoreError> {
        self.try_commit(writes).map_err(|cause| StoreError::io(&self.dir, cause))
    }

    /// Every committed row, checked against the digest.
    pub fn rows(&self) -> Result<Vec<Row>, StoreError> {
        if let Some(rows) = &self.old_rows {
            return Ok(rows.clone());
        }
        let tree = self.tree();
        self.lock.check(&tree)?;
        let committed = SharedTable::new(tree);
        let hot = committed.read(v3::hot_rows());
        let rows = hot.chain(committed.read(v3::plan(&Scan::All)));
        rows.collect::<Result<_, _>>().map_err(|error| self.lock.unreadable(error))
    }

    fn tree(&self) -> sled::Db {
        self.table.0.lock().tree.clone()
    }

    fn try_commit(&mut self, writes: impl IntoIterator<Item = Write>) -> io::Result<()> {
        if self.old_rows.is_some() {
            return Err(io::Error::other("it is in an older format; start the daemon, which upgrades it"));
        }
        let mut table = self.table.0.lock();
        // The machine has staged its cold rows for its own reads. Only `writes` say what is to last.
        table.take_changes();
        writes.into_iter().try_for_each(|write| table.stage(&write)).map_err(io::Error::other)?;
        let changes = table.take_changes();
        drop(table);
        self.write(changes)
    }

    fn write(&mut self, changes: packs::Changes) -> io::Result<()> {
        let (tree, mut head) = (self.tree(), entries::Head { sequence: self.head.sequence + 1, ..self.head });
        let mut batch = packs::rewrite(&tree, changes, &mut head)?;
        batch.insert(entries::HEAD_KEY, head.to_bytes());
        late_timers::with_late_timers(|| tree.apply_batch(batch).and_then(|()| tree.flush()))?;
        if cfg!(not(target_os = "macos")) {
            private_file::sync(&self.file)?;
        }
        self.head = head;
        self.witness.write(head.sequence)
    }
}

#[cfg(test)]
mod tests;
