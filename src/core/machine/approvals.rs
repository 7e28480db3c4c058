//! A run's question to the owner, and the one wake that the answer leads to.

use super::{Event, Machine};
use crate::core::{Address, Approval, Ask, Decision, Ending, Millis, NoticeKind, Row, RunId, TaskId};

impl Machine {
    /// Oldest first.
    pub fn pending_approvals(&self, now: Millis) -> impl DoubleEndedIterator<Item = &Approval> {
        // The row of a restored backup may be older than the decision.
        (self.rows.approvals.values())
            .filter(move |approval| approval.is_pending(now) && self.rows.task(&approval.task()).is_none())
    }

    /// `id` holds the time of asking. A run that is tried again may ask the same again, which is one question.
    pub(super) fn approval_asked(&mut self, id: RunId, address: Address, text: String) {
        let now = self.now.steady;
        let is_same = |other: &Approval| other.address.thread == address.thread && other.text == text;
        if self.rows.approvals.contains_key(&id) || self.pending_approvals(now).any(is_same) {
            return;
        }
        let age = self.now.wall.saturating_sub(id.created_at()).clamp(0, Approval::LIFETIME);
        if age < Approval::LIFETIME {
            self.notify(NoticeKind::Approval, &address.party, Some(&address.thread));
        }
        let approval =
            Approval { id, address, text, lapses_at: now + Approval::LIFETIME - age, decision: None };
        self.put(Row::Approval(Box::new(approval)));
    }

    pub(super) fn objection_to_deciding(&self, id: RunId, now: Millis) -> Option<String> {
        match self.rows.approvals.get(&id) {
            None => Some(format!("no request for approval has the id {id}; `status` lists them")),
            Some(Approval { decision: Some(decision), .. }) => {
                Some(format!("{id} has been {} already", decision.name()))
            }
            Some(approval) if self.rows.task(&approval.task()).is_some() => {
                Some(format!("{id} has been decided already"))
            }
            Some(approval) if !approval.is_pending(now) => {
                Some(format!("{id} lapsed after 24 hours; the agent has to ask again"))
            }
            Some(_) => None,
        }
    }

    /// Whether the task is a decision's, and an agent has acted on that.
    pub(super) fn is_spent_decision(&self, id: &TaskId) -> bool {
        let outcome = self.rows.task(id).and_then(|task| task.outcome.as_ref());
        outcome.is_some_and(|outcome| outcome.ending == Ending::Done)
            && id.as_str().parse().is_ok_and(|id| self.rows.approvals.contains_key(&id))
    }

    /// The decision and its task go into one commit, so there is exactly one.
    pub(super) fn decide(&mut self, id: RunId, decision: Decision) {
        let Some(approval) = self.rows.approvals.get(&id).cloned() else { return };
        let task = self.blank_task(approval.task(), approval.address.clone());
        self.put(Row::Approval(Box::new(Approval { decision: Some(decision), ..approval })));
        let order = id.created_at().min(self.now.wall);
        let ask = Ask { order, by_owner: true, hurried: true, quiet_at: self.now.steady, ..Ask::default() };
        self.begin_ask(task, Event::Asked, ask);
    }

    pub(super) fn newest_pending_in(&self, thread: &TaskId) -> Option<RunId> {
        let mut pending = self.pending_approvals(self.now.steady);
        pending.rfind(|approval| approval.address.thread == *thread).map(|approval| approval.id)
    }
}
