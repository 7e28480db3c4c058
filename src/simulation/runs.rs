//! Run folders, supervisors, agents and the ambient session.

use super::*;
use crate::core::{Orphan, WriteResult};

pub struct Runs {
    pub folders: BTreeMap<RunId, Folder>,
    pub program_missing_until: Millis,
    /// Each answer comes with a new mention in its thread.
    pub agent_loops: bool,
}

pub struct Folder {
    pub task: Task,
    pub batched: Vec<TaskId>,
    pub items: Vec<String>,
    /// When the claim last read the request, in true time.
    pub read_at: Millis,
    pub is_started: bool,
    pub is_stopped: bool,
    /// What the agent writes from now on is lost.
    is_cut: bool,
    pub report: Option<Report>,
    pub delivered: Option<Outcome>,
    attended_in: Option<u64>,
}

impl Folder {
    pub fn is_alive(&self) -> bool {
        self.is_started && self.report.is_none()
    }

    pub fn resumed(&self) -> Option<&SessionId> {
        self.task.resumed()
    }
}

impl Runs {
    pub fn new(agent_loops: bool) -> Self {
        Self { folders: BTreeMap::new(), program_missing_until: 0, agent_loops }
    }
}

fn report(verdict: Verdict, worked: bool) -> Report {
    Report {
        has_text: verdict == Verdict::Answered,
        verdict,
        session: None,
        worked,
        usage: Usage::default(),
        denied: None,
    }
}

impl World {
    fn folder(&mut self, run: RunId) -> &mut Folder {
        self.runs.folders.get_mut(&run).unwrap()
    }

    /// The outcome of the claim, if it goes no further.
    pub(super) fn prepare(
        &mut self,
        task: &Task,
        run: RunId,
        batched: Vec<TaskId>,
        items: Vec<String>,
    ) -> Option<WriteResult> {
        if self.time < self.runs.program_missing_until {
            return Some(WriteResult::Unavailable(Outage::new("outage")));
        }
        if self.chance(self.trouble / 4.0) {
            return Some(if self.random.bool() {
                WriteResult::Refused("too big".into())
            } else {
                WriteResult::NotApplied("disk full".into())
            });
        }
        let read_at = self.ledger.read_at.get(&task.id).copied().unwrap_or(self.time);
        self.runs.folders.entry(run).or_insert(Folder {
            task: task.clone(),
            batched,
            items,
            read_at,
            is_started: false,
            is_stopped: false,
            is_cut: false,
            report: None,
            delivered: None,
            attended_in: None,
        });
        None
    }

    pub(super) fn attend(&mut self, run: RunId) {
        self.folder(run).attended_in = Some(self.daemon.life);
        if !self.folder(run).is_started {
            self.start(run);
        }
        match self.folder(run).report.clone() {
            Some(report) => {
                self.in_daemon(2, move |world| world.feed(Input::Ended { run, at: None, report }))
            }
            None => self.progress(run, 1),
        }
    }

    fn progress(&mut self, run: RunId, version: u64) {
        let delay = self.random.i64(0..version as i64 * 3 * SECOND);
        self.in_daemon(delay, move |world| {
            if world.folder(run).is_alive() && !world.ledger.free_runs.contains(&run) && version < 4 {
                let progress = Progress {
                    activity: format!("tool {version}"),
                    text_version: version - 1,
                    text_bytes: 10,
                    questions: Vec::new(),
                };
                world.feed(Input::Progress { run, progress });
                world.progress(run, version + 1);
            }
        });
    }

    fn start(&mut self, run: RunId) {
        self.ledger.activity += 1;
        let task = self.folder(run).task.clone();
        let refusal = if self.folder(run).is_stopped {
            Some(Verdict::Cancelled)
        } else {
            self.refusal(&task)
                .or_else(|| (task.resumed().is_some() && self.fault()).then_some(Verdict::SessionUnknown))
        };
        self.record_start(run, refusal.is_none());
        self.folder(run).is_started = true;

        let longest = [100, 10 * SECOND, 3 * MINUTE][self.random.usize(..3)];
        let (report, longest) = match refusal {
            Some(verdict) => (report(verdict, false), SECOND),
            None if self.fault() => (report(Verdict::Failed { cause: "crashed".into() }, true), longest),
            None if self.fault() => (report(Verdict::Unavailable(Outage::new("outage")), true), longest),
            None if self.fault() => (report(Verdict::Lost, self.random.bool()), longest),
            None => (report(Verdict::Answered, true), longest),
        };
        self.ledger.free_runs.extend((longest == SECOND).then_some(run));
        let span = self.random.i64(1..longest);
        self.after(span, move |world| world.finish(run, report));
    }

    fn finish(&mut self, run: RunId, mut report: Report) {
        if !self.folder(run).is_alive() {
            return;
        }
        // A supervisor that was killed cannot tell of the disk.
        if self.folder(run).is_cut && !matches!(report.verdict, Verdict::Cancelled | Verdict::Lost) {
            report.verdict = Verdict::Unrecorded { cause: "its output is lost".into() };
            report.has_text &= self.random.bool();
        }
        let fresh = SessionId::parse(&uuid::Uuid::from_u64_pair(0, self.random.u64(..)).to_string());
        report.session = self.folder(run).resumed().cloned().or(fresh).filter(|_| report.worked);
        self.folder(run).report = Some(report.clone());
        self.record_end(run, &report);
        let task = self.folder(run).task.clone();
        if self.runs.agent_loops && report.verdict == Verdict::Answered && task.source == NOTES {
            self.mention(Some(task.thread), first_name(&task.watcher));
        }
        if self.runs.folders[&run].attended_in == Some(self.daemon.life) {
            self.in_daemon(1, move |world| world.feed(Input::Ended { run, at: None, report }));
        }
    }

    pub(super) fn stop(&mut self, run: RunId) {
        self.folder(run).is_stopped = true;
        self.record_stop(run);
        let worked = !self.ledger.free_runs.contains(&run);
        let report = Report { has_text: worked && self.random.bool(), ..report(Verdict::Cancelled, worked) };
        let grace = self.random.i64(1..3 * SECOND);
        self.after(grace, move |world| world.finish(run, report));
    }

    /// Its output may hold an answer already.
    pub(super) fn kill_supervisor(&mut self, run: RunId) {
        let worked = !self.ledger.free_runs.contains(&run);
        let verdict = if worked && self.chance(0.3) { Verdict::Answered } else { Verdict::Lost };
        self.finish(run, report(verdict, worked));
    }

    pub(super) fn cut_output(&mut self, run: RunId) {
        // The ledger counts payments for a model's work, and these have none to lose.
        self.folder(run).is_cut = !self.ledger.free_runs.contains(&run);
    }

    /// Its supervisor puts it back, unless that dies first.
    pub(super) fn delete_folder(&mut self, run: RunId) {
        if !self.ledger.free_runs.contains(&run) && self.random.bool() {
            self.finish(run, report(Verdict::Unrecorded { cause: "its folder is gone".into() }, false));
        }
    }

    pub(super) fn alive_runs(&self) -> Vec<RunId> {
        self.runs.folders.iter().filter(|(_, folder)| folder.is_alive()).map(|(run, _)| *run).collect()
    }

    pub(super) fn hand_over(&mut self, task: &Task, run: RunId) -> WriteResult {
        if self.time < self.tab.channel_down_until {
            return WriteResult::Unavailable(Outage::new("outage"));
        }
        let is_too_big = self.trouble > 0.0 && self.chance(if task.ask.shares_run { 0.5 } else { 0.02 });
        if is_too_big && !self.ledger.was_handed(run) {
            return WriteResult::Refused("too big".into());
        }
        self.record_hand_over(run);
        if task.source == QUERY {
            return WriteResult::Finished;
        }
        if !self.chance(3.0 * self.trouble) {
            let (id, status) = (task.id.clone(), if self.fault() { "error" } else { "done" });
            let delay = self.random.i64(0..MINUTE);
            self.after(delay, move |world| {
                world.write_to(&id, |block| _ = block.replies.insert(None));
                world.write_to(&id, |block| block.set("status", status));
            });
        }
        WriteResult::Applied
    }

    pub(super) fn is_confirmed(&self, task: &Task) -> bool {
        task.text_in().is_some_and(|run| self.runs.folders[&run].delivered.is_some())
    }

    pub(super) fn confirm(&mut self, task: &Task) {
        if let Some(folder) = task.run().and_then(|run| self.runs.folders.get_mut(&run)) {
            folder.delivered = task.delivered_outcome();
        }
    }

    /// Each task's latest started run, among those that have no row.
    pub(super) fn orphans(&self) -> Vec<Orphan> {
        let unknown =
            self.runs.folders.iter().filter(|(run, folder)| {
                folder.is_started && !self.daemon.disk.contains_key(&Key::Run(**run))
            });
        let mut unknown: Vec<_> = unknown.collect();
        unknown.sort_by_key(|(_, folder)| folder.task.stamp);
        let latest: BTreeMap<_, _> =
            unknown.into_iter().map(|(run, folder)| (&folder.task.id, (*run, folder))).collect();
        let orphan = |(run, folder): (RunId, &Folder)| Orphan {
            run,
            task: folder.task.id.clone(),
            address: folder.task.address(),
            executor: executor_of(&folder.task.runner),
            runner: folder.task.runner.clone(),
            model: None,
            resumed: folder.resumed().cloned(),
            subscription: true,
            attempt: folder.task.attempts.count,
            stamp: folder.task.stamp,
            digest: folder.task.ask.digest,
            asked_at: folder.task.ask.asked_at,
            was_stopped: folder.is_stopped,
            delivered: folder.delivered.clone(),
        };
        latest.into_values().map(orphan).collect()
    }
}
