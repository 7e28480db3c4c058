//! One destination's writes. Each destination has its own allowance, so one that hangs holds up no other.

use std::collections::{BTreeMap, BTreeSet};

use crate::core::machine::rows::Place;
use crate::core::{Job, Millis, Status, Steady, TaskId};
use crate::limits::MAX_WRITES_IN_FLIGHT;

const MAX_COSMETIC_IN_FLIGHT: usize = 2;
const LABELS_AT_ONCE: Millis = 100;
const LABEL_EVERY: Millis = 100;

#[derive(Debug, Default)]
pub struct Allowance {
    /// Tasks whose write waits for room: those that move a task on, those that show a run's progress, and those
    /// that say why a task waits.
    essential: BTreeSet<Place>,
    progress: BTreeSet<Place>,
    labels: BTreeSet<Place>,
    /// When the labels written so far will have been paid off, at one every `LABEL_EVERY`.
    labels_paid_at: Steady,
    in_flight: BTreeMap<TaskId, InFlight>,
}

#[derive(Debug)]
struct InFlight {
    since: Steady,
    is_cosmetic: bool,
}

impl Job {
    /// The write only keeps the owner informed, so the task does not wait for it.
    pub(super) fn is_cosmetic(&self) -> bool {
        matches!(self, Self::Show { .. } | Self::Stream { .. })
    }

    fn is_label(&self) -> bool {
        matches!(self, Self::Show { status: Status::Queued, .. })
    }
}

impl Allowance {
    pub(super) fn enqueue(&mut self, place: Place, job: &Job) {
        match job {
            job if job.is_label() => self.labels.insert(place),
            job if job.is_cosmetic() => self.progress.insert(place),
            _ => self.essential.insert(place),
        };
    }

    pub(super) fn next_with_room(&mut self, now: Steady) -> Option<Place> {
        if self.has_room() && !self.essential.is_empty() {
            self.essential.pop_first()
        } else if self.has_room_for_cosmetic() {
            self.progress
                .pop_first()
                .or_else(|| (self.next_label_at() <= now).then(|| self.labels.pop_first())?)
        } else {
            None
        }
    }

    pub(super) fn begin(&mut self, id: TaskId, job: &Job, now: Steady) {
        if job.is_label() {
            self.labels_paid_at = self.labels_paid_at.max(now) + LABEL_EVERY;
        }
        self.in_flight.insert(id, InFlight { since: now, is_cosmetic: job.is_cosmetic() });
    }

    pub(super) fn end(&mut self, id: &TaskId) {
        self.in_flight.remove(id);
    }

    pub(super) fn next_deadline(&self) -> Option<Steady> {
        (!self.labels.is_empty() && self.has_room_for_cosmetic()).then(|| self.next_label_at())
    }

    /// When this task's write began, if it is in flight here.
    pub fn began_at(&self, id: &TaskId) -> Option<Steady> {
        self.in_flight.get(id).map(|write| write.since)
    }

    pub fn last_began_at(&self) -> Option<Steady> {
        self.in_flight.values().map(|write| write.since).max()
    }

    pub fn has_room(&self) -> bool {
        self.in_flight.len() < MAX_WRITES_IN_FLIGHT
    }

    fn has_room_for_cosmetic(&self) -> bool {
        let cosmetic = self.in_flight.values().filter(|write| write.is_cosmetic);
        self.has_room() && cosmetic.count() < MAX_COSMETIC_IN_FLIGHT
    }

    fn next_label_at(&self) -> Steady {
        self.labels_paid_at - LABELS_AT_ONCE * LABEL_EVERY
    }
}
