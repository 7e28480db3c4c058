//! The agent's process group.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process_group, test_kill_process_group};

use crate::run::spool::{Group, RunFolder};

/// codex needs over 2 s to end its own children.
pub const GRACE: Duration = Duration::from_secs(3);
const AFTER_KILL: Duration = Duration::from_millis(500);

#[derive(Clone, Copy)]
pub struct ProcessGroup(Pid);

/// A process that only holds a new group open. It lets the group's id be recorded before the agent
/// exists, so that no moment of the supervisor's death leaves an agent that nobody can find.
pub struct Founder(Child);

impl Founder {
    pub fn spawn() -> io::Result<Self> {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", "read line"]).env_clear().process_group(0);
        shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().map(Self)
    }

    pub fn group(&self) -> ProcessGroup {
        ProcessGroup(Pid::from_child(&self.0))
    }
}

impl Drop for Founder {
    fn drop(&mut self) {
        // Waiting closes its stdin, which ends it.
        let _ = self.0.wait();
    }
}

impl ProcessGroup {
    pub fn id(self) -> i32 {
        self.0.as_raw_nonzero().get()
    }

    /// SIGTERM, then SIGKILL for whatever outlasts `grace`. Returns as soon as the group is empty;
    /// `reap` must collect the caller's dead children, which would count as members.
    pub fn end(self, grace: Duration, mut reap: impl FnMut()) {
        for (signal, patience) in [(Signal::TERM, grace), (Signal::KILL, AFTER_KILL)] {
            if kill_process_group(self.0, signal).is_err() {
                return;
            }
            // No event tells of a group's end.
            let signalled = Instant::now();
            while signalled.elapsed() < patience {
                thread::sleep(
                    (signalled.elapsed() / 4).clamp(Duration::from_micros(500), Duration::from_millis(20)),
                );
                reap();
                if test_kill_process_group(self.0).is_err() {
                    return;
                }
            }
        }
    }
}

/// Ends what a dead supervisor left running.
pub fn end_leftovers(folder: &RunFolder) -> io::Result<()> {
    // Ids are reused, above all after a reboot. The lock on the output is not: it lasts exactly as long
    // as some process of this run.
    if let Some(Group { supervisor, id: id @ 2.. }) = folder.group()?
        && let Some(leader) = Pid::from_raw(id)
        && folder.output_is_held()?
        // The holder may have left the group, whose id may then have gone to a stranger.
        && session_of(leader).is_none_or(|session| session == supervisor)
    {
        ProcessGroup(leader).end(GRACE, || {});
    }
    Ok(())
}

/// `None` if there is no such process.
#[expect(
    unsafe_code,
    reason = "rustix's getsid is unsound for session 0, which kernel threads and containers have"
)]
pub(super) fn session_of(process: Pid) -> Option<i32> {
    // SAFETY: it takes a number and returns a number.
    let session = unsafe { libc::getsid(process.as_raw_pid()) };
    (session >= 0).then_some(session)
}
