//! The tools that only read.

use serde_json::{Value, json};

use super::names::{self, Among};
use super::{Image, Reply, ToolError, Tools, if_supported, read_later, views};
use crate::km::bridge::{BridgeError, Client};
use crate::km::mcp::call::{Read, command};
use crate::km::sql_check;

/// What the models of both CLIs can look at.
const IMAGE_TYPES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];

impl Tools {
    pub(super) async fn read(&self, call: Read) -> Result<Reply, ToolError> {
        let client = &self.client;
        let value = match &call {
            Read::GetBlock { .. } => views::show(client, "view-block", &call).await?,
            Read::Subtree { .. } => views::show(client, "view-outline", &call).await?,
            Read::Backlinks { .. } => views::show(client, "view-backlinks", &call).await?,
            Read::GroupedBacklinks { .. } => views::show(client, "view-grouped-backlinks", &call).await?,
            Read::Search { .. } => views::show(client, "view-search", &call).await?,
            Read::MemoryIndex { .. } => views::show(client, "view-memory-index", &call).await?,
            Read::Page { .. } => client.read(command("page", &call)).await?,
            Read::DailyNote { .. } => client.read(command("daily-note", &call)).await?,
            Read::Guide { .. } => client.read(command("data-model", &call)).await?,
            Read::SqlQuery { sql, params, max_rows } => {
                let sql = sql_check::read_only(sql)?;
                match max_rows {
                    Some(max_rows) => first_rows(client, &sql, params, max_rows.get()).await?,
                    None => Value::Array(client.sql(&sql, params).await?),
                }
            }
            Read::Comments { .. } => read_later(client, command("comments", &call)).await?,
            Read::ListContributors {} => read_later(client, command("list-contributors", &call)).await?,
            Read::RecentChanges { since, .. } => {
                let mut command = command("recent-changes", &call);
                command["since"] = since.clone().unwrap_or(self.started_ms.into());
                read_later(client, command).await?
            }
            Read::BlockHistory { id, .. } => {
                let mut command = command("block-history", &call);
                command["id"] = names::id(client, id, Among::Live).await?.into();
                read_later(client, command).await?
            }
            Read::Media { r#ref } => return media(client, names::unwrapped(r#ref)).await,
        };
        Ok(value.into())
    }
}

async fn first_rows(
    client: &Client,
    sql: &str,
    params: &[Value],
    max_rows: u32,
) -> Result<Value, BridgeError> {
    let command = json!({"type": "sql", "mode": "all", "sql": sql, "params": params, "maxRows": max_rows});
    Ok(match client.read(command).await? {
        // An older app ignores `maxRows`.
        Value::Array(mut rows) => {
            let is_truncated = rows.len() > max_rows as usize;
            rows.truncate(max_rows as usize);
            json!({"rows": rows, "truncated": is_truncated, "truncatedCells": 0})
        }
        limited => limited,
    })
}

/// An older app keeps the bytes where only a script in the tab could reach them.
async fn media(client: &Client, name: &str) -> Result<Reply, ToolError> {
    let answer = if_supported(read_later(client, json!({"type": "read-media", "ref": name})).await)?;
    let Value::Object(mut file) = answer.ok_or(ToolError::NoMedia)? else {
        return Err(ToolError::NoSuchBlock(name.into()));
    };
    // `imageMime` is what the bytes are, and `mime` only what the file was said to be.
    let mime = file.get("imageMime").and_then(Value::as_str).filter(|mime| IMAGE_TYPES.contains(mime));
    let image = match (mime.map(str::to_owned), file.shift_remove("base64")) {
        (Some(mime), Some(Value::String(base64))) => Some(Image { mime, base64 }),
        _ => {
            file.insert("note".into(), "only PNG, JPEG, GIF and WebP images can be shown".into());
            None
        }
    };
    Ok(Reply { text: Value::Object(file).to_string(), image })
}
