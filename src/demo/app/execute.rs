//! Carries out commands, one at a time, with time as an argument.

use rusqlite::Connection;
use serde::Serialize;
use serde_json::json;
use serde_json::value::{RawValue, to_raw_value};

use super::blocks::{self, USER_ID, WORKSPACE_ID};
use super::command::{self, Command, Failure};
use super::edits::Edit;
use super::watches::Watches;
use super::{daily_note, lookups, sql};
use crate::core::Millis;

type Outcome = Result<Box<RawValue>, Failure>;

pub struct App {
    db: Connection,
    pub watches: Watches,
}

impl App {
    pub fn new() -> rusqlite::Result<Self> {
        let db = Connection::open_in_memory()?;
        db.execute_batch(include_str!("schema.sql"))?;
        db.execute("INSERT INTO workspaces VALUES (?, 'Notes', 'cell')", [WORKSPACE_ID])?;
        Ok(Self { db, watches: Watches::default() })
    }

    pub fn execute(&mut self, json: &[u8], now_ms: Millis) -> Outcome {
        let changes_before = self.db.total_changes();
        let outcome = self.dispatch(json, now_ms);
        if self.db.total_changes() != changes_before {
            self.watches.refresh(&self.db, now_ms);
        }
        outcome
    }

    pub fn keep_properties_as_blocks(&mut self, now_ms: Millis) -> Result<(), Failure> {
        self.edit(now_ms, |edit| edit.keep_properties_as_blocks()).map(drop)
    }

    fn dispatch(&mut self, json: &[u8], now_ms: Millis) -> Outcome {
        let (command, properties) = command::parse(json)?;
        let db = &self.db;
        match command {
            Command::Ping => raw(json!({
                "ok": true,
                "activeWorkspaceId": WORKSPACE_ID,
                "currentUser": { "id": USER_ID, "name": USER_ID },
                "safeMode": false,
            })),
            Command::Sql { sql, params, mode } => raw(sql::run(db, &sql, &params, mode)?),
            Command::Page { name } => raw(lookups::page(db, &name)?),
            Command::Backlinks { id } => raw(lookups::backlinks(db, &id)?),
            Command::GetBlock { id } => raw(blocks::live(db, &id)?),
            Command::GetSubtree { root_id } => raw(blocks::visible_subtree(db, &root_id)?),
            Command::Search { query, limit } => raw(lookups::search(db, &query, limit)?),
            Command::DailyNote { date } => raw(daily_note::find(db, &date, now_ms)?),
            Command::CreateBlock { parent_id, content, data } => {
                self.edit(now_ms, |edit| edit.create(data.id, parent_id.as_deref(), &content, &properties))
            }
            Command::UpdateBlock { id, content, replace_properties } => {
                self.edit(now_ms, |edit| edit.update(&id, content.as_deref(), properties, replace_properties))
            }
            Command::MoveBlock { id, parent_id, position } => {
                self.edit(now_ms, |edit| edit.move_to(&id, parent_id.as_deref(), &position))
            }
            Command::DeleteBlock { id } => self.edit(now_ms, |edit| edit.delete(&id)),
            Command::RestoreBlock { id } => self.edit(now_ms, |edit| edit.restore(&id)),
            Command::ReconcileMarkdownSubtree(request) => {
                self.edit(now_ms, |edit| edit.reconcile(&request, properties))
            }
            Command::WatchEvents(registration) => raw(self.watches.register(db, registration, now_ms)?),
            Command::Unknown => Err(Failure::unknown_command()),
        }
    }

    /// An edit happens whole or not at all.
    fn edit<T: Serialize>(
        &mut self,
        now_ms: Millis,
        act: impl FnOnce(Edit) -> Result<T, Failure>,
    ) -> Outcome {
        let transaction = self.db.transaction()?;
        let value = raw(act(Edit { db: &transaction, now_ms })?)?;
        transaction.commit()?;
        Ok(value)
    }
}

fn raw(value: impl Serialize) -> Outcome {
    Ok(to_raw_value(&value)?)
}
