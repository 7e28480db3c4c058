//! Removing the rows that have done their work, so that the store stays bounded.

use super::Machine;
use crate::core::{Approval, DAY, HOUR, Key, Millis, Scope, State, TaskId};

/// How long finished tasks and runs are kept.
pub const RETENTION: Millis = 30 * DAY;

impl Machine {
    pub(super) fn keep_up(&mut self) {
        let now = self.now.steady;
        if self.upkeep_at > now {
            return;
        }
        self.upkeep_at = now + HOUR;
        self.undos.forget_old(now);

        let rows = &self.rows;
        let old_tasks =
            rows.tasks.values().filter(|t| t.state == State::Closed && t.entered_at + RETENTION <= now);
        let old_tasks: Vec<TaskId> = old_tasks.map(|task| task.id.clone()).collect();
        let runs = rows.runs.values().filter(|run| run.admitted_at + RETENTION <= now);
        let runs = runs.filter(|run| self.task_of(run.id).is_none_or(|task| task.state == State::Closed));
        let launches = rows.launches.keys().take_while(|(at, _)| at + HOUR <= now);
        let wakes = rows.wakes.values().filter(|wakes| wakes.day_ends_at <= now);
        let attempts = rows.notice_attempts.values().filter(|attempt| attempt.at + HOUR <= now);
        let counters = rows.counters.values().filter(|counter| counter.expires_at <= now);
        let sessions = rows.session_usage.values().filter(|usage| usage.expires_at <= now);
        let is_open = |id: &TaskId| rows.task(id).is_some_and(|task| task.state != State::Closed);
        let approvals = (rows.approvals.values())
            .filter(|approval| approval.lapses_at - Approval::LIFETIME + RETENTION <= now)
            .filter(|approval| !is_open(&approval.task()));
        let conversations = rows.conversations.iter().filter(|(thread, conversation)| {
            conversation.expires_at <= now
                && rows.open_in(thread).next().is_none()
                && !rows.pauses.contains_key(&Scope::Thread(TaskId::clone(thread)))
        });
        let expired: Vec<Key> = (runs.map(|run| Key::Run(run.id)))
            .chain(launches.map(|&(at, run)| Key::Launch(at, run)))
            .chain(wakes.map(|wakes| Key::Wakes(wakes.thread.clone())))
            .chain(attempts.map(|attempt| Key::NoticeAttempt(attempt.id)))
            .chain(counters.map(|counter| Key::Counter(counter.name.clone())))
            .chain(sessions.map(|usage| Key::SessionUsage(usage.session.clone())))
            .chain(approvals.map(|approval| Key::Approval(approval.id)))
            .chain(conversations.map(|(thread, _)| Key::Conversation(thread.clone())))
            .collect();

        old_tasks.iter().for_each(|id| self.forget(id));
        expired.into_iter().for_each(|key| self.delete(key));
    }
}
