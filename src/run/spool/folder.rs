//! One run's folder, and the protocol that lets it start only once.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use serde::de::DeserializeOwned;

use super::records::Delivered;
use super::{ASIDE, Exit, FORMAT, Group, RunSpec, create_private};
use crate::agents::Ending;
use crate::core::{Outcome, Wall, wall_clock};
use crate::km::approvals::ApprovalFolder;
use crate::km::journal::Journal;
use crate::util::private_file::{self, acquired, if_found};
use crate::worktrees::Summary;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Entry {
    Spec,
    Prompt,
    Items,
    Briefing,
    Lock,
    Ready,
    Started,
    Stop,
    Group,
    Preparing,
    ShellScript,
    Shells,
    Stdout,
    Stderr,
    Journal,
    Approvals,
    Exit,
    Worktree,
    Draft,
    Answer,
    Sent,
    Delivered,
}

impl Entry {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Spec => "spec.json",
            Self::Prompt => "prompt.md",
            Self::Items => "items.json",
            Self::Briefing => "briefing.json",
            Self::Lock => "lock",
            Self::Ready => "ready",
            Self::Started => "started",
            Self::Stop => "stop",
            Self::Group => "group.json",
            Self::Preparing => "preparing",
            Self::ShellScript => "shell.sh",
            Self::Shells => "shells",
            Self::Stdout => "stdout.jsonl",
            Self::Stderr => "stderr.log",
            Self::Journal => "journal.jsonl",
            Self::Approvals => "approvals",
            Self::Exit => "exit.json",
            Self::Worktree => "worktree.json",
            Self::Draft => "draft.md",
            Self::Answer => "answer.md",
            Self::Sent => "sent.json",
            Self::Delivered => "delivered",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Probe {
    Missing,
    /// Safe to spawn.
    Unstarted,
    Alive,
    /// Over, or barred from ever starting.
    Exited,
    /// Started, and its supervisor went without a word.
    Lost,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RunFolder {
    path: PathBuf,
}

impl RunFolder {
    /// Tells a supervisor to look for `stop`. A process ignores it unless it asks for it, so one that
    /// has just inherited the supervisor's id comes to no harm.
    pub const WAKE_SIGNAL: Signal = Signal::URG;
    /// Stands for `stop` where that cannot be written.
    pub const STOP_SIGNAL: Signal = Signal::USR1;

    pub fn at(path: PathBuf) -> Self {
        Self { path }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn entry(&self, entry: Entry) -> PathBuf {
        self.path.join(entry.name())
    }

    pub fn has(&self, entry: Entry) -> io::Result<bool> {
        self.entry(entry).try_exists()
    }

    pub fn journal(&self) -> Journal {
        Journal::at(self.entry(Entry::Journal))
    }

    pub fn approvals(&self) -> ApprovalFolder {
        ApprovalFolder(self.entry(Entry::Approvals))
    }

    pub fn spec(&self) -> io::Result<RunSpec> {
        let path = self.entry(Entry::Spec);
        let invalid =
            |why: String| io::Error::new(ErrorKind::InvalidData, format!("{} {why}", path.display()));
        let damaged = |error: serde_json::Error| invalid(format!("is damaged: {error}"));
        let json: serde_json::Value = serde_json::from_slice(&fs::read(&path)?).map_err(damaged)?;
        match json["format"].as_u64() {
            Some(format) if format > FORMAT.into() => {
                Err(invalid(format!("has format {format}, which needs a newer km-agent-dispatch")))
            }
            _ => serde_json::from_value(json).map_err(damaged),
        }
    }

    /// The rows of the batch that it ran.
    pub fn items(&self) -> io::Result<Vec<String>> {
        Ok(serde_json::from_slice(&fs::read(self.entry(Entry::Items))?)?)
    }

    pub fn probe(&self) -> io::Result<Probe> {
        let Some(lock) = if_found(File::open(self.entry(Entry::Lock)))? else { return Ok(Probe::Missing) };
        // While it is shared no supervisor can claim the run, so the files below hold still.
        if !acquired(lock.try_lock_shared())? {
            return Ok(Probe::Alive);
        }
        Ok(match (self.has(Entry::Exit)?, self.has(Entry::Started)?, self.has(Entry::Ready)?) {
            (true, _, _) | (false, false, false) => Probe::Exited,
            (false, true, _) => Probe::Lost,
            (false, false, true) => Probe::Unstarted,
        })
    }

    /// Blocks while a supervisor holds the run.
    pub fn wait_for_supervisor(&self) -> io::Result<()> {
        let Some(lock) = if_found(File::open(self.entry(Entry::Lock)))? else { return Ok(()) };
        loop {
            match lock.lock_shared() {
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                other => return other,
            }
        }
    }

    /// Takes the one right to start the run, and returns the lock to hold until its end.
    /// `None` means that the right has been taken or revoked.
    pub fn claim(&self) -> io::Result<Option<File>> {
        let lock = File::open(self.entry(Entry::Lock))?;
        // A busy lock may be only a probe, so it is no reason to give up.
        while self.has(Entry::Ready)? {
            if acquired(lock.try_lock())? {
                let started = self.entry(Entry::Started);
                if if_found(fs::rename(self.entry(Entry::Ready), &started))?.is_none() {
                    break;
                }
                private_file::sync_parent(&started)?;
                return Ok(Some(lock));
            }
            thread::sleep(Duration::from_millis(1));
        }
        Ok(None)
    }

    /// Bars an unstarted run from ever starting, even on a full disk. False if it is too late.
    pub fn revoke(&self) -> io::Result<bool> {
        let ready = self.entry(Entry::Ready);
        let revoked = if_found(fs::remove_file(&ready))?.is_some();
        if revoked {
            private_file::sync_parent(&ready)?;
        }
        Ok(revoked)
    }

    /// Takes back a claim whose agent never started, even on a full disk.
    pub fn unclaim(&self) -> io::Result<()> {
        fs::remove_file(self.entry(Entry::Started))
    }

    /// Makes the folder, empty, if it has been deleted.
    pub fn create_again(&self) -> io::Result<()> {
        self.path.parent().into_iter().chain([self.path()]).try_for_each(private_file::create_dir_again)
    }

    /// Leaves the file that ends the run, or keeps it from starting.
    pub fn request_stop(&self) -> io::Result<()> {
        let stop = self.entry(Entry::Stop);
        create_private(&stop)?;
        // A supervisor that has not yet recorded its group looks for the file after it does.
        if self.probe()? == Probe::Alive
            && let Some(supervisor) = self.group()?.and_then(|group| Pid::from_raw(group.supervisor.max(0)))
        {
            // It may have just left.
            let _ = kill_process(supervisor, Self::WAKE_SIGNAL);
        }
        private_file::sync_parent(&stop)
    }

    pub fn group(&self) -> io::Result<Option<Group>> {
        self.record(Entry::Group)
    }

    /// Not synced: no process outlives a power cut.
    pub fn record_group(&self, group: Group) -> io::Result<()> {
        create_private(&self.entry(Entry::Group))?.write_all(&serde_json::to_vec(&group)?)
    }

    pub fn exit(&self) -> io::Result<Option<Exit>> {
        self.record(Entry::Exit)
    }

    /// For a run that is over. One that could not record its end was last alive when it last wrote.
    pub fn ended_at(&self) -> Option<Wall> {
        let written_at = |entry| {
            let time = fs::metadata(self.entry(entry)).and_then(|file| file.modified()).ok()?;
            Some(Wall(jiff::Timestamp::try_from(time).ok()?.as_millisecond()))
        };
        let last_write =
            || [Entry::Stdout, Entry::Stderr, Entry::Exit].into_iter().filter_map(written_at).max();
        self.exit().ok().flatten().map(|exit| exit.ended_at).or_else(last_write)
    }

    pub fn record_exit(&self, ending: Ending) -> io::Result<()> {
        let exit = Exit { ending, ended_at: wall_clock() };
        private_file::replace(&self.entry(Entry::Exit), &serde_json::to_vec(&exit)?)
    }

    /// An empty record needs no room, and still tells a run that came to its end from one that was killed.
    pub fn record_unknown_exit(&self) -> io::Result<()> {
        create_private(&self.entry(Entry::Exit)).map(drop)
    }

    pub fn worktree(&self) -> io::Result<Option<Summary>> {
        self.record(Entry::Worktree)
    }

    pub fn record_worktree(&self, summary: &Summary) -> io::Result<()> {
        private_file::replace(&self.entry(Entry::Worktree), &serde_json::to_vec(summary)?)
    }

    /// Not synced: the store is the record, and this only spares a rebuilt store from replying again.
    pub fn record_delivery(&self, outcome: &Outcome) -> io::Result<()> {
        create_private(&self.entry(Entry::Delivered))?
            .write_all(&serde_json::to_vec(&Delivered::from(outcome.clone()))?)
    }

    pub fn delivery(&self) -> io::Result<Option<Outcome>> {
        Ok(self.record::<Delivered>(Entry::Delivered)?.map(Outcome::from))
    }

    /// Moves the folder aside first, so that a crash cannot leave half a run. Idempotent.
    pub fn remove(&self) -> io::Result<()> {
        let name = self.path.file_name().unwrap_or_default().to_string_lossy();
        let aside = self.path.with_file_name(format!("{ASIDE}{name}"));
        if_found(fs::remove_dir_all(&aside))?;
        if_found(fs::rename(&self.path, &aside))?;
        if_found(fs::remove_dir_all(&aside)).map(drop)
    }

    /// A damaged record counts as one that was never written.
    fn record<T: DeserializeOwned>(&self, entry: Entry) -> io::Result<Option<T>> {
        Ok(if_found(fs::read(self.entry(entry)))?.and_then(|bytes| serde_json::from_slice(&bytes).ok()))
    }

    /// Some process still has the output files that the supervisor locked and gave to the agent.
    pub fn output_is_held(&self) -> io::Result<bool> {
        for entry in [Entry::Stdout, Entry::Stderr] {
            if let Some(file) = if_found(File::open(self.entry(entry)))?
                && !acquired(file.try_lock_shared())?
            {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
