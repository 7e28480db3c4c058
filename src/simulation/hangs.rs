//! A destination that takes writes and does not answer them.

use super::*;
use crate::limits::{MAX_WRITES_IN_FLIGHT, WRITE_DEADLINE};

#[derive(Default)]
pub struct Hang {
    source: &'static str,
    /// Claims go through, so that it is answers that pile up.
    spares_claims: bool,
    until: Millis,
}

impl World {
    pub(super) fn hang(&mut self, source: &'static str, until: Millis) {
        self.hang = Hang { source, spares_claims: self.random.bool(), until };
    }

    pub(super) fn write_unless_hung(&mut self, task: Task, job: Job) {
        let Hang { source, spares_claims, until } = self.hang;
        let is_spared = task.source != source || spares_claims && matches!(job, Job::Claim { .. });
        if is_spared || until <= self.time {
            self.write(task, job);
        } else {
            self.in_daemon(until - self.time, |world| world.write(task, job));
        }
    }

    pub(super) fn a_hung_destination_stalls_only_its_own_work(&mut self, watcher: &str) {
        self.hang(BOARD, self.time + DAY);
        let issues = Vec::from_iter((0..MAX_WRITES_IN_FLIGHT + 5).map(|_| self.open_issue()));
        self.pass(HOUR + WRITE_DEADLINE);
        self.answers_a_new_request(watcher);
        let machine = self.daemon.machine.as_ref().unwrap();
        for id in issues {
            let hold = machine.hold_on(self.row(&id).unwrap(), self.now());
            assert_eq!(hold.map(|hold| hold.gate), Some(Gate::Stalled), "{id} does not say why it waits");
        }
        self.pass(DAY);
    }
}
