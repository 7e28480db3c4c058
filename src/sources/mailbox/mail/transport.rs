//! All that mail needs of whatever carries it.

use std::io;
use std::sync::Arc;

/// One person's tree of files. A path is a list of names; one that is missing fails with `NotFound`.
pub trait Transport: Send + Sync {
    /// Up to `max` names, in any order.
    fn list(&self, folder: &[&str], max: usize) -> io::Result<Vec<String>>;

    fn version(&self, file: &[&str]) -> io::Result<Version>;

    /// Fails with `FileTooLarge` past `max_bytes`.
    fn read(&self, file: &[&str], max_bytes: usize) -> io::Result<Vec<u8>>;

    /// Whole or not at all, with the folders above it.
    fn write(&self, file: &[&str], bytes: &[u8]) -> io::Result<()>;

    /// Calls `changed` when an entry of one of the folders does, or one of them appears, as far as it can tell.
    fn watch(&self, folders: &[Vec<&str>], changed: Arc<dyn Fn() + Send + Sync>) -> Option<Watch>;
}

/// Differs whenever the file has changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Version(pub u64);

/// The watching ends when this is dropped.
pub type Watch = Box<dyn Send>;
