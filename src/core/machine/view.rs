//! Questions that change nothing.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use super::gates::{being_written, no_daemon};
use super::rows::place;
use super::{Machine, Obstacle, Policy, Renames, Rows, UnreadyItem};
use crate::core::{Baseline, Gate, Hold, Now, Observation, Phase, Presence, Steady, Task, TaskId};
use crate::limits::WRITE_HANGS_AFTER;

/// These are read at every sweep, since any of them may be the next to start.
const FRONT_OF_QUEUE: usize = 100;

/// What a source needs to know before a sweep.
#[derive(Clone, Debug, Default)]
pub struct Plan {
    /// Goes back with the sweep, which is stale for any task that was written to since.
    pub ticket: u64,
    pub baselines: BTreeMap<String, Baseline>,
    pub renames: Renames,
    /// Tasks to read by id, whatever they show.
    pub tasks: Vec<TaskId>,
    /// Pause notes to look for.
    pub receipts: Vec<String>,
    /// While it is the same, no row has changed.
    pub rows_version: u64,
    /// Nothing has asked for this sweep. The machine leaves it to the caller to set.
    pub is_routine: bool,
}

/// What a source keeps of its last read of a task's target, to ask whether it must read that again.
pub enum Seen {
    Whole(Box<Observation>),
    /// The task's row said the same in this step. A long queue then needs no second copy of each request.
    AsInRow(u64),
}

impl Machine {
    pub fn rows(&self) -> &Rows {
        &self.rows
    }

    /// Of the last step.
    pub fn now(&self) -> Now {
        self.now
    }

    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    pub fn plan(&self, source: &str) -> Plan {
        let followed: BTreeSet<&TaskId> = self.jobs.just_closed.iter().chain(self.undos.held()).collect();
        let closed = followed.into_iter().filter_map(|id| self.rows.task(id)).filter(|task| task.is_closed());
        let tasks = self.rows.open_tasks().map(Cow::Borrowed).chain(closed);
        let pauses = self
            .rows
            .pauses
            .values()
            .filter(|pause| pause.address.as_ref().is_some_and(|address| address.source == source));
        Plan {
            ticket: self.tick,
            rows_version: self.written_in,
            is_routine: false,
            baselines: self.rows.baselines.clone(),
            renames: self.rows.past_renames(),
            tasks: tasks.filter(|task| task.source == source).map(|task| task.id.clone()).collect(),
            receipts: pauses.filter_map(|pause| pause.receipt.clone()).collect(),
        }
    }

    /// Whether nothing has happened since the plan with this ticket, and the source has no run that the owner might stop.
    pub fn is_idle_since(&self, source: &str, ticket: u64) -> bool {
        let mut under_way = self.rows.thread_holders.iter().filter_map(|(_, id)| self.rows.open_task(id));
        self.written_in <= ticket
            && self.undos.held().next().is_none()
            && under_way.all(|task| task.source != source)
    }

    /// The source's first tasks that lack only a slot.
    pub fn next_to_start(&self, source: &str) -> impl Iterator<Item = &Task> {
        let front = self.rows.queue.iter().take(FRONT_OF_QUEUE).filter_map(|(_, id)| self.rows.open_task(id));
        front.filter(move |task| {
            task.source == source
                && self.first_hold(task, self.now.steady).is_some_and(|hold| hold.gate == Gate::MaxConcurrent)
        })
    }

    /// Tells whether seeing the same again would change nothing, and the task is not about to need a fresh read.
    /// If so, it may shrink what was seen.
    pub fn has_taken_in(&self) -> impl Fn(&TaskId, &mut Seen) -> bool {
        let backlog_from = self.rows.queue.iter().nth(FRONT_OF_QUEUE);
        let can_wait = move |task: &Task| {
            task.state().is_queued()
                && (self.is_refused_for_good(task) || backlog_from.is_some_and(|from| place(task) >= *from))
                && self.ready_at(task) <= self.now.steady
        };
        let shows = |task, Observation { shown, .. }: &Observation| {
            self.shows(task) == Some((shown.status, &shown.activity))
        };
        move |id, seen| match (self.rows.open_task(id), &*seen) {
            (None, Seen::AsInRow(_)) => false,
            (None, Seen::Whole(observation)) => {
                observation.presence == Presence::Unrequested
                    && !observation.shown.status.is_open()
                    && self.undos.held_until(id).is_none()
            }
            (Some(task), Seen::AsInRow(step)) => {
                can_wait(task) && self.live.get(id).is_some_and(|live| live.changed_in <= *step)
            }
            (Some(task), Seen::Whole(observation)) if self.is_overlooked(task, observation) => {
                shows(task, observation)
            }
            (Some(task), Seen::Whole(observation)) => {
                let is_in_row = can_wait(task) && task.is_as_seen(observation) && shows(task, observation);
                if is_in_row {
                    *seen = Seen::AsInRow(self.tick);
                }
                is_in_row
            }
        }
    }

    /// Why the task is not moving, if it is not.
    pub fn hold_on(&self, task: &Task, now: Now) -> Option<Hold> {
        match task.phase() {
            Phase::Waiting(_) | Phase::Held(_) => self.first_hold(task, now.steady),
            Phase::Claiming(_) | Phase::Handing(_) | Phase::Delivering(_) | Phase::Marking(_) => {
                let trouble = || self.live.get(&task.id)?.trouble.clone();
                no_daemon(self, task, now.steady)
                    .or_else(|| self.source_hold(&task.source))
                    .or_else(|| self.write_hold(task))
                    .or_else(|| self.late_write(task, now.steady))
                    .or_else(|| trouble().map(|(why, at)| Hold::new(Gate::Backoff, why, Some(at))))
            }
            Phase::Batched { .. } => {
                Some(Hold::new(Gate::ThreadBusy, "a later request's run is answering it too", None))
            }
            Phase::Handed { until } => {
                let until = now.steady + (*until - now.awake);
                Some(Hold::new(Gate::Handed, "the ambient session has not closed it yet", Some(until)))
            }
            Phase::Parked(_) => {
                Some(Hold::new(Gate::Parked, "its answer is kept until what it answers is restored", None))
            }
            Phase::Closed(_) => self.undo_hold(task),
            Phase::Starting(_) | Phase::Running(_) | Phase::Stopping(_) => None,
        }
    }

    /// The items that wait to become tasks, each with the reason.
    pub fn unready_items(&self) -> impl Iterator<Item = (&UnreadyItem, Hold)> {
        let items = self.sources.values().flat_map(|source| &source.unready).chain(self.undecided_commands());
        items.filter(|item| item.hold.is_some() || self.policy.watcher(&item.watcher).is_some()).map(|item| {
            let hold = item.hold.clone().or_else(|| self.obstacle_of(&item.watcher).map(Obstacle::hold));
            (item, hold.unwrap_or_else(|| being_written(None)))
        })
    }

    /// Whether the source has a watcher, a checkpoint, or a task to finish.
    pub fn is_watching(&self, source: &str) -> bool {
        self.policy.watchers.iter().any(|watcher| watcher.uses_source(source))
            || self.rows.checkpoints.values().any(|checkpoint| checkpoint.source == source)
            || self.rows.open_tasks().any(|task| task.source == source)
    }

    /// Whether a run is under way, or a write or a notice that has not been hanging for long.
    pub fn is_busy(&self, now: Steady) -> bool {
        let has_process = self
            .rows
            .slot_holders
            .iter()
            .filter_map(|id| self.rows.open_task(id))
            .any(|t| t.state().has_process());
        let writes = self.jobs.allowances.values().filter_map(|allowance| allowance.last_began_at());
        has_process
            || self.awaits_fleet()
            || writes.chain(self.sending.values().copied()).any(|since| since + WRITE_HANGS_AFTER > now)
    }

    /// Tasks that are past the queue and have a write still to make.
    pub fn unwritten(&self) -> impl Iterator<Item = &Task> {
        self.rows.open_tasks().filter(|task| task.state().awaits_write())
    }
}
