//! Everything that a bridge remembers. No I/O and no clock.

mod commands;
mod events;
mod roster;
#[cfg(test)]
mod tests;

use serde_json::value::RawValue;
use serde_json::{Value, json};

use self::commands::{Commands, Record};
use self::events::{Events, Page};
use self::roster::{Audience, Roster};
use super::http::Refusal;
use crate::model::Millis;

#[derive(Default)]
pub struct Hub {
    pub tabs: Roster,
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
        let route = self.tabs.route(submission.token, submission.workspace_id)?;
        if route.is_read_only() && !submission.known_to_only_read {
            return Err(Refusal::ReadOnly);
        }
        Ok((self.commands.queue(&submission, route.client_id, now_ms)?, route.audience.clone()))
    }

    /// A record outlives its token's tab, so that the program can learn how the command ended.
    pub fn record(&self, id: &str, reader: Reader) -> Result<&Record, Refusal> {
        let record = self.commands.get(id).ok_or_else(|| Refusal::UnknownCommand(id.into()));
        match reader {
            Reader::Token(token) if !record.as_ref().is_ok_and(|record| record.was_sent_with(token)) => {
                self.tabs.route(token, None).and(record).and(Err(Refusal::NotYours))
            }
            Reader::Token(_) | Reader::Owner => record,
        }
    }

    pub fn publish(&mut self, client_id: &str, event: Box<RawValue>, now_ms: Millis) -> Result<u64, Refusal> {
        let user_id = self.tabs.hear(client_id, now_ms).and_then(|tab| tab.user_id());
        Ok(self.events.push(user_id.ok_or(Refusal::UnknownTab)?, client_id, event, now_ms))
    }

    pub fn events_after(&self, token: &str, after_seq: Option<u64>) -> Result<Page<'_>, Refusal> {
        Ok(self.events.page(&self.tabs.route(token, None)?.audience.user_id, after_seq))
    }

    pub fn forget_tab(&mut self, client_id: &str, now_ms: Millis) {
        self.tabs.remove(client_id);
        self.commands.fail_pending(client_id, now_ms);
    }

    /// Drops silent tabs and old records. True if a tab went.
    pub fn expire(&mut self, now_ms: Millis) -> bool {
        let silent = self.tabs.silent(now_ms);
        for client_id in &silent {
            self.forget_tab(client_id, now_ms);
        }
        self.commands.expire(now_ms);
        !silent.is_empty()
    }

    /// What `/health?detail=1` shows: no token, and no text of a command or a result.
    pub fn overview(&self) -> Value {
        json!({ "ok": true, "clients": self.tabs.overview(), "commands": self.commands.overview() })
    }
}
