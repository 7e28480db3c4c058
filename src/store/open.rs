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
use super::formats::{DecodeError, FORMAT, decode_all};
use super::late_timers::with_late_timers;
use super::table::{ReadError, SharedTable};
use super::{Store, StoreError, Witness};
use crate::core::Row;
use crate::util::private_file;

/// A command may have the store for a few seconds, and a lock outlives its owner for a moment if a child
/// was being spawned when the owner dropped it.
const LOCK_PATIENCE: Duration = Duration::from_secs(8);
const LOCK_RETRY: Duration = Duration::from_millis(10);
/// A page that is not in it comes from the system's file cache, in microseconds.
const CACHE_BYTES: u64 = 1 << 20;

/// `agent-dispatch.db.SUFFIX`, beside the store's folder.
pub fn beside(dir: &Path, suffix: &str) -> PathBuf {
    let mut name = dir.as_os_str().to_owned();
    name.push(format!(".{suffix}"));
    name.into()
}

/// What checking a tree finds.
pub(super) struct Contents {
    head: Head,
    bytes: u64,
    /// All its rows, if it is in an older format.
    old_rows: Option<Vec<Row>>,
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

    /// Opens the store, or creates it, and checks it. A store of an older format is upgraded.
    pub fn open(&self) -> Result<Store, StoreError> {
        let mut store = self.open_to_read()?;
        let Some(upgraded) = store.old_rows.take() else { return Ok(store) };
        drop(store);
        if let Some(old) = self.replace(upgraded)? {
            info!("upgraded the store to format {FORMAT}; the old one is kept as {}", old.display());
        }
        self.open_to_read()
    }

    /// The same, but a store of an older format stays as it is, so that its own release can still open it.
    pub fn open_to_read(&self) -> Result<Store, StoreError> {
        let io = |cause: io::Error| StoreError::io(&self.dir, cause);
        self.finish_swap().map_err(io)?;
        if !self.dir.try_exists().map_err(io)?
            && Witness::open(&beside(&self.dir, "witness")).map_err(io)?.read() > 0
        {
            return Err(self.damaged("its folder is gone"));
        }
        let store = self.open_unchecked()?;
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
        let mut store = self.open_unchecked()?;
        store.head.sequence = sequence;
        Ok((store, aside))
    }

    pub(super) fn open_unchecked(&self) -> Result<Store, StoreError> {
        let io = |cause: io::Error| StoreError::io(&self.dir, cause);
        private_file::create_dir(&self.dir).and_then(|()| clear_interrupted_open(&self.dir)).map_err(io)?;
        let (tree, Contents { head, bytes, old_rows }) = catch_unwind(AssertUnwindSafe(|| self.open_tree()))
            .unwrap_or_else(|_| Err(self.damaged("sled panicked while reading it")))?;
        Ok(Store {
            dir: self.dir.clone(),
            table: SharedTable::new(tree),
            file: File::open(self.dir.join("db")).map_err(io)?,
            witness: Witness::open(&beside(&self.dir, "witness")).map_err(io)?,
            head,
            bytes_at_open: bytes,
            old_rows,
            lock: self.clone(),
        })
    }

    fn open_tree(&self) -> Result<(sled::Db, Contents), StoreError> {
        let config = sled::Config::new().path(&self.dir).flush_every_ms(None).cache_capacity(CACHE_BYTES);
        let tree = patiently(|| with_late_timers(|| config.open()), is_sled_lock)
            .map_err(|error| self.unreadable(error))?;
        let found = self.check(&tree)?;
        Ok((tree, found))
    }

    /// Reads every entry, and compares their digest with the head's. Packs are not opened.
    pub(super) fn check(&self, tree: &sled::Db) -> Result<Contents, StoreError> {
        let (mut stated, mut found, mut bytes) = (Some(Head::default()), Head::default(), 0);
        let mut of_other_formats: Vec<Vec<u8>> = Vec::new();
        for entry in tree.iter() {
            let (key, part) = entry.map_err(|error| self.unreadable(error))?;
            if key == entries::HEAD_KEY {
                stated = Head::from_bytes(&part);
                continue;
            }
            found.add(&key, &part);
            bytes += (key.len() + part.len()) as u64;
            match of_other_formats.last_mut().filter(|_| !entries::is_first_part(&key)) {
                _ if key.starts_with(&[FORMAT]) => {
                    entries::mark_used(tree, &key).map_err(|error| self.unreadable(error))?;
                }
                Some(value) => value.extend_from_slice(&part),
                None => of_other_formats.push(part.to_vec()),
            }
        }
        let head = stated.filter(|head| head.digest == found.digest);
        let head = head.ok_or_else(|| self.damaged("its rows do not match their digest"))?;
        let old_rows = (!of_other_formats.is_empty()).then(|| decode_all(of_other_formats)).transpose();
        Ok(Contents {
            head,
            bytes,
            old_rows: old_rows.map_err(|error| self.unreadable(ReadError::Row(error)))?,
        })
    }

    /// A full disk or a missing permission is no damage, and must not cost the store.
    pub(super) fn unreadable(&self, error: impl Into<ReadError>) -> StoreError {
        match error.into() {
            ReadError::Row(DecodeError::Newer(format)) => StoreError::Newer { dir: self.dir.clone(), format },
            ReadError::Tree(error) if is_sled_lock(&error) => StoreError::Locked(self.dir.clone()),
            ReadError::Tree(sled::Error::Io(cause))
                if cause.raw_os_error().is_some_and(|code| !is_bad_content(code)) =>
            {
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
