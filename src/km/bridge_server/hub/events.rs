//! The latest events from the tabs, numbered from 1.

use std::collections::VecDeque;

use crate::core::Millis;
use serde::Serialize;
use serde_json::value::RawValue;

pub const MAX_EVENTS: usize = 512;

#[derive(Default)]
pub struct Events {
    kept: VecDeque<Event>,
    last_seq: u64,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Event {
    seq: u64,
    received_at: Millis,
    client_id: String,
    event: Box<RawValue>,
    #[serde(skip)]
    user_id: String,
}

/// Serializes as the answer to `GET /runtime/events/next`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Page<'a> {
    events: Vec<&'a Event>,
    next_seq: u64,
    /// The reader's cursor is from an earlier life of the bridge.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    reset: bool,
}

impl Page<'_> {
    pub fn is_empty(&self) -> bool {
        self.events.is_empty() && !self.reset
    }
}

impl Events {
    pub fn push(&mut self, user_id: &str, client_id: &str, event: Box<RawValue>, now_ms: Millis) -> u64 {
        if self.kept.len() == MAX_EVENTS {
            self.kept.pop_front();
        }
        self.last_seq += 1;
        self.kept.push_back(Event {
            seq: self.last_seq,
            received_at: now_ms,
            client_id: client_id.into(),
            event,
            user_id: user_id.into(),
        });
        self.last_seq
    }

    pub fn page(&self, user_id: &str, after_seq: Option<u64>) -> Page<'_> {
        let after_seq = after_seq.unwrap_or(self.last_seq);
        Page {
            events: self
                .kept
                .iter()
                .filter(|event| event.seq > after_seq && event.user_id == user_id)
                .collect(),
            next_seq: self.last_seq,
            reset: after_seq > self.last_seq,
        }
    }
}
