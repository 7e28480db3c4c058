//! Deriving each task's next effect from its row. A task has one write in flight at most.

mod allowance;
mod outcomes;

use std::collections::{BTreeMap, BTreeSet};

use self::allowance::Allowance;
use super::rows::place;
use super::{Effect, Job, Machine};
use crate::core::{
    Event, Millis, Observation, Phase, Presence, Progress, RunId, State, Status, Steady, Task, TaskId,
};

const ACTIVITY_EVERY: Millis = 500;
const STREAM_EVERY: Millis = 1500;
/// Each write carries the whole text, so a long one is written less often and the bytes stay linear in time.
const STREAM_BYTES_PER_MS: usize = 16;

/// What is known about a task since the daemon started.
#[derive(Debug, Default)]
pub(super) struct Live {
    in_flight: Option<Box<Job>>,
    /// The step in which its last write ended.
    written_in: u64,
    /// The last step that changed its row, or what its source is known to show.
    pub changed_in: u64,
    /// A sweep saw it during a write, so another must follow.
    needs_sweep: bool,
    failures: u32,
    /// Why the last write failed, and when to try again.
    pub trouble: Option<(String, Steady)>,
    /// The status and activity that the source shows, when known.
    shows: Option<(Status, String)>,
    /// Why it is queued, once that is worth showing.
    label: Option<String>,
    pub editing_until: Steady,
    /// Apart, since most of a long queue's tasks have had no run.
    of_runs: Option<Box<LiveRun>>,
}

#[derive(Debug, Default)]
pub(super) struct LiveRun {
    /// A hand-over that an earlier daemon may have made.
    pub may_be_handed: Option<RunId>,
    attended: Option<RunId>,
    stopped: Option<RunId>,
    progress: Progress,
    /// As the config said when the run was admitted.
    pub streams: Option<bool>,
    streamed_version: u64,
    show_at: Steady,
    stream_at: Steady,
}

#[derive(Debug, Default)]
pub(super) struct Pending {
    /// Tasks whose effect has to be worked out again.
    changed: BTreeSet<TaskId>,
    /// By destination.
    pub allowances: BTreeMap<String, Allowance>,
    timers: BTreeSet<(Steady, TaskId)>,
    /// Closed tasks that one more sweep must see, for an ask that crossed their final status.
    pub just_closed: BTreeSet<TaskId>,
}

impl Pending {
    pub fn next_deadline(&self) -> Option<Steady> {
        let labels = self.allowances.values().filter_map(Allowance::next_deadline);
        labels.chain(self.timers.first().map(|(at, _)| *at)).min()
    }

    fn next_with_room(&mut self, now: Steady) -> Option<(String, TaskId)> {
        let mut allowances = self.allowances.iter_mut();
        allowances
            .find_map(|(name, allowance)| allowance.next_with_room(now).map(|(_, id)| (name.clone(), id)))
    }
}

impl Machine {
    pub(super) fn live(&mut self, id: &TaskId) -> &mut Live {
        self.jobs.changed.insert(id.clone());
        self.live.entry(id.clone()).or_default()
    }

    pub(super) fn state_changed(&mut self, task: &Task) {
        let live = self.live(&task.id);
        if let Some(run) = live.of_runs.as_mut().filter(|_| !task.state().has_process()) {
            (run.progress, run.streamed_version) = (Progress::default(), 0);
        }
        if !task.state().is_queued() && task.state() != State::Batched {
            (live.label, live.trouble) = (None, None);
        }
        if !task.state().has_process() {
            self.end_calls(&task.id);
        }
        if task.is_closed() {
            self.jobs.just_closed.insert(task.id.clone());
        }
    }

    pub(super) fn note_what_shows(&mut self, task: &Task, observation: &Observation) {
        let (now, tick) = (self.now.steady, self.tick);
        let live = self.live(&task.id);
        live.changed_in = tick;
        let shown = &observation.shown;
        let shows = (observation.presence != Presence::Gone).then(|| (shown.status, shown.activity.clone()));
        let before = std::mem::replace(&mut live.shows, shows);
        let is_undone =
            before.zip(live.shows.as_ref()).is_some_and(|(before, now)| before.0.is_open() && before != *now);
        if let Some(request) = observation.request().filter(|r| r.editing_for > 0 || live.editing_until > now)
        {
            live.editing_until = now + request.editing_for;
            self.review.request();
        }
        // An ambient session changes the status itself.
        if is_undone && task.state() != State::Handed || self.undos.held_until(&task.id).is_some() {
            self.note_undo(task, observation);
        }
    }

    pub(super) fn note_progress(&mut self, task: &Task, progress: Progress) {
        self.live(&task.id).run().progress = progress;
    }

    pub fn progress(&self, task: &Task) -> Option<&Progress> {
        Some(&self.live.get(&task.id)?.of_runs.as_ref()?.progress)
    }

    pub(super) fn label(&mut self, task: &Task, label: Option<String>) {
        if self.live.get(&task.id).is_none_or(|live| live.label != label) {
            self.live(&task.id).label = label;
        }
    }

    /// The status and activity that the source shows, when known.
    pub(super) fn shows(&self, task: &Task) -> Option<(Status, &str)> {
        self.live.get(&task.id)?.shows.as_ref().map(|(status, activity)| (*status, activity.as_str()))
    }

    pub(super) fn is_writing(&self, id: &TaskId) -> bool {
        self.live.get(id).is_some_and(|live| live.in_flight.is_some())
    }

    pub(super) fn has_label_to_write(&self, task: &Task) -> bool {
        self.live.get(&task.id).is_some_and(|live| self.job_of_phase(task, live).is_some())
    }

    pub(super) fn overlapped_a_write(&self, id: &TaskId, ticket: u64) -> bool {
        self.live.get(id).is_some_and(|live| live.in_flight.is_some() || live.written_in > ticket)
    }

    /// Whether this is the first sweep of a closed task since we wrote to it.
    pub(super) fn has_just_written(&self, id: &TaskId) -> bool {
        self.live.get(id).is_some_and(|live| live.written_in > 0)
    }

    pub(super) fn sweep_again_after_write(&mut self, id: &TaskId, source: &str) {
        match self.live.get_mut(id) {
            Some(live) if live.in_flight.is_some() => live.needs_sweep = true,
            _ => self.request_sweep(source),
        }
    }

    /// A source has one sweep at a time, so after this one no earlier read of these tasks can arrive.
    pub(super) fn sweep_finished(&mut self, source: &str, ticket: u64) {
        if !self.is_reachable(source) {
            return;
        }
        for id in std::mem::take(&mut self.jobs.just_closed) {
            let Some(task) = self.rows.task(&id).filter(|task| task.is_closed()) else {
                continue;
            };
            if task.source != source || self.overlapped_a_write(&id, ticket) {
                self.jobs.just_closed.insert(id);
            } else {
                self.live.remove(&id);
            }
        }
    }

    pub(super) fn retry_jobs_of(&mut self, source: &str) {
        let ids: Vec<TaskId> =
            self.rows.open_tasks().filter(|t| t.source == source).map(|t| t.id.clone()).collect();
        for id in ids {
            self.live(&id).trouble = None;
        }
    }

    pub(super) fn wake_due_tasks(&mut self) {
        while self.jobs.timers.first().is_some_and(|(at, _)| *at <= self.now.steady) {
            self.jobs.changed.extend(self.jobs.timers.pop_first().map(|(_, id)| id));
        }
        let changed = self.jobs.changed.iter().filter_map(|id| self.rows.open_task(id));
        let handed = changed.filter_map(|task| match task.phase() {
            Phase::Handed { until } => Some((task.clone(), *until - self.now.awake)),
            _ => None,
        });
        for (mut task, left) in handed.collect::<Vec<(Task, Millis)>>() {
            if left > 0 {
                self.jobs.timers.insert((self.now.steady + left, task.id));
            } else {
                self.fire(&mut task, Event::TimedOut);
            }
        }
    }

    pub(super) fn issue_jobs(&mut self) {
        while let Some(id) = self.jobs.changed.pop_first() {
            let Some(task) = self.rows.open_task(&id).cloned() else { continue };
            self.follow_process(&task);
            if let Some(job) = self.job_for(&task) {
                self.allowance(&task).enqueue(place(&task), &job);
            }
        }
        while let Some((destination, id)) = self.jobs.next_with_room(self.now.steady) {
            if let Some(task) = self.task(&id).filter(|task| self.destination(task) == destination)
                && let Some(job) = self.job_for(&task)
            {
                self.issue(task, job);
            }
        }
    }

    fn allowance(&mut self, task: &Task) -> &mut Allowance {
        self.jobs.allowances.entry(self.destination(task).to_owned()).or_default()
    }

    /// A write that waits for room may have another destination under a new config.
    pub(super) fn reroute_jobs(&mut self) {
        self.jobs.changed.extend(self.rows.open_tasks().map(|task| task.id.clone()));
    }

    fn follow_process(&mut self, task: &Task) {
        let Some(run) = task.run().filter(|_| task.state().has_process()) else { return };
        let live = self.live.entry(task.id.clone()).or_default().run();
        // Stop first: a run that has not started yet then never does.
        if task.state() == State::Stopping && live.stopped.replace(run) != Some(run) {
            self.step.effects.push(Effect::Stop(run));
        }
        if live.attended.replace(run) != Some(run) {
            self.step.effects.push(Effect::Attend(run));
        }
    }

    /// The write that the task needs now. For one that is due later, a timer is set.
    fn job_for(&mut self, task: &Task) -> Option<Job> {
        let live = self.live.get(&task.id).filter(|live| live.in_flight.is_none())?;
        if !self.is_reachable(&task.source) {
            return None;
        }
        let question = task.state().awaits_reply().then(|| self.question_job(&task.id)).flatten();
        let (job, due_at) = match question {
            Some(job) => (job, Steady::MIN),
            None => self.job_of_phase(task, live)?,
        };
        let due_at = live.trouble.as_ref().map_or(due_at, |(_, retry_at)| due_at.max(*retry_at));
        let held_until = self.undos.held_until(&task.id).filter(|_| job.is_cosmetic());
        let due_at = held_until.map_or(due_at, |until| due_at.max(until));
        if due_at > self.now.steady {
            self.jobs.timers.insert((due_at, task.id.clone()));
            return None;
        }
        self.may_write(task, &job).then_some(job)
    }

    fn job_of_phase(&self, task: &Task, live: &Live) -> Option<(Job, Steady)> {
        let shows_status = self.policy.watcher(&task.watcher).is_none_or(|policy| policy.shows_status);
        let label = || live.show(Status::Queued, live.label.as_ref()?);
        Some(match task.phase() {
            Phase::Claiming(run) => (self.claim_for(task, *run), Steady::MIN),
            Phase::Handing(run) => (Job::Hand { run: *run }, Steady::MIN),
            Phase::Delivering(_) => (Job::Reply { key: task.attempts.reply_key? }, Steady::MIN),
            Phase::Marking(_) => {
                let first = live.shows.as_ref().is_none_or(|(status, _)| *status == Status::None);
                (Job::Mark { first }, Steady::MIN)
            }
            _ if !shows_status => return None,
            Phase::Waiting(_) | Phase::Held(_) | Phase::Batched { .. } => {
                let elsewhere = task.phase().queued().and_then(|queued| queued.claimed_elsewhere_until);
                let is_free = Some(self.ready_at(task)).max(elsewhere) <= Some(self.now.steady);
                (label().filter(|_| is_free)?, Steady::MIN)
            }
            Phase::Starting(process) | Phase::Running(process) => {
                let run = live.of_runs.as_ref()?;
                let show = live.show(Status::Running, &run.progress.activity).map(|job| (job, run.show_at));
                let stream = self.stream_for(task, process.run, run);
                show.into_iter().chain(stream).min_by_key(|(_, due_at)| *due_at)?
            }
            Phase::Stopping(_) | Phase::Handed { .. } | Phase::Parked(_) | Phase::Closed(_) => return None,
        })
    }

    fn claim_for(&self, task: &Task, run: RunId) -> Job {
        Job::Claim {
            run,
            batched: self.batch_of(task).into_iter().map(|other| other.id).collect(),
            items: self.rows.items_of(&task.id).map(|(_, text)| text).collect(),
        }
    }

    fn stream_for(&self, task: &Task, run: RunId, live: &LiveRun) -> Option<(Job, Steady)> {
        let has_news = live.progress.text_version != 0 && live.progress.text_version != live.streamed_version;
        (has_news && live.streams.or_else(|| Some(self.policy.watcher(&task.watcher)?.stream_reply))?)
            .then(|| (Job::Stream { run, key: task.attempts.reply_key.unwrap_or(run) }, live.stream_at))
    }

    fn issue(&mut self, mut task: Task, job: Job) {
        let now = self.now.steady;
        let live = self.live.entry(task.id.clone()).or_default();
        live.in_flight = Some(job.clone().into());
        match job {
            Job::Show { status: Status::Queued, .. } => {}
            Job::Show { .. } => live.run().show_at = now + ACTIVITY_EVERY,
            Job::Stream { key, .. } => {
                let live = live.run();
                let rest = Millis::try_from(live.progress.text_bytes / STREAM_BYTES_PER_MS).unwrap_or(0);
                (live.stream_at, live.streamed_version) =
                    (now + rest.max(STREAM_EVERY), live.progress.text_version);
                task.attempts.reply_key = Some(key);
                self.save(&task);
            }
            Job::Claim { .. }
            | Job::Hand { .. }
            | Job::Question { .. }
            | Job::Reply { .. }
            | Job::Mark { .. } => {}
        }
        if job.is_cosmetic() {
            self.undos.note_correction(&task.id)
        } else {
            self.undos.release(&task.id)
        }
        self.allowance(&task).begin(task.id.clone(), &job, now);
        self.step.effects.push(Effect::Write { task: Box::new(task), job });
    }
}

impl Live {
    pub fn run(&mut self) -> &mut LiveRun {
        self.of_runs.get_or_insert_default()
    }

    fn show(&self, status: Status, activity: &str) -> Option<Job> {
        let (shown, shown_activity) = self.shows.as_ref()?;
        let first = !shown.is_open();
        (*shown != status || shown_activity != activity).then(|| Job::Show {
            status,
            activity: activity.to_owned(),
            first,
        })
    }
}
