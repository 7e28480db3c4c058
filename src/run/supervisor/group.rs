//! The agent's process group.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, getpgrp, getpid, kill_process_group, test_kill_process_group};

use super::listing::session_of;
use crate::run::spool::{Group, RunFolder};
use crate::util::time::wait_until;

/// codex needs over 2 s to end its own children.
pub const GRACE: Duration = Duration::from_secs(3);
pub const AFTER_KILL: Duration = Duration::from_millis(500);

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
            let is_empty = || {
                reap();
                test_kill_process_group(self.0).is_err()
            };
            if kill_process_group(self.0, signal).is_err() || wait_until(patience, is_empty) {
                return;
            }
        }
    }

    /// The group of a run whose supervisor has died, if it is certain to be that run's still.
    pub fn left_by(folder: &RunFolder) -> io::Result<Option<Self>> {
        let Some(Group { supervisor: supervisor @ 1.., id: id @ 2.. }) = folder.group()? else {
            return Ok(None);
        };
        // Ids are reused, above all after a reboot. The lock on the output is not: it lasts exactly as long
        // as some process of this run.
        let is_alive = folder.output_is_held()?;
        // The holder may have left the group, whose id may then have gone to a stranger.
        let is_same = |leader: &Pid| session_of(*leader).is_none_or(|session| session == supervisor);
        // A daemon that the run started can be in its group.
        #[expect(clippy::disallowed_methods, reason = "no group is 0 in a session that is not")]
        let is_own = session_of(getpid()) == Some(supervisor) && getpgrp().as_raw_pid() == id;
        Ok(Pid::from_raw(id).filter(|leader| is_alive && is_same(leader) && !is_own).map(Self))
    }
}
