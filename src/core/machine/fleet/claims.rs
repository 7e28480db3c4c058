//! Which keys a task needs, which transaction comes next for it, and the claims that those write.

use super::Change;
use super::reservations::keys_of;
use crate::core::{Claim, FleetKey, Machine, Phase, RunId, Served, State, Task, TaskId};

impl Machine {
    pub(super) fn keys_of_task(&self, id: &TaskId) -> Vec<FleetKey> {
        if self.fleet.turns.contains_key(id) {
            return self.keys_of_turn(id);
        }
        let Some(task) = self.rows.open_task(id) else {
            return Vec::from_iter(self.claim_to_wait_on(id).map(|_| FleetKey::Claim(id.clone())));
        };
        let is_before_its_run =
            task.state().is_queued() || matches!(task.state(), State::Batched | State::Claiming);
        if !is_before_its_run && !task.fleet().needs_claim {
            return Vec::new();
        }
        let claims = self.claims_in_run(task).into_iter().map(|(id, _)| FleetKey::Claim(id));
        let mut keys = Vec::from_iter(
            claims.chain([FleetKey::Thread(task.thread.clone()), FleetKey::Wakes(task.thread.clone())]),
        );
        for key in self.run_to_revoke(task).into_iter().flat_map(|(_, held)| keys_of(held)) {
            if !keys.contains(&key) {
                keys.push(key);
            }
        }
        keys
    }

    /// The claims of the task and of the requests that share its run, each with its task.
    pub(super) fn claims_in_run(&self, leader: &Task) -> Vec<(TaskId, Task)> {
        let tasks = [leader.clone()].into_iter().chain(self.batch_of(leader));
        tasks.flat_map(|task| self.claims_of(&task).into_iter().map(move |id| (id, task.clone()))).collect()
    }

    pub(super) fn settle_task(&mut self, id: &TaskId) -> Option<Change> {
        if self.fleet.turns.contains_key(id) {
            return self.take_turn(id);
        }
        let Some(task) = self.rows.open_task(id).cloned() else {
            // It no longer waits here, so no other machine is to leave it to this one.
            return Some(Change::of_claim(
                id,
                Claim { is_waiting: false, ..self.claim_to_wait_on(id)?.clone() },
            ));
        };
        match task.phase().clone() {
            Phase::Waiting(queued) | Phase::Held(queued) => self.settle_queued(task, queued),
            Phase::Claiming(run) => self.settle_claiming(task, run),
            Phase::Delivering(_) if task.fleet().needs_claim => self.claim_ending(task),
            Phase::Marking(_) if task.fleet().needs_claim => self.claim_status(task),
            _ => None,
        }
    }

    fn claim_to_wait_on(&self, id: &TaskId) -> Option<&Claim> {
        self.fleet.replica.claim(id).filter(|claim| claim.is_waiting && claim.machine == self.me())
    }

    pub(super) fn holds_claim(&self, task: &Task, id: &TaskId) -> bool {
        self.fleet
            .replica
            .claim(id)
            .is_some_and(|claim| claim.machine == self.me() && claim.stamp == task.stamp)
    }

    /// Raises the task's stamp past every status that another machine may have written under these claims.
    pub(super) fn raise_stamp(&mut self, task: &mut Task, ids: &[TaskId]) {
        // An edit may yet make the ask look like the one that was served, so the finding is kept.
        let served = ids.iter().filter_map(|id| self.fleet.replica.claim(id)?.served.as_ref());
        for earlier in Vec::from_iter(served.filter(|served| task.is_asked_after(served))) {
            task.note_ended(earlier.stamp, earlier.asked_at);
        }
        let others = ids.iter().filter(|id| !self.holds_claim(task, id));
        let stamps = others.filter_map(|id| Some(self.fleet.replica.claim(id)?.stamp));
        let highest = stamps.chain(task.fleet().ended.map(|ended| ended.stamp)).max();
        if let Some(highest) = highest.filter(|&highest| highest >= task.stamp) {
            task.stamp = highest + 1;
            if task.state() == State::Claiming {
                task.attempts.claims.insert(0, task.stamp);
            }
        }
        self.save(task);
    }

    /// The task's ask is about to become the one that is served. An explicit ask that the claim knows of has been served
    /// before, and must not count as new when it syncs to this machine.
    pub(super) fn note_claimed(&mut self, task: &mut Task) {
        let served = self.fleet.replica.claim(&task.id).and_then(|claim| claim.served.as_ref());
        task.ask.asked_at = task.ask.asked_at.max(served.and_then(|served| served.asked_at));
        task.fleet_mut().claimed = Some(task.stamp);
        self.save(task);
    }

    /// The claim as it is, but this machine's and under the task's stamp.
    pub(super) fn claim_as_ours(&self, task: &Task, id: &TaskId) -> Claim {
        let before = self.fleet.replica.claim(id).cloned().unwrap_or_default();
        Claim { machine: self.me().into(), stamp: task.stamp, is_waiting: false, reserved: None, ..before }
    }

    /// The same, with the task's ask as the one that is served. Without a run, it has ended too.
    pub(super) fn claim_as_served(&self, task: &Task, id: &TaskId, run: Option<RunId>) -> Claim {
        let claim = self.claim_as_ours(task, id);
        let served = Served {
            machine: self.me().into(),
            run,
            stamp: task.stamp,
            asked_at: task.ask.asked_at.max(claim.served.as_ref().and_then(|served| served.asked_at)),
            digest: task.hex_digest(),
            ended_at: run.is_none().then_some(self.now.wall),
            announced_by: None,
        };
        Claim { earlier: claim.served.clone(), served: Some(served), ..claim }
    }
}
