//! Keeping the daemon running, as a launchd agent or a systemd user unit.

mod files;
mod job;
mod variables;

use std::ffi::OsStr;
use std::fs;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::path::{self, Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::{Context, Result, ensure};
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};

pub use job::Job;
pub use variables::{Variables, carried, left_behind};

use crate::config::{Instance, Paths};
use crate::limits::MAX_SMALL_FILE_BYTES;
use crate::util::input_file;
use crate::util::private_file;
use crate::util::text::clean_line;

/// The TypeScript daemon's too, so that the two can never be loaded together.
const LABEL: &str = "org.knowledge-medium.agent-dispatch";
const NAME: &str = "km-agent-dispatch";
/// launchd gives a job 20 s to end before SIGKILL.
const UNLOAD_TIMEOUT: Duration = Duration::from_secs(30);
const LOAD_TIMEOUT: Duration = Duration::from_secs(5);
const POLL_EVERY: Duration = Duration::from_millis(100);
/// What a manager gives every job of a login session, as it does a shell.
const SESSION: [&str; 9] = [
    "DBUS_SESSION_BUS_ADDRESS",
    "HOME",
    "LANG",
    "LOGNAME",
    "SHELL",
    "SSH_AUTH_SOCK",
    "TMPDIR",
    "USER",
    "XDG_RUNTIME_DIR",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Manager {
    Launchd,
    Systemd,
}

impl Manager {
    pub const NATIVE: Self = if cfg!(target_os = "macos") { Self::Launchd } else { Self::Systemd };
}

pub struct Service {
    pub manager: Manager,
    pub file: PathBuf,
    /// Of the systemd unit and of launchd's log, without their endings.
    name: String,
    label: String,
    launchd_log: PathBuf,
}

impl Service {
    pub fn new(manager: Manager, paths: &Paths, instance: &Instance) -> Self {
        let (name, label) = (instance.qualify(NAME), instance.qualify(LABEL));
        let file = match manager {
            Manager::Launchd => paths.home.join(format!("Library/LaunchAgents/{label}.plist")),
            Manager::Systemd => {
                let xdg = env::var_os("XDG_CONFIG_HOME").map(PathBuf::from).filter(|dir| dir.is_absolute());
                xdg.unwrap_or_else(|| paths.home.join(".config")).join(format!("systemd/user/{name}.service"))
            }
        };
        let launchd_log = paths.home.join(format!("Library/Logs/{name}.log"));
        Self { manager, file, name, label, launchd_log }
    }

    /// The installed services that start a daemon on this config, whatever `instance` it has by now.
    pub fn running_on(config_file: &Path, manager: Manager, paths: &Paths) -> impl Iterator<Item = Self> {
        let plain = Self::new(manager, paths, &Instance::default());
        let prefix = format!("{}-", plain.file.file_stem().unwrap_or_default().display());
        let files = plain.file.parent().and_then(|folder| fs::read_dir(folder).ok());
        let named = files.into_iter().flatten().flatten().map(|file| file.path()).filter_map(move |file| {
            let name = file.file_stem()?.to_str()?.strip_prefix(&prefix)?;
            Some(Self::new(manager, paths, &Instance::new(Some(name)).ok()?))
                .filter(|named| named.file == file)
        });
        std::iter::once(plain).chain(named).filter(move |service| {
            let its_file = service.installed_job().and_then(|job| job.config_file(&paths.home));
            its_file.is_some_and(|its_file| is_same_file(&its_file, config_file))
        })
    }

    pub fn render(&self, job: &Job) -> Result<String> {
        match self.manager {
            Manager::Launchd => {
                Ok(files::plist(job, &self.label, &job::plain_text(self.launchd_log.as_os_str())?))
            }
            Manager::Systemd => files::unit(job, &self.name),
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
                self.unload()?;
                self.order(&["enable", &self.launchd_job()])?;
                self.load()
            }
            Manager::Systemd => {
                self.order(&["daemon-reload"])?;
                self.order(&["enable", &self.unit()])?;
                self.order(&["restart", &self.unit()])
            }
        }
    }

    /// False if there was nothing to remove.
    pub fn uninstall(&self) -> Result<bool> {
        match self.manager {
            Manager::Launchd => self.unload()?,
            Manager::Systemd if self.is_installed() => self.order(&["disable", "--now", &self.unit()])?,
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
            // `kickstart` would keep the settings that launchd read when it loaded the file.
            Manager::Launchd => {
                self.unload()?;
                self.load().with_context(|| format!("the daemon is stopped; check {}", self.file.display()))
            }
            Manager::Systemd => {
                self.order(&["daemon-reload"])?;
                self.order(&["restart", &self.unit()])
            }
        }
    }

    pub fn is_installed(&self) -> bool {
        self.file.exists()
    }

    /// What the installed file starts. `None` if it is missing, or not in the form that we write.
    pub fn installed_job(&self) -> Option<Job> {
        let text = self.installed_text()?;
        match self.manager {
            Manager::Launchd => files::read_plist(&text),
            Manager::Systemd => files::read_unit(&text),
        }
    }

    /// The settings that a file from an earlier release does not have.
    pub fn lacking(&self) -> Vec<&'static str> {
        self.installed_text().map(|text| files::lacking(self.manager, &text)).unwrap_or_default()
    }

    fn installed_text(&self) -> Option<String> {
        input_file::string(&self.file, MAX_SMALL_FILE_BYTES).ok()
    }

    /// What a daemon that is started from the file gets, unless the owner has told the manager of more.
    pub fn variables_of(job: &Job) -> Variables {
        let session = SESSION.into_iter().filter_map(|name| Some((name.into(), env::var_os(name)?)));
        session.chain(job.variables()).collect()
    }

    /// What the running daemon did get, wherever it came from. `None` if there is none to be read.
    pub fn live_variables(&self) -> Option<Variables> {
        let (answer, before_pid) = match self.manager {
            Manager::Launchd => (self.ask(&["print", &self.launchd_job()]), "pid = "),
            Manager::Systemd => (self.ask(&["show", "--property=MainPID", &self.unit()]), "MainPID="),
        };
        let answer = String::from_utf8_lossy(&answer.ok()?.stdout).into_owned();
        let pid = answer.lines().find_map(|line| line.trim().strip_prefix(before_pid)?.parse().ok());
        let pid = sysinfo::Pid::from_u32(pid.filter(|&pid| pid != 0)?);
        let (mut system, details) =
            (System::new(), ProcessRefreshKind::nothing().with_environ(UpdateKind::Always));
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, details);
        let pairs = system.process(pid)?.environ().iter().filter_map(|pair| {
            let mut parts = pair.as_bytes().splitn(2, |&byte| byte == b'=').map(OsStr::from_bytes);
            Some((parts.next()?.into(), parts.next()?.into()))
        });
        Some(Variables::from_iter(pairs)).filter(|variables| !variables.is_empty())
    }

    pub fn is_running(&self) -> Result<bool> {
        Ok(match self.manager {
            Manager::Launchd => {
                let state = self.ask(&["print", &self.launchd_job()])?.stdout;
                String::from_utf8_lossy(&state).lines().any(|line| line.trim() == "state = running")
            }
            Manager::Systemd => self.ask(&["is-active", &self.unit()])?.status.success(),
        })
    }

    /// A command that follows the log.
    pub fn log_command(&self) -> String {
        match self.manager {
            Manager::Launchd => format!("tail -f ~/Library/Logs/{}.log", self.name),
            Manager::Systemd => format!("journalctl --user -fu {}", self.name),
        }
    }

    fn unit(&self) -> String {
        format!("{}.service", self.name)
    }

    fn launchd_job(&self) -> String {
        format!("{}/{}", launchd_domain(), self.label)
    }

    /// launchd would make the log readable by everybody.
    fn create_log(&self) -> std::io::Result<()> {
        private_file::create_parent(&self.launchd_log)?;
        private_file::append(&self.launchd_log).map(drop)
    }

    fn is_loaded(&self) -> Result<bool> {
        Ok(self.ask(&["print", &self.launchd_job()])?.status.success())
    }

    /// `bootstrap` can fail for a moment even after launchd has stopped listing the old job.
    fn load(&self) -> Result<()> {
        self.create_log().with_context(|| format!("cannot write {}", self.launchd_log.display()))?;
        let began = Instant::now();
        loop {
            match self.order(&["bootstrap", &launchd_domain(), &self.file.to_string_lossy()]) {
                Err(_) if began.elapsed() < LOAD_TIMEOUT => thread::sleep(POLL_EVERY),
                outcome => return outcome,
            }
        }
    }

    /// `bootout` can return, even with an error, while the job is still ending, and `bootstrap` fails until then.
    fn unload(&self) -> Result<()> {
        if !self.is_loaded()? {
            return Ok(());
        }
        let bootout = self.order(&["bootout", &self.launchd_job()]);
        let began = Instant::now();
        while self.is_loaded()? {
            if began.elapsed() > UNLOAD_TIMEOUT {
                bootout?;
                anyhow::bail!("launchd has not stopped {} yet; try again", self.label);
            }
            thread::sleep(POLL_EVERY);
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

/// Either may be missing.
pub fn is_same_file(one: &Path, other: &Path) -> bool {
    let resolved = |file: &Path| file.canonicalize().or_else(|_| path::absolute(file)).ok();
    resolved(one) == resolved(other)
}
