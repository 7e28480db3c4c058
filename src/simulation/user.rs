//! What the user does, in the app and on the command line.

use super::notes::{Block, Properties};
use super::*;
use crate::core::Transition;

impl World {
    pub(super) fn mention(&mut self, under: Option<TaskId>, watcher: &str) -> TaskId {
        let id = TaskId::from(format!("block {}", self.notes.blocks.len()));
        let thread = under.unwrap_or(id.clone());
        let watcher = if watcher == schedules::BRIEFING { "claude" } else { watcher };
        let block =
            Block { id: id.clone(), thread, watcher: watcher.into(), is_linked: true, ..Block::default() };
        self.notes.blocks.insert(id.clone(), block);
        self.change(&id, |_| {});
        self.record_ask(&id);
        id
    }

    /// Blocks that are in the middle of something are the interesting ones.
    fn pick_block(&mut self) -> Option<Block> {
        let state = self
            .daemon
            .disk
            .values()
            .filter_map(|row| if let Row::Task(task) = row { Some(task.state()) } else { None });
        let states: Vec<State> = BTreeSet::from_iter(state).into_iter().collect();
        let state = self.random.choice(states).filter(|_| self.chance(0.8));
        let fits = |block: &&Block| state.is_none() || self.row(&block.id).map(|task| task.state()) == state;
        let blocks: Vec<Block> = self.notes.blocks.values().filter(fits).cloned().collect();
        self.random.choice(blocks)
    }

    pub(super) fn act_as_user(&mut self) {
        let watcher = ["claude", "claude", "codex", "ambient"][self.random.usize(..4)];
        let Some(block) = self.pick_block() else { return drop(self.mention(None, watcher)) };
        let (id, status) = (&block.id, block.properties.status());
        let action = self.random.u8(..56);
        self.log((action, &block));
        match action {
            0..3 => _ = self.mention(None, watcher),
            3..8 => (0..self.random.u8(1..4))
                .for_each(|_| _ = self.mention(Some(block.thread.clone()), &block.watcher)),
            8..10 => self.change_rows(),
            32..37 => self.act_on_board(),
            37..49 => self.act_on_mail(),
            52 if !self.notes.properties_are_blocks => self.switch_to_properties_as_blocks(),
            55 => self.type_command(block.id),
            10 => self.order(Order::Retry(id.clone())),
            11 | 12 => self.order(Order::Cancel(id.clone())),
            13 => self.order(Order::Pause(Scope::Thread(block.thread))),
            14 | 15 => self.resume_somehow(block.thread),
            16 => self.change_settings(watcher),
            _ if block.is_deleted => self.bring_back(id, |block| block.is_deleted = false),
            _ if !block.is_linked => self.bring_back(id, |block| block.is_linked = true),
            53 | 54 => self.ask_and_cancel(id),
            17 | 18 => self.change(id, |block| block.is_deleted = true),
            19 | 20 => self.change(id, |block| block.is_linked = false),
            21..24 => self.edit(id),
            24..27 => self.ask_agent(id),
            27 | 28 if status == Status::Running => self.change(id, |block| block.set("cancel", 1)),
            28 | 49..52 if status == Status::Error => self.press_retry(id),
            49 | 50 => (0..self.random.u8(1..5)).for_each(|_| _ = self.undo(id)),
            51 if status.is_final() && self.notes.properties_are_blocks => {
                // Emptying the value row changes the property, and not the edit time of its owner.
                self.change(id, |block| block.set("status", ""));
                self.block(id).edited_at = block.edited_at;
                self.record_ask(id);
            }
            27 if status.is_final() => {
                self.change(id, |block| block.properties = Properties::default());
                self.record_ask(id);
            }
            _ => {
                if let Some(earlier) = self.random.choice(block.history) {
                    self.change(id, |block| {
                        block.properties = earlier;
                        block.unset(&["cancel"]);
                    });
                }
            }
        }
    }

    /// Some states last too short a time for an action at a random moment to find them.
    pub(super) fn perhaps_interfere(&mut self, transition: Transition, to: State) {
        let leads =
            self.row(&transition.task).is_some_and(|task| task.ask.shares_run && task.source == NOTES);
        // Shared runs are few, so half of them are interfered with until the world heals.
        let often = if self.trouble > 0.0 { 0.5 } else { 0.0 };
        if leads
            && matches!(transition.event, Event::RunEnded { .. })
            && to == State::Delivering
            && self.chance(often)
        {
            self.change(&transition.task, |block| block.is_deleted = true);
        }
        if matches!(transition.event, Event::Inherited(_)) && self.chance(often) {
            self.delete_heir_and_restore_leader(&transition.task);
        }
        let (id, is_note) =
            (transition.task.clone(), self.row(&transition.task).is_some_and(|task| task.source == NOTES));
        if to == State::Stopping && self.fault() {
            self.after(1, Self::damage_store);
        } else if is_note
            && (to == State::Stopping && self.chance(often)
                || matches!(to, State::Starting | State::Marking) && self.fault())
        {
            self.after(1, move |world| match world.random.u8(..5) {
                0 => world.order(Order::Cancel(id)),
                1 => world.order(Order::Retry(id)),
                2 => {
                    [Order::Retry, Order::Cancel].into_iter().for_each(|order| world.order(order(id.clone())))
                }
                _ if world.block(&id).is_deleted => {}
                3 => world.ask_and_cancel(&id),
                _ => world.ask_agent(&id),
            });
        } else if is_note && to == State::Held && self.row(&id).is_some_and(|task| task.previous.is_some()) {
            if self.chance(often) {
                self.after(2 * SECOND, move |world| world.restore_final_status(&id));
            }
        } else if is_note && to == State::Held && self.fault() {
            self.after(2 * SECOND, move |world| match world.random.bool() {
                true => world.another_daemon_takes(&id),
                // It was pressed on a chip that sync had not updated.
                false if world.block(&id).properties.status() == Status::Queued => {
                    world.change(&id, |block| block.set("cancel", 1))
                }
                false => {}
            });
        }
        if matches!(to, State::Batched | State::Handing | State::Claiming) && self.chance(self.trouble / 3.0)
        {
            self.after(1, move |world| world.order(Order::Cancel(transition.task)));
        }
    }

    /// The user undoes their clearing of the status.
    fn restore_final_status(&mut self, id: &TaskId) {
        let held = self.row(id).filter(|task| task.state() == State::Held);
        if let Some((stamp, outcome)) = held.and_then(|task| task.previous.as_deref().cloned()) {
            self.change(id, |block| {
                block.set("status", if outcome.ending == Ending::Done { "done" } else { "error" });
                block.set("updated-at", stamp.0);
                block.set("watcher", block.watcher.clone());
            });
        }
    }

    /// It knows nothing of our pause. It fails, or dies in its last attempt.
    fn another_daemon_takes(&mut self, id: &TaskId) {
        if self.row(id).is_some_and(|task| task.state() == State::Held && task.run().is_none()) {
            let (status, wall) = (if self.random.bool() { "running" } else { "error" }, self.now().wall.0);
            self.change(id, |block| {
                block.set("status", status);
                block.set("updated-at", wall);
                block.set("attempts", 3);
                block.set("watcher", block.watcher.clone());
            });
        }
    }

    fn delete_heir_and_restore_leader(&mut self, heir: &TaskId) {
        let Some(run) = self.row(heir).filter(|task| task.source == NOTES).and_then(|task| task.run()) else {
            return;
        };
        self.change(heir, |block| block.is_deleted = true);
        let (leader, delay) = (self.runs.folders[&run].task.id.clone(), self.random.i64(0..MINUTE));
        self.after(delay, move |world| {
            if world.notes.blocks[&leader].is_deleted {
                world.bring_back(&leader, |block| block.is_deleted = false);
            }
        });
    }

    fn edit(&mut self, id: &TaskId) {
        let open_until = self.time + if self.random.bool() { self.random.i64(0..10 * SECOND) } else { 0 };
        self.change(id, |block| (block.text, block.editor_open_until) = (block.text + 1, open_until));
        // New text in a block that undo has stripped of its status is a new request.
        if self.block(id).properties.status() == Status::None {
            self.record_ask(id);
        }
    }

    fn ask_agent(&mut self, id: &TaskId) {
        if self.random.bool() {
            self.edit(id);
        }
        let wall = self.now().wall.0;
        self.change(id, |block| {
            if !block.properties.status().is_open() {
                block.unset(&["status", "updated-at", "attempts", "error", "activity", "cancel", "watcher"]);
            }
            block.set("asked-at", wall);
        });
        self.record_ask(id);
    }

    /// A sweep may or may not come in between.
    fn ask_and_cancel(&mut self, id: &TaskId) {
        if self.random.bool() {
            self.ask_agent(id)
        } else {
            self.order(Order::Retry(id.clone()))
        }
        let (id, longest) = (id.clone(), if self.random.bool() { 5 } else { 2 * SECOND });
        let delay = self.random.i64(1..longest);
        self.after(delay, |world| world.order(Order::Cancel(id)));
    }

    /// In either of its revisions.
    fn press_retry(&mut self, id: &TaskId) {
        let (wall, queues) = (self.now().wall.0, self.random.bool());
        self.change(id, |block| {
            if queues {
                block.unset(&["error", "activity", "activity-at", "cancel"]);
                block.set("status", "queued");
            }
            block.set(if queues { "updated-at" } else { "retry-at" }, wall);
        });
        self.record_ask(id);
    }

    /// Presses Ctrl-Z at a human pace until some of our writes to an answered request are undone, and checks that
    /// we gave way: only one correction may have cost the user a press.
    pub(super) fn undo_an_answer(&mut self) {
        // A documented limit: after both faults, an old status can look like a new one.
        if self.ledger.was_damaged && self.ledger.has_clock_jumped {
            return;
        }
        let is_answered = |block: &&Block| {
            let has_answer = |task: &Task| task.outcome().is_some_and(|outcome| outcome.text_in.is_some());
            block.is_linked
                && !block.is_deleted
                && !block.undo_stack.is_empty()
                && block.properties.status() == Status::Done
                // A documented limit: an ask that crossed `done` just before a crash is unseen until the block changes.
                && self.row(&block.id).is_some_and(|task| block.properties.asked_at() <= task.ask.asked_at)
                && self
                    .row(&block.id)
                    .is_some_and(|task| has_answer(task) && block.replies.contains(&task.attempts.reply_key))
        };
        let answered: Vec<Block> = self.notes.blocks.values().filter(is_answered).cloned().collect();
        let Some(Block { id, undo_stack, .. }) = self.random.choice(answered) else { return };
        let (key, run) = self.row(&id).map(|task| (task.attempts.reply_key, task.run())).unwrap();
        // No further than the claim of the last ask: before that, another answer may be the block's.
        let is_too_far = |(properties, replies): &(Properties, BTreeSet<_>)| {
            properties.status().is_final() || properties.status() == Status::None && !replies.is_empty()
        };
        let deepest = undo_stack.iter().rposition(is_too_far).map_or(0, |place| place + 1);
        let Some(depth) = self.random.choice(deepest..undo_stack.len()) else { return };
        for _ in 0..=undo_stack.len() - depth {
            if self.block(&id).undo_stack.len() > depth {
                self.undo(&id);
                // A documented limit: a `done` that raced with the undo of its reply can be brought back by undo.
                if self.block(&id).properties.status() == Status::Done {
                    self.undo(&id);
                }
                let pause = self.random.i64(0..25 * SECOND);
                self.pass(pause);
            }
        }
        assert!(self.block(&id).undo_stack.len() <= depth + 1, "the user cannot undo our writes to {id}");
        self.settle();
        let block = self.block(&id);
        let wanted = if block.replies.contains(&key) { Status::Done } else { Status::Error };
        assert_eq!(block.properties.status(), wanted, "{block:?}");
        assert_eq!(self.row(&id).unwrap().run(), run, "undo ran {id} again");
    }

    fn bring_back(&mut self, id: &TaskId, change: impl FnOnce(&mut Block)) {
        self.change(id, change);
        self.record_return(id);
    }

    fn change_rows(&mut self) {
        let count = self.notes.rows.len();
        if count > 0 && self.chance(0.3) {
            let row = self.random.usize(..count);
            self.notes.rows[row] ^= true;
        } else {
            self.notes.rows.resize(count + self.random.usize(1..6), true);
        }
        self.request_sweep(QUERY);
    }

    fn resume_somehow(&mut self, thread: TaskId) {
        match self.random.u8(..3) {
            0 if self.random.bool() => self.order(Order::Unpause(Scope::All)),
            0 => self.order(Order::Resume(Scope::All)),
            1 => self.order(Order::Resume(Scope::Thread(thread))),
            _ => self.notes.pause_notes.values_mut().for_each(|is_there| *is_there = false),
        }
    }

    fn change_settings(&mut self, watcher: &str) {
        match self.random.u8(..4) {
            0 => self.order(Order::Pause(Scope::Watcher(self.watcher(watcher).name.clone()))),
            1 => {
                self.policy.watchers[0].notify_only ^= true;
                self.feed(Input::Configure(self.policy.clone()));
            }
            _ => {
                self.is_switched_off ^= true;
                self.feed(self.switch());
            }
        }
    }
}
