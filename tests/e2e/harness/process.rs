//! A child process that cannot outlive its test.

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, Command, ExitStatus};

use rustix::process::{Pid, Signal, kill_process_group};

use super::wait_for;

pub struct Process {
    child: Child,
    stdout: PathBuf,
    stderr: PathBuf,
}

impl Process {
    /// Starts it in a process group of its own, as launchd or a shell would, with its output in `logs`.
    pub(super) fn spawn(command: &mut Command, logs: &Path) -> Self {
        let name = format!("{:03}", fs::read_dir(logs).unwrap().count() / 2);
        let [stdout, stderr] = ["stdout", "stderr"].map(|stream| logs.join(&name).with_extension(stream));
        command.stdout(fs::File::create(&stdout).unwrap()).stderr(fs::File::create(&stderr).unwrap());
        Self { child: command.process_group(0).spawn().unwrap(), stdout, stderr }
    }

    /// The pipe to its input, if the command asked for one.
    pub fn take_stdin(&mut self) -> ChildStdin {
        self.child.stdin.take().unwrap()
    }

    pub fn stdout(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.stdout).unwrap()).into_owned()
    }

    pub fn stderr(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.stderr).unwrap()).into_owned()
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    #[track_caller]
    pub fn wait_for_log(&mut self, text: &str) {
        wait_for(&format!("{text:?} in the log"), || {
            let was_running = self.is_running();
            let found = self.stderr().contains(text);
            assert!(found || was_running, "the process ended without logging {text:?}");
            found.then_some(())
        });
    }

    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        wait_for("the process to end", || self.child.try_wait().unwrap())
    }

    /// Signals its process group, and waits for its end.
    #[track_caller]
    pub fn end_with(&mut self, signal: Signal) -> ExitStatus {
        if self.is_running() {
            // macOS refuses to signal a group whose last member has just ended.
            kill_process_group(Pid::from_child(&self.child), signal).ok();
        }
        self.wait()
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    pub fn signal(&self, signal: Signal) {
        rustix::process::kill_process(self.pid(), signal).unwrap();
    }

    pub fn kill(&mut self) {
        self.end_with(Signal::KILL);
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

/// A zombie counts as gone: in a container, nobody may be there to reap an orphan.
pub fn is_alive(pid: u32) -> bool {
    let state = match fs::read_to_string(format!("/proc/{pid}/stat")) {
        Ok(stat) => stat.rsplit(") ").next().unwrap().to_owned(),
        Err(_) if cfg!(target_os = "linux") => return false,
        Err(_) => {
            let ps = Command::new("/bin/ps").args(["-o", "stat=", "-p", &pid.to_string()]).output().unwrap();
            String::from_utf8(ps.stdout).unwrap()
        }
    };
    state.trim_start().chars().next().is_some_and(|letter| letter != 'Z')
}
