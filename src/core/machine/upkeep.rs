//! Removing the rows that have done their work, so that the store stays bounded.

use super::Machine;
use crate::core::{Date, HOUR, Key, Millis, Row, SECOND, Scan, Scope, Steady, TaskId};
use crate::limits::{APPROVAL_LIFETIME, RETENTION};

/// Of each kind of cold row. After a long stop the rest follow in further steps, so that none is large.
const MAX_PRUNED_PER_STEP: usize = 500;
const PRUNE_MORE_AFTER: Millis = SECOND / 10;

impl Machine {
    pub(super) fn remove_expired_rows(&mut self) {
        let now = self.now.steady;
        if self.upkeep_at > now {
            return;
        }
        self.upkeep_at = now + HOUR;
        self.undos.forget_old(now);

        self.prune_cold_rows();

        let rows = &self.rows;
        let launches = rows.launches.keys().take_while(|(at, _)| *at + HOUR <= now);
        let attempts = rows.notice_attempts.values().filter(|attempt| attempt.at + HOUR <= now);
        let counters = rows.counters.values().filter(|counter| counter.expires_at <= now);
        let resumptions = rows.resumptions.values().filter(|resumed| resumed.expires_at <= now);
        let approvals = (rows.approvals.values())
            .filter(|approval| approval.lapses_at - APPROVAL_LIFETIME + RETENTION <= now)
            .filter(|approval| rows.open_task(&approval.task()).is_none());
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
        let expired: Vec<Key> = (launches.map(|&(at, run)| Key::Launch(at, run)))
            .chain(attempts.map(|attempt| Key::NoticeAttempt(attempt.id)))
            .chain(counters.map(|counter| Key::Counter(counter.name.clone())))
            .chain(resumptions.map(|resumed| Key::Resumption(resumed.scope.clone())))
            .chain(approvals.map(|approval| Key::Approval(approval.id)))
            .chain(conversations.map(|(thread, _)| Key::Conversation(thread.clone())))
            .chain(cooldowns.map(|(key, _)| key.clone()))
            .collect();
        expired.into_iter().for_each(|key| self.delete(key));
    }

    fn prune_cold_rows(&mut self) {
        let now = self.now.steady;
        for (date, last) in [
            (Date::TaskClosed, now - RETENTION),
            (Date::RunAdmitted, now - RETENTION),
            (Date::UsageExpires, now),
            (Date::WakesExpire, now),
        ] {
            let is_in_use = |row: &Row| matches!(row, Row::Run(run) if self.task_of(run.id).is_some());
            let due = self.rows.scan(&Scan::Dated(date, Steady::MIN..last + 1)).filter(|row| !is_in_use(row));
            let due = Vec::from_iter(due.map(|row| row.key()).take(MAX_PRUNED_PER_STEP));
            if due.len() == MAX_PRUNED_PER_STEP {
                self.upkeep_at = now + PRUNE_MORE_AFTER;
            }
            for key in due {
                if let Key::Task(id) = &key {
                    self.drop_items(id);
                    self.live.remove(id);
                    self.undos.forget(id);
                }
                self.delete(key);
            }
        }
    }
}
