//! Pausing a thread, a watcher or everything, and letting the held requests go.

use super::{Machine, Rows};
use crate::core::{
    Address, Event, Key, NoticeKind, Pause, Request, Resumption, Row, Scope, State, Task, TaskId,
    ThreadMessage,
};
use crate::limits::RETENTION;

impl Machine {
    /// The narrowest pause that applies to the task. None applies to the owner's own ask.
    pub(super) fn pause_over(&self, task: &Task) -> Option<&Pause> {
        if task.ask.is_explicit() || self.rows.pauses.is_empty() {
            return None;
        }
        scopes(&task.thread, &task.watcher).iter().find_map(|scope| self.rows.pauses.get(scope))
    }

    /// Whether it was written before a pause ended, and is first seen after that.
    pub(super) fn would_have_been_held(&self, request: &Request) -> bool {
        let scopes = scopes(&request.thread, &request.watcher);
        let mut resumptions = scopes.iter().filter_map(|scope| self.rows.resumptions.get(scope));
        resumptions.any(|resumed| resumed.expires_at > self.now.steady && request.written_at < resumed.at)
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
        self.lift(self.pauses_within(scope).cloned().collect());
    }

    pub(super) fn lift(&mut self, pauses: Vec<Pause>) {
        // A request that a wider pause still holds has a new reason.
        self.review.request();
        // Some have not been looked at since the pause began, or are still being written.
        let is_held = |task: &&Task| task.state().is_queued() && self.pause_over(task).is_some();
        let mut held: Vec<Task> = self.rows.open_tasks().filter(is_held).cloned().collect();
        for pause in pauses {
            self.delete(Key::Pause(pause.scope.clone()));
            let (at, expires_at) = (self.now.wall, self.now.steady + RETENTION);
            self.put(Row::Resumption(Resumption { scope: pause.scope, at, expires_at }));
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
            if self.rows.wakes(&task.thread).is_some() {
                self.delete(Key::Wakes(task.thread.clone()));
            }
            task.ask.shares_run = true;
            if task.state() == State::Held { self.fire(&mut task, Event::Resumed) } else { self.save(&task) }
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
        self.resumptions.get(&pause.scope).is_some_and(|resumed| resumed.at >= pause.since)
    }
}

/// Narrowest first.
pub(super) fn scopes(thread: &TaskId, watcher: &str) -> [Scope; 3] {
    [Scope::Thread(thread.clone()), Scope::Watcher(watcher.to_owned()), Scope::All]
}
