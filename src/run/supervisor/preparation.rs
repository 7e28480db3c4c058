//! What runs before the agent: the making of its worktree, and that tree's `setup`.

use std::fs::{self, File};
use std::io::{self, Error};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use rustix::process::{WaitOptions, wait};

use super::family::Family;
use super::group::{GRACE, ProcessGroup};
use super::output::stderr_tail;
use super::signals::Signals;
use super::watchdog::{SAMPLE_EVERY, Silence, Watchdog};
use crate::agents::Ending;
use crate::run::spool::{Entry, RunFolder, RunSpec, create_private};
use crate::util::text::last_lines;
use crate::worktrees::{self, Plan, Supervisor};

/// With the step's name, this fits in a failure's cause.
const MAX_LAST_LINES_CHARS: usize = 240;

pub struct Preparation<'a> {
    pub folder: &'a RunFolder,
    pub spec: &'a RunSpec,
    pub signals: &'a Signals,
    pub like_agent: &'a dyn Fn(&Path) -> Command,
    /// The steps are in the agent's group and hold its log, so what a dead supervisor leaves is found in the same way.
    pub group: ProcessGroup,
    pub log: &'a File,
}

impl Preparation<'_> {
    /// Returns the tree's lock, or how the run has ended without its agent.
    pub fn prepare(&self, plan: &Plan) -> Result<File, Ending> {
        let marker = self.folder.entry(Entry::Preparing);
        // It only tells the owner what the run is doing.
        let _ = create_private(&marker);
        let prepared = worktrees::prepare(plan, &mut Steps { of: self, began: Instant::now() });
        let _ = fs::remove_file(marker);
        if let Some(ending) = self.signals.order(self.folder) {
            self.end_processes();
            return Err(ending);
        }
        prepared.map_err(|cause| Ending::Misconfigured { cause: cause.to_string() })
    }

    fn end_processes(&self) {
        let reap = || while let Ok(Some(_)) = wait(WaitOptions::NOHANG) {};
        let mut family = Family::of(self.spec).map(Family::with_own_descendants);
        family.as_mut().map(Family::look);
        self.group.end(GRACE, reap);
        family.iter_mut().for_each(|family| family.end(GRACE));
        reap();
    }
}

struct Steps<'a> {
    of: &'a Preparation<'a>,
    began: Instant,
}

impl Steps<'_> {
    /// `None` if the command has succeeded, and else what became of it.
    fn failure(&self, command: &mut Command) -> io::Result<Option<String>> {
        let Preparation { folder, spec, signals, group, log, .. } = *self.of;
        command.envs(spec.command.env.iter().cloned()).process_group(group.id()).stdin(Stdio::null());
        let mut child = command.stdout(log.try_clone()?).stderr(log.try_clone()?).spawn()?;
        // An installer may be silent for long, so only the whole has a limit.
        let mut watchdog = Watchdog::new(spec.timeout_ms, spec.timeout_ms, false);
        loop {
            if let Some(status) = child.try_wait()? {
                return Ok((!status.success()).then(|| format!("failed ({status})")));
            }
            let sizes = [0, log.metadata().map_or(0, |log| log.len())];
            let past_limit = watchdog.check(self.began.elapsed(), sizes, || Silence::Unexplained);
            match signals.order(folder).or(past_limit) {
                None => signals.wait(SAMPLE_EVERY),
                Some(Ending::TimedOut { .. }) => return Ok(Some("ran past `runner.timeoutMs`".into())),
                Some(Ending::Overflowed { .. }) => return Ok(Some("passed the limit on output".into())),
                Some(_) => return Ok(Some("was stopped".into())),
            }
        }
    }
}

impl Supervisor for Steps<'_> {
    fn like_agent(&self, program: &Path) -> Command {
        (self.of.like_agent)(program)
    }

    fn run(&mut self, name: &str, command: &mut Command) -> io::Result<()> {
        let program = Path::new(command.get_program()).file_name().unwrap_or_default().to_owned();
        let failure = self
            .failure(command)
            .unwrap_or_else(|cause| Some(format!("cannot start {}: {cause}", program.display())));
        // The agent's failures are judged by this log, so it is to hold nothing else.
        let Some(failure) = failure else { return self.of.log.set_len(0) };
        // Before the tree is cleared, in which they may still be writing.
        self.of.end_processes();
        let said = last_lines(&stderr_tail(self.of.folder)?, MAX_LAST_LINES_CHARS);
        Err(Error::other(format!("{name} {failure}{}{said}", if said.is_empty() { "" } else { ": " })))
    }
}
