//! One daemon a machine. The TypeScript daemon knows only the pid in the file, so both that and a lock are used.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use rustix::process::{Pid, test_kill_process};

use super::clock;
use crate::limits::MAX_SMALL_FILE_BYTES;
use crate::util::input_file;
use crate::util::private_file;

pub struct PidFile {
    path: PathBuf,
    _lock: File,
}

impl PidFile {
    /// Fails if a daemon is running, and writes nothing.
    pub fn check(path: &Path) -> anyhow::Result<()> {
        refuse_claude_tasks(path)?;
        live_pid(path).map_or(Ok(()), |pid| already_running(path, Some(pid)))
    }

    pub fn take(path: &Path) -> anyhow::Result<Self> {
        refuse_claude_tasks(path)?;
        let cannot = || format!("cannot write {}", path.display());
        private_file::create_parent(path).with_context(cannot)?;
        let lock_path = path.with_extension("lock");
        let lock = File::options().write(true).create(true).truncate(false).mode(0o600).open(&lock_path);
        let lock = lock.with_context(cannot)?;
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
        write().with_context(cannot)?;
        Ok(Self { path: path.to_owned(), _lock: lock })
    }
}

impl Drop for PidFile {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

fn already_running(path: &Path, pid: Option<i32>) -> anyhow::Result<()> {
    let pid = pid.map(|pid| format!(" (pid {pid})")).unwrap_or_default();
    bail!(
        "another km-agent-dispatch is already running{pid}; stop it first, with Ctrl-C in its terminal or \
         `km-agent-dispatch service uninstall`. Its pid file is {}",
        path.display()
    )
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
