//! Opening, checking and upgrading a store, and setting a damaged one aside.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::OpenOptionsExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::sleep;
use std::time::{Duration, Instant};

use tracing::info;

use super::entries::{self, Head};
use super::formats::{DecodeError, FORMAT, Reader};
use super::{Store, StoreError, Witness};
use crate::core::Row;
use crate::util::private_file;

/// A command may have the store for a few seconds, and a lock outlives its owner for a moment if a child
/// was being spawned when the owner dropped it.
const LOCK_PATIENCE: Duration = Duration::from_secs(8);
const LOCK_RETRY: Duration = Duration::from_millis(10);
/// The machine holds every row, so the cache only serves the rows that a commit replaces.
const CACHE_BYTES: u64 = 1 << 20;

/// `agent-dispatch.db.SUFFIX`, beside the store's folder.
pub fn beside(dir: &Path, suffix: &str) -> PathBuf {
    let mut name = dir.as_os_str().to_owned();
    name.push(format!(".{suffix}"));
    name.into()
}

/// What reading a tree finds, besides its rows.
pub(super) struct Contents {
    head: Head,
    bytes: u64,
    is_old_format: bool,
}

/// The right to use one store.
#[derive(Clone)]
pub struct Lock {
    pub(super) dir: PathBuf,
    pub(super) file: Arc<File>,
}

impl Lock {
    pub fn try_take(dir: &Path) -> Result<Self, StoreError> {
        let io = |cause: io::Error| StoreError::io(dir, cause);
        dir.parent().map_or(Ok(()), private_file::create_dir).map_err(io)?;
        let file =
            OpenOptions::new().append(true).create(true).mode(0o600).open(beside(dir, "lock")).map_err(io)?;
        match file.try_lock() {
            Ok(()) => Ok(Self { dir: dir.to_owned(), file: Arc::new(file) }),
            Err(TryLockError::WouldBlock) => Err(StoreError::Locked(dir.to_owned())),
            Err(TryLockError::Error(cause)) => Err(io(cause)),
        }
    }

    /// Waits a little for a command that has the store open.
    pub fn take(dir: &Path) -> Result<Self, StoreError> {
        patiently(|| Self::try_take(dir), |error| matches!(error, StoreError::Locked(_)))
    }

    /// Opens the store, or creates it, and gives every row to `rows`. A store of an older format is upgraded.
    pub fn open(&self, rows: &mut impl Extend<Row>) -> Result<Store, StoreError> {
        let store = self.open_to_read(rows)?;
        if !store.is_old_format {
            return Ok(store);
        }
        let upgraded = store.rows()?;
        drop(store);
        if let Some(old) = self.replace(upgraded)? {
            info!("upgraded the store to format {FORMAT}; the old one is kept as {}", old.display());
        }
        self.open_to_read(&mut Vec::new())
    }

    /// The same, but a store of an older format stays as it is, so that its own release can still open it.
    pub fn open_to_read(&self, rows: &mut impl Extend<Row>) -> Result<Store, StoreError> {
        let io = |cause: io::Error| StoreError::io(&self.dir, cause);
        self.finish_swap().map_err(io)?;
        if !self.dir.try_exists().map_err(io)?
            && Witness::open(&beside(&self.dir, "witness")).map_err(io)?.read() > 0
        {
            return Err(self.damaged("its folder is gone"));
        }
        let store = self.open_unchecked(rows)?;
        match (store.head.sequence, store.witness.read()) {
            (held, seen) if held < seen => Err(self.damaged(format!("it holds {held} of {seen} commits"))),
            _ => Ok(store),
        }
    }

    /// Moves the folder away and starts an empty store. Until that has had its first commit the witness
    /// leads it, so a crash in between is found as damage again.
    pub fn start_over(&self, reason: &str) -> Result<(Store, Option<PathBuf>), StoreError> {
        let io = |cause: io::Error| StoreError::io(&self.dir, cause);
        let witness = Witness::open(&beside(&self.dir, "witness")).map_err(io)?;
        let sequence = witness.read().max(1);
        witness.write(sequence).and_then(|()| witness.sync()).map_err(io)?;
        let aside = self.set_aside(reason).map_err(io)?;
        let mut store = self.open_unchecked(&mut Vec::new())?;
        store.head.sequence = sequence;
        Ok((store, aside))
    }

    pub(super) fn open_unchecked(&self, rows: &mut impl Extend<Row>) -> Result<Store, StoreError> {
        let io = |cause: io::Error| StoreError::io(&self.dir, cause);
        private_file::create_dir(&self.dir).and_then(|()| clear_interrupted_open(&self.dir)).map_err(io)?;
        let (tree, Contents { head, bytes, is_old_format }) =
            catch_unwind(AssertUnwindSafe(|| self.load(rows)))
                .unwrap_or_else(|_| Err(self.damaged("sled panicked while reading it")))?;
        Ok(Store {
            dir: self.dir.clone(),
            tree,
            file: File::open(self.dir.join("db")).map_err(io)?,
            witness: Witness::open(&beside(&self.dir, "witness")).map_err(io)?,
            head,
            bytes_at_open: bytes,
            is_old_format,
            lock: self.clone(),
        })
    }

    fn load(&self, rows: &mut impl Extend<Row>) -> Result<(sled::Db, Contents), StoreError> {
        let config = sled::Config::new().path(&self.dir).flush_every_ms(None).cache_capacity(CACHE_BYTES);
        let tree = patiently(|| config.open(), is_sled_lock).map_err(|error| self.unreadable(error))?;
        let found = self.read(&tree, rows)?;
        Ok((tree, found))
    }

    pub(super) fn read(&self, tree: &sled::Db, rows: &mut impl Extend<Row>) -> Result<Contents, StoreError> {
        let (mut stated, mut found) = (Some(Head::default()), Head::default());
        let (mut undecodable, mut bytes) = (None, 0);
        let (mut reader, mut value) = (Reader::default(), Vec::new());
        let mut finish_row = |value: &mut Vec<u8>| {
            match reader.read(value) {
                Ok(row) => rows.extend(row),
                Err(error) if !value.is_empty() => undecodable = Some(error),
                Err(_) => {}
            }
            value.clear();
        };
        for entry in tree.iter() {
            let (key, part) = entry.map_err(|error| self.unreadable(error))?;
            if key == entries::HEAD_KEY {
                stated = Head::from_bytes(&part);
                continue;
            }
            found.add(&key, &part);
            bytes += (key.len() + part.len()) as u64;
            if entries::is_first_part(&key) {
                finish_row(&mut value);
            }
            value.extend_from_slice(&part);
        }
        finish_row(&mut value);

        match (
            stated.filter(|head| head.digest == found.digest),
            undecodable.map_or_else(|| reader.upgraded(), Err),
        ) {
            (None, _) => Err(self.damaged("its rows do not match their digest")),
            (_, Err(DecodeError::Newer(format))) => Err(StoreError::Newer { dir: self.dir.clone(), format }),
            (_, Err(DecodeError::Malformed)) => Err(self.damaged("a row cannot be decoded")),
            (Some(head), Ok(upgraded)) => {
                let is_old_format = !upgraded.is_empty();
                rows.extend(upgraded);
                Ok(Contents { head, bytes, is_old_format })
            }
        }
    }

    /// A full disk or a missing permission is no damage, and must not cost the store.
    fn unreadable(&self, error: sled::Error) -> StoreError {
        match error {
            _ if is_sled_lock(&error) => StoreError::Locked(self.dir.clone()),
            sled::Error::Io(cause) if cause.raw_os_error().is_some_and(|code| !is_bad_content(code)) => {
                StoreError::io(&self.dir, cause)
            }
            error => self.damaged(error.to_string()),
        }
    }

    fn damaged(&self, cause: impl Into<String>) -> StoreError {
        StoreError::Damaged { dir: self.dir.clone(), cause: cause.into() }
    }
}

/// What a wrong offset or a missing file inside the folder causes.
fn is_bad_content(code: i32) -> bool {
    matches!(io::Error::from_raw_os_error(code).kind(), ErrorKind::InvalidInput | ErrorKind::NotFound)
}

fn is_sled_lock(error: &sled::Error) -> bool {
    matches!(error, sled::Error::Io(cause) if cause.to_string().starts_with("could not acquire lock"))
}

fn patiently<T, E>(attempt: impl Fn() -> Result<T, E>, is_locked: impl Fn(&E) -> bool) -> Result<T, E> {
    let began = Instant::now();
    loop {
        match attempt() {
            Err(error) if is_locked(&error) && began.elapsed() < LOCK_PATIENCE => sleep(LOCK_RETRY),
            outcome => return outcome,
        }
    }
}

/// sled takes a half-written snapshot or `conf` for a whole one, and then never opens again.
fn clear_interrupted_open(dir: &Path) -> io::Result<()> {
    let has_data = dir.join("db").exists();
    for entry in fs::read_dir(dir)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if name.starts_with("snap.") && name.ends_with(".generating") || name == "conf" && !has_data {
            fs::remove_file(entry.path())?;
        }
    }
    Ok(())
}
