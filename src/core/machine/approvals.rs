//! A run's question to the owner. The answer goes to the tool call that waits for it, or else leads to one wake.

use super::{Effect, Job, Machine};
use crate::core::{
    Address, Approval, Ask, Call, CallState, Decision, Ending, Event, Key, NoticeKind, Priority, Question,
    Row, RunId, Steady, Task, TaskId,
};
use crate::limits::{APPROVAL_LIFETIME, CALL_APPROVAL_LIFETIME};

impl Machine {
    /// Oldest first.
    pub fn pending_approvals(&self, now: Steady) -> impl DoubleEndedIterator<Item = &Approval> {
        // The row of a restored backup may be older than the decision.
        (self.rows.approvals.values())
            .filter(move |approval| approval.is_pending(now) && !self.rows.has_task(&approval.task()))
    }

    /// `id` holds the time of asking. A run that is tried again may ask the same again, which is one question.
    pub(super) fn approval_asked(
        &mut self,
        id: RunId,
        mut address: Address,
        text: String,
        call: Option<Call>,
    ) {
        self.rows.past_renames().watcher(&mut address.party.watcher);
        let now = self.now.steady;
        let is_same = |other: &Approval| other.address.thread == address.thread && other.text == text;
        if self.rows.approvals.contains_key(&id) || call.is_none() && self.pending_approvals(now).any(is_same)
        {
            return;
        }
        let lifetime = if call.is_some() { CALL_APPROVAL_LIFETIME } else { APPROVAL_LIFETIME };
        let age = (self.now.wall - id.created_at()).clamp(0, lifetime);
        let approval = Approval { id, address, text, lapses_at: now + lifetime - age, decision: None, call };
        if approval.is_pending(now) {
            self.notify(NoticeKind::Approval, &approval.address.party, Some(&approval.address.thread));
        }
        self.put(Row::Approval(Box::new(approval)));
    }

    /// The task's calls that wait, or whose end has yet to be shown.
    fn calls_of<'a>(&'a self, task: &'a TaskId) -> impl Iterator<Item = (&'a Approval, &'a Call)> {
        let calls =
            self.rows.approvals.values().filter_map(|approval| Some((approval, approval.call.as_ref()?)));
        calls.filter(move |(_, call)| call.task == *task)
    }

    pub fn waits_for_approval(&self, task: &TaskId) -> bool {
        self.calls_of(task).any(|(approval, _)| approval.is_pending(self.now.steady))
    }

    /// Takes what the run's folder says, which has the last word: a call may have lapsed just before a yes.
    pub(super) fn follow_questions(&mut self, task: &Task, run: RunId, questions: &[Question]) {
        for Question { id, state, text } in questions.iter().cloned() {
            match (state, self.rows.approvals.get(&id).map(|approval| approval.decision), text) {
                (CallState::Waiting, None, Some(text)) => {
                    let call = Call { run, task: task.id.clone(), is_waiting: true, is_shown: false };
                    self.approval_asked(id, task.address(), text, Some(call));
                }
                // A crash came between the decision and its effect.
                (CallState::Waiting, Some(Some(decision)), _) => {
                    self.step.effects.push(Effect::Answer { run, question: id, decision });
                }
                (CallState::Waiting, ..) => {}
                (CallState::Decided(decision), ..) => self.end_call(id, Some(decision)),
                (CallState::Lapsed, ..) => self.end_call(id, None),
            }
        }
    }

    /// For a task whose run is over.
    pub(super) fn end_calls(&mut self, task: &TaskId) {
        for id in Vec::from_iter(self.calls_of(task).map(|(approval, _)| approval.id)) {
            self.end_call(id, None);
        }
    }

    fn end_call(&mut self, id: RunId, decision: Option<Decision>) {
        let Some(approval) = self.rows.approvals.get(&id).cloned() else { return };
        if let Some(call) = approval.call.clone().filter(|call| call.is_waiting) {
            let call = Some(Call { is_waiting: false, is_shown: false, ..call });
            self.put(Row::Approval(Box::new(Approval { decision, call, ..approval })));
        }
    }

    pub(super) fn question_job(&self, task: &TaskId) -> Option<Job> {
        let (approval, call) = self.calls_of(task).find(|(_, call)| !call.is_shown)?;
        let state = match call.is_waiting {
            true => CallState::Waiting,
            false => approval.decision.map_or(CallState::Lapsed, CallState::Decided),
        };
        Some(Job::Question { id: approval.id, text: approval.text.clone(), state })
    }

    /// A call's row goes once its end is shown. The run's folder keeps the record.
    pub(super) fn question_shown(&mut self, id: RunId, shown: CallState) {
        let Some(mut approval) = self.rows.approvals.get(&id).cloned() else { return };
        if shown != CallState::Waiting {
            self.delete(Key::Approval(id));
        } else if let Some(call) = approval.call.as_mut().filter(|call| call.is_waiting) {
            call.is_shown = true;
            self.put(Row::Approval(Box::new(approval)));
        }
    }

    pub(super) fn objection_to_deciding(&self, id: RunId, now: Steady) -> Option<String> {
        match self.rows.approvals.get(&id) {
            None => Some(format!("no request for approval has the id {id}; `status` lists them")),
            Some(Approval { decision: Some(decision), .. }) => {
                Some(format!("{id} has been {} already", decision.name()))
            }
            Some(approval) if self.rows.has_task(&approval.task()) => {
                Some(format!("{id} has been decided already"))
            }
            Some(Approval { call: Some(Call { is_waiting: false, .. }), .. }) => {
                Some(format!("{id} has lapsed: its run no longer waits"))
            }
            Some(approval) if !approval.is_pending(now) => {
                Some(format!("{id} lapsed after 24 hours; the agent has to ask again"))
            }
            Some(_) => None,
        }
    }

    /// Whether the task is a decision's, and an agent has acted on that.
    pub(super) fn is_spent_decision(&self, id: &TaskId) -> bool {
        self.rows.task(id).is_some_and(|task| task.ending() == Some(&Ending::Done))
            && id.as_str().parse().is_ok_and(|id| self.rows.approvals.contains_key(&id))
    }

    /// The decision and its task go into one commit, so there is exactly one.
    pub(super) fn decide(&mut self, id: RunId, decision: Decision) {
        let Some(approval) = self.rows.approvals.get(&id).cloned() else { return };
        let mut task = Task::new(approval.task(), approval.address.clone(), self.now);
        let waiting = approval.call.as_ref().map(|call| call.run);
        self.put(Row::Approval(Box::new(Approval { decision: Some(decision), ..approval })));
        if let Some(run) = waiting {
            return self.step.effects.push(Effect::Answer { run, question: id, decision });
        }
        let order = id.created_at().min(self.now.wall);
        let ask = Ask { order, quiet_at: self.now.steady, priority: Priority::Immediate, ..Ask::default() };
        self.fire(&mut task, Event::Asked(ask));
    }

    pub(super) fn newest_pending_in(&self, thread: &TaskId) -> Option<RunId> {
        let mut pending = self.pending_approvals(self.now.steady);
        pending.rfind(|approval| approval.address.thread == *thread).map(|approval| approval.id)
    }
}
