//! What a process or a folder takes. Linux has `/proc`; elsewhere `ps` and `lsof` tell.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use rustix::process::Pid;

const HAS_PROC: bool = cfg!(target_os = "linux");

fn output(program: &str, args: &[&str], pid: Pid) -> String {
    let output = Command::new(program).args(args).args(["-p", &pid.to_string()]).output().unwrap();
    String::from_utf8(output.stdout).unwrap()
}

/// `ps` knows only the present size, which then stands for every field.
fn memory(pid: Pid, field: &str) -> usize {
    let text = if HAS_PROC {
        fs::read_to_string(format!("/proc/{pid}/status")).unwrap().split_once(field).unwrap().1.to_owned()
    } else {
        output("ps", &["-o", "rss="], pid)
    };
    text.split_whitespace().next().unwrap().parse::<usize>().unwrap() * 1024
}

pub fn resident(pid: Pid) -> usize {
    memory(pid, "VmRSS:")
}

pub fn peak_resident(pid: Pid) -> usize {
    memory(pid, "VmHWM:")
}

/// Without the pages of the program's file, which all its processes share.
pub fn unshared(pid: Pid) -> usize {
    memory(pid, "RssAnon:")
}

/// Of the live threads whose names start so. Only Linux tells.
pub fn cpu_of_threads(pid: Pid, name: &str) -> Duration {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let nanoseconds = threads.filter_map(|thread| {
        let read = |file| fs::read_to_string(thread.path().join(file)).ok();
        read("comm").filter(|comm| comm.starts_with(name))?;
        read("schedstat")?.split(' ').next()?.parse::<u64>().ok()
    });
    Duration::from_nanos(nanoseconds.sum())
}

/// With that of the threads that have ended.
#[cfg(target_os = "linux")]
#[expect(unsafe_code, reason = "rustix cannot read another process's clock")]
pub fn cpu(pid: Pid) -> Duration {
    let (mut clock, mut time) = (0, libc::timespec { tv_sec: 0, tv_nsec: 0 });
    // SAFETY: each call writes only to the value that it is given.
    unsafe {
        assert_eq!(libc::clock_getcpuclockid(pid.as_raw_pid(), &mut clock), 0);
        assert_eq!(libc::clock_gettime(clock, &mut time), 0);
    }
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// In steps of 10 ms.
#[cfg(not(target_os = "linux"))]
pub fn cpu(pid: Pid) -> Duration {
    let clock = output("ps", &["-o", "time="], pid);
    Duration::from_secs_f64(
        clock.trim().split(':').fold(0.0, |sum, part| sum * 60.0 + part.parse::<f64>().unwrap()),
    )
}

pub fn open_files(pid: Pid) -> usize {
    if HAS_PROC {
        fs::read_dir(format!("/proc/{pid}/fd")).unwrap().count()
    } else {
        output("lsof", &["-Ff"], pid).lines().filter(|line| line.starts_with('f')).count()
    }
}

#[derive(Clone, Copy, Default)]
pub struct Space {
    /// The lengths of the files.
    pub bytes: usize,
    /// In whole blocks, with the folders.
    pub on_disk: usize,
}

pub fn space(path: &Path) -> Space {
    let Ok(file) = fs::symlink_metadata(path) else { return Space::default() };
    let own = Space {
        bytes: if file.is_file() { file.len() as usize } else { 0 },
        on_disk: file.blocks() as usize * 512,
    };
    let inside = fs::read_dir(path).into_iter().flatten().flatten().map(|entry| space(&entry.path()));
    inside.fold(own, |sum, part| Space { bytes: sum.bytes + part.bytes, on_disk: sum.on_disk + part.on_disk })
}
