//! What the user does, at any of the machines, and on what that one shows.

use super::notes::{Block, Kind};
use super::*;
use crate::sources::Properties;

impl World {
    fn add(&mut self, n: usize, kind: Kind, thread: Option<TaskId>) -> TaskId {
        self.ledger.blocks += 1;
        let id = TaskId::from(format!("block {}", self.ledger.blocks));
        let thread = thread.unwrap_or(id.clone());
        self.change(n, &id, |block| *block = Block { thread, kind, ..Block::default() });
        id
    }

    pub(super) fn mention(&mut self, n: usize, thread: Option<TaskId>) -> TaskId {
        let id = self.add(n, Kind::Mention, thread);
        self.record_ask(&id);
        id
    }

    pub(super) fn add_row(&mut self, n: usize) -> TaskId {
        let id = self.add(n, Kind::Row, None);
        self.record_ask(&id);
        id
    }

    pub(super) fn time_comes(&mut self) -> TaskId {
        let id = TaskId::from(format!("time {}", self.server.times.len()));
        self.server.times.push(id.clone());
        self.record_ask(&id);
        (0..NAMES.len()).for_each(|n| self.request_sweep(n));
        id
    }

    pub(super) fn type_command(&mut self, n: usize, verb: Verb, under: &TaskId) -> TaskId {
        (verb == Verb::Retry).then(|| self.record_ask(under));
        self.add(n, Kind::Command(verb, under.clone()), None)
    }

    pub(super) fn ask_agent(&mut self, n: usize, id: &TaskId) {
        let wall = self.now(n).wall.0;
        self.change(n, id, |block| {
            if !block.properties.status().is_open() {
                block.properties.0.retain(|key, _| ["agent:session", "agent:executor"].contains(&&key[..]));
            }
            block.properties.set("asked-at", wall);
        });
        self.record_ask(id);
    }

    /// Says why it is refused, if it is.
    pub(super) fn order(&mut self, n: usize, order: Order) -> Option<String> {
        let objection = self.machine(n).objection(&order, self.now(n));
        if let (Order::Retry(id), None) = (&order, &objection) {
            let rows = self.machine(n).rows();
            let batched = rows.task(id).map(|task| rows.failed_with(&task)).unwrap_or_default();
            let items = rows.items_of(id).map(|(_, text)| TaskId::from(text));
            let asks =
                Vec::from_iter(batched.into_iter().map(|task| task.id).chain(items).chain([id.clone()]));
            asks.iter().filter(|id| id.as_str() != "time").for_each(|id| self.record_ask(id));
        }
        self.feed(n, Input::Order(order));
        objection
    }

    pub(super) fn act_as_user(&mut self) {
        let n = self.random.usize(..NAMES.len());
        let mentions = self.nodes[n].replica.blocks.iter().filter(|(_, block)| block.kind == Kind::Mention);
        let mentions = Vec::from_iter(mentions.map(|(id, block)| (id.clone(), block.clone())));
        if self.nodes[n].asleep_until > self.time {
            return;
        }
        let Some((id, block)) = self.random.choice(mentions) else { return drop(self.mention(n, None)) };
        let (action, status, wall) = (self.random.u8(..40), block.properties.status(), self.now(n).wall.0);
        self.log((NAMES[n], "user", action, &id, &block));
        match action {
            0..6 => _ = self.mention(n, None),
            6..10 => (0..self.random.u8(1..3)).for_each(|_| _ = self.mention(n, Some(block.thread.clone()))),
            10..13 => (0..self.random.u8(1..5)).for_each(|_| _ = self.add_row(n)),
            13 => _ = self.time_comes(),
            14 if self.is_up(n) => _ = self.order(n, Order::Retry(id)),
            15 | 16 if self.is_up(n) => _ = self.order(n, Order::Cancel(id)),
            17 if self.is_up(n) => _ = self.order(n, Order::Pause(Scope::Thread(block.thread))),
            18 if self.is_up(n) && self.chance(0.3) => _ = self.order(n, Order::Pause(Scope::All)),
            18..21 if self.is_up(n) => _ = self.order(n, Order::Resume(Scope::All)),
            21 => _ = self.type_command(n, Verb::Retry, &id),
            22 => _ = self.type_command(n, Verb::Stop, &id),
            _ if block.is_unlinked => {
                self.change(n, &id, |block| block.is_unlinked = false);
                // Its withdrawal clears the status, even one of a run that had not synced.
                self.record_ask(&id);
            }
            23 => self.change(n, &id, |block| block.is_unlinked = true),
            24..27 => self.change(n, &id, |block| block.text += 1),
            27 => self.ask_agent(n, &id),
            28 => {
                self.change(n, &id, |block| block.text += 1);
                self.ask_agent(n, &id);
            }
            29..32 if status.is_open() => self.change(n, &id, |block| block.properties.set("cancel", 1)),
            _ if !status.is_final() || block.properties.is_pending() => {}
            29..33 => self.ask_agent(n, &id),
            33..36 if status == Status::Error => {
                self.change(n, &id, |block| block.properties.set("retry-at", wall));
                self.record_ask(&id);
            }
            36 | 37 => {
                self.change(n, &id, |block| block.properties.set("status", ""));
                self.record_ask(&id);
            }
            38 => {
                self.change(n, &id, |block| block.properties = Properties::default());
                self.record_ask(&id);
            }
            _ => {}
        }
    }
}
