//! What the runs behind one reply have changed, and the block that tells the owner.

use std::collections::BTreeSet;
use std::io;

use super::{how_to_type, wire};
use crate::core::{RunId, Scan, Task, TaskId};
use crate::km::bridge::{BridgeError, Client};
use crate::km::journal::{Change, Op, Record};
use crate::run::spool::{Entry, Spool};
use crate::sources::blocking;
use crate::sources::notes::Mentions;
use crate::sources::notes::note::{link, preview, write_note};
use crate::util::private_file::if_found;
use crate::util::text::counted;
use crate::worktrees::Summary;

/// Starts the `agent:subtreeKey` of a reply's closing block.
pub const KEY: &str = "changes:";
const MAX_LISTED: usize = 5;

/// The runs that led to one reply: its last attempt, and those before it that were lost or cut off.
#[derive(Default)]
pub struct Work {
    /// Oldest first.
    pub runs: Vec<(RunId, Vec<Record>)>,
    has_side_effects: bool,
    lacks_journal: bool,
}

impl Work {
    /// Of these runs of one task, oldest first: the work that `run` is part of, or else the latest that changed
    /// something. Whether that has been undone makes no difference, or a second undo would reach further back.
    fn find(spool: &Spool, runs: &[RunId], run: Option<RunId>) -> io::Result<Self> {
        let is_unanswered = |run: &RunId| {
            spool.folder(*run).path().exists() && !spool.folder(*run).has(Entry::Delivered).unwrap_or(true)
        };
        // A reply to a task that was cancelled between attempts has a key of its own.
        let run = run.filter(|run| runs.contains(run));
        let mut latest = None;
        for attempts in runs.chunk_by(|earlier, _| is_unanswered(earlier)).rev() {
            if run.is_none_or(|run| attempts.contains(&run)) {
                let work = Self::read(spool, attempts)?;
                if !work.is_empty() {
                    return Ok(work);
                }
                latest.get_or_insert(work);
            }
        }
        Ok(latest.unwrap_or_default())
    }

    fn read(spool: &Spool, runs: &[RunId]) -> io::Result<Self> {
        let mut work = Self::default();
        for &run in runs {
            let folder = spool.folder(run);
            let records = if_found(folder.journal().read())?;
            work.lacks_journal |= records.is_none();
            work.has_side_effects |= folder.spec().is_ok_and(|spec| spec.command.has_side_effects);
            work.runs.push((run, records.unwrap_or_default()));
        }
        Ok(work)
    }

    pub fn changes(&self) -> impl DoubleEndedIterator<Item = &Change> {
        self.runs.iter().flat_map(|(_, records)| records).map(|record| &record.change)
    }

    pub fn is_empty(&self) -> bool {
        self.changes().next().is_none()
    }

    pub fn caveat(&self) -> Option<&'static str> {
        const NO_JOURNAL: &str = "A run has no journal, so what it changed is unknown: it is from an older release, or \
            its folder has been cleared away.";
        const SIDE_EFFECTS: &str = "The run could also use files, shell commands or other MCP servers. Of what it did there, \
            only a worktree's diff is recorded, and undo does not cover it.";
        self.lacks_journal.then_some(NO_JOURNAL).or(self.has_side_effects.then_some(SIDE_EFFECTS))
    }

    /// `page` is the one to mention for a command.
    fn summary(&self, page: Option<&str>) -> Option<String> {
        let (run, _) = self.runs.last().filter(|_| !self.is_empty())?;
        let mut blocks: Vec<&Change> = Vec::new();
        for change in self.changes() {
            match blocks.iter().position(|other| other.block == change.block) {
                // A link to it would lead nowhere.
                Some(at) if change.op == Op::Delete || blocks[at].op == Op::Delete => blocks[at] = change,
                Some(_) => {}
                None if blocks.len() > MAX_LISTED => {}
                None => blocks.push(change),
            }
        }
        let more = if blocks.len() > MAX_LISTED { ", and more" } else { "" };
        let listed = Vec::from_iter(blocks.into_iter().take(MAX_LISTED).map(describe)).join(", ");
        let count = counted(self.changes().count() as u32, "change");
        let typed = page.map(|page| how_to_type(page, "`/undo`, or ")).unwrap_or_default();
        Some(format!(
            "✏️ {count} to your notes: {listed}{more}. To undo, {typed}run `km-agent-dispatch undo {run}`."
        ))
    }
}

fn describe(change: &Change) -> String {
    let verb = match change.op {
        Op::Create => "added",
        Op::Update => "edited",
        Op::Move => "moved",
        Op::Delete => "deleted",
        Op::Restore => "restored",
    };
    let text = change.content();
    match (&change.block, change.op, change.descendants.len()) {
        (_, Op::Delete, under @ 1..) => {
            format!("{verb} “{}” with {} under it", preview(text), counted(under as u32, "block"))
        }
        (None, ..) | (_, Op::Delete, _) => format!("{verb} “{}”", preview(text)),
        (Some(id), ..) => format!("{verb} {}", link(id)),
    }
}

impl Mentions {
    /// Without `run`, the task's latest that changed something.
    pub(in crate::sources::notes) async fn work_of(
        &self,
        task: &TaskId,
        run: Option<RunId>,
    ) -> io::Result<Work> {
        let (spool, runs) = (self.context.spool.clone(), self.runs_of(task, run).await);
        blocking(move || Work::find(&spool, &runs, run)).await
    }

    /// Oldest first.
    async fn runs_of(&self, task: &TaskId, run: Option<RunId>) -> Vec<RunId> {
        let task = task.clone();
        let runs = self.context.ask(move |machine| {
            // An answer may have been passed on from the task that ran.
            let task = run.and_then(|run| machine.rows().run(run)).map_or(task, |run| run.task);
            let runs = machine.rows().runs(&Scan::RunsOf(task)).filter(|run| run.executor.is_some());
            BTreeSet::from_iter(runs.map(|run| run.id))
        });
        runs.await.into_iter().collect()
    }

    pub async fn changes(&self, task: &TaskId, run: Option<RunId>) -> Result<wire::Changes, String> {
        let (spool, runs) = (self.context.spool.clone(), self.runs_of(task, run).await);
        let found = blocking(move || {
            let mut latest_first = runs.iter().rev().filter(|&&other| run.is_none_or(|run| run == other));
            let summary = latest_first.find_map(|&run| Some((run, spool.folder(run).worktree().ok()??)));
            Ok((Work::find(&spool, &runs, run)?, summary))
        });
        let (work, summary) = found.await.map_err(unreadable)?;
        let (mut caveat, mut worktree) = (work.caveat().map(Into::into), None);
        match summary {
            Some((run, Summary::Diff(diff))) => {
                worktree = Some(wire::WorktreeChange { run: run.to_string(), diff })
            }
            Some((_, unreadable)) => caveat = Some(unreadable.paragraph()),
            None => {}
        }
        let of_run = |(run, records): (RunId, Vec<Record>)| {
            records.into_iter().map(move |record| wire::Change::new(run.to_string(), record))
        };
        Ok(wire::Changes { changes: work.runs.into_iter().flat_map(of_run).collect(), caveat, worktree })
    }

    /// The last block of the task's reply, if its runs have changed something. No error here holds up an answer.
    pub(in crate::sources::notes) async fn closing_note(&self, task: &Task) -> Option<String> {
        // A task that was cancelled in the queue still has the run of an earlier ask.
        let run = task.text_in().or(task.run().filter(|_| task.attempts.count > 0))?;
        let work = self.work_of(&task.id, Some(run)).await;
        let work =
            work.inspect_err(|cause| tracing::warn!("cannot read the journal of run {run}: {cause}")).ok()?;
        work.summary(self.page_for_commands(task).as_deref())
    }
}

pub async fn write_closing_note(
    client: &Client,
    task: &TaskId,
    key: RunId,
    note: &str,
) -> Result<(), BridgeError> {
    write_note(client, task.as_str(), &format!("{KEY}{task}:{key}"), note).await.map(drop)
}

pub fn unreadable(cause: io::Error) -> String {
    format!("the run's journal cannot be read: {cause}")
}
