//! Stopping a run, whatever has become of its folder and its disk.

use std::io;

use rustix::process::kill_process;

use super::listing;
use crate::run::spool::{Entry, Probe, RunFolder};

/// Ends the run, or keeps it from starting. Safe to repeat.
pub fn stop(folder: &RunFolder) -> io::Result<()> {
    let Err(unwritten) = folder.request_stop() else { return Ok(()) };
    if folder.has(Entry::Ready)? {
        folder.revoke()?;
    }
    let supervisors = listing::supervisors_of(folder.path());
    for &supervisor in &supervisors {
        // It may have just left.
        let _ = kill_process(supervisor, RunFolder::STOP_SIGNAL);
    }
    if supervisors.is_empty() && folder.probe()? == Probe::Alive { Err(unwritten) } else { Ok(()) }
}
