//! The transaction that a task needs next: to show why it waits, to reserve a run, to start it, or to end without one.

use super::holds::Standing;
use super::reservations::keys_of;
use super::{Change, claim_hold, thread_hold};
use crate::core::machine::pauses::scopes;
use crate::core::{
    Charge, Claim, Ending, Event, FleetKey, FleetValue, Gate, Machine, NoticeKind, Phase, Queued,
    Reservation, Run, RunId, Served, SharedThread, SharedWakes, Stage, State, Subject, Task, TaskId,
    WriteResult, day_of,
};
use crate::limits::STRANDED_CLAIM_ANNOUNCED_AFTER;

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

    /// A task that is cancelled takes back the reservation of a run that has not started, whichever machine has that.
    fn run_to_revoke(&self, task: &Task) -> Option<(RunId, &Reservation)> {
        let ids = (task.state() == State::Delivering).then(|| self.claims_of(task))?;
        let mut runs = ids.iter().filter_map(|id| self.fleet.replica.claim(id)?.reserved);
        runs.find_map(|run| Some((run, self.fleet.replica.reservation(&run)?)))
    }

    /// The claims of the task and of the requests that share its run, each with its task.
    fn claims_in_run(&self, leader: &Task) -> Vec<(TaskId, Task)> {
        let tasks = [leader.clone()].into_iter().chain(self.batch_of(leader));
        tasks.flat_map(|task| self.claims_of(&task).into_iter().map(move |id| (id, task.clone()))).collect()
    }

    pub(super) fn settle_task(&mut self, id: &TaskId) -> Option<Change> {
        if self.fleet.turns.contains_key(id) {
            return self.take_turn(id);
        }
        let Some(task) = self.rows.open_task(id).cloned() else {
            // It no longer waits here, so no other machine is to leave it to this one.
            let (mut change, claim) = (Change::default(), self.claim_to_wait_on(id)?.clone());
            self.write_claim(&mut change, id, Claim { is_waiting: false, ..claim });
            return Some(change);
        };
        match task.phase().clone() {
            Phase::Waiting(queued) | Phase::Held(queued) => self.settle_queued(task, queued),
            Phase::Claiming(run) => self.settle_claiming(task, run),
            Phase::Delivering(_) | Phase::Marking(_) if task.fleet().needs_claim => self.claim_ending(task),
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
    fn outstamp(&mut self, task: &mut Task, ids: &[TaskId]) {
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

    /// The claim as it is, but this machine's and under the task's stamp.
    pub(super) fn taken(&self, task: &Task, id: &TaskId) -> Claim {
        let before = self.fleet.replica.claim(id).cloned().unwrap_or_default();
        Claim { machine: self.me().into(), stamp: task.stamp, is_waiting: false, reserved: None, ..before }
    }

    /// The same, with the task's ask as the one that is served. Without a run, it has ended too.
    pub(super) fn served(&self, task: &Task, id: &TaskId, run: Option<RunId>) -> Claim {
        let claim = self.taken(task, id);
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

    fn settle_queued(&mut self, mut task: Task, queued: Queued) -> Option<Change> {
        if self.set_aside_items(&task) {
            return None;
        }
        // No status will come to close it.
        if self.is_finished_elsewhere(&task)
            && self.policy.watcher(&task.watcher).is_some_and(|it| !it.shows_status)
        {
            self.fire(&mut task, Event::ClosedElsewhere(Ending::Done));
            return None;
        }
        // The claim says all that a `running` of the fleet's does. Only another daemon's is given time.
        let claim = self.fleet.replica.claim(&task.id);
        let is_explained = claim.is_some_and(|claim| Some(&claim.stamp) >= task.attempts.claims.first());
        if queued.claimed_elsewhere_until.is_some() && is_explained {
            self.fire(&mut task, Event::Updated(Queued { claimed_elsewhere_until: None, ..queued }));
        }
        if claim_hold(self, &task, self.now.steady).is_some_and(|hold| hold.gate != Gate::FleetRestored) {
            return self.announce_stranded(task);
        }
        let id = task.id.clone();
        let wants_to_show = self.is_reachable(&task.source) && self.has_label_to_write(&task);
        if !wants_to_show || self.holds_claim(&task, &id) || self.shown_by_another(&task).is_some() {
            return None;
        }
        self.outstamp(&mut task, std::slice::from_ref(&id));
        Some(self.claim_to_wait(&task))
    }

    /// The machine that says why the task waits, unless this one is more likely to run it. Equals must not take turns.
    pub(super) fn shown_by_another(&self, task: &Task) -> Option<&str> {
        let replica = &self.fleet.replica;
        let other = replica.claim(&task.id).filter(|claim| claim.is_waiting)?.machine.as_str();
        let home = replica.thread(&task.thread).and_then(|thread| thread.home.as_deref());
        let rank = |name| (replica.is_online(name), self.can_serve(name, &task.watcher), home == Some(name));
        Some(other).filter(|&other| other != self.me() && rank(other) >= rank(self.me()))
    }

    pub(super) fn claim_to_wait(&self, task: &Task) -> Change {
        let mut change = Change::default();
        self.write_claim(&mut change, &task.id, Claim { is_waiting: true, ..self.taken(task, &task.id) });
        change
    }

    pub(super) fn write_claim(&self, change: &mut Change, id: &TaskId, claim: Claim) {
        change.swap(FleetKey::Claim(id.clone()), Some(FleetValue::Claim(claim.into())));
    }

    /// The machine that notes the silence in the claim is the one that tells the owner.
    fn announce_stranded(&mut self, mut task: Task) -> Option<Change> {
        let served = self.served_elsewhere(&task).filter(|served| served.ended_at.is_none())?.clone();
        if let Some(name) = &served.announced_by {
            if name == self.me() && task.fleet_mut().announced.replace(served.stamp) != Some(served.stamp) {
                self.save(&task);
                self.notify(NoticeKind::Stranded, &task.party(), Some(&task.id));
            }
            return None;
        }
        let (now, name) = (self.now.steady, &served.machine);
        if self.is_running(&served) || name != self.me() && self.fleet.replica.is_online(name) {
            return None;
        }
        let due_at =
            self.fleet.away.entry(name.clone()).or_insert((now, None)).0 + STRANDED_CLAIM_ANNOUNCED_AFTER;
        if due_at > now {
            self.fleet.timers.insert((due_at, Subject::Task(task.id)));
            return None;
        }
        let mut change = Change::default();
        for id in self.claims_of(&task) {
            let mut claim = self.fleet.replica.claim(&id).cloned().unwrap_or_default();
            if let Some(served) = &mut claim.served {
                served.announced_by = Some(self.me().into());
                self.write_claim(&mut change, &id, claim);
            }
        }
        Some(change)
    }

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

    fn settle_claiming(&mut self, mut task: Task, run: RunId) -> Option<Change> {
        // Its result comes first, and may end the claim.
        if self.is_writing(&task.id) {
            return None;
        }
        let is_shown = self.fleet.shown.contains(&run);
        let change = match self.fleet.replica.reservation(&run).cloned() {
            None => self.rows.run(run).and_then(|row| self.reserve_in_fleet(&mut task, &row)),
            Some(held) if held.stage == Stage::Reserved && is_shown => self.start_in_fleet(&task, run, held),
            Some(held) if held.stage == Stage::Reserved => return None,
            Some(_) if self.may_start(&task, run) => {
                is_shown.then(|| self.claim_answered(&mut task, &WriteResult::Applied));
                return None;
            }
            Some(_) => None,
        };
        if change.is_none() {
            self.fleet.shown.remove(&run);
            self.fire(&mut task, Event::Released);
        }
        change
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
            self.outstamp(task, &ids);
            for id in ids {
                self.write_claim(&mut change, &id, Claim { reserved: Some(run.id), ..self.taken(task, &id) });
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
            self.write_claim(&mut change, &id, self.served(&task, &id, Some(run)));
            task.fleet_mut().claimed = Some(task.stamp);
            self.save(&task);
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

    /// The task is cancelled, refused or withdrawn, or its final status is to be corrected.
    fn claim_ending(&mut self, mut task: Task) -> Option<Change> {
        let mut ids = self.claims_of(&task);
        let is_final = task.state() == State::Delivering;
        let is_correction = !is_final && task.ending() != Some(&Ending::Withdrawn);
        let has_won = |id: &TaskId| {
            let served = self.fleet.replica.claim(id).and_then(|claim| claim.served.as_ref());
            self.holds_claim(&task, id)
                && (!is_final || served.is_some_and(|it| it.stamp == task.stamp && it.run.is_none()))
        };
        if ids.iter().any(has_won) {
            task.fleet_mut().needs_claim = false;
            self.live(&task.id);
            self.save(&task);
            return None;
        }
        if let Some((run, held)) = self.run_to_revoke(&task) {
            return Some(self.give_back(run, held));
        }
        ids.retain(|id| match (self.standing(&task, id), self.fleet.replica.claim(id)) {
            (_, Some(claim)) if is_correction => {
                let is_asked_again =
                    claim.reserved.is_some() || claim.is_waiting && claim.machine != self.me();
                !is_asked_again && claim.served.as_ref().is_none_or(|served| served.machine == self.me())
            }
            (standing, _) => matches!(standing, Standing::Free),
        });
        if ids.is_empty() {
            self.fire(&mut task, Event::Superseded);
            return None;
        }
        self.outstamp(&mut task, &ids);
        let mut change = Change::default();
        for id in &ids {
            let claim = if is_final { self.served(&task, id, None) } else { self.taken(&task, id) };
            self.write_claim(&mut change, id, claim);
        }
        if is_final {
            task.fleet_mut().claimed = Some(task.stamp);
            self.save(&task);
        }
        Some(change)
    }
}
