//! One machine: its daemon, which may crash before a commit or between two effects, and its runs, which outlive that.

use super::*;

#[derive(Default)]
pub struct Node {
    pub policy: Policy,
    pub machine: Option<Machine>,
    pub disk: BTreeMap<Key, Row>,
    /// Counts starts and crashes. What an earlier life was waiting for never reaches a later one.
    life: u64,
    tick_at: Option<Steady>,
    /// Of its wall clock.
    pub skew: Millis,
    pub asleep_until: Millis,
    slept: Millis,
    pub tab_closed_until: Millis,
    /// Of its runner's account.
    pub outage_until: Millis,
    pub link: network::Link,
    pub replica: notes::Replica,
    pub is_sweep_due: bool,
    pub folders: BTreeMap<RunId, Folder>,
}

pub struct Folder {
    /// The requests or rows that it answers.
    pub asks: Vec<TaskId>,
    pub is_started: bool,
    pub report: Option<Report>,
}

impl Node {
    pub fn new(policy: Policy) -> Self {
        Self { policy, ..Self::default() }
    }

    pub fn name(&self) -> String {
        self.policy.fleet.as_ref().expect("it is in a fleet").name.clone()
    }
}

impl World {
    pub(super) fn now(&self, n: usize) -> Now {
        let node = &self.nodes[n];
        Now {
            wall: Wall(EPOCH + self.time + node.skew),
            steady: Steady(self.time),
            awake: Awake(self.time - node.slept),
        }
    }

    pub(super) fn machine(&self, n: usize) -> &Machine {
        self.nodes[n].machine.as_ref().expect("its daemon runs")
    }

    pub(super) fn is_up(&self, n: usize) -> bool {
        self.nodes[n].machine.is_some() && self.nodes[n].asleep_until <= self.time
    }

    /// Like `after`, but not before the machine is awake.
    pub(super) fn on_node(&mut self, n: usize, delay: Millis, action: Scheduled) {
        self.after(delay, move |world| match world.nodes[n].asleep_until - world.time {
            ..=0 => action(world),
            left => world.on_node(n, left, action),
        });
    }

    /// The same, unless the daemon has died by then.
    pub(super) fn in_daemon(&mut self, n: usize, delay: Millis, action: impl FnOnce(&mut Self) + 'static) {
        let life = self.nodes[n].life;
        let if_alive = move |world: &mut Self| {
            if world.nodes[n].life == life && world.nodes[n].machine.is_some() {
                action(world);
            }
        };
        self.on_node(n, delay, Box::new(if_alive));
    }

    pub(super) fn start_daemon(&mut self, n: usize) {
        let (now, entropy) = (self.now(n), self.random.u64(..));
        let node = &mut self.nodes[n];
        if node.machine.is_none() {
            node.machine = Some(Machine::new(Rows::from_iter(node.disk.values().cloned()), now, entropy));
            (node.life, node.tick_at, node.is_sweep_due) = (node.life + 1, None, false);
            let policy = node.policy.clone();
            self.feed(n, Input::Configure(policy));
            self.in_daemon(n, 5, move |world| world.connect(n));
            self.poll(n);
        }
    }

    pub(super) fn crash(&mut self, n: usize) {
        self.log((NAMES[n], "crash"));
        (self.nodes[n].machine, self.nodes[n].life) = (None, self.nodes[n].life + 1);
        self.fall_silent(n);
        let longest = if self.chance(0.8) { 5 * SECOND } else { HOUR };
        let downtime = self.random.i64(0..longest);
        self.on_node(n, downtime, Box::new(move |world| world.start_daemon(n)));
    }

    pub(super) fn reboot(&mut self, n: usize) {
        self.crash(n);
        let alive = self.nodes[n].folders.iter().filter(|(_, folder)| folder.is_started).map(|(run, _)| *run);
        Vec::from_iter(alive).into_iter().for_each(|run| self.end_run(n, run, Verdict::Lost, false));
    }

    pub(super) fn sleep(&mut self, n: usize, until: Millis) {
        if self.nodes[n].asleep_until <= self.time {
            (self.nodes[n].asleep_until, self.nodes[n].slept) =
                (until, self.nodes[n].slept + until - self.time);
            self.disconnect(n);
        }
    }

    pub(super) fn feed(&mut self, n: usize, input: Input) {
        let now = self.now(n);
        if self.is_verbose
            && !matches!(input, Input::Tick | Input::Swept(_) | Input::Fleet(FleetNews::Changed { .. }))
        {
            self.log((NAMES[n], &input));
        }
        let Some(machine) = &mut self.nodes[n].machine else { return };
        let Step { writes, effects, transitions, .. } = machine.step(now, input);
        let crash_chance = if writes.is_empty() && effects.is_empty() { 0.0 } else { self.trouble / 10.0 };
        if self.chance(crash_chance) {
            return self.crash(n);
        }
        for write in writes {
            match write {
                Write::Put(row) => self.nodes[n].disk.insert(row.key(), row),
                Write::Delete(key) => self.nodes[n].disk.remove(&key),
            };
        }
        // A typed `/retry` asks for all the requests that failed in one run. The newest comes first, and has its credit.
        if transitions.iter().any(|transition| matches!(transition.event, Event::Commanded(..))) {
            let retried = transitions.iter().filter(|transition| transition.event == Event::Retry);
            let is_batched =
                |id: &&TaskId| self.machine(n).rows().open_task(id).is_some_and(|task| task.ask.shares_run);
            let earlier = Vec::from_iter(
                retried.map(|transition| &transition.task).filter(is_batched).skip(1).cloned(),
            );
            earlier.iter().for_each(|id| self.record_ask(id));
        }
        for transition in transitions {
            self.log((NAMES[n], &transition));
            let Ok((to, _)) = transition.result else { continue };
            self.reached.insert(listing::row(transition.from, &transition.event, to));
            // Some phases are too short for a fault at a random moment to find them.
            if matches!(to, State::Claiming | State::Starting | State::Delivering) && self.fault() {
                let (delay, until) = (self.random.i64(0..100), self.time + self.random.i64(0..20 * MINUTE));
                self.after(delay, move |world| world.sleep(n, until.max(world.time)));
            }
        }
        for effect in effects {
            if self.chance(crash_chance) {
                return self.crash(n);
            }
            self.carry_out(n, effect);
        }
        let Some(at) = self.nodes[n].machine.as_ref().map(Machine::next_deadline) else { return };
        if self.nodes[n].tick_at.is_none_or(|tick_at| at < tick_at) {
            self.nodes[n].tick_at = Some(at);
            self.in_daemon(n, at - now.steady, move |world| {
                if world.nodes[n].tick_at.take_if(|tick_at| *tick_at == at).is_some() {
                    world.feed(n, Input::Tick);
                }
            });
        }
    }

    fn carry_out(&mut self, n: usize, effect: Effect) {
        self.log((NAMES[n], &effect));
        match effect {
            Effect::Transact(transaction) => self.transact(n, transaction),
            Effect::Write { task, job } => self.write(n, *task, job),
            Effect::Attend(run) => self.attend(n, run),
            Effect::Stop(run) => self.end_run(n, run, Verdict::Cancelled, false),
            Effect::Sweep(_) => self.request_sweep(n),
            Effect::Notify(Notice { topic, kind, .. }) => {
                self.ledger.notices.push((n, kind));
                self.confirm_sent(n, topic);
            }
            Effect::Post { address, .. } => self.confirm_sent(n, Topic::Message { thread: address.thread }),
            Effect::Discard { run, .. } => _ = self.ledger.undelivered.remove(&run),
            Effect::Answer { .. } => unreachable!("no simulated run asks about a call"),
        }
    }

    fn confirm_sent(&mut self, n: usize, topic: Topic) {
        let outcome = SendResult::Delivered { receipt: None };
        self.in_daemon(n, 10, move |world| world.feed(n, Input::Sent { topic, outcome }));
    }

    fn attend(&mut self, n: usize, run: RunId) {
        let folder = self.nodes[n].folders.get_mut(&run).expect("a run has a folder");
        if folder.report.is_some() {
            return self.report(n, run);
        }
        if std::mem::replace(&mut folder.is_started, true) {
            return;
        }
        if self.time < self.nodes[n].outage_until {
            return self.end_run(n, run, Verdict::Unavailable(Outage::new("the limit is reached")), false);
        }
        self.record_payment(n, run);
        let longest =
            if self.trouble > 0.0 { [100, 20 * SECOND, 5 * MINUTE][self.random.usize(..3)] } else { 0 };
        let length = if longest > 0 { self.random.i64(0..longest) } else { MINUTE };
        let verdict = match (self.fault(), self.random.bool()) {
            (false, _) => Verdict::Answered,
            (true, true) => Verdict::Failed { cause: "it broke".into() },
            (true, false) => Verdict::Unavailable(Outage::new("cut off")),
        };
        self.on_node(n, length, Box::new(move |world| world.end_run(n, run, verdict, true)));
    }

    fn end_run(&mut self, n: usize, run: RunId, verdict: Verdict, worked: bool) {
        let session = SessionId::parse(&uuid::Uuid::from_u128(run.to_bits()).to_string()).filter(|_| worked);
        let usage = Usage { cost_micro_usd: worked.then_some(1000), ..Usage::default() };
        let has_text = verdict == Verdict::Answered;
        let folder = self.nodes[n].folders.get_mut(&run).expect("a run has a folder");
        if folder.report.is_none() {
            folder.report = Some(Report { verdict, session, worked, has_text, usage, denied: None });
            self.record_end(n, run);
            self.report(n, run);
        }
    }

    fn report(&mut self, n: usize, run: RunId) {
        let report = self.nodes[n].folders[&run].report.clone().expect("it has ended");
        self.in_daemon(n, 1, move |world| world.feed(n, Input::Ended { run, at: None, report }));
    }
}
