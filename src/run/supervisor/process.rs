//! The supervisor itself: one thread and no runtime, since every run pays for one.

use std::env;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use rustix::fs::fstatvfs;
use rustix::io::Errno;
use rustix::process::{Pid, WaitId, WaitIdOptions, WaitOptions, getpid, setsid, wait, waitid};

use super::family::Family;
use super::group::{Founder, GRACE, ProcessGroup};
use super::keeper::Keeper;
use super::output::Tail;
use super::preparation::Preparation;
use super::runner_env;
use super::shells::Shells;
use super::signals::Signals;
use super::watchdog::{Silence, Watchdog};
use crate::agents::{Ending, Transcript, locate_for};
use crate::run::spool::{Entry, Group, RunFolder, RunSpec};
use crate::util::{privacy, private_file};

/// For what is left once the agent has had its say. Short, because the answer waits for it.
const LEFTOVER_GRACE: Duration = Duration::from_millis(200);
/// Where orphans go to init, a job has to be seen while the shell that started it lives.
const LOOK_EVERY: Duration = Duration::from_millis(500);
/// With less than this free, a write of the agent's may have failed.
const FULL_BELOW_BYTES: u64 = 1 << 20;
const RECORD_AGAIN_AFTER: Duration = Duration::from_secs(1);

/// Runs the folder's agent to its end, unless another supervisor has or does.
pub fn supervise(folder: &RunFolder) -> io::Result<()> {
    // Fails only for a group leader, as when started by hand, and that is no part of the daemon's group.
    let _ = setsid();
    let signals = Signals::listen()?;
    let spec = folder.spec()?;
    let Some(_lock) = folder.claim()? else { return Ok(()) };
    match Run::start(folder, &spec, &signals) {
        Ok(mut run) => {
            let ending = run.see_out(&signals);
            run.record(ending, &signals)
        }
        Err(NotStarted(ending)) => folder.record_exit(ending).or_else(|_| folder.unclaim()),
    }
}

/// Whether the run's orphans become this process's children, and so stay in sight.
fn adopt_orphans() -> bool {
    #[cfg(target_os = "linux")]
    return rustix::process::set_child_subreaper(Some(getpid())).is_ok();
    #[cfg(not(target_os = "linux"))]
    false
}

struct NotStarted(Ending);

impl From<io::Error> for NotStarted {
    fn from(error: io::Error) -> Self {
        Self(Ending::Unavailable { cause: format!("a run could not be set up: {error}") })
    }
}

struct Run<'a> {
    folder: &'a RunFolder,
    spec: &'a RunSpec,
    agent: Pid,
    group: ProcessGroup,
    family: Option<Family>,
    shells: Option<Shells>,
    adopts_orphans: bool,
    outputs: [File; 2],
    keeper: Keeper<'a>,
    was_disk_full: bool,
    _worktree_lock: Option<File>,
}

impl<'a> Run<'a> {
    fn start(folder: &'a RunFolder, spec: &'a RunSpec, signals: &Signals) -> Result<Self, NotStarted> {
        let adopts_orphans = adopt_orphans();
        let founder = Founder::spawn()?;
        let group = founder.group();
        folder.record_group(Group { supervisor: getpid().as_raw_nonzero().get(), id: group.id() })?;
        if folder.has(Entry::Stop)? {
            return Err(NotStarted(Ending::Stopped));
        }
        let line = &spec.command;
        let own_env = runner_env::received(&line.runner_env).map_err(|name| {
            let cause = format!("the runner's env lost {name} while a run was being started");
            NotStarted(Ending::Unavailable { cause })
        })?;
        let program = locate_for(spec.agent, &line.program, env::var_os("PATH").as_deref())
            .map_err(|outage| NotStarted(Ending::Unavailable { cause: outage.cause }))?;
        let (stdout, stderr) = (open_output(folder, Entry::Stdout)?, open_output(folder, Entry::Stderr)?);
        let script_variable = spec.agent.cli.as_ref().and_then(|cli| cli.shell_script_variable);
        let shells = script_variable.map(|_| Shells::prepare(folder)).transpose()?;
        let keeper = Keeper::open(folder)?;
        let like_agent = &|program: &Path| {
            let mut command = Command::new(program);
            command
                .env_clear()
                // First, so that a script of the owner's is not displaced.
                .envs(script_variable.map(|name| (name, folder.entry(Entry::ShellScript))))
                .envs(
                    env::vars_os()
                        .filter(|(name, _)| !line.scrub.removes(name) && !runner_env::is_wrapped(name)),
                )
                .envs(own_env.clone())
                .envs(line.env.iter().cloned());
            command
        };
        let preparation = Preparation { folder, spec, signals, like_agent, group, log: &stderr };
        let worktree_lock =
            spec.worktree.as_ref().map(|plan| preparation.prepare(plan)).transpose().map_err(NotStarted)?;
        check_cwd(&line.cwd)?;
        let child = like_agent(&program)
            .args(&line.args)
            .current_dir(&line.cwd)
            .stdin(File::open(folder.entry(Entry::Prompt))?)
            .stdout(stdout.try_clone()?)
            .stderr(stderr.try_clone()?)
            .process_group(group.id())
            .spawn()
            .map_err(|error| {
                let (cli, program) = (spec.agent.name(), program.display());
                let key = spec.agent.keys.program_key;
                NotStarted(match error.kind() {
                    ErrorKind::InvalidInput | ErrorKind::ArgumentListTooLong => Ending::Misconfigured {
                        cause: format!("the runner's settings cannot be given to {cli}: {error}"),
                    },
                    _ => Ending::Unavailable {
                        cause: format!("{cli} cannot start: check {key} ({program}: {error})"),
                    },
                })
            })?;
        let (agent, family) = (Pid::from_child(&child), Family::of(spec).map(Family::with_own_descendants));
        let (outputs, was_disk_full) = ([stdout, stderr], false);
        Ok(Self {
            folder,
            spec,
            agent,
            group,
            family,
            shells,
            adopts_orphans,
            outputs,
            keeper,
            was_disk_full,
            _worktree_lock: worktree_lock,
        })
    }

    /// Cannot fail: whatever else goes wrong, the agent must not be left without its limits.
    fn see_out(&mut self, signals: &Signals) -> Ending {
        let ending = self.watch(signals);
        let is_done = matches!(ending, Ending::Exited { .. } | Ending::Signalled { .. } | Ending::Lingered);
        self.end_processes(if is_done { LEFTOVER_GRACE } else { GRACE });
        for output in self.outputs.iter().filter(|output| size(output) > 0) {
            // What cannot be synced can still be read and delivered.
            let _ = private_file::sync(output);
        }
        if self.was_disk_full && ending != Ending::Stopped {
            return Ending::Unrecorded { cause: "the disk was full during the run".into() };
        }
        ending
    }

    /// A run with no record of its end is taken for killed, and is run again. So this waits for room if it has to.
    fn record(&mut self, ending: Ending, signals: &Signals) -> io::Result<()> {
        loop {
            let recorded = self.keeper.put_back().and_then(|()| {
                let _ = self.keeper.sync_copies();
                self.folder.record_exit(ending.clone())
            });
            match recorded.or_else(|_| self.folder.record_unknown_exit()) {
                Err(_) if self.folder.path().exists() && !signals.is_told_to_leave() => {
                    signals.wait(RECORD_AGAIN_AFTER);
                }
                outcome => return outcome,
            }
        }
    }

    /// The group goes first, so that the agent can end its own children in its own way.
    fn end_processes(&mut self, grace: Duration) {
        self.keep_in_sight();
        self.group.end(grace, || drop(self.reap()));
        // Spares most runs the listing: with no child, an adopter has no descendant either.
        if !(self.adopts_orphans && is_childless())
            && let Some(family) = &mut self.family
        {
            family.end(grace);
            self.reap();
        }
    }

    fn keep_in_sight(&mut self) {
        let Some(family) = self.family.as_mut().filter(|_| !self.adopts_orphans) else { return };
        family.add_sessions(self.shells.iter_mut().flat_map(Shells::new_ids));
        // Childless, the agent has gone, and it is too late to see whose parent it was.
        if !is_childless() {
            family.look();
        }
    }

    fn watch(&mut self, signals: &Signals) -> Ending {
        // `Instant` stands still while the machine sleeps, on macOS and on Linux.
        let (mut looked, mut checked) = (Instant::now(), Instant::now());
        let (mut elapsed, approvals) = (Duration::ZERO, self.folder.approvals());
        let mut watchdog =
            Watchdog::new(self.spec.timeout_ms, self.spec.stall_ms, self.spec.agent.cli.is_some());
        let mut tail = Tail::new(self.folder, Transcript::abridged(self.spec.agent));
        loop {
            let exit = self.reap();
            self.was_disk_full |= is_disk_full(&self.outputs[0]);
            // The next look tries again.
            let _ = self.keeper.put_back();
            // This comes first: at a shutdown the agent is signalled too, which is not its failure.
            if let Some(ending) = signals.order(self.folder) {
                return ending;
            }
            let since_check = std::mem::replace(&mut checked, Instant::now()).elapsed();
            // The time that the owner takes to decide is not the run's.
            if !approvals.has_waiting().unwrap_or(false) {
                elapsed += since_check;
            }
            let silence = || tail.catch_up().map_or(Silence::Unexplained, Silence::after);
            let sizes = self.outputs.each_ref().map(size);
            if let Some(ending) = exit.or_else(|| watchdog.check(elapsed, sizes, silence)) {
                return ending;
            }
            if looked.elapsed() >= LOOK_EVERY {
                self.keep_in_sight();
                looked = Instant::now();
            }
            signals.wait(watchdog.next_check(elapsed));
        }
    }

    /// Collects every dead child, and says how the agent ended if it is among them.
    fn reap(&self) -> Option<Ending> {
        let mut ending = None;
        while let Ok(Some((pid, status))) = wait(WaitOptions::NOHANG) {
            if pid == self.agent {
                let signalled = status.terminating_signal().map(|signal| Ending::Signalled { signal });
                ending = status.exit_status().map(|code| Ending::Exited { code }).or(signalled);
            }
        }
        ending
    }
}

fn check_cwd(cwd: &Path) -> Result<(), NotStarted> {
    privacy::check(cwd).map_err(|error| {
        let cause = format!("cannot open runner.cwd: {error} ({})", cwd.display());
        NotStarted(Ending::Misconfigured { cause })
    })?;
    // Looking inside it also proves the right to enter it.
    if !cwd.join(".").is_dir() {
        let cause = format!("runner.cwd is not a folder that can be entered: {}", cwd.display());
        return Err(NotStarted(Ending::Misconfigured { cause }));
    }
    Ok(())
}

fn is_childless() -> bool {
    let without_reaping = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    matches!(waitid(WaitId::All, without_reaping), Err(Errno::CHILD))
}

/// The agent inherits the lock with the file, which marks its processes if the supervisor dies.
fn open_output(folder: &RunFolder, entry: Entry) -> io::Result<File> {
    let file = File::options().append(true).open(folder.entry(entry))?;
    file.lock()?;
    Ok(file)
}

/// Some network file systems tell no size at all.
fn is_disk_full(file: &File) -> bool {
    fstatvfs(file)
        .is_ok_and(|disk| disk.f_blocks > 0 && disk.f_bavail.saturating_mul(disk.f_frsize) < FULL_BELOW_BYTES)
}

fn size(file: &File) -> u64 {
    file.metadata().map_or(0, |metadata| metadata.len())
}
