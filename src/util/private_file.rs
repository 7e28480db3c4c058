//! Files and folders that only their owner can read, written whole or not at all.

use std::fs::{DirBuilder, File, TryLockError};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;

use rustix::io::Errno;
use tempfile::NamedTempFile;

use super::privacy;

/// Creates the folder and its missing parents with mode 0700.
pub fn create_dir(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path).map_err(privacy::explain)
}

/// Creates a folder of ours that has been deleted. If its parent is gone too, that is meant, and this fails.
pub fn create_dir_again(path: &Path) -> io::Result<()> {
    match DirBuilder::new().mode(0o700).create(path) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        other => other,
    }
}

/// Creates the folder that is to hold the file.
pub fn create_parent(file: &Path) -> io::Result<()> {
    create_dir(parent(file))
}

/// As [`create_dir`], and each new folder survives a power cut.
pub fn create_dir_durably(path: &Path) -> io::Result<()> {
    let missing: Vec<&Path> = path.ancestors().take_while(|folder| !folder.exists()).collect();
    create_dir(path)?;
    missing.into_iter().try_for_each(sync_parent)
}

/// Replaces the file atomically and durably; the new file has mode 0600.
pub fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    stage(path, bytes)?.persist(path)?;
    sync_parent(path)
}

/// As [`replace`], but fails with `AlreadyExists` if the file is there.
pub fn create(path: &Path, bytes: &[u8]) -> io::Result<()> {
    stage(path, bytes)?.persist_noclobber(path)?;
    sync_parent(path)
}

/// Opens a log, which gets mode 0600 if it is new.
pub fn append(path: &Path) -> io::Result<File> {
    File::options().append(true).create(true).mode(0o600).open(path).map_err(privacy::explain)
}

/// Makes the creation, renaming or removal of `path` survive a power cut.
pub fn sync_parent(path: &Path) -> io::Result<()> {
    sync(&File::open(parent(path)).map_err(privacy::explain)?)
}

/// Gets a file or a folder as near to the disk as its file system can.
#[expect(clippy::disallowed_methods, reason = "this is the one place")]
pub fn sync(file: &File) -> io::Result<()> {
    // On macOS the first is F_FULLFSYNC, which SMB shares lack. Some file systems lack both.
    first_supported([&|| file.sync_all(), &|| Ok(rustix::fs::fsync(file)?)])
}

/// Any other failure is final: a second sync can succeed although the data is lost.
fn first_supported(ways: [&dyn Fn() -> io::Result<()>; 2]) -> io::Result<()> {
    ways.iter().map(|way| way()).find(|result| !result.as_ref().is_err_and(is_unsupported)).unwrap_or(Ok(()))
}

/// Whether a sync failed because the file system has no such thing. Each has its own way to say so.
pub fn is_unsupported(error: &io::Error) -> bool {
    let codes = [Errno::NOTSUP, Errno::OPNOTSUPP, Errno::INVAL, Errno::NOTTY];
    Errno::from_io_error(error).is_some_and(|code| codes.contains(&code))
}

/// For input of a size that somebody else chooses.
pub fn read_at_most(from: impl Read, max_bytes: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    from.take(max_bytes as u64).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Turns "no such file" into `None`, and keeps every other error.
pub fn if_found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// Turns "somebody else holds the lock" into `false`, and keeps every other error.
pub fn acquired(attempt: Result<(), TryLockError>) -> io::Result<bool> {
    match attempt {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

fn stage(path: &Path, bytes: &[u8]) -> io::Result<NamedTempFile> {
    // Opened by us, since tempfile's own error hides the code.
    let create = |path: &Path| {
        File::options().write(true).create_new(true).mode(0o600).open(path).map_err(privacy::explain)
    };
    let mut file = tempfile::Builder::new().make_in(parent(path), create)?;
    file.write_all(bytes)?;
    sync(file.as_file())?;
    Ok(file)
}

fn parent(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[test]
    fn a_plain_sync_stands_in_only_for_a_full_one_that_is_unsupported() {
        for (full, plain, wanted) in [
            (Ok(()), Ok(()), (None, false)),
            (Err(Errno::NOTSUP), Ok(()), (None, true)),
            (Err(Errno::NOTTY), Err(Errno::INVAL), (None, true)),
            (Err(Errno::NOTSUP), Err(Errno::NOSPC), (Some(Errno::NOSPC), true)),
            (Err(Errno::IO), Ok(()), (Some(Errno::IO), false)),
        ] {
            let fell_back = Cell::new(false);
            let plain = || {
                fell_back.set(true);
                Ok(plain?)
            };
            let error = first_supported([&|| Ok(full?), &plain]).err();
            assert_eq!((error.as_ref().and_then(Errno::from_io_error), fell_back.get()), wanted);
        }
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn a_file_system_without_sync_is_no_failure() {
        sync_parent(Path::new("/proc/version")).unwrap();
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn a_write_that_macos_denies_names_the_setting() {
        let folder = tempfile::tempdir().unwrap();
        let error = privacy::denied(|| replace(&folder.path().join("file"), b"")).unwrap_err();
        assert!(error.to_string().contains(privacy::ALLOW_FOLDERS), "{error}");
    }
}
