//! The rows on disk, in one sled tree. sled opens a damaged file without complaint, so every commit also
//! keeps a digest of all rows, and a witness of its sequence number outside the tree.

mod archive;
mod entries;
mod formats;
mod open;
mod place;
mod sample_history;
mod swap;
mod witness;

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

pub use archive::Archive;
pub use open::Lock;
pub use sample_history::{SampleTask, add_finished_tasks};
pub use swap::prune_set_aside;
use witness::Witness;

use crate::core::{Row, Write};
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
    tree: sled::Db,
    /// On Linux sled's own flush stops short of the disk.
    file: File,
    witness: Witness,
    head: entries::Head,
    bytes_at_open: u64,
    is_old_format: bool,
    lock: Lock,
}

impl Store {
    /// Applies all of `writes` or none, durably. After an error the store must not be used again.
    pub fn commit(&mut self, writes: impl IntoIterator<Item = Write>) -> Result<(), StoreError> {
        self.try_commit(writes).map_err(|cause| StoreError::io(&self.dir, cause))
    }

    /// Every committed row, checked against the digest.
    pub fn rows(&self) -> Result<Vec<Row>, StoreError> {
        let mut rows = Vec::new();
        self.lock.read(&self.tree, &mut rows)?;
        Ok(rows)
    }

    fn try_commit(&mut self, writes: impl IntoIterator<Item = Write>) -> io::Result<()> {
        if self.is_old_format {
            return Err(io::Error::other("it is in an older format; start the daemon, which upgrades it"));
        }
        let latest: BTreeMap<Vec<u8>, Option<Vec<u8>>> =
            writes.into_iter().map(|write| entries::encode(&write)).collect::<io::Result<_>>()?;
        let mut batch = sled::Batch::default();
        let mut head = entries::Head { sequence: self.head.sequence + 1, ..self.head };
        for (key, value) in &latest {
            for old in self.tree.scan_prefix(key) {
                let (key, value) = old?;
                head.remove(&key, &value);
                batch.remove(key);
            }
            for (key, part) in value.iter().flat_map(|value| entries::parts(key, value)) {
                head.add(&key, part);
                batch.insert(key, part);
            }
        }
        batch.insert(entries::HEAD_KEY, head.to_bytes());
        self.tree.apply_batch(batch)?;
        self.tree.flush()?;
        if cfg!(not(target_os = "macos")) {
            private_file::sync(&self.file)?;
        }
        self.head = head;
        self.witness.write(head.sequence)
    }
}

#[cfg(test)]
mod tests;
