//! Pausing a thread, a watcher or everything, and letting the held requests go.

use super::{Event, Machine, RETENTION, Rows};
use crate::core::{Address, Key, NoticeKind, Pause, Request, Row, Scope, State, Task, TaskId, ThreadMessage};

impl Machine {
    /// The narrowest pause that applies to the task. None applies to the owner's own ask.
    pub(super) fn pause_over(&self, task: &Task) -> Option<&Pause> {
        if task.ask.by_owner || self.rows.pauses.is_empty() {
            return None;
        }
        scopes(&task.thread, &task.watcher).iter().find_map(|scope| self.rows.pauses.get(scope))
    }

    /// Whether it was written before a pause ended, and is first seen after that.
    pub(super) fn would_have_been_held(&self, request: &Request) -> bool {
        let resumed_at = |scope: &Scope| self.counter(&resumption(scope), self.now.steady).cast_signed();
        scopes(&request.thread, &request.watcher).iter().any(|scope| request.written_at < resumed_at(scope))
    }

    pub(super) fn pause_over_budget(&mut self, task: &Task) {
        let wakes = self.wakes_today(&task.thread, self.now.steady);
        self.pause(Scope::Thread(task.thread.clone()), Some(task.address()), Some(wakes));
        self.notify(NoticeKind::Paused, &task.party(), Some(&task.thread));
    }

    pub(super) fn pause(&mut self, scope: Scope, address: Option<Address>, after_wakes: Option<u32>) {
        if self.rows.pauses.contains_key(&scope) {
            return;
        }
        // A note that has not been taken back yet serves this pause too.
        let receipt = address.as_ref().and_then(|address| self.keep_pause_note(&address.thread));
        // The owner knows of a pause made by hand, but a peer does not.
        let is_news = |address: &&Address| after_wakes.is_some() || address.party.peer.is_some();
        if let Some(address) = address.as_ref().filter(is_news).filter(|_| receipt.is_none()) {
            let message = ThreadMessage::Paused { key: self.new_id(), wakes: after_wakes };
            self.post(address, message);
        }
        self.put(Row::Pause(Pause { scope, since: self.now.wall, address, after_wakes, receipt }));
        self.review.request();
    }

    /// The pauses that resuming `scope` lifts: its own, and those inside it.
    pub(super) fn pauses_within<'a>(&'a self, scope: &'a Scope) -> impl Iterator<Item = &'a Pause> {
        self.rows.pauses.values().filter(move |pause| match scope {
            Scope::All => true,
            Scope::Watcher(name) => {
                pause.scope == *scope || pause.address.as_ref().is_some_and(|a| a.party.watcher == *name)
            }
            Scope::Thread(_) => pause.scope == *scope,
        })
    }

    pub(super) fn resume(&mut self, scope: &Scope) {
        // A request that a wider pause still holds has a new reason.
        self.review.request();
        // Some have not been looked at since the pause began, or are still being written.
        let is_held = |task: &&Task| task.state.is_queued() && self.pause_over(task).is_some();
        let mut held: Vec<Task> = self.rows.open_tasks().filter(is_held).cloned().collect();
        for pause in self.pauses_within(scope).cloned().collect::<Vec<Pause>>() {
            self.delete(Key::Pause(pause.scope.clone()));
            self.set_counter(resumption(&pause.scope), self.now.wall.max(0).unsigned_abs(), RETENTION);
            if let Some(address) = pause.address {
                self.delete(Key::Wakes(address.thread.clone()));
                self.end_delays(&address);
                match pause.receipt {
                    Some(receipt) => self.take_back_pause_note(&address, receipt),
                    None => self.drop_unsent_pause_note(&address.thread),
                }
            }
        }
        held.retain(|task| self.pause_over(task).is_none());
        for mut task in held {
            if self.rows.wakes.contains_key(&task.thread) {
                self.delete(Key::Wakes(task.thread.clone()));
            }
            task.ask.shares_run = true;
            if task.state == State::Held { self.fire(task, Event::Resumed) } else { self.save(task) }
        }
    }

    /// The note is in the thread. If the pause was lifted meanwhile, the note has to go again.
    pub(super) fn pause_note_posted(&mut self, address: &Address, receipt: String) {
        match self.rows.pauses.get(&Scope::Thread(address.thread.clone())).cloned() {
            Some(pause) => self.put(Row::Pause(Pause { receipt: Some(receipt), ..pause })),
            None => self.take_back_pause_note(address, receipt),
        }
    }

    fn take_back_pause_note(&mut self, address: &Address, receipt: String) {
        let message = ThreadMessage::Resumed { key: self.new_id(), receipt };
        self.post(address, message);
    }

    pub(super) fn pause_note_deleted(&mut self, receipt: &str) {
        let pause =
            self.rows.pauses.values().find(|pause| pause.receipt.as_deref() == Some(receipt)).cloned();
        if let Some(pause) = pause {
            self.put(Row::Pause(Pause { receipt: None, ..pause.clone() }));
            self.resume(&pause.scope);
        }
    }
}

impl Rows {
    /// Whether these rows know of the end of a pause that older ones still hold.
    pub fn has_resumed(&self, pause: &Pause) -> bool {
        self.counters.get(&resumption(&pause.scope)).is_some_and(|at| at.value.cast_signed() >= pause.since)
    }
}

/// Narrowest first.
fn scopes(thread: &TaskId, watcher: &str) -> [Scope; 3] {
    [Scope::Thread(thread.clone()), Scope::Watcher(watcher.to_owned()), Scope::All]
}

/// Names the counter that holds the wall clock's time of the scope's last resumption.
fn resumption(scope: &Scope) -> String {
    match scope {
        Scope::All => "resumed".into(),
        Scope::Watcher(name) => format!("resumed watcher:{name}"),
        Scope::Thread(id) => format!("resumed thread:{id}"),
    }
}
