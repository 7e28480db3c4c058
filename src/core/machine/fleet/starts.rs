//! From admission to the start. The run is reserved in etcd, the source shows the claim, and etcd marks the run as started.

use super::{Change, claim_hold, thread_hold};
use crate::core::machine::pauses::scopes;
use crate::core::{
    Charge, Claim, Event, FleetKey, FleetValue, Gate, Machine, Reservation, Run, RunId, SharedThread,
    SharedWakes, Stage, Subject, Task, WriteResult, day_of,
};

impl Machine {
    pub(super) fn is_reserved(&self, run: RunId) -> bool {
        self.fleet.replica.reservation(&run).is_some()
    }

    /// Whether etcd has the run as started, and nobody has taken its task over since.
    pub(super) fn may_start(&self, task: &Task, run: RunId) -> bool {
        let replica = &self.fleet.replica;
        let is_served = |id| replica.claim(id).and_then(|claim| claim.served.as_ref()?.run) == Some(run);
        replica.reservation(&run).is_some_and(|held| held.stage == Stage::Started)
            && self.claims_of(task).iter().all(is_served)
    }

    pub(super) fn settle_claiming(&mut self, mut task: Task, run: RunId) -> Option<Change> {
        let source_hold = self.source_hold(&task.source);
        // A write's result comes first, and so does the first look at the source.
        if self.is_writing(&task.id) || source_hold.as_ref().is_some_and(|hold| hold.gate == Gate::Starting) {
            return None;
        }
        let is_shown = self.fleet.shown.contains(&run);
        let next = match self.fleet.replica.reservation(&run).cloned() {
            Some(_) if is_shown && self.may_start(&task, run) => {
                self.claim_answered(&mut task, &WriteResult::Applied);
                return None;
            }
            Some(held) if is_shown && held.stage == Stage::Reserved => self.start_in_fleet(&task, run, held),
            // Without a tab, it would keep the request from the machines that have one.
            _ if source_hold.is_some() => None,
            None => self.rows.run(run).and_then(|row| self.reserve_in_fleet(&mut task, &row)),
            // The source has yet to show the claim.
            Some(held) if held.stage == Stage::Reserved || self.may_start(&task, run) => return None,
            Some(_) => None,
        };
        next.or_else(|| {
            self.fleet.shown.remove(&run);
            self.fire(&mut task, Event::Released);
            None
        })
    }

    /// The source shows the claim. Whether the run must still be marked as started.
    pub(in crate::core::machine) fn awaits_start(&mut self, task: &Task) -> bool {
        let Some(run) = task.phase().run().filter(|_| self.is_in_fleet()) else { return false };
        if self.may_start(task, run) {
            self.fleet.shown.remove(&run);
            return false;
        }
        // After a break the source is asked again, since the request may have changed.
        if self.is_reserved(run) {
            self.fleet.shown.insert(run);
        }
        self.fleet.due.insert(Subject::Task(task.id.clone()));
        true
    }

    /// `None` if a gate holds it by now.
    fn reserve_in_fleet(&mut self, task: &mut Task, run: &Run) -> Option<Change> {
        let (now, replica) = (self.now.steady, &self.fleet.replica);
        let wakes = self.fleet_wakes_today(&task.thread, now);
        let mut tasks = self.batch_of(task);
        if tasks.iter().chain([&*task]).any(|task| claim_hold(self, task, now).is_some())
            || thread_hold(self, task, now).is_some()
            || self.is_recalled(task)
            || self.fleet_hour_is_spent(now).or(self.day_is_spent(now)).is_some()
            || run.woke_thread && wakes >= self.policy.watcher(&task.watcher)?.wake_budget
        {
            return None;
        }
        // Each run begins its search elsewhere, so that machines seldom go for the same one.
        let limit = self.policy.runs_per_hour;
        let first = xxhash_rust::xxh3::xxh3_64(&run.id.to_bits().to_le_bytes()) % u64::from(limit);
        let mut numbers = (0..limit).cycle().skip(usize::try_from(first).ok()?).take(limit as usize);
        let charge = numbers.find(|&number| replica.value(&FleetKey::Charge(number)).is_none())?;
        let before = replica.thread(&task.thread).cloned().unwrap_or_default();
        let is_at_home = before.home.as_ref().is_none_or(|home| home == self.me());
        if !is_at_home && task.resumed().is_some_and(|session| self.rows.session_usage(session).is_none()) {
            self.forget_session(task);
        }

        let (mut change, mut claims) = (Change::default(), Vec::new());
        for task in tasks.iter_mut().chain([&mut *task]) {
            let ids = self.claims_of(task);
            self.raise_stamp(task, &ids);
            for id in ids {
                change.swap_claim(&id, Claim { reserved: Some(run.id), ..self.claim_as_ours(task, &id) });
                claims.push(id);
            }
        }
        let (machine, thread) = (self.me().to_owned(), task.thread.clone());
        if before.run.is_some() {
            change.rely_on(FleetKey::Online(before.machine.clone()));
        }
        let taken = SharedThread { run: Some(run.id), machine: machine.clone(), ..before };
        change.swap(FleetKey::Thread(thread.clone()), Some(FleetValue::Thread(taken)));
        change.swap(
            FleetKey::Charge(charge),
            Some(FleetValue::Charge(Charge { run: run.id, at: self.now.wall })),
        );
        if run.woke_thread {
            let wakes = SharedWakes { day: day_of(self.now.wall), count: wakes + 1 };
            change.swap(FleetKey::Wakes(thread.clone()), Some(FleetValue::Wakes(wakes)));
        }
        scopes(&thread, &task.watcher).into_iter().for_each(|scope| change.rely_on(FleetKey::Pause(scope)));
        let (task, woke_thread) = (task.id.clone(), run.woke_thread);
        let reservation =
            Reservation { machine, task, thread, claims, charge, woke_thread, stage: Stage::Reserved };
        change.swap(FleetKey::Run(run.id), Some(FleetValue::Run(reservation)));
        Some(change)
    }

    /// `None` if one of its claims is no longer reserved for it.
    fn start_in_fleet(&mut self, task: &Task, run: RunId, held: Reservation) -> Option<Change> {
        let mut change = Change::default();
        for (id, mut task) in self.claims_in_run(task) {
            self.fleet.replica.claim(&id).filter(|claim| claim.reserved == Some(run))?;
            change.swap_claim(&id, self.claim_as_served(&task, &id, Some(run)));
            self.note_claimed(&mut task);
        }
        let me = self.me().to_owned();
        if let Some(thread) = self.fleet.replica.thread(&held.thread).filter(|thread| thread.run == Some(run))
        {
            let at_home = SharedThread { home: Some(me.clone()), ..thread.clone() };
            change.swap(FleetKey::Thread(held.thread.clone()), Some(FleetValue::Thread(at_home)));
        }
        change.swap(FleetKey::Run(run), Some(FleetValue::Run(Reservation { stage: Stage::Started, ..held })));
        change.writes.push((FleetKey::Member(me), Some(FleetValue::Member(self.member()))));
        Some(change)
    }
}
