//! Threads with a peer: taking its messages in, waking once for a burst of them, and backing off after a failure.

use super::{Machine, PeerMessage, Purpose};
use crate::core::{
    Address, Ask, Backoff, Conversation, Ending, Event, MINUTE, Millis, NoticeKind, PeerPause, Row,
    SessionId, Steady, Task, backoff,
};
use crate::limits::{MAX_CLOCK_LEAD, MAX_OPEN_FOR_PEER, MAX_OPEN_IN_THREAD, RETENTION};

const MAX_BACKOFF: Millis = 15 * MINUTE;

impl Machine {
    /// Whether the source may stop offering this message.
    pub fn has_taken(&self, message: &PeerMessage) -> bool {
        self.rows.has_task(&message.id)
            || (self.policy.watcher(&message.address.party.watcher))
                .is_some_and(|policy| message.purpose != Purpose::Wake || policy.notify_only)
    }

    /// A message may come again after a crash, and then wakes nobody a second time.
    pub(super) fn receive(&mut self, message: PeerMessage) {
        let PeerMessage { id, address, purpose } = message;
        let Some(policy) = self.policy.watcher(&address.party.watcher) else { return };
        match purpose {
            _ if self.rows.has_task(&id) => {}
            Purpose::Wake if self.has_room_in(&address) => {
                let (now, is_first) = (self.now.steady, self.queued_messages(&address).next().is_none());
                self.update_conversation(&address, |conversation| {
                    conversation.arrivals = (if is_first { now } else { conversation.arrivals.0 }, now);
                });
                // The time of arrival, since the peer's own could put it at the front of the queue.
                let ask = Ask { order: self.now.wall, quiet_at: now, shares_run: true, ..Ask::default() };
                self.fire(&mut Task::new(id, address, self.now), Event::Asked(ask));
            }
            Purpose::Wake | Purpose::Inform if policy.notify_only => {
                self.notify(NoticeKind::NeedsYou, &address.party, None);
            }
            Purpose::Pause(pause) => self.peer_paused(&address, pause),
            Purpose::Wake => _ = self.turned_away.insert(address.party),
            Purpose::Inform | Purpose::Unknown => {}
        }
    }

    /// The task has closed, which may be the room that a message has been waiting for.
    pub(super) fn make_room(&mut self, task: &Task) {
        if task.peer.is_some() && self.turned_away.remove(&task.party()) {
            self.request_sweep(&task.source);
        }
    }

    fn has_room_in(&self, address: &Address) -> bool {
        self.rows.open_in(&address.thread).count() < MAX_OPEN_IN_THREAD
            && self.rows.open_for(&address.party) < MAX_OPEN_FOR_PEER
    }

    fn queued_messages<'a>(&'a self, address: &'a Address) -> impl Iterator<Item = &'a Task> {
        self.rows.open_in(&address.thread).filter(|task| task.state().is_queued() && !task.ask.is_explicit())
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
            for mut task in self.queued_messages(address).cloned().collect::<Vec<Task>>() {
                self.fire(&mut task, Event::ClosedElsewhere(Ending::Done));
            }
        }
    }

    /// The thread's messages are gathered until then: a while after the last, and twice that after the first.
    pub(super) fn gathered_at(&self, task: &Task) -> Option<Steady> {
        let (first, last) =
            self.rows.conversations.get(&task.thread).filter(|_| !task.ask.is_explicit())?.arrivals;
        let debounce = self.policy.watcher(&task.watcher)?.debounce_ms;
        Some((last + debounce).min(first + 2 * debounce))
    }

    /// The owner's own ask has its own backoff, so that failing messages cannot hold a decision up.
    pub(super) fn backoff_of<'a>(&'a self, task: &'a Task) -> Option<&'a Backoff> {
        match task.ask.is_explicit() {
            true => task.attempts.backoff.as_ref(),
            false => self.rows.conversations.get(&task.thread)?.backoff.as_ref(),
        }
    }

    /// The session that a run admitted now would resume.
    pub(super) fn session_for<'a>(&'a self, task: &'a Task) -> Option<&'a SessionId> {
        match task.peer {
            Some(_) => self.rows.conversations.get(&task.thread)?.session.as_ref(),
            None => task.resumed(),
        }
    }

    pub(super) fn begin_wake(&mut self, task: &mut Task) {
        (task.ask.session, task.attempts.session_is_lost) = (self.session_for(task).cloned(), false);
        task.attempts.cut_off.take_if(|session| task.ask.session.as_ref() != Some(session));
        self.update_conversation(&task.address(), |conversation| conversation.is_known = true);
    }

    pub(super) fn continue_conversation(&mut self, task: &Task, session: Option<SessionId>) {
        self.update_conversation(&task.address(), |conversation| {
            conversation.session = session;
            conversation.backoff.take_if(|_| !task.ask.is_explicit());
        });
    }

    pub(super) fn resume_session(&mut self, task: &mut Task, session: SessionId) {
        task.attempts.cut_off = Some(session.clone());
        if task.peer.is_some() {
            self.update_conversation(&task.address(), |conversation| conversation.session = Some(session));
        }
    }

    pub(super) fn forget_session(&mut self, task: &mut Task) {
        (task.attempts.session_is_lost, task.attempts.cut_off) = (true, None);
        if task.peer.is_some() {
            self.update_conversation(&task.address(), |conversation| conversation.session = None);
        }
    }

    pub(super) fn back_off(&mut self, task: &mut Task, cause: String) {
        self.count_ending(&task.watcher, &Ending::Failed(cause.clone()));
        let failures = self.backoff_of(task).map_or(0, |backoff| backoff.failures) + 1;
        let retry_at = self.now.steady + backoff(failures, MINUTE, MAX_BACKOFF);
        let backoff = Some(Backoff { failures, retry_at, cause });
        if task.ask.is_explicit() {
            task.attempts.backoff = backoff;
        } else {
            self.update_conversation(&task.address(), |conversation| conversation.backoff = backoff);
        }
    }

    /// The owner wants the thread's messages answered now, so they wait out neither a failure nor a burst.
    pub(super) fn end_delays(&mut self, address: &Address) {
        if self.rows.conversations.contains_key(&address.thread) {
            self.update_conversation(address, |conversation| {
                (conversation.backoff, conversation.arrivals) = Default::default()
            });
        }
    }

    fn update_conversation(&mut self, address: &Address, change: impl FnOnce(&mut Conversation)) {
        let mut conversation =
            self.rows.conversations.get(&address.thread).cloned().unwrap_or(Conversation {
                address: address.clone(),
                is_known: false,
                session: None,
                arrivals: Default::default(),
                backoff: None,
                peer_pause: None,
                expires_at: self.now.steady,
            });
        change(&mut conversation);
        (conversation.address, conversation.expires_at) = (address.clone(), self.now.steady + RETENTION);
        self.put(Row::Conversation(Box::new(conversation)));
        self.review.request();
    }
}
