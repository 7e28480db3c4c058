//! A run's question to the owner, and the one wake that the answer leads to.

use super::Machine;
use crate::core::{
    Address, Approval, Ask, Decision, Ending, Event, NoticeKind, Priority, Row, RunId, Steady, Task, TaskId,
};
use crate::limits::APPROVAL_LIFETIME;

impl Machine {
    /// Oldest first.
    pub fn pending_approvals(&self, now: Steady) -> impl DoubleEndedIterator<Item = &Approval> {
        // The row of a restored backup may be older than the decision.
        (self.rows.approvals.values())
            .filter(move |approval| approval.is_pending(now) && self.rows.task(&approval.task()).is_none())
    }

    /// `id` holds the time of asking. A run that is tried again may ask the same again, which is one question.
    pub(super) fn approval_asked(&mut self, id: RunId, mut address: Address, text: String) {
        self.rows.past_renames().watcher(&mut address.party.watcher);
        let now = self.now.steady;
        let is_same = |other: &Approval| other.address.thread == address.thread && other.text == text;
        if self.rows.approvals.contains_key(&id) || self.pending_approvals(now).any(is_same) {
            return;
        }
        let age = (self.now.wall - id.created_at()).clamp(0, APPROVAL_LIFETIME);
        if age < APPROVAL_LIFETIME {
            self.notify(NoticeKind::Approval, &address.party, Some(&address.thread));
        }
        let approval =
            Approval { id, address, text, lapses_at: now + APPROVAL_LIFETIME - age, decision: None };
        self.put(Row::Approval(Box::new(approval)));
    }

    pub(super) fn objection_to_deciding(&self, id: RunId, now: Steady) -> Option<String> {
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
        self.rows.task(id).and_then(Task::ending) == Some(&Ending::Done)
            && id.as_str().parse().is_ok_and(|id| self.rows.approvals.contains_key(&id))
    }

    /// The decision and its task go into one commit, so there is exactly one.
    pub(super) fn decide(&mut self, id: RunId, decision: Decision) {
        let Some(approval) = self.rows.approvals.get(&id).cloned() else { return };
        let mut task = Task::new(approval.task(), approval.address.clone(), self.now);
        self.put(Row::Approval(Box::new(Approval { decision: Some(decision), ..approval })));
        let order = id.created_at().min(self.now.wall);
        let ask = Ask { order, quiet_at: self.now.steady, priority: Priority::Immediate, ..Ask::default() };
        self.fire(&mut task, Event::Asked(ask));
    }

    pub(super) fn newest_pending_in(&self, thread: &TaskId) -> Option<RunId> {
        let mut pending = self.pending_approvals(self.now.steady);
        pending.rfind(|approval| approval.address.thread == *thread).map(|approval| approval.id)
    }
}
