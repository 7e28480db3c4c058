//! What the system tells of its processes.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::Path;
use std::{fs, process};

use rustix::process::Pid;
use sysinfo::{ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};

pub struct Process {
    pub parent: Option<i32>,
    pub session: Option<i32>,
    /// Tells it from a later process with the same id.
    pub started: u64,
    pub is_marked: bool,
}

/// The living processes by id, and whether the environment of each shows `mark`.
pub fn all(mark: Option<&OsStr>) -> BTreeMap<i32, Process> {
    let system = list(ProcessRefreshKind::nothing().with_environ(UpdateKind::Always));
    let id = |pid: sysinfo::Pid| pid.as_u32().cast_signed();
    let living = system.processes().values().filter(|process| process.status() != ProcessStatus::Zombie);
    let describe = |process: &sysinfo::Process| Process {
        parent: process.parent().map(id),
        session: Pid::from_raw(id(process.pid())).and_then(session_of),
        started: process.start_time(),
        is_marked: process.environ().iter().any(|variable| Some(variable.as_os_str()) == mark),
    };
    living.map(|process| (id(process.pid()), describe(process))).collect()
}

/// Found by their command line, for when the run's folder cannot tell.
pub fn supervisors_of(folder: &Path) -> Vec<Pid> {
    let system = list(ProcessRefreshKind::nothing().with_cmd(UpdateKind::Always));
    let arguments = ["supervise".into(), folder.into()];
    let found = system.processes().values().filter(|process| process.cmd().ends_with(&arguments));
    found.filter_map(|process| Pid::from_raw(process.pid().as_u32().cast_signed())).collect()
}

fn list(details: ProcessRefreshKind) -> System {
    // Or it would keep a file open for each process.
    sysinfo::set_open_files_limit(0);
    let mut system = System::new();
    // A container may have been left its host's /proc, whose ids mean other processes here.
    if !fs::read_link("/proc/self").is_ok_and(|own| own.as_os_str() != process::id().to_string().as_str()) {
        system.refresh_processes_specifics(ProcessesToUpdate::All, true, details.without_tasks());
    }
    system
}

/// `None` if there is no such process.
#[expect(
    unsafe_code,
    reason = "rustix's getsid is unsound for session 0, which kernel threads and containers have"
)]
pub fn session_of(process: Pid) -> Option<i32> {
    // SAFETY: it takes a number and returns a number.
    let session = unsafe { libc::getsid(process.as_raw_pid()) };
    (session >= 0).then_some(session)
}
