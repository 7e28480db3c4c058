//! Giving way to the owner's undo.
//!
//! Some builds of the app put our writes on the owner's undo stack. Writing an undone status again at once would
//! put it back on top, so that the owner could never undo past it, and would empty their redo stack. So a task
//! that has gone back in time is left alone until it has been still for a while, and for longer each time that a
//! correction is undone too. A late write or an old sync looks the same, and gets the same treatment.

use std::collections::{BTreeMap, BTreeSet};

use super::Machine;
use crate::core::{
    Ending, Event, Gate, HOUR, Hold, Millis, Observation, Request, RunId, SECOND, Shown, Status, Steady,
    Task, TaskId, Wall,
};

const FIRST_WAIT: Millis = 5 * SECOND;
/// Redo can still bring the answer back, until we write.
const WAIT_WITHOUT_ANSWER: Millis = 30 * SECOND;
const WAIT_AFTER_CORRECTION: Millis = 10 * WAIT_WITHOUT_ANSWER;
const MAX_WAIT: Millis = HOUR;

/// A restart forgets these.
#[derive(Debug, Default)]
pub(super) struct Undos {
    by_task: BTreeMap<TaskId, Undo>,
    /// When to sweep a source again, to find out whether a task has stayed still.
    sweeps_due: BTreeSet<(Steady, String)>,
    /// Tasks whose claim was undone before the reply was written. Undoing their final status leaves the reply in
    /// place, as when the owner clears the properties to ask again.
    pub unclaimed_mid_run: BTreeSet<TaskId>,
}

#[derive(Debug, Default)]
struct Undo {
    /// What the last sweep found, and since when. `None` once that has been corrected.
    seen: Option<Appearance>,
    still_since: Steady,
    due_at: Steady,
    corrections: u32,
    /// The key of the task's reply, if that is gone.
    lost_reply: Option<RunId>,
}

#[derive(Debug, PartialEq, Eq)]
struct Appearance {
    shown: Shown,
    stop: bool,
    lacks_reply: bool,
    written_at: Option<Wall>,
}

impl Undo {
    fn note(&mut self, observation: &Observation, changed_at: Steady, first_wait: Millis) {
        let seen = Some(Appearance {
            shown: observation.shown.clone(),
            stop: observation.stop,
            lacks_reply: observation.lacks_reply,
            written_at: observation.request().map(|request| request.written_at),
        });
        if self.seen != seen {
            (self.seen, self.still_since) = (seen, changed_at);
        }
        self.due_at = self.still_since
            + match self.corrections {
                0 => first_wait,
                1 => WAIT_AFTER_CORRECTION,
                _ => MAX_WAIT,
            };
    }
}

impl Undos {
    pub fn next_deadline(&self) -> Option<Steady> {
        self.sweeps_due.first().map(|(at, _)| *at)
    }

    /// Until when nothing but an outcome is written to the task.
    pub fn held_until(&self, id: &TaskId) -> Option<Steady> {
        self.by_task.get(id).filter(|undo| undo.seen.is_some()).map(|undo| undo.due_at)
    }

    pub fn held(&self) -> impl Iterator<Item = &TaskId> {
        self.by_task.iter().filter(|(_, undo)| undo.seen.is_some()).map(|(id, _)| id)
    }

    pub fn note_correction(&mut self, id: &TaskId) {
        if let Some(undo) = self.by_task.get_mut(id) {
            undo.corrections += u32::from(undo.seen.take().is_some());
        }
    }

    /// Nothing needs correcting after all.
    pub fn release(&mut self, id: &TaskId) {
        if let Some(undo) = self.by_task.get_mut(id).filter(|undo| undo.seen.is_some()) {
            (undo.seen, undo.lost_reply) = (None, None);
        }
    }

    pub fn forget(&mut self, id: &TaskId) {
        self.by_task.remove(id);
        self.unclaimed_mid_run.remove(id);
    }

    pub fn forget_old(&mut self, now: Steady) {
        self.by_task.retain(|_, undo| undo.seen.is_some() || undo.due_at + 2 * MAX_WAIT > now);
    }
}

impl Machine {
    /// An open task no longer shows the status that we wrote.
    pub(super) fn note_undo(&mut self, task: &Task, observation: &Observation) {
        self.undos.by_task.entry(task.id.clone()).or_default().note(observation, self.now.steady, FIRST_WAIT);
    }

    /// A closed task shows something from before its final status. Writes that again, once the time has come.
    pub(super) fn correct_when_still(&mut self, task: Task, observation: &Observation) {
        if self.is_in_fleet() && task.fleet().is_closed_elsewhere {
            return self.undos.release(&task.id);
        }
        let (now, lacks_answer) = (self.now, self.lacks_answer(&task, observation));
        let (changed_at, has_own_answer) = (self.changed_at(&task, observation), self.has_own_answer(&task));
        let undo = self.undos.by_task.entry(task.id.clone()).or_default();
        // Stop is the owner's way to say that they are waiting for us.
        let stop_was_pressed = observation.stop && undo.seen.as_ref().is_some_and(|seen| !seen.stop);
        undo.note(observation, changed_at, if lacks_answer { WAIT_WITHOUT_ANSWER } else { FIRST_WAIT });
        undo.lost_reply = task.attempts.reply_key.filter(|_| lacks_answer && has_own_answer);
        if stop_was_pressed || undo.due_at <= now.steady {
            self.correct(task, observation);
        } else {
            self.undos.sweeps_due.insert((undo.due_at, task.source));
        }
    }

    /// Undo has gone past our claim and into the owner's typing. The text is a new request, but not before redo has
    /// had its chance to bring back the one that was answered.
    pub(super) fn awaits_redo(&mut self, task: &Task, request: &Request, observation: &Observation) -> bool {
        let (now, changed_at) = (self.now.steady, self.changed_at(task, observation));
        let undo = self.undos.by_task.entry(task.id.clone()).or_default();
        undo.note(observation, changed_at, WAIT_WITHOUT_ANSWER);
        undo.due_at = (undo.still_since + WAIT_WITHOUT_ANSWER).max(now + request.editing_for);
        let due_at = undo.due_at;
        self.undos.sweeps_due.extend((due_at > now).then(|| (due_at, task.source.clone())));
        due_at > now
    }

    /// A first sweep goes by the edit time, so that `--once` acts on what was undone long ago.
    fn changed_at(&self, task: &Task, observation: &Observation) -> Steady {
        let request = observation.request().filter(|_| !self.undos.by_task.contains_key(&task.id));
        request.map_or(self.now.steady, |request| self.now.to_steady(request.written_at.min(self.now.wall)))
    }

    /// Whether our `done` has landed just after the owner undid the reply. Later, a missing reply is one that the
    /// owner has deleted or moved on purpose.
    pub(super) fn is_done_too_late(&self, task: &Task, observation: &Observation) -> bool {
        let is_fresh = self.has_just_written(&task.id) || self.undos.held_until(&task.id).is_some();
        observation.shown.status == Status::Done
            && observation.shown.since == Some(task.stamp)
            && is_fresh
            && task.text_in().is_some()
            && self.lacks_answer(task, observation)
    }

    /// Writes the final status again, and never `done` where the answer is gone.
    pub(super) fn correct(&mut self, mut task: Task, observation: &Observation) {
        let Some(mut ending) = task.ending().cloned() else { return };
        if self.lacks_answer(&task, observation) {
            let kept =
                task.text_in().or(task.attempts.reply_key).map(|run| format!("; `logs {run}` still has it"));
            ending = Ending::Failed(format!("its reply was undone{}", kept.unwrap_or_default()));
        }
        self.undos.note_correction(&task.id);
        self.fire(&mut task, Event::StaleStatusSeen(ending));
    }

    /// Whether the task succeeded, and its answer is no longer there. A shared answer is under another task.
    fn lacks_answer(&self, task: &Task, observation: &Observation) -> bool {
        let is_lost = |key| self.undos.by_task.values().any(|undo| undo.lost_reply == Some(key));
        task.ending() == Some(&Ending::Done)
            && if self.has_own_answer(task) {
                observation.lacks_reply
            } else {
                task.attempts.reply_key.is_some_and(is_lost)
            }
    }

    /// Whether the reply belongs under this task, and not under another that shared its run.
    fn has_own_answer(&self, task: &Task) -> bool {
        if task.text_in().is_some() {
            return true;
        }
        // An empty answer has no text, and an ambient session's has no key either.
        let Some(run) = self.run_of(task) else { return false };
        let was_passed_on = run.ended.is_some_and(|(_, report)| report.has_text);
        let is_own_run = |key| self.rows.run(key).is_some_and(|run| run.task == task.id);
        !was_passed_on && task.attempts.reply_key.is_none_or(is_own_run)
    }

    pub(super) fn undo_hold(&self, task: &Task) -> Option<Hold> {
        let reason = "its final status was undone, and it is left alone until you have stopped undoing";
        self.undos.held_until(&task.id).map(|until| Hold::new(Gate::Undone, reason, Some(until)))
    }

    pub(super) fn sweep_undone_tasks(&mut self) {
        while self.undos.next_deadline().is_some_and(|at| at <= self.now.steady)
            && let Some((_, source)) = self.undos.sweeps_due.pop_first()
        {
            self.request_sweep(&source);
        }
    }
}
