//! The scheduler's loop, with a crash possible before the commit and between any two effects.

use super::*;
use crate::core::{Effect, Machine, Rows, SendResult};

#[derive(Default)]
pub struct Daemon {
    pub machine: Option<Machine>,
    pub disk: BTreeMap<Key, Row>,
    /// Counts starts and crashes. What an earlier life was waiting for never reaches a later one.
    pub life: u64,
    pub is_damaged: bool,
    tick_at: Option<Steady>,
}

impl World {
    pub(super) fn start_daemon(&mut self) {
        if self.daemon.machine.is_some() {
            return;
        }
        self.log("start");
        let rows = Rows::from_iter(self.daemon.disk.values().cloned());
        self.daemon.machine = Some(Machine::new(rows, self.now(), self.random.u64(..)));
        self.daemon.life += 1;
        self.daemon.tick_at = None;
        self.tab.forget_sweeps();

        let mut inputs = vec![Input::Configure(self.policy.clone()), self.switch()];
        inputs.extend(self.daemon.is_damaged.then_some(Input::Damaged));
        inputs.extend(self.orphans().into_iter().map(Input::Adopt));
        self.feed_all(inputs);
        self.connect_to_etcd();
        self.poll();
        self.start_clock();
    }

    pub(super) fn switch(&self) -> Input {
        Input::Switch(self.is_switched_off.then(|| "switched off".into()))
    }

    pub(super) fn kill_daemon(&mut self) {
        self.daemon.machine = None;
        self.daemon.life += 1;
    }

    pub(super) fn crash(&mut self) {
        self.log("crash");
        self.kill_daemon();
        let longest = if self.chance(0.9) { 5 * SECOND } else { HOUR };
        let downtime = self.random.i64(0..longest);
        self.after(downtime, Self::start_daemon);
    }

    /// Like `after`, unless the daemon has died by then.
    pub(super) fn in_daemon(&mut self, delay: Millis, action: impl FnOnce(&mut Self) + 'static) {
        let life = self.daemon.life;
        self.after(delay, move |world| {
            if world.daemon.life == life && world.daemon.machine.is_some() {
                action(world);
            }
        });
    }

    pub(super) fn feed(&mut self, input: Input) {
        self.feed_all(vec![input]);
    }

    fn feed_all(&mut self, inputs: Vec<Input>) {
        let (mut writes, mut effects, mut moves) = (Vec::new(), Vec::new(), Vec::new());
        for input in inputs {
            self.log(&input);
            let now = self.now();
            let Some(machine) = &mut self.daemon.machine else { return };
            let step = machine.step(now, input);
            // Rows that only move to a new name are no news to the ledger.
            writes.extend(step.writes.into_iter().map(|write| (write, step.renames.0.is_empty())));
            effects.extend(step.effects);
            moves.extend(step.transitions);
        }
        if !writes.is_empty() || self.chance(0.1) {
            self.check_that_explain_agrees();
        }
        let crash_chance = if writes.is_empty() && effects.is_empty() { 0.0 } else { self.trouble / 8.0 };

        if self.chance(crash_chance) {
            return self.crash();
        }
        self.commit(writes);
        for transition in moves {
            self.log(&transition);
            let Ok((to, _)) = transition.result else { continue };
            self.reached.insert(listing::row(transition.from, &transition.event, to));
            if matches!(transition.event, Event::Commanded(..)) {
                self.record_command(&transition.task);
            } else if to != transition.from && !self.notes.commands.contains_key(&transition.task) {
                self.record_transition(&transition, to);
                self.perhaps_interfere(transition, to);
            }
        }
        for effect in effects {
            if self.chance(crash_chance) {
                return self.crash();
            }
            self.carry_out(effect);
        }
        self.schedule_tick();
    }

    fn commit(&mut self, mut writes: Vec<(Write, bool)>) {
        if writes.is_empty() {
            return;
        }
        let now = self.now();
        let anchor = Anchor { system: SystemClocks { boot: None, time: now }, now };
        writes.push((Write::Put(Row::Anchor(anchor)), false));
        for (write, is_news) in writes {
            is_news.then(|| self.record_write(&write));
            match write {
                Write::Put(row) => self.daemon.disk.insert(row.key(), row),
                Write::Delete(key) => self.daemon.disk.remove(&key),
            };
        }
        self.daemon.is_damaged = false;
        self.check_that_no_answer_is_lost();
    }

    fn carry_out(&mut self, effect: Effect) {
        self.log(&effect);
        match effect {
            Effect::Write { task, job } => self.write_unless_hung(*task, job),
            Effect::Attend(run) => self.attend(run),
            Effect::Stop(run) => self.stop(run),
            Effect::Transact(transaction) => self.transact(transaction),
            Effect::Answer { .. } => unreachable!("no simulated run asks about a call"),
            Effect::Discard { run, outcome } => {
                self.runs.folders.get_mut(&run).unwrap().delivered = Some(outcome)
            }
            Effect::Sweep(source) => self
                .request_sweep([NOTES, QUERY, BOARD, MAIL].into_iter().find(|name| *name == source).unwrap()),
            Effect::Post { address, message } if address.source == MAIL => self.post_mail(address, message),
            Effect::Post { address, message } => self.post(address.thread, message),
            Effect::Notify(notice) => {
                self.record_notice(&notice);
                let outcome = if self.fault() {
                    SendResult::Failed { reached: Vec::new() }
                } else {
                    SendResult::Delivered { receipt: None }
                };
                let delay = self.random.i64(0..30 * SECOND);
                self.in_daemon(delay, |world| world.feed(Input::Sent { topic: notice.topic, outcome }));
            }
        }
    }

    fn schedule_tick(&mut self) {
        let Some(at) = self.daemon.machine.as_ref().map(Machine::next_deadline) else { return };
        if self.daemon.tick_at.is_none_or(|tick_at| at < tick_at) {
            self.daemon.tick_at = Some(at);
            self.in_daemon(at - self.now().steady, move |world| {
                if world.daemon.tick_at.take_if(|tick_at| *tick_at == at).is_some() {
                    world.feed(Input::Tick);
                }
            });
        }
    }

    pub(super) fn order(&mut self, order: Order) {
        if self.daemon.machine.as_ref().is_some_and(|machine| machine.objection(&order, self.now()).is_none())
        {
            self.record_order(&order);
        }
        self.feed(Input::Order(order.clone()));
        // If the daemon has died, the owner has had no answer.
        if let (Order::Cancel(id), Some(_)) = (&order, &self.daemon.machine) {
            self.record_cancel(id);
        }
    }

    pub(super) fn row(&self, id: &TaskId) -> Option<&Task> {
        match self.daemon.disk.get(&Key::Task(id.clone())) {
            Some(Row::Task(task)) => Some(task),
            _ => None,
        }
    }

    /// A stated reset is far off if the clock has jumped back since.
    pub(super) fn has_resting_runner(&self) -> bool {
        self.daemon
            .disk
            .values()
            .any(|row| matches!(row, Row::Cooldown(rest) if rest.until > self.now().steady))
    }

    pub(super) fn has_pauses(&self) -> bool {
        self.daemon.disk.keys().any(|key| matches!(key, Key::Pause(_)))
    }
}
