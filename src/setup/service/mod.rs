//! Keeping the daemon running, as a launchd agent or a systemd user unit.

mod files;
mod job;

use std::fs;
use std::io::ErrorKind;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::{Context, Result, ensure};

pub use job::{Job, left_behind};

use crate::config::Paths;
use crate::util::private_file;
use crate::util::text::clean_line;

/// The TypeScript daemon's too, so that the two can never be loaded together.
const LABEL: &str = "org.knowledge-medium.agent-dispatch";
const UNIT: &str = "km-agent-dispatch.service";
/// launchd gives a job 20 s to end before SIGKILL.
const UNLOAD_TIMEOUT: Duration = Duration::from_secs(30);
const UNLOAD_POLL_EVERY: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Manager {
    Launchd,
    Systemd,
}

impl Manager {
    pub const NATIVE: Self = if cfg!(target_os = "macos") { Self::Launchd } else { Self::Systemd };
}

pub struct Service {
    manager: Manager,
    pub file: PathBuf,
    launchd_log: PathBuf,
}

impl Service {
    pub fn new(manager: Manager, paths: &Paths) -> Self {
        let file = match manager {
            Manager::Launchd => paths.home.join(format!("Library/LaunchAgents/{LABEL}.plist")),
            Manager::Systemd => {
                let xdg = env::var_os("XDG_CONFIG_HOME").map(PathBuf::from).filter(|dir| dir.is_absolute());
                xdg.unwrap_or_else(|| paths.home.join(".config")).join("systemd/user").join(UNIT)
            }
        };
        Self { manager, file, launchd_log: paths.home.join("Library/Logs/km-agent-dispatch.log") }
    }

    pub fn render(&self, job: &Job) -> Result<String> {
        match self.manager {
            Manager::Launchd => Ok(files::plist(job, &job::plain_text(self.launchd_log.as_os_str())?)),
            Manager::Systemd => files::unit(job),
        }
    }

    /// Writes the file and starts the job, in place of any that is there.
    pub fn install(&self, job: &Job) -> Result<()> {
        let text = self.render(job)?;
        let write = || {
            private_file::create_parent(&self.file)?;
            private_file::replace(&self.file, text.as_bytes())
        };
        let is_first = !self.is_installed();
        write().with_context(|| format!("cannot write {}", self.file.display()))?;
        // With no manager to ask, `uninstall` could not take the file away again.
        self.start().inspect_err(|_| {
            if is_first {
                let _ = fs::remove_file(&self.file);
            }
        })
    }

    fn start(&self) -> Result<()> {
        match self.manager {
            Manager::Launchd => {
                self.create_log().with_context(|| format!("cannot write {}", self.launchd_log.display()))?;
                self.unload()?;
                self.order(&["enable", &launchd_job()])?;
                self.load()
            }
            Manager::Systemd => {
                self.order(&["daemon-reload"])?;
                self.order(&["enable", UNIT])?;
                self.order(&["restart", UNIT])
            }
        }
    }

    /// False if there was nothing to remove.
    pub fn uninstall(&self) -> Result<bool> {
        match self.manager {
            Manager::Launchd => self.unload()?,
            Manager::Systemd if self.is_installed() => self.order(&["disable", "--now", UNIT])?,
            Manager::Systemd => {}
        }
        match fs::remove_file(&self.file) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(false),
            removed => removed.with_context(|| format!("cannot remove {}", self.file.display()))?,
        }
        if self.manager == Manager::Systemd {
            self.order(&["daemon-reload"])?;
        }
        Ok(true)
    }

    pub fn restart(&self) -> Result<()> {
        ensure!(self.is_installed(), "the service is not installed; run `km-agent-dispatch service install`");
        match self.manager {
            Manager::Launchd if self.is_loaded()? => self.order(&["kickstart", "-k", &launchd_job()]),
            Manager::Launchd => self.load(),
            Manager::Systemd => self.order(&["restart", UNIT]),
        }
    }

    pub fn is_installed(&self) -> bool {
        self.file.exists()
    }

    /// What the installed file starts. `None` if it is missing, or not in the form that we write.
    pub fn installed_job(&self) -> Option<Job> {
        let text = fs::read_to_string(&self.file).ok()?;
        match self.manager {
            Manager::Launchd => files::read_plist(&text),
            Manager::Systemd => files::read_unit(&text),
        }
    }

    pub fn is_running(&self) -> Result<bool> {
        Ok(match self.manager {
            Manager::Launchd => {
                let state = self.ask(&["print", &launchd_job()])?.stdout;
                String::from_utf8_lossy(&state).lines().any(|line| line.trim() == "state = running")
            }
            Manager::Systemd => self.ask(&["is-active", UNIT])?.status.success(),
        })
    }

    /// A command that follows the log.
    pub fn log_command(&self) -> &'static str {
        match self.manager {
            Manager::Launchd => "tail -f ~/Library/Logs/km-agent-dispatch.log",
            Manager::Systemd => "journalctl --user -fu km-agent-dispatch",
        }
    }

    /// launchd would make the log readable by everybody.
    fn create_log(&self) -> std::io::Result<()> {
        private_file::create_parent(&self.launchd_log)?;
        private_file::append(&self.launchd_log).map(drop)
    }

    fn is_loaded(&self) -> Result<bool> {
        Ok(self.ask(&["print", &launchd_job()])?.status.success())
    }

    fn load(&self) -> Result<()> {
        self.order(&["bootstrap", &launchd_domain(), &self.file.to_string_lossy()])
    }

    /// `bootout` can return, even with an error, while the job is still ending, and `bootstrap` fails until then.
    fn unload(&self) -> Result<()> {
        if !self.is_loaded()? {
            return Ok(());
        }
        let bootout = self.order(&["bootout", &launchd_job()]);
        let began = Instant::now();
        while self.is_loaded()? {
            if began.elapsed() > UNLOAD_TIMEOUT {
                bootout?;
                anyhow::bail!("launchd has not stopped {LABEL} yet; try again");
            }
            thread::sleep(UNLOAD_POLL_EVERY);
        }
        Ok(())
    }

    fn order(&self, args: &[&str]) -> Result<()> {
        let output = self.ask(args)?;
        ensure!(
            output.status.success(),
            "`{} {}` failed: {}; run this in your own login session, without sudo",
            self.tool().0,
            args.join(" "),
            clean_line(&String::from_utf8_lossy(&output.stderr), 300)
        );
        Ok(())
    }

    fn ask(&self, args: &[&str]) -> Result<std::process::Output> {
        let (program, scope) = self.tool();
        Command::new(program).args(scope).args(args).stdin(Stdio::null()).output().with_context(|| {
            format!("cannot run {program}; without it, start `km-agent-dispatch` by other means")
        })
    }

    fn tool(&self) -> (&'static str, Option<&'static str>) {
        match self.manager {
            Manager::Launchd => ("launchctl", None),
            Manager::Systemd => ("systemctl", Some("--user")),
        }
    }
}

fn launchd_domain() -> String {
    format!("gui/{}", rustix::process::getuid().as_raw())
}

fn launchd_job() -> String {
    format!("{}/{LABEL}", launchd_domain())
}
