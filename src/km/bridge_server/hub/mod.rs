//! Everything that a bridge remembers. No I/O and no clock.

mod commands;
mod events;
mod tabs;
#[cfg(test)]
mod tests;

use serde_json::value::RawValue;
use serde_json::{Value, json};

use self::commands::{Commands, Record};
use self::events::{Events, Page};
use self::tabs::{Audience, DISCONNECTED_AFTER_MS, FORGOTTEN_AFTER_MS, REROUTED_AFTER_MS, Tabs};
use super::http::Refusal;
use crate::core::Millis;

#[derive(Default)]
pub struct Hub {
    pub tabs: Tabs,
    pub commands: Commands,
    events: Events,
}

/// A command on its way in.
pub struct Submission<'a> {
    pub token: &'a str,
    pub kind: &'a str,
    pub workspace_id: Option<&'a str>,
    pub known_to_only_read: bool,
    /// A JSON object with at least one key.
    pub body: &'a RawValue,
}

/// Who asks for a command's record.
#[derive(Clone, Copy)]
pub enum Reader<'a> {
    /// Showed the bridge secret.
    Owner,
    Token(&'a str),
}

impl Hub {
    pub fn submit(&mut self, submission: Submission, now_ms: Millis) -> Result<(String, Audience), Refusal> {
        let route = self.tabs.route(submission.token, submission.workspace_id, now_ms)?;
        if route.is_read_only() && !submission.known_to_only_read {
            return Err(Refusal::ReadOnly);
        }
        Ok((self.commands.queue(&submission, &route, now_ms)?, route.audience.clone()))
    }

    /// A record outlives its token's tab, so that the program can learn how the command ended.
    pub fn record(&self, id: &str, reader: Reader, now_ms: Millis) -> Result<&Record, Refusal> {
        let record = self.commands.get(id).ok_or_else(|| Refusal::UnknownCommand(id.into()));
        match reader {
            Reader::Token(token) if !record.as_ref().is_ok_and(|record| record.was_sent_with(token)) => {
                self.tabs.route(token, None, now_ms).and(record).and(Err(Refusal::NotYours))
            }
            Reader::Token(_) | Reader::Owner => record,
        }
    }

    pub fn publish(&mut self, client_id: &str, event: Box<RawValue>, now_ms: Millis) -> Result<u64, Refusal> {
        let user_id = self.tabs.mark_seen(client_id, now_ms).and_then(|tab| tab.user_id());
        Ok(self.events.push(user_id.ok_or(Refusal::UnknownTab)?, client_id, event, now_ms))
    }

    pub fn events_after(
        &self,
        token: &str,
        after_seq: Option<u64>,
        now_ms: Millis,
    ) -> Result<Page<'_>, Refusal> {
        Ok(self.events.page(&self.tabs.route(token, None, now_ms)?.audience.user_id, after_seq))
    }

    /// The tab's delivered commands stay open: a frozen tab may yet run them.
    pub fn forget_tab(&mut self, client_id: &str, now_ms: Millis) {
        self.tabs.remove(client_id);
        self.commands.reroute(client_id, &self.tabs, now_ms);
        self.commands.fail_pending(client_id, now_ms);
    }

    /// The tab is known to be closed, so nothing more will come from it.
    pub fn close_tab(&mut self, client_id: &str, now_ms: Millis) {
        self.forget_tab(client_id, now_ms);
        self.commands.fail_delivered(client_id, now_ms);
    }

    /// Reroutes the commands of silent tabs or drops those tabs, and drops old records. True if a long poll may be waiting for that.
    pub fn expire(&mut self, now_ms: Millis) -> bool {
        let mut has_news = false;
        for client_id in self.tabs.silent_for(REROUTED_AFTER_MS, now_ms) {
            has_news |= self.commands.reroute(&client_id, &self.tabs, now_ms);
        }
        for client_id in self.tabs.silent_for(DISCONNECTED_AFTER_MS, now_ms) {
            if self.tabs.is_replaced(&client_id) {
                self.close_tab(&client_id, now_ms);
                has_news = true;
            }
        }
        for client_id in self.tabs.silent_for(FORGOTTEN_AFTER_MS, now_ms) {
            self.forget_tab(&client_id, now_ms);
            has_news = true;
        }
        self.commands.expire(now_ms);
        has_news
    }

    /// What `/health?detail=1` shows: no token, and no text of a command or a result.
    pub fn overview(&self) -> Value {
        json!({ "ok": true, "clients": self.tabs.overview(), "commands": self.commands.overview() })
    }
}
