//! `watch-events`: tells a program when the rows that it watches have changed and then settled.

use std::collections::{BTreeMap, BTreeSet};

use rusqlite::Connection;
use serde::Deserialize;
use serde_json::{Value, json};

use super::command::Failure;
use super::sql;
use crate::core::Millis;

const MAX_WATCHERS: usize = 64;
const MAX_TABLES: usize = 8;
const MAX_SETTLE_MS: u32 = 600_000;
const MAX_REPORTED_BLOCKS: usize = 128;
const DEFAULT_SETTLE_MS: u32 = 1000;
const DEFAULT_TTL_MS: u32 = 600_000;

const BACKLINKS: &str = "SELECT id, content, properties_json, user_updated_at FROM block_references
                         JOIN blocks ON id = source_id WHERE target_id = ? AND deleted = 0";
const OPEN_EDITORS: &str =
    "SELECT properties_json ->> '$.focusedBlockLocation.blockId' AS id FROM block_types
                            JOIN blocks ON blocks.id = block_id
                            WHERE type = 'panel' AND properties_json ->> '$.isEditing'";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Registration {
    consumer: String,
    ttl_ms: Option<u32>,
    watchers: Vec<Spec>,
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    name: String,
    settle_ms: Option<u32>,
    #[serde(flatten)]
    subject: Subject,
}

#[derive(PartialEq, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase", rename_all_fields = "camelCase")]
enum Subject {
    Backlinks {
        target_id: String,
    },
    Sql {
        sql: String,
        #[serde(default)]
        params: Vec<Value>,
        #[serde(default)]
        tables: Vec<String>,
    },
}

/// Rows by their `id`.
type Snapshot = BTreeMap<String, Value>;

#[derive(Default)]
pub struct Watches {
    consumers: BTreeMap<String, Consumer>,
    being_edited: Snapshot,
}

struct Consumer {
    expires_at: Millis,
    watches: Vec<Watch>,
}

struct Watch {
    spec: Spec,
    seen: Snapshot,
    changed: BTreeSet<String>,
    due_at: Option<Millis>,
}

impl Watches {
    pub fn register(
        &mut self,
        db: &Connection,
        request: Registration,
        now_ms: Millis,
    ) -> Result<Value, Failure> {
        request.check().map_err(Failure::invalid)?;
        self.expire(now_ms);
        let Registration { consumer, ttl_ms, watchers } = request;
        let expires_at = now_ms.saturating_add(ttl_ms.unwrap_or(DEFAULT_TTL_MS).into());
        let names: Vec<_> = watchers.iter().map(|spec| spec.name.clone()).collect();
        let same =
            self.consumers.get_mut(&consumer).filter(|c| c.watches.iter().map(|w| &w.spec).eq(&watchers));
        let answer = json!({ "consumer": consumer, "registered": names, "unchanged": same.is_some() });
        if let Some(same) = same {
            same.expires_at = expires_at;
        } else if watchers.is_empty() {
            self.consumers.remove(&consumer);
        } else {
            let watches = watchers.into_iter().map(|spec| Watch::new(db, spec)).collect::<Result<_, _>>()?;
            self.consumers.insert(consumer, Consumer { expires_at, watches });
        }
        Ok(answer)
    }

    /// Looks at every watched query again, after a write.
    pub fn refresh(&mut self, db: &Connection, now_ms: Millis) {
        let mut left =
            std::mem::replace(&mut self.being_edited, snapshot(db, OPEN_EDITORS, &[]).unwrap_or_default());
        left.retain(|id, _| !self.being_edited.contains_key(id));
        for watch in self.consumers.values_mut().flat_map(|consumer| &mut consumer.watches) {
            watch.refresh(db, now_ms);
            if left.keys().any(|id| watch.changed.contains(id)) {
                watch.due_at = Some(now_ms);
            }
        }
    }

    /// The events that are due, each once.
    pub fn take_settled(&mut self, now_ms: Millis) -> Vec<Value> {
        self.expire(now_ms);
        let mut events = Vec::new();
        for (name, consumer) in &mut self.consumers {
            for watch in &mut consumer.watches {
                if watch.due_at.take_if(|due_at| *due_at <= now_ms).is_none() {
                    continue;
                }
                let mut event =
                    json!({ "type": "watcher-settled", "consumer": name, "watcher": watch.spec.name });
                let changed = std::mem::take(&mut watch.changed);
                if let Subject::Backlinks { .. } = watch.spec.subject {
                    event["settledBlocks"] = changed.into_iter().take(MAX_REPORTED_BLOCKS).collect();
                }
                events.push(event);
            }
        }
        events
    }

    pub fn next_due(&self) -> Option<Millis> {
        self.consumers.values().flat_map(|consumer| &consumer.watches).filter_map(|watch| watch.due_at).min()
    }

    pub fn clear(&mut self) {
        self.consumers.clear();
    }

    fn expire(&mut self, now_ms: Millis) {
        self.consumers.retain(|_, consumer| consumer.expires_at > now_ms);
    }
}

impl Registration {
    fn check(&self) -> Result<(), String> {
        if self.watchers.len() > MAX_WATCHERS {
            return Err(format!("more than {MAX_WATCHERS} watchers"));
        }
        let mut names = BTreeSet::new();
        for Spec { name, settle_ms, subject } in &self.watchers {
            if !names.insert(name) {
                return Err(format!("two watchers are named {name}"));
            }
            if *settle_ms > Some(MAX_SETTLE_MS) {
                return Err(format!("{name}: settleMs is over {MAX_SETTLE_MS}"));
            }
            if matches!(subject, Subject::Sql { tables, .. } if tables.len() > MAX_TABLES) {
                return Err(format!("{name}: more than {MAX_TABLES} tables"));
            }
        }
        Ok(())
    }
}

impl Watch {
    fn new(db: &Connection, spec: Spec) -> rusqlite::Result<Self> {
        Ok(Self { seen: spec.subject.snapshot(db)?, spec, changed: BTreeSet::new(), due_at: None })
    }

    fn refresh(&mut self, db: &Connection, now_ms: Millis) {
        // A query that fails on some row is no news; the program meets the error in its own sweep.
        let Ok(now) = self.spec.subject.snapshot(db) else { return };
        if now != self.seen {
            let ids = now.keys().chain(self.seen.keys());
            self.changed.extend(ids.filter(|&id| now.get(id) != self.seen.get(id)).cloned());
            self.due_at =
                Some(now_ms.saturating_add(self.spec.settle_ms.unwrap_or(DEFAULT_SETTLE_MS).into()));
            self.seen = now;
        }
    }
}

impl Subject {
    fn snapshot(&self, db: &Connection) -> rusqlite::Result<Snapshot> {
        match self {
            Self::Backlinks { target_id } => snapshot(db, BACKLINKS, &[target_id.as_str().into()]),
            Self::Sql { sql, params, .. } => snapshot(db, sql, params),
        }
    }
}

fn snapshot(db: &Connection, sql: &str, params: &[Value]) -> rusqlite::Result<Snapshot> {
    let keyed = |row: Value| (row["id"].as_str().map_or_else(|| row.to_string(), String::from), row);
    Ok(sql::rows(db, sql, params)?.into_iter().map(keyed).collect())
}
