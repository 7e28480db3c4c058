//! The sources and the tab behind them. A command is sent, lands and is answered at three different times.

use super::notes::{Block, Properties};
use super::*;
use crate::core::{Arrivals, Job, Obstacle, Plan, SendResult, Sweep, WriteResult};

const GIVE_UP_AFTER: Millis = 90 * SECOND;

#[derive(Default)]
pub struct Tab {
    pub closed_until: Millis,
    pub frozen_until: Millis,
    /// A second tab takes half of the commands, and sits on them until then.
    pub doubled_until: Millis,
    /// Counts restarts, which lose the answers of the commands in flight.
    pub bridge_life: u64,
    pub channel_down_until: Millis,
    /// The sources that are being swept, and whether another sweep has been asked for.
    sweeping: BTreeMap<&'static str, bool>,
}

impl Tab {
    pub fn forget_sweeps(&mut self) {
        self.sweeping.clear();
    }
}

pub enum Failure {
    NotSent,
    Unknown,
}

impl World {
    /// `land` happens in the tab whatever becomes of the daemon. `answered` needs the daemon that asked.
    pub(super) fn command<T: 'static>(
        &mut self,
        land: impl FnOnce(&mut Self) -> T + 'static,
        answered: impl FnOnce(&mut Self, Result<T, Failure>) + 'static,
    ) {
        if self.time < self.tab.closed_until {
            return self.in_daemon(1, |world| answered(world, Err(Failure::NotSent)));
        }
        let held_until =
            if self.random.bool() { self.tab.doubled_until } else { 0 }.max(self.tab.frozen_until);
        let delay = (held_until - self.time).max(0) + self.random.i64(1..40);
        if delay > GIVE_UP_AFTER || self.fault() {
            let delay = if self.fault() { delay + self.random.i64(0..5 * MINUTE) } else { delay };
            self.after(delay, |world| drop(land(world)));
            let patience = self.random.i64(0..=delay.min(GIVE_UP_AFTER) + 20);
            return self.in_daemon(patience, |world| answered(world, Err(Failure::Unknown)));
        }
        let (life, bridge_life) = (self.daemon.life, self.tab.bridge_life);
        self.after(delay, move |world| {
            let result =
                Some(land(world)).filter(|_| world.tab.bridge_life == bridge_life).ok_or(Failure::Unknown);
            if world.daemon.life == life {
                let delay = world.random.i64(1..40);
                world.in_daemon(delay, |world| answered(world, result));
            }
        });
    }

    pub(super) fn poll(&mut self) {
        self.request_sweep(NOTES);
        self.request_sweep(QUERY);
        self.request_sweep(BOARD);
        self.request_sweep(MAIL);
        self.in_daemon(if self.trouble > 0.0 { MINUTE } else { 40 * MINUTE }, Self::poll);
    }

    pub(super) fn request_sweep(&mut self, source: &'static str) {
        if self.daemon.machine.is_none() {
            return;
        }
        if let Some(again) = self.tab.sweeping.get_mut(source) {
            *again = true;
            return;
        }
        self.tab.sweeping.insert(source, false);
        self.in_daemon(5, move |world| {
            let plan = world.daemon.machine.as_ref().unwrap().plan(source);
            let ticket = plan.ticket;
            if source == MAIL {
                world.tab.sweeping.remove(MAIL);
                let sweep = Sweep { source: MAIL.into(), ticket, ..world.read_mail() };
                return world.feed(Input::Swept(sweep));
            }
            let read = move |world: &mut Self| match source {
                NOTES => world.read_notes(&plan),
                QUERY => world.read_rows(&plan),
                _ => world.read_board(&plan),
            };
            world.command(read, move |world, found| {
                let obstacle = Some(Obstacle::new("no-tab", "no tab"));
                let sweep = found.unwrap_or(Sweep { obstacle, ..Sweep::default() });
                let rest = if sweep.obstacle.is_some() {
                    (world.tab.closed_until - world.time).max(3 * SECOND)
                } else {
                    200
                };
                let mut sweep = Sweep { source: source.into(), ticket, ..sweep };
                if source == NOTES && world.chance(0.1) {
                    let requests =
                        sweep.observations.extract_if(.., |found| found.request().is_some()).collect();
                    let part =
                        Sweep { source: source.into(), ticket, observations: requests, ..Sweep::default() };
                    let life = world.daemon.life;
                    world.feed(Input::Found(part));
                    if world.daemon.life != life {
                        return;
                    }
                }
                world.feed(Input::Swept(sweep));
                world.in_daemon(rest, move |world| {
                    if world.tab.sweeping.remove(source) == Some(true) || rest > 200 {
                        world.request_sweep(source);
                    }
                });
            });
        });
    }

    fn read_notes(&self, plan: &Plan) -> Sweep {
        let is_listed =
            |block: &&Block| plan.tasks.contains(&block.id) || self.is_candidate(block, &plan.baselines);
        let observe = |block: &Block| {
            let read_text = match self.row(&block.id) {
                Some(task) if task.state().is_queued() || block.properties.asked_at() > task.ask.asked_at => {
                    true
                }
                Some(task) if !task.is_closed() => false,
                _ => block.properties.is_pending(),
            };
            self.observation(block, read_text)
        };
        Sweep {
            observations: self
                .notes
                .blocks
                .values()
                .filter(is_listed)
                .map(observe)
                .chain(self.read_commands())
                .collect(),
            lost_receipts: plan
                .receipts
                .iter()
                .filter(|receipt| !self.notes.pause_notes[*receipt])
                .cloned()
                .collect(),
            ..Sweep::default()
        }
    }

    fn read_rows(&self, plan: &Plan) -> Sweep {
        let present = self.notes.rows.iter().enumerate().filter(|(_, is_present)| **is_present);
        let items: Vec<_> = present.map(|(id, _)| (id.to_string(), id.to_string())).collect();
        let arrivals = ["rows", "ambient rows"]
            .map(|watcher| baseline_of(&plan.baselines, watcher).unwrap())
            .map(|baseline| Arrivals {
                watcher: baseline.watcher.clone(),
                baseline: baseline.clone(),
                items: items.clone(),
            });
        Sweep { arrivals: arrivals.into(), ..Sweep::default() }
    }

    pub(super) fn wrote(&mut self, task: &Task, outcome: Result<WriteResult, Failure>) {
        let outcome = outcome.unwrap_or_else(|failure| match failure {
            Failure::NotSent => WriteResult::NotApplied("no tab".into()),
            Failure::Unknown => WriteResult::Unknown("no answer".into()),
        });
        self.feed(Input::Wrote { task: task.id.clone(), outcome });
    }

    fn answer_at_once(&mut self, task: Task, outcome: WriteResult) {
        let delay = self.random.i64(1..20);
        self.in_daemon(delay, move |world| world.wrote(&task, Ok(outcome)));
    }

    pub(super) fn write(&mut self, task: Task, job: Job) {
        match job {
            job if task.source == BOARD => self.write_to_board(task, job),
            job if task.source == MAIL => self.write_mail(task, job),
            job if task.ask.command.is_some() => self.write_to_command(task, job),
            Job::Question { .. } => unreachable!("no simulated run asks about a call"),
            Job::Hand { run } => {
                let outcome = self.hand_over(&task, run);
                let delay = if self.random.bool() { self.random.i64(1..30 * SECOND) } else { 5 };
                self.in_daemon(delay, move |world| world.wrote(&task, Ok(outcome)));
            }
            Job::Claim { run, batched, items } if task.source == QUERY => {
                let outcome = self.prepare(&task, run, batched, items).unwrap_or(WriteResult::Applied);
                self.answer_at_once(task, outcome);
            }
            job if task.source == QUERY => {
                if matches!(job, Job::Reply { .. }) {
                    self.record_reply(&task);
                    self.confirm(&task);
                }
                self.answer_at_once(task, WriteResult::Applied);
            }
            Job::Claim { run, batched, items } => {
                self.look_first(task, move |world, task| match world.prepare(&task, run, batched, items) {
                    Some(outcome) => world.wrote(&task, Ok(outcome)),
                    None => world.show(task, Status::Running, String::new(), true),
                })
            }
            Job::Show { status, activity, first: true } => {
                self.look_first(task, move |world, task| world.show(task, status, activity, true));
            }
            Job::Show { status, activity, .. } => self.show(task, status, activity, false),
            Job::Stream { key, .. } => {
                self.in_block(task, move |world, task| world.reply(task, key), |_, _| {})
            }
            Job::Reply { .. } if self.is_confirmed(&task) => self.answer_at_once(task, WriteResult::Applied),
            Job::Reply { key } => {
                let land = move |world: &mut Self, task: &Task| {
                    world.reply(task, key);
                    world.record_reply(task);
                };
                self.in_block(task, land, Self::confirm);
            }
            Job::Mark { .. } => self.in_block(task, Self::mark, |_, _| {}),
        }
    }

    fn look_first(&mut self, task: Task, then: impl FnOnce(&mut Self, Task) + 'static) {
        let id = task.id.clone();
        let read = move |world: &mut Self| (world.observation(&world.notes.blocks[&id], true), world.time);
        self.command(read, |world, found| match found {
            Ok((seen, _))
                if (task.state().is_queued() || task.state() == State::Claiming)
                    && !task.is_as_seen(&seen) =>
            {
                world.wrote(&task, Ok(WriteResult::Changed(Box::new(seen))));
            }
            Ok((_, read_at)) => {
                world.ledger.read_at.insert(task.id.clone(), read_at);
                then(world, task);
            }
            Err(failure) => world.wrote(&task, Err(failure)),
        });
    }

    fn in_block(
        &mut self,
        task: Task,
        land: impl FnOnce(&mut Self, &Task) + 'static,
        confirmed: fn(&mut Self, &Task),
    ) {
        self.ledger.activity += 1;
        let landing = task.clone();
        let write = move |world: &mut Self| {
            if world.block(&landing.id).is_deleted {
                return WriteResult::NoTarget;
            }
            land(world, &landing);
            WriteResult::Applied
        };
        self.command(write, move |world, outcome| {
            if matches!(outcome, Ok(WriteResult::Applied)) {
                confirmed(world, &task);
            }
            world.wrote(&task, outcome);
        });
    }

    fn show(&mut self, task: Task, status: Status, activity: String, is_fresh: bool) {
        let Properties(update) =
            Properties::open(&task, status, Some((&activity, self.now().wall)), None, is_fresh);
        let land = |world: &mut Self, task: &Task| {
            world.write_to(&task.id, |block| block.properties.0.extend(update))
        };
        self.in_block(task, land, |_, _| {});
    }

    /// A reply is a block of its own, so the request's edit time stays.
    fn reply(&mut self, task: &Task, key: RunId) {
        let block = self.block(&task.id);
        let before = (block.properties.clone(), block.replies.clone());
        if block.replies.insert(Some(key)) {
            block.undo_stack.push(before);
        }
    }

    fn mark(&mut self, task: &Task) {
        self.check_that_done_follows_its_reply(task);
        self.write_to(&task.id, |block| block.properties.0.extend(Properties::closed(task).0));
    }

    pub(super) fn post(&mut self, thread: TaskId, message: ThreadMessage) {
        self.ledger.activity += 1;
        let land = move |world: &mut Self| match message {
            ThreadMessage::Paused { key, .. } => {
                world.notes.pause_notes.insert(key.to_string(), true);
                Some(key.to_string())
            }
            ThreadMessage::Resumed { receipt, .. } => {
                world.notes.pause_notes.insert(receipt, false).and(None)
            }
        };
        self.command(land, |world, receipt| {
            let outcome = receipt.map_or(SendResult::Failed { reached: Vec::new() }, |receipt| {
                SendResult::Delivered { receipt }
            });
            world.feed(Input::Sent { topic: Topic::Message { thread }, outcome });
        });
    }
}
