//! Telling a file that we hold from another that has taken its name.

use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// Unique only while the file is open: after that, a new file can get the same id.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FileId {
    device: u64,
    inode: u64,
}

impl FileId {
    pub fn of(file: &File) -> io::Result<Self> {
        file.metadata().map(Self::from)
    }

    pub fn at(path: &Path) -> io::Result<Self> {
        fs::metadata(path).map(Self::from)
    }

    pub fn is_at(self, path: &Path) -> bool {
        Self::at(path).is_ok_and(|id| id == self)
    }
}

impl From<Metadata> for FileId {
    fn from(file: Metadata) -> Self {
        Self { device: file.dev(), inode: file.ino() }
    }
}
