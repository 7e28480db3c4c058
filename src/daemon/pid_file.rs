//! One daemon for each instance. The TypeScript daemon knows only the pid in the file, so both that and a lock are used.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use rustix::process::{Pid, test_kill_process};

use super::clock;
use crate::limits::MAX_SMALL_FILE_BYTES;
use crate::util::file_id::FileId;
use crate::util::input_file;
use crate::util::private_file;

pub struct PidFile {
    path: PathBuf,
    lock: File,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "another km-agent-dispatch is already running{}; stop it first, with Ctrl-C in its terminal or \
     `km-agent-dispatch service uninstall`. To run both, give one config its own `instance`. The pid file is {}",
    .pid.map(|pid| format!(" (pid {pid})")).unwrap_or_default(),
    .path.display()
)]
pub struct AlreadyRunning {
    pid: Option<i32>,
    path: PathBuf,
}

impl PidFile {
    /// Fails if a daemon is running, and writes nothing.
    pub fn check(path: &Path) -> anyhow::Result<()> {
        refuse_claude_tasks(path)?;
        live_pid(path).map_or(Ok(()), |pid| already_running(path, Some(pid)))
    }

    pub fn take(path: &Path) -> anyhow::Result<Self> {
        refuse_claude_tasks(path)?;
        private_file::create_parent(path).with_context(|| cannot_write(path))?;
        let pid_file = Self { path: path.to_owned(), lock: open_lock(path)? };
        pid_file.claim().map(|()| pid_file)
    }

    /// Takes the lock and writes the pid again, if either has been deleted or replaced.
    pub fn keep(&mut self) -> anyhow::Result<()> {
        if self.is_ours() {
            return Ok(());
        }
        if !self.has_lock_file() {
            self.lock = open_lock(&self.path)?;
        }
        self.claim()
    }

    pub fn files(&self) -> [PathBuf; 2] {
        [self.path.clone(), lock_path(&self.path)]
    }

    fn has_lock_file(&self) -> bool {
        FileId::of(&self.lock).is_ok_and(|id| id.is_at(&lock_path(&self.path)))
    }

    fn is_ours(&self) -> bool {
        self.has_lock_file() && read_pid(&self.path) == Some(std::process::id().cast_signed())
    }

    fn claim(&self) -> anyhow::Result<()> {
        let Self { path, lock } = self;
        let (lock_path, cannot) = (lock_path(path), || cannot_write(path));
        let holder = match lock.try_lock() {
            // The lock was free, so a pid that one of ours left is stale, whoever has that pid now.
            Ok(()) => live_pid(path).filter(|pid| read_pid(&lock_path) != Some(*pid)).map(Some),
            Err(TryLockError::WouldBlock) => Some(read_pid(&lock_path)),
            Err(TryLockError::Error(cause)) => return Err(cause).with_context(cannot),
        };
        holder.map_or(Ok(()), |pid| already_running(path, pid))?;

        let pid = format!("{}\n", std::process::id());
        let write = || -> io::Result<()> {
            lock.set_len(0)?;
            lock.write_all_at(pid.as_bytes(), 0)?;
            private_file::if_found(fs::remove_file(path))?;
            private_file::create(path, pid.trim_end().as_bytes())
        };
        write().with_context(cannot)
    }
}

impl Drop for PidFile {
    fn drop(&mut self) {
        if self.is_ours() {
            let _ = fs::remove_file(&self.path);
        }
    }
}

fn lock_path(pid_file: &Path) -> PathBuf {
    pid_file.with_extension("lock")
}

fn open_lock(pid_file: &Path) -> anyhow::Result<File> {
    let lock = File::options().write(true).create(true).truncate(false).mode(0o600).open(lock_path(pid_file));
    lock.with_context(|| cannot_write(pid_file))
}

fn cannot_write(pid_file: &Path) -> String {
    format!("cannot write {}", pid_file.display())
}

fn already_running(path: &Path, pid: Option<i32>) -> anyhow::Result<()> {
    bail!(AlreadyRunning { pid, path: path.to_owned() })
}

/// It marks its claims with other keys, so both daemons would answer each mention.
fn refuse_claude_tasks(our_pid_file: &Path) -> anyhow::Result<()> {
    let path = our_pid_file.with_file_name("claude-tasks.pid");
    let Some(pid) = live_pid(&path) else { return Ok(()) };
    bail!(
        "claude-tasks is running (pid {pid}); stop it first, with `launchctl bootout \
         gui/$(id -u)/org.knowledge-medium.claude-tasks` or Ctrl-C in its terminal. Its pid file is {}",
        path.display()
    )
}

/// The pid in the file, if it was written since the last boot and another process has it.
pub fn live_pid(path: &Path) -> Option<i32> {
    let age = fs::metadata(path).ok()?.modified().ok()?.elapsed().unwrap_or_default();
    let pid =
        read_pid(path).filter(|pid| age <= clock::uptime() && pid.unsigned_abs() != std::process::id())?;
    matches!(test_kill_process(Pid::from_raw(pid)?), Ok(()) | Err(rustix::io::Errno::PERM)).then_some(pid)
}

fn read_pid(path: &Path) -> Option<i32> {
    input_file::string(path, MAX_SMALL_FILE_BYTES).ok()?.trim().parse().ok().filter(|pid| *pid > 0)
}
