//! Commands from their arrival until their records are forgotten.

use std::collections::{HashMap, VecDeque};

use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use super::Submission;
use super::tabs::{Route, Tabs};
use crate::core::Millis;
use crate::km::bridge_server::http::Refusal;
use crate::util::secret;
use crate::util::text::clean_line;

pub const MAX_OPEN: usize = 1024;
pub const MAX_ENDED: usize = 16_384;
/// Applies to waiting commands and, separately, to kept results.
pub const MAX_HELD_BYTES: usize = 64 << 20;
pub const KEEP_ENDED_MS: Millis = 10 * 60_000;
pub const KEEP_DELIVERED_MS: Millis = 60 * 60_000;

#[derive(Default)]
pub struct Commands {
    /// Pending and delivered, oldest first.
    open: VecDeque<Record>,
    ended: HashMap<String, Record>,
    ended_order: VecDeque<String>,
    result_bytes: usize,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Status {
    Pending,
    Delivered,
    Completed,
    Failed,
}

/// Serializes as the answer to `GET /runtime/commands/ID`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    id: String,
    status: Status,
    result: Option<Box<RawValue>>,
    client_id: Option<String>,
    target_client_id: String,
    created_at: Millis,
    delivered_at: Option<Millis>,
    completed_at: Option<Millis>,
    #[serde(skip)]
    kind: String,
    #[serde(skip)]
    token: String,
    /// The workspace that the command names, or else the workspace that its tab had open.
    #[serde(skip)]
    workspace_id: Option<String>,
    #[serde(skip)]
    known_to_only_read: bool,
    /// What the tab will be sent; empty once sent.
    #[serde(skip)]
    payload: String,
}

impl Record {
    pub fn is_open(&self) -> bool {
        self.completed_at.is_none()
    }

    pub fn was_sent_with(&self, token: &str) -> bool {
        secret::matches(token, &self.token)
    }

    fn waits_for(&self, client_id: &str) -> bool {
        self.status == Status::Pending && self.target_client_id == client_id
    }

    fn result_bytes(&self) -> usize {
        self.result.as_ref().map_or(0, |result| result.get().len())
    }
}

impl Commands {
    pub fn queue(
        &mut self,
        submission: &Submission,
        route: &Route,
        now_ms: Millis,
    ) -> Result<String, Refusal> {
        let body = submission.body.get();
        let waiting_bytes: usize = self.open.iter().map(|record| record.payload.len()).sum();
        if self.open.len() >= MAX_OPEN || waiting_bytes + body.len() > MAX_HELD_BYTES {
            return Err(Refusal::Full("unanswered commands"));
        }
        let id = uuid::Uuid::new_v4().to_string();
        // Our key comes last, so it beats a `commandId` that the program sent.
        let payload = format!(r#"{},"commandId":"{id}"}}"#, body.strip_suffix('}').unwrap_or(body));
        self.open.push_back(Record {
            id: id.clone(),
            status: Status::Pending,
            result: None,
            client_id: None,
            target_client_id: route.client_id.into(),
            created_at: now_ms,
            delivered_at: None,
            completed_at: None,
            kind: clean_line(submission.kind, 64),
            token: submission.token.into(),
            workspace_id: submission
                .workspace_id
                .map(String::from)
                .or_else(|| route.audience.workspace_id.clone()),
            known_to_only_read: submission.known_to_only_read,
            payload,
        });
        Ok(id)
    }

    pub fn get(&self, id: &str) -> Option<&Record> {
        self.ended.get(id).or_else(|| self.open.iter().find(|record| record.id == id))
    }

    /// Hands the tab its oldest pending command, once.
    pub fn deliver(&mut self, client_id: &str, now_ms: Millis) -> Option<String> {
        let record = self.open.iter_mut().find(|record| record.waits_for(client_id))?;
        record.status = Status::Delivered;
        record.client_id = Some(client_id.into());
        record.delivered_at = Some(now_ms);
        Some(std::mem::take(&mut record.payload))
    }

    /// The first result stands: a tab may send its result again after missing the acknowledgement.
    pub fn complete(
        &mut self,
        id: &str,
        client_id: &str,
        result: Option<Box<RawValue>>,
        now_ms: Millis,
    ) -> Result<(), Refusal> {
        let record = self.get(id).ok_or_else(|| Refusal::UnknownCommand(id.into()))?;
        if record.client_id.as_deref() != Some(client_id) {
            return Err(Refusal::NotYours);
        }
        if let Some(record) = self.take_open(|record| record.id == id) {
            self.end(Record { status: Status::Completed, result, ..record }, now_ms);
        }
        Ok(())
    }

    /// Passes a tab's pending commands to a better tab that has their workspace open. True if any moved.
    pub fn reroute(&mut self, client_id: &str, tabs: &Tabs, now_ms: Millis) -> bool {
        let mut has_moved = false;
        for record in self.open.iter_mut().filter(|record| record.waits_for(client_id)) {
            if let Ok(route) = tabs.route(&record.token, record.workspace_id.as_deref(), now_ms)
                && route.client_id != client_id
                && route.audience.workspace_id == record.workspace_id
                && (record.known_to_only_read || !route.is_read_only())
            {
                (record.target_client_id, has_moved) = (route.client_id.into(), true);
            }
        }
        has_moved
    }

    pub fn fail_pending(&mut self, client_id: &str, now_ms: Millis) {
        self.fail(
            |record| record.waits_for(client_id),
            "The tab went away before it took the command.",
            now_ms,
        );
    }

    pub fn fail_delivered(&mut self, client_id: &str, now_ms: Millis) {
        let is_held = |record: &Record| record.client_id.as_deref() == Some(client_id);
        self.fail(is_held, "The tab was closed while it had the command, which may have run.", now_ms);
    }

    fn fail(&mut self, wanted: impl Fn(&Record) -> bool, message: &str, now_ms: Millis) {
        let failure = json!({ "ok": false, "error": { "name": "ClientGone", "message": message } });
        while let Some(record) = self.take_open(&wanted) {
            let result = to_raw_value(&failure).ok();
            self.end(Record { status: Status::Failed, result, payload: String::new(), ..record }, now_ms);
        }
    }

    pub fn expire(&mut self, now_ms: Millis) {
        let older = |at: Option<Millis>, age_ms| at.is_some_and(|at| now_ms.saturating_sub(at) > age_ms);
        self.open.retain(|record| !older(record.delivered_at, KEEP_DELIVERED_MS));
        while let Some(oldest) = self.ended_order.front().and_then(|id| self.ended.get(id))
            && (older(oldest.completed_at, KEEP_ENDED_MS)
                || self.ended.len() > MAX_ENDED
                || self.result_bytes > MAX_HELD_BYTES)
        {
            self.result_bytes -= oldest.result_bytes();
            if let Some(id) = self.ended_order.pop_front() {
                self.ended.remove(&id);
            }
        }
    }

    pub fn overview(&self) -> Vec<Value> {
        let describe = |record: &Record| {
            json!({
                "id": record.id,
                "type": record.kind,
                "status": record.status,
                "targetClientId": record.target_client_id,
                "createdAt": record.created_at,
            })
        };
        self.ended_order.iter().filter_map(|id| self.ended.get(id)).chain(&self.open).map(describe).collect()
    }

    fn take_open(&mut self, wanted: impl Fn(&Record) -> bool) -> Option<Record> {
        self.open.remove(self.open.iter().position(wanted)?)
    }

    fn end(&mut self, record: Record, now_ms: Millis) {
        self.result_bytes += record.result_bytes();
        self.ended_order.push_back(record.id.clone());
        self.ended.insert(record.id.clone(), Record { completed_at: Some(now_ms), ..record });
    }
}
