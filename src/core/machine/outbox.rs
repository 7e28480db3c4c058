//! Notices for the owner and messages for threads: bounded, folded, rate-limited and retried.

use std::collections::BTreeMap;

use super::{Effect, Machine, Notice, SendResult};
use crate::core::{
    Address, HOUR, Key, MINUTE, Millis, NoticeAttempt, NoticeKind, OutboxItem, Party, Row, Steady, TaskId,
    ThreadMessage, Topic, backoff,
};
use crate::limits::{MAX_MESSAGE_ATTEMPTS, MAX_NOTICE_ATTEMPTS, MAX_NOTICES_PER_HOUR, MAX_QUEUED_NOTICES};

const MAX_RESERVED_PER_PARTY: usize = 3;
const MAX_BACKOFF: Millis = 15 * MINUTE;

impl Machine {
    /// In a full queue a notice loses its thread and counts in its party's slot, so the rows stay bounded.
    pub(super) fn notify(&mut self, kind: NoticeKind, party: &Party, thread: Option<&TaskId>) {
        let topic = |thread: Option<TaskId>| Topic::Notice { kind, party: party.clone(), thread };
        let fits = self.has_room() || self.rows.outbox.contains_key(&topic(thread.cloned()));
        let topic = topic(thread.filter(|_| fits).cloned());
        let item = self.rows.outbox.get(&topic).cloned().unwrap_or_else(|| self.new_item(topic, party));
        self.put_item(OutboxItem { count: item.count.saturating_add(1), ..item });
    }

    pub(super) fn post(&mut self, address: &Address, message: ThreadMessage) {
        let item = self.new_item(Topic::Message { thread: address.thread.clone() }, &address.party);
        self.put_item(OutboxItem { message: Some((address.source.clone(), message)), count: 1, ..item });
    }

    /// One that has been tried may be in the thread, so it is finished in order to be taken back.
    pub(super) fn drop_unsent_pause_note(&mut self, thread: &TaskId) {
        let topic = Topic::Message { thread: thread.clone() };
        let is_unsent_note = |item: &OutboxItem| {
            item.attempts == 0 && matches!(item.message, Some((_, ThreadMessage::Paused { .. })))
        };
        if self.rows.outbox.get(&topic).is_some_and(is_unsent_note) {
            self.remove_item(&topic);
        }
    }

    /// Calls off the taking back of a pause note, if that has not been tried, and gives the note's receipt.
    pub(super) fn keep_pause_note(&mut self, thread: &TaskId) -> Option<String> {
        let topic = Topic::Message { thread: thread.clone() };
        let item = self.rows.outbox.get(&topic).filter(|item| item.attempts == 0)?;
        let Some((_, ThreadMessage::Resumed { receipt, .. })) = item.message.clone() else { return None };
        self.remove_item(&topic);
        Some(receipt)
    }

    fn has_room(&self) -> bool {
        self.rows.outbox.values().filter(|item| item.queued).count() < MAX_QUEUED_NOTICES
    }

    fn new_item(&self, topic: Topic, party: &Party) -> OutboxItem {
        OutboxItem {
            topic,
            party: party.clone(),
            message: None,
            count: 0,
            sending: 0,
            queued: self.has_room(),
            attempts: 0,
            created_at: self.now.steady,
            next_attempt_at: self.now.steady,
            reached: Vec::new(),
        }
    }

    fn put_item(&mut self, item: OutboxItem) {
        self.put(Row::Outbox(item));
        self.outbox_at = Some(self.now.steady);
    }

    fn remove_item(&mut self, topic: &Topic) {
        self.delete(Key::Outbox(topic.clone()));
        self.outbox_at = Some(self.now.steady);
    }

    pub(super) fn send_outbox(&mut self) {
        let now = self.now.steady;
        if self.outbox_at.is_none_or(|at| at > now) {
            return;
        }
        let mut next: Option<Steady> = None;
        for item in self.in_turn() {
            let is_cut_off =
                item.message.as_ref().is_some_and(|(source, _)| self.is_cut_off(source, &item.party.watcher));
            if self.sending.contains_key(&item.topic) || is_cut_off {
                continue;
            }
            if item.attempts >= max_attempts(&item) {
                self.step.abandoned.push(item.topic.clone());
                self.finish_item(item);
                next = Some(now);
                continue;
            }
            let due_at = item.next_attempt_at.max(self.allowed_at(&item));
            if due_at > now {
                next = Some(next.map_or(due_at, |next| next.min(due_at)));
            } else if item.queued || self.has_room() || self.yield_a_place() {
                self.attempt(item);
            }
        }
        self.outbox_at = next;
    }

    /// A message waits for as long as it could only use up its attempts.
    fn is_cut_off(&self, source: &str, watcher: &str) -> bool {
        let obstacle = self.sources.get(source).and_then(|state| state.obstacles_by_watcher.get(watcher));
        !self.is_reachable(source) || obstacle.is_some_and(|obstacle| obstacle.stops_messages)
    }

    /// Messages to threads, then pauses, then the rest; within each, the parties take turns.
    fn in_turn(&self) -> Vec<OutboxItem> {
        let rank = |item: &OutboxItem| match item.topic {
            Topic::Message { .. } => 0,
            Topic::Notice { kind: NoticeKind::Paused, .. } => 1,
            Topic::Notice { .. } => 2,
        };
        let mut items: Vec<&OutboxItem> = self.rows.outbox.values().collect();
        items.sort_by_key(|item| item.created_at);
        let mut turns: BTreeMap<(u8, &Party), usize> = BTreeMap::new();
        let mut order: Vec<((u8, usize), &OutboxItem)> = Vec::new();
        for item in items {
            let turn =
                turns.entry((rank(item), &item.party)).or_insert_with(|| self.attempts_by(&item.party));
            *turn += 1;
            order.push(((rank(item), *turn), item));
        }
        order.sort_by_key(|(place, _)| *place);
        order.into_iter().map(|(_, item)| item.clone()).collect()
    }

    /// A queue full of rows that cannot go yet must not hold up one that can. One of them steps out.
    fn yield_a_place(&mut self) -> bool {
        let mut queued =
            self.rows.outbox.values().filter(|item| item.queued && !self.sending.contains_key(&item.topic));
        let Some(item) = queued.next_back().cloned() else { return false };
        self.put(Row::Outbox(OutboxItem { queued: false, ..item }));
        true
    }

    fn recent_attempts(&self) -> impl Iterator<Item = &NoticeAttempt> {
        self.rows.notice_attempts.values().filter(|attempt| attempt.at + HOUR > self.now.steady)
    }

    fn attempts_by(&self, party: &Party) -> usize {
        self.recent_attempts().filter(|attempt| attempt.party == *party).count()
    }

    /// When the hourly allowance, less the other parties' unused shares, may have room for this row.
    fn allowed_at(&self, item: &OutboxItem) -> Steady {
        let others: Vec<Party> = self.policy.parties().filter(|party| *party != item.party).collect();
        let share = MAX_RESERVED_PER_PARTY.min(MAX_NOTICES_PER_HOUR / (others.len() + 1));
        let reserved: usize = others.iter().map(|other| share.saturating_sub(self.attempts_by(other))).sum();
        if item.message.is_some() || self.recent_attempts().count() + reserved < MAX_NOTICES_PER_HOUR {
            return Steady::MIN;
        }
        self.recent_attempts().map(|attempt| attempt.at).min().unwrap_or(self.now.steady) + HOUR
    }

    /// The attempt and its backoff are committed first, so a crash in the delivery cannot repeat it at once.
    fn attempt(&mut self, item: OutboxItem) {
        let Some(mut item) = self.rows.outbox.get(&item.topic).cloned() else { return };
        if item.attempts == 0 {
            item.sending = std::mem::take(&mut item.count);
        }
        item.queued = true;
        item.attempts += 1;
        item.next_attempt_at = self.now.steady + backoff(item.attempts, MINUTE, MAX_BACKOFF);
        let effect = match (item.topic.clone(), item.message.clone()) {
            (Topic::Message { thread }, Some((source, message))) => {
                Effect::Post { address: Address { thread, source, party: item.party.clone() }, message }
            }
            (Topic::Message { .. }, None) => return self.remove_item(&item.topic),
            (Topic::Notice { kind, party, thread }, _) => {
                let charge = NoticeAttempt { id: self.new_id(), party: party.clone(), at: self.now.steady };
                self.put(Row::NoticeAttempt(charge));
                let (topic, reached) = (item.topic.clone(), item.reached.clone());
                let approval = thread.as_ref().filter(|_| kind == NoticeKind::Approval);
                let approval = approval.and_then(|thread| self.newest_pending_in(thread));
                let obstacle =
                    self.obstacle_of(&party.watcher).filter(|obstacle| obstacle.notice == Some(kind));
                let reason = obstacle.map(|obstacle| obstacle.reason.clone());
                Effect::Notify(Notice {
                    topic,
                    kind,
                    party,
                    thread,
                    approval,
                    reason,
                    count: item.sending,
                    reached,
                })
            }
        };
        self.sending.insert(item.topic.clone(), self.now.steady);
        self.put(Row::Outbox(item));
        self.step.effects.push(effect);
    }

    pub(super) fn sent(&mut self, topic: &Topic, outcome: SendResult) {
        self.sending.remove(topic);
        self.outbox_at = Some(self.now.steady);
        // With no attempts, it is a newer message that has replaced the one that was sent.
        let Some(item) = self.rows.outbox.get(topic).filter(|item| item.attempts > 0).cloned() else {
            return;
        };
        match outcome {
            SendResult::Failed { reached } => self.put_item(OutboxItem { reached, ..item }),
            SendResult::Delivered { receipt } => {
                self.finish_item(item.clone());
                if let (Topic::Message { thread }, Some((source, _)), Some(receipt)) =
                    (topic, item.message, receipt)
                {
                    self.pause_note_posted(
                        &Address { thread: thread.clone(), source, party: item.party },
                        receipt,
                    );
                }
            }
        }
    }

    /// Repeats that arrived during the delivery become the next notice.
    fn finish_item(&mut self, item: OutboxItem) {
        self.remove_item(&item.topic);
        if item.count > 0 {
            self.put_item(OutboxItem { count: item.count, ..self.new_item(item.topic, &item.party) });
        }
    }
}

fn max_attempts(item: &OutboxItem) -> u32 {
    if item.message.is_some() { MAX_MESSAGE_ATTEMPTS } else { MAX_NOTICE_ATTEMPTS }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::core::{Awake, Input, Now, Rows, Wall};

    #[test]
    fn a_notice_is_abandoned_after_its_third_failure_and_not_before() {
        let at = |time| Now { wall: Wall(time), steady: Steady(time), awake: Awake(time) };
        let mut machine = Machine::new(Rows::default(), at(0), 0);
        machine.step(at(0), Input::Damaged);
        let topic = machine.rows.outbox.keys().next().unwrap().clone();
        let abandoned = [0, MINUTE, 3 * MINUTE].map(|time| {
            machine.step(at(time), Input::Tick);
            let outcome = SendResult::Failed { reached: Vec::new() };
            machine.step(at(time), Input::Sent { topic: topic.clone(), outcome }).abandoned
        });
        assert_eq!(abandoned, [vec![], vec![], vec![topic]]);
        assert!(machine.rows.outbox.is_empty());
    }
}
