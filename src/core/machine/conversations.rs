//! Threads with a peer: taking its messages in, waking once for a burst of them, and backing off after a failure.

use super::{Event, Letter, Machine, Purpose, RETENTION};
use crate::core::{
    Address, Ask, Conversation, Ending, MAX_CLOCK_LEAD, MINUTE, Millis, NoticeKind, PeerPause, Report, Row,
    Run, SessionId, Setback, Task, Verdict, backoff,
};

/// Past these, a peer's messages stay with their source until there is room.
pub const MAX_OPEN_IN_THREAD: usize = 200;
pub const MAX_OPEN_FOR_PEER: usize = 500;
const LONGEST_BACKOFF: Millis = 15 * MINUTE;
/// No budget ends the retries of a wake that the owner has asked for.
const MAX_UNCOUNTED_FAILURES: u32 = 8;

impl Machine {
    /// Whether the source may stop offering this letter.
    pub fn has_taken(&self, letter: &Letter) -> bool {
        self.rows.task(&letter.id).is_some()
            || (self.policy.watcher(&letter.address.party.watcher))
                .is_some_and(|policy| letter.purpose != Purpose::Wake || policy.notify_only)
    }

    /// A letter may come again after a crash, and then wakes nobody a second time.
    pub(super) fn receive(&mut self, letter: Letter) {
        let Letter { id, address, purpose } = letter;
        let Some(policy) = self.policy.watcher(&address.party.watcher) else { return };
        match purpose {
            _ if self.rows.task(&id).is_some() => {}
            Purpose::Wake if self.has_room_in(&address) => {
                let (now, is_first) = (self.now.steady, self.queued_letters(&address).next().is_none());
                self.update_conversation(&address, |conversation| {
                    conversation.arrivals = (if is_first { now } else { conversation.arrivals.0 }, now);
                });
                // The time of arrival, since the peer's own could put it at the front of the queue.
                let ask = Ask { order: self.now.wall, quiet_at: now, shares_run: true, ..Ask::default() };
                self.begin_ask(self.blank_task(id, address), Event::Asked, ask);
            }
            Purpose::Wake | Purpose::Inform if policy.notify_only => {
                self.notify(NoticeKind::NeedsYou, &address.party, None);
            }
            Purpose::Pause(pause) => self.peer_paused(&address, pause),
            Purpose::Wake => _ = self.turned_away.insert(address.party),
            Purpose::Inform | Purpose::Unknown => {}
        }
    }

    /// The task has closed, which may be the room that a letter has been waiting for.
    pub(super) fn make_room(&mut self, task: &Task) {
        if task.peer.is_some() && self.turned_away.remove(&task.party()) {
            self.request_sweep(&task.source);
        }
    }

    fn has_room_in(&self, address: &Address) -> bool {
        self.rows.open_in(&address.thread).count() < MAX_OPEN_IN_THREAD
            && self.rows.open_for(&address.party) < MAX_OPEN_FOR_PEER
    }

    fn queued_letters<'a>(&'a self, address: &'a Address) -> impl Iterator<Item = &'a Task> {
        self.rows.open_in(&address.thread).filter(|task| task.state.is_queued() && !task.ask.by_owner)
    }

    fn peer_paused(&mut self, address: &Address, pause: PeerPause) {
        let Some(known) = self.rows.conversations.get(&address.thread).filter(|c| c.is_known) else { return };
        let before = known.peer_pause;
        if before.is_some_and(|before| before.id >= pause.id)
            || pause.id.created_at() > self.now.wall + MAX_CLOCK_LEAD
        {
            return;
        }
        self.update_conversation(address, |conversation| conversation.peer_pause = Some(pause));
        if pause.is_paused && !before.is_some_and(|before| before.is_paused) {
            self.notify(NoticeKind::PeerPaused, &address.party, Some(&address.thread));
        }
    }

    /// Under `notifyOnly` the owner answers in person, so what waited there needs no agent later on.
    pub(super) fn owner_wrote(&mut self, address: &Address) {
        self.update_conversation(address, |conversation| conversation.is_known = true);
        if self.policy.watcher(&address.party.watcher).is_some_and(|policy| policy.notify_only) {
            for task in self.queued_letters(address).cloned().collect::<Vec<Task>>() {
                self.end(task, Event::Dismissed, Ending::Done);
            }
        }
    }

    /// The thread's messages are gathered until then: a while after the last, and twice that after the first.
    pub(super) fn gathered_at(&self, task: &Task) -> Option<Millis> {
        let (first, last) =
            self.rows.conversations.get(&task.thread).filter(|_| !task.ask.by_owner)?.arrivals;
        let debounce = self.policy.watcher(&task.watcher)?.debounce_ms;
        Some((last + debounce).min(first + 2 * debounce))
    }

    /// The owner's own ask has its own clock, so that failing messages cannot hold a decision up.
    pub(super) fn setback_of<'a>(&'a self, task: &'a Task) -> Option<&'a Setback> {
        match task.ask.by_owner {
            true => task.ask.setback.as_ref(),
            false => self.rows.conversations.get(&task.thread)?.setback.as_ref(),
        }
    }

    /// The session that a run admitted now would resume.
    pub(super) fn session_for<'a>(&'a self, task: &'a Task) -> Option<&'a SessionId> {
        match task.peer {
            Some(_) => self.rows.conversations.get(&task.thread)?.session.as_ref(),
            None => task.ask.resumed(),
        }
    }

    pub(super) fn begin_wake(&mut self, task: &mut Task) {
        (task.ask.session, task.ask.forgotten) = (self.session_for(task).cloned(), false);
        self.update_conversation(&task.address(), |conversation| conversation.is_known = true);
    }

    pub(super) fn wake_answered(&mut self, task: &Task, report: &Report) {
        self.update_conversation(&task.address(), |conversation| {
            conversation.session.clone_from(&report.session);
            conversation.setback.take_if(|_| !task.ask.by_owner);
        });
    }

    /// The messages wait for another wake, and the thread's budget bounds how many there are.
    pub(super) fn wake_failed(
        &mut self,
        mut task: Task,
        run: &Run,
        report: &Report,
        cause: &str,
        is_free: bool,
    ) {
        if report.verdict == Verdict::SessionUnknown {
            self.update_conversation(&task.address(), |conversation| conversation.session = None);
        }
        if task.ask.adopted {
            // A later wake may have carried its message, and nothing would show that.
            return self.deliver(task, run, report, Ending::Failed(cause.to_owned()));
        }
        if !is_free {
            let failures = self.setback_of(&task).map_or(0, |setback| setback.failures) + 1;
            if task.ask.by_owner && failures >= MAX_UNCOUNTED_FAILURES {
                let ending = Ending::Failed(format!("gave up after {failures} attempts: {cause}"));
                return self.deliver(task, run, report, ending);
            }
            self.count_failures(&task.watcher, &Ending::Failed(cause.to_owned()));
            let retry_at = self.now.steady + backoff(failures, MINUTE, LONGEST_BACKOFF);
            let setback = Some(Setback { failures, retry_at, cause: cause.to_owned() });
            if task.ask.by_owner {
                task.ask.setback = setback;
            } else {
                self.update_conversation(&task.address(), |conversation| conversation.setback = setback);
            }
        }
        self.fire(task, Event::Interrupted);
    }

    /// The owner wants the thread's messages answered now, so they wait out neither a failure nor a burst.
    pub(super) fn end_delays(&mut self, address: &Address) {
        if self.rows.conversations.contains_key(&address.thread) {
            self.update_conversation(address, |conversation| {
                (conversation.setback, conversation.arrivals) = (None, (0, 0))
            });
        }
    }

    fn update_conversation(&mut self, address: &Address, change: impl FnOnce(&mut Conversation)) {
        let mut conversation =
            self.rows.conversations.get(&address.thread).cloned().unwrap_or(Conversation {
                address: address.clone(),
                is_known: false,
                session: None,
                arrivals: (0, 0),
                setback: None,
                peer_pause: None,
                expires_at: 0,
            });
        change(&mut conversation);
        (conversation.address, conversation.expires_at) = (address.clone(), self.now.steady + RETENTION);
        self.put(Row::Conversation(Box::new(conversation)));
        self.review.request();
    }
}
