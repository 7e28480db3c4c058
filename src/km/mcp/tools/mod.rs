//! Carrying out a tool call as a bridge command.

#[cfg(test)]
mod tests;

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::call::Call;
use super::guard::{Change, Guard, Refusal};
use crate::km::bridge::{Author, BridgeError, Client, parse_value};
use crate::km::outline;
use crate::km::sql_check::{self, SqlError};

#[derive(Debug, thiserror::Error)]
pub enum ToolError {
    #[error("bad call: {0}")]
    BadCall(String),
    #[error(transparent)]
    Sql(#[from] SqlError),
    #[error("nothing was written: {0}")]
    Guard(#[from] Refusal),
    #[error(transparent)]
    Bridge(#[from] BridgeError),
    #[error("there is no block {0}; it may have been deleted")]
    NoSuchBlock(String),
}

pub struct Tools {
    client: Client,
    guard: Option<Guard>,
}

impl Tools {
    pub fn new(client: Client, guard: Option<Guard>) -> Self {
        Self { client, guard }
    }

    /// The text that the model gets.
    pub async fn call(&self, name: &str, arguments: Value) -> Result<String, ToolError> {
        let value = match Call::parse(name, arguments).map_err(ToolError::BadCall)? {
            Call::Subtree { root_id, include_properties } => {
                return self.subtree(root_id, include_properties.unwrap_or(true)).await;
            }
            Call::GetBlock { id } => self.client.read(json!({"type": "get-block", "id": id})).await?,
            Call::Backlinks { id } => {
                let mut found = self.client.read(json!({"type": "backlinks", "id": id})).await?;
                found.get_mut("backlinks").map(Value::take).unwrap_or(found)
            }
            Call::Page { name } => self.client.read(json!({"type": "page", "name": name})).await?,
            Call::DailyNote { date } => self.client.read(json!({"type": "daily-note", "date": date})).await?,
            Call::Search { query, limit } => {
                self.client
                    .read(without_nulls(json!({"type": "search", "query": query, "limit": limit})))
                    .await?
            }
            Call::SqlQuery { sql, params } => {
                Value::Array(self.client.sql(&sql_check::read_only(&sql)?, &params).await?)
            }
            Call::CreateBlock { parent_id, content, properties } => {
                let command = json!({
                    "type": "create-block", "parentId": parent_id, "content": content, "properties": properties,
                });
                let change =
                    Change::Create { parent: &parent_id, content: &content, properties: properties.as_ref() };
                self.write(change, without_nulls(command)).await?
            }
            Call::UpdateBlock { id, content, properties } => {
                let command =
                    json!({"type": "update-block", "id": id, "content": content, "properties": properties});
                let change =
                    Change::Update { id: &id, content: content.as_deref(), properties: properties.as_ref() };
                self.write(change, without_nulls(command)).await?
            }
            Call::MoveBlock { id, parent_id, position } => {
                let command =
                    json!({"type": "move-block", "id": id, "parentId": parent_id, "position": position});
                self.write(Change::Move { id: &id, parent: parent_id.as_deref() }, command).await?
            }
            Call::DeleteBlock { id } => {
                self.write(Change::Delete { id: &id }, json!({"type": "delete-block", "id": id})).await?
            }
            Call::RestoreBlock { id } => {
                self.write(Change::Restore { id: &id }, json!({"type": "restore-block", "id": id})).await?
            }
        };
        Ok(value.to_string())
    }

    async fn write(&self, change: Change<'_>, command: Value) -> Result<Value, ToolError> {
        if let Some(guard) = &self.guard {
            guard.check(&self.client, change).await?;
        }
        Ok(self.client.write(command, Author::Tool).await?)
    }

    async fn subtree(&self, root_id: String, include_properties: bool) -> Result<String, ToolError> {
        #[derive(Deserialize)]
        struct Block {
            id: String,
            depth: usize,
            content: String,
            /// Parsed a block at a time, so that a subtree of many blocks needs no limit on its values.
            properties: Option<Box<RawValue>>,
        }
        let malformed = |_| BridgeError::BadAnswer("a subtree is not a list of blocks".into());
        let command = json!({"type": "get-subtree", "rootId": root_id});
        let blocks: Vec<Block> =
            serde_json::from_str(&self.client.read_json(command).await?).map_err(malformed)?;
        if blocks.is_empty() {
            return Err(ToolError::NoSuchBlock(root_id));
        }
        let line = |Block { id, depth, content, properties }| {
            let shown = properties.filter(|_| include_properties);
            let properties: Option<Map<String, Value>> =
                shown.map(|text| parse_value(text.get())).transpose()?;
            Ok(outline::render([outline::Line {
                id: &id,
                depth,
                content: &content,
                properties: properties.as_ref(),
            }]))
        };
        Ok(blocks.into_iter().map(line).collect::<Result<Vec<String>, BridgeError>>()?.join("\n"))
    }
}

/// The app takes a missing field for "leave it", but refuses a null.
fn without_nulls(mut command: Value) -> Value {
    if let Some(fields) = command.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    command
}
