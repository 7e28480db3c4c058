//! The rules, with no I/O: which time of a schedule or a reminder runs, waits, is skipped or is missed.
//!
//! A time that runs is committed as `starting`, then gets its block, and then its task. A crash between any two steps
//! repeats the later one, and the block's id makes that harmless.

use jiff::tz::TimeZone;
use uuid::Uuid;

use super::config::{DEFAULT_CATCH_UP_MS, Schedule};
use super::state::{Firing, LastRun, Outcome, Reminder, State, When, to_json};
use super::timetable::{Pattern, Times, Timetable};
use crate::config::SourceSettings;
use crate::core::{
    self, Checkpoint, CheckpointUpdate, DAY, Ending, Gate, Hold, Key, Machine, Millis, NewTask, SECOND, Task,
    TaskId, Wall,
};
use crate::util::derived_id;

/// A time is not missed this soon, whatever `catchUpMs` says.
const ON_TIME: Millis = 2 * SECOND;
/// A clock that goes back further has been wrong, and waiting for it to catch up would silence the schedule. The times
/// that have run still cannot run again, since their blocks and tasks exist.
const MAX_SETBACK: Millis = 2 * DAY;
/// Undo brings a deleted note's reminder back for this long.
const DELETED_KEPT_FOR: Millis = DAY;
/// The unanswered blocks of one timer on which Retry is noticed.
const MAX_TASKS_FOLLOWED: usize = 50;

/// A schedule or a reminder, with what the machine knew of it when it was read.
#[derive(Clone, Debug)]
pub struct Timer {
    pub watcher: String,
    /// A reminder's note. Empty for a schedule.
    pub id: String,
    pub timetable: Timetable,
    pub state: State,
    catch_up_ms: Millis,
    /// Those without an answer.
    tasks: Vec<TaskId>,
    /// Of its open task.
    phase: Option<core::State>,
    /// By a pause or a switch.
    hold: Option<Hold>,
    stored: Option<Checkpoint>,
}

impl Timer {
    /// The schedules in their order, then the reminders. A schedule that is new, has new times or has been disabled
    /// starts at `now`.
    pub fn all(machine: &Machine, schedules: &[(String, Schedule)], now: Wall) -> Vec<Self> {
        let checkpoints = &machine.rows().checkpoints;
        // The machine may not have had the latest config yet, nor moved a renamed watcher's rows.
        let known = schedules.iter().filter(|(name, _)| is_schedule(machine, name));
        let schedules = known.map(|(name, schedule)| {
            let stored = checkpoints.get(&Key::Checkpoint { watcher: name.clone(), id: String::new() });
            let mut state: State =
                stored.and_then(|row| serde_json::from_str(&row.state).ok()).unwrap_or_default();
            let pattern = machine.policy().watcher(name).map(|_| schedule.pattern_and_zone());
            if state.pattern != pattern {
                (state.pattern, state.settled, state.last_local) = (pattern, state.settled.max(now), None);
            }
            let timer = Self::new(name, "", schedule.timetable(), state, schedule.catch_up_ms);
            timer.with_rows(machine, stored)
        });
        let reminders = checkpoints.values().filter(|row| row.source == Schedule::NAME).filter_map(|row| {
            let timer = Self::of_reminder(&row.watcher, &row.id, serde_json::from_str(&row.state).ok()?)?;
            Some(timer.with_rows(machine, Some(row)))
        });
        schedules.chain(reminders).collect()
    }

    /// Removes what is stored of schedules that have left the config, so that one which comes back is new.
    pub fn removals(machine: &Machine) -> Vec<CheckpointUpdate> {
        let rows = machine.rows().checkpoints.values().filter(|row| row.source == Schedule::NAME);
        let gone = rows.filter(|row| row.id.is_empty() && !is_schedule(machine, &row.watcher));
        gone.map(|row| CheckpointUpdate { before: Some(row.clone()), after: None, opens: None }).collect()
    }

    /// `None` if the state is no reminder's.
    pub fn of_reminder(watcher: &str, id: &str, state: State) -> Option<Self> {
        let (times, catch_up_ms) = match &state.reminder.as_ref()?.when {
            // No later time will make up for it.
            When::At(time) => (Times::Once(*time), Millis::MAX),
            When::Cron(text) => (Times::Repeating(Pattern::parse(text).ok()?), DEFAULT_CATCH_UP_MS.into()),
        };
        Some(Self::new(watcher, id, Timetable { times, zone: TimeZone::system() }, state, catch_up_ms))
    }

    fn new(watcher: &str, id: &str, timetable: Timetable, mut state: State, catch_up_ms: Millis) -> Self {
        // A machine that has travelled west comes to that local time again.
        let again = state.last_local.and_then(|local| timetable.moment_of(local));
        state.settled = again.map_or(state.settled, |again| again.max(state.settled));
        let (watcher, id) = (watcher.to_owned(), id.to_owned());
        Self {
            watcher,
            id,
            timetable,
            state,
            catch_up_ms,
            tasks: Vec::new(),
            phase: None,
            hold: None,
            stored: None,
        }
    }

    fn with_rows(mut self, machine: &Machine, stored: Option<&Checkpoint>) -> Self {
        let task = |id: &TaskId| machine.rows().task(id);
        let followed = Vec::from_iter(stored.iter().flat_map(|row| &row.tasks).filter_map(task));
        let last = self.state.last_run.as_ref().and_then(|last| task(&last.task));
        if let (Some(last), Some(task)) = (&mut self.state.last_run, &last) {
            last.outcome = outcome_of(task);
        }
        // A parked answer may wait for its block for ever.
        let is_open = |state: &core::State| !matches!(state, core::State::Closed | core::State::Parked);
        // And a machine that is away must not silence the schedule on this one.
        let ours = followed.iter().chain(&last).filter(|task| !machine.is_out_of_our_hands(task));
        self.phase = ours.map(|task| task.state()).find(is_open);
        let unanswered = followed.into_iter().filter(|task| outcome_of(task) != Outcome::Done);
        self.tasks = unanswered.map(|task| task.id.clone()).collect();
        let thread = self.reminder().map(|reminder| reminder.thread.clone()).unwrap_or_default();
        Self { hold: machine.hold_on_thread(&self.watcher, &thread), stored: stored.cloned(), ..self }
    }

    pub fn reminder(&self) -> Option<&Reminder> {
        self.state.reminder.as_ref()
    }

    /// The watcher's name, or the id of the reminder's note.
    pub fn name(&self) -> &str {
        if self.id.is_empty() { &self.watcher } else { &self.id }
    }

    pub fn is_cancelled(&self) -> bool {
        self.reminder().is_some_and(|reminder| reminder.deleted_at.is_some())
    }

    /// False for a reminder that has had its one time.
    pub fn has_more(&self) -> bool {
        self.state.starting.is_some() || self.timetable.after(self.state.settled).next().is_some()
    }

    pub fn has_open_task(&self) -> bool {
        self.phase.is_some() || self.state.starting.is_some()
    }

    /// The times that are still to come.
    pub fn upcoming(&self, now: Wall) -> impl Iterator<Item = Wall> {
        self.timetable.after(now.max(self.state.settled))
    }

    /// The latest time that has come and has not been dealt with. It stands for the earlier ones too.
    pub fn due(&self, now: Wall) -> Option<Wall> {
        let is_on = self.state.pattern.is_some() || self.reminder().is_some() && !self.is_cancelled();
        self.timetable.latest_between(self.state.settled, now).filter(|_| is_on)
    }

    /// Why a time that is due would have to wait, the tab aside.
    pub fn hold(&self) -> Option<Hold> {
        let behind_last = || Hold::new(Gate::ThreadBusy, "its last run is being finished", None);
        self.hold.clone().or_else(|| self.has_open_task().then(behind_last))
    }

    pub fn is_ready(&self, now: Wall) -> bool {
        self.due(now).is_some() && self.hold().is_none()
    }

    /// Records a time that will not run. The daemon has been running since `up_since`.
    pub fn pass_over(&mut self, now: Wall, up_since: Wall) {
        if self.state.settled > now + MAX_SETBACK {
            (self.state.settled, self.state.last_local) = (now, None);
        }
        let Some(due) = self.due(now) else { return };
        let is_overtaken = self.phase.is_some_and(|phase| match phase {
            // Only the tab holds these up, and a time without a tab is made up.
            core::State::Delivering | core::State::Marking => false,
            // While no daemon ran, the run may have ended long before the time.
            _ if phase.has_process() => due >= up_since,
            _ => true,
        });
        let is_too_late = now - due > self.catch_up_ms.max(ON_TIME);
        if is_overtaken || is_too_late {
            let outcome = if is_overtaken { Outcome::Skipped } else { Outcome::Missed };
            (self.state.settled, self.state.passed_over) = (due, Some((due, outcome)));
        }
    }

    /// Call it once the tab has answered, so that a time does not start which the tab's absence would make too late.
    pub fn start_if_ready(&mut self, now: Wall) {
        if let Some(due) = self.due(now).filter(|_| self.hold().is_none()) {
            (self.state.settled, self.state.last_local) = (due, Some(self.timetable.local(due).datetime()));
            self.start(due, false);
        }
    }

    pub fn start(&mut self, due: Wall, is_manual: bool) {
        self.state.passed_over = None;
        self.state.starting = Some(Firing {
            name: self.name().to_owned(),
            due,
            last_run_at: self.state.last_run.as_ref().map(|last| last.started_at),
            is_manual,
            prompt: self.reminder().map(|reminder| reminder.prompt.clone()),
        });
    }

    /// The block for the time that is starting exists. `source` serves its task.
    pub fn open(mut self, task: TaskId, source: &str, now: Wall) -> Option<CheckpointUpdate> {
        let firing = self.state.starting.take()?;
        let outcome = Outcome::Waiting;
        self.state.last_run = Some(LastRun { task: task.clone(), due: firing.due, started_at: now, outcome });
        self.tasks.retain(|other| *other != task);
        self.tasks.push(task.clone());
        self.tasks.drain(..self.tasks.len().saturating_sub(MAX_TASKS_FOLLOWED));
        let opens = Some(NewTask { id: task, source: source.to_owned(), text: to_json(&firing) });
        Some(CheckpointUpdate { after: Some(self.checkpoint()), before: self.stored, opens })
    }

    /// The block for the time that is starting has nowhere to go.
    pub fn give_up(&mut self) {
        self.state.passed_over = self.state.starting.take().map(|firing| (firing.due, Outcome::Cancelled));
    }

    /// The time that is starting is still with another machine.
    pub fn skip_due_time(&mut self, now: Wall) {
        if let Some(due) = self.due(now) {
            (self.state.settled, self.state.passed_over) = (due, Some((due, Outcome::Skipped)));
        }
    }

    pub fn note_seen(&mut self, is_deleted: bool, now: Wall) {
        if let Some(reminder) = &mut self.state.reminder {
            reminder.deleted_at = is_deleted.then(|| reminder.deleted_at.unwrap_or(now).min(now));
        }
    }

    /// `None` if nothing has changed since it was read.
    pub fn update(&self, now: Wall) -> Option<CheckpointUpdate> {
        let is_over = self.reminder().is_some_and(|reminder| {
            reminder.deleted_at.is_some_and(|at| at + DELETED_KEPT_FOR <= now) && !self.has_open_task()
                || !self.has_more() && self.tasks.is_empty()
        });
        let after = (!is_over).then(|| self.checkpoint());
        (after != self.stored).then(|| CheckpointUpdate { before: self.stored.clone(), after, opens: None })
    }

    fn checkpoint(&self) -> Checkpoint {
        Checkpoint {
            watcher: self.watcher.clone(),
            id: self.id.clone(),
            source: Schedule::NAME.to_owned(),
            state: to_json(&self.state),
            tasks: self.tasks.clone(),
        }
    }
}

impl Firing {
    /// The same on every try and every machine. Block ids are unique across workspaces.
    pub fn block_id(&self, workspace: &str) -> Uuid {
        derived_id::from(&format!("schedule\n{workspace}\n{}\n{}", self.name, self.due.0))
    }
}

fn is_schedule(machine: &Machine, name: &str) -> bool {
    machine.policy().enabled_or_not(name).is_some_and(|watcher| watcher.source == Schedule::NAME)
}

fn outcome_of(task: &Task) -> Outcome {
    match task.ending() {
        _ if task.state().is_queued() => Outcome::Waiting,
        _ if !matches!(task.state(), core::State::Closed | core::State::Parked) => Outcome::Running,
        Some(Ending::Done) => Outcome::Done,
        Some(ending) if *ending != Ending::Withdrawn && *ending != Ending::cancelled() => Outcome::Error,
        _ => Outcome::Cancelled,
    }
}
