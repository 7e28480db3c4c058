//! Removing the rows that have done their work, so that the store stays bounded.

use super::Machine;
use crate::core::{HOUR, Key, Scope, State, TaskId};
use crate::limits::{APPROVAL_LIFETIME, RETENTION};

impl Machine {
    pub(super) fn remove_expired_rows(&mut self) {
        let now = self.now.steady;
        if self.upkeep_at > now {
            return;
        }
        self.upkeep_at = now + HOUR;
        self.undos.forget_old(now);

        let rows = &self.rows;
        let old_tasks = rows
            .tasks
            .values()
            .filter(|t| t.state() == State::Closed && t.current.since() + RETENTION <= now);
        let old_tasks: Vec<TaskId> = old_tasks.map(|task| task.id.clone()).collect();
        let runs = rows.runs.values().filter(|run| run.admitted_at + RETENTION <= now);
        let runs = runs.filter(|run| self.task_of(run.id).is_none_or(|task| task.state() == State::Closed));
        let launches = rows.launches.keys().take_while(|(at, _)| *at + HOUR <= now);
        let wakes = rows.wakes.values().filter(|wakes| wakes.day_ends_at <= now);
        let attempts = rows.notice_attempts.values().filter(|attempt| attempt.at + HOUR <= now);
        let counters = rows.counters.values().filter(|counter| counter.expires_at <= now);
        let resumptions = rows.resumptions.values().filter(|resumed| resumed.expires_at <= now);
        let sessions = rows.session_usage.values().filter(|usage| usage.expires_at <= now);
        let is_open = |id: &TaskId| rows.task(id).is_some_and(|task| task.state() != State::Closed);
        let approvals = (rows.approvals.values())
            .filter(|approval| approval.lapses_at - APPROVAL_LIFETIME + RETENTION <= now)
            .filter(|approval| !is_open(&approval.task()));
        let conversations = rows.conversations.iter().filter(|(thread, conversation)| {
            conversation.expires_at <= now
                && rows.open_in(thread).next().is_none()
                && !rows.pauses.contains_key(&Scope::Thread(TaskId::clone(thread)))
        });
        let runners = || self.policy.watchers.iter().flat_map(|watcher| &watcher.runners);
        // No probe would ever end these.
        let cooldowns = rows.cooldowns.iter().filter(|(_, cooldown)| {
            cooldown.until <= now && !runners().any(|runner| cooldown.covers(&runner.name, &runner.model))
        });
        let expired: Vec<Key> = (runs.map(|run| Key::Run(run.id)))
            .chain(launches.map(|&(at, run)| Key::Launch(at, run)))
            .chain(wakes.map(|wakes| Key::Wakes(wakes.thread.clone())))
            .chain(attempts.map(|attempt| Key::NoticeAttempt(attempt.id)))
            .chain(counters.map(|counter| Key::Counter(counter.name.clone())))
            .chain(resumptions.map(|resumed| Key::Resumption(resumed.scope.clone())))
            .chain(sessions.map(|usage| Key::SessionUsage(usage.session.clone())))
            .chain(approvals.map(|approval| Key::Approval(approval.id)))
            .chain(conversations.map(|(thread, _)| Key::Conversation(thread.clone())))
            .chain(cooldowns.map(|(key, _)| key.clone()))
            .collect();

        old_tasks.iter().for_each(|id| self.forget(id));
        expired.into_iter().for_each(|key| self.delete(key));
    }

    /// Removes a closed task's rows.
    fn forget(&mut self, id: &TaskId) {
        let items: Vec<u32> = self.rows.items_of(id).map(|(position, _)| position).collect();
        for position in items {
            self.delete(Key::BatchItem(id.clone(), position));
        }
        self.delete(Key::Task(id.clone()));
        self.live.remove(id);
        self.undos.forget(id);
    }
}
