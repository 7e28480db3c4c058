//! A destination that takes writes and does not answer them.

use super::*;
use crate::limits::{MAX_WRITES_IN_FLIGHT, WRITE_DEADLINE};

#[derive(Default)]
pub struct Hang {
    source: &'static str,
    /// Claims go through, so that it is answers that pile up.
    spares_claims: bool,
    until: Millis,
    /// Its writes fail at once, and nothing says whether they have landed.
    odd_task: Option<TaskId>,
}

impl World {
    pub(super) fn hang(&mut self, source: &'static str, until: Millis) {
        self.hang = Hang { source, spares_claims: self.random.bool(), until, odd_task: None };
    }

    pub(super) fn write_unless_hung(&mut self, task: Task, job: Job) {
        if self.hang.odd_task.as_ref() == Some(&task.id) {
            return self.in_daemon(SECOND, move |world| {
                world.wrote(&task, Ok(WriteResult::Unknown("dropped".into())))
            });
        }
        let Hang { source, spares_claims, until, .. } = self.hang;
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

    pub(super) fn a_claim_that_keeps_failing_holds_up_no_other(&mut self) {
        let odd = self.open_issue();
        self.hang.odd_task = Some(odd.clone());
        self.pass(15 * MINUTE);
        let later = self.open_issue();
        self.pass(15 * MINUTE);
        assert_eq!(self.row(&odd).unwrap().state(), State::Claiming);
        let (machine, later) = (self.daemon.machine.as_ref().unwrap(), self.row(&later).unwrap());
        assert!(later.last_run.is_some(), "it waits: {:?}", machine.hold_on(later, self.now()));
        self.hang.odd_task = None;
    }
}
