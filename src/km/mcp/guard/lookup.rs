//! What the guard must know of the graph.

use serde::Deserialize;
use serde_json::{Value, json};

use super::rules::{Block, Blocked};
use super::{Change, Refusal};
use crate::km::bridge::{BridgeError, Client};
use crate::util::json::parse_lossy;

/// Every alias of the pages that have one of the names.
const ALIASES: &str = "SELECT every.block_id AS id, every.alias FROM block_aliases named \
    JOIN block_aliases every ON every.block_id = named.block_id \
    WHERE named.alias IN (SELECT value FROM json_each(?))";

/// Deleted or not: `get-block` would hide a block that is about to be restored.
const BLOCK: &str = "SELECT id, content, properties_json, references_json FROM blocks WHERE id = ?";

/// Field rows only repeat their owner's properties, which are checked on the owner.
const SUBTREE: &str = "WITH RECURSIVE tree(id) AS (SELECT ? UNION \
    SELECT child.id FROM tree JOIN blocks child ON child.parent_id = tree.id \
    WHERE child.deleted = 0 AND child.is_field_form IS NOT 1) \
    SELECT id, content, properties_json, references_json FROM tree CROSS JOIN blocks USING (id)";

/// The block and the siblings with its order key, if it has any such.
const TIED: &str = "WITH tied AS (SELECT t.* FROM blocks b JOIN blocks t ON t.parent_id IS b.parent_id \
    AND t.order_key = b.order_key AND t.workspace_id = b.workspace_id AND t.deleted = 0 WHERE b.id = ?) \
    SELECT id, content, properties_json, references_json FROM tied WHERE (SELECT count(*) FROM tied) > 1";

/// The names of the properties whose field row or value row is one of two blocks.
const PROPERTIES: &str = "WITH named AS (SELECT id, parent_id FROM blocks WHERE id IN (?, ?)), \
    field(id) AS (SELECT id FROM named UNION SELECT parent_id FROM named) \
    SELECT d.properties_json ->> '$.\"property-schema:name\"' AS name FROM field CROSS JOIN blocks f USING (id) \
    LEFT JOIN blocks d ON d.id = f.reference_target_id WHERE f.is_field_form";

pub async fn blocked_pages(client: &Client, names: &[String]) -> Result<Blocked, BridgeError> {
    #[derive(Deserialize)]
    struct Row {
        id: String,
        alias: String,
    }
    let list = Value::from(json!(names).to_string());
    let rows: Vec<Row> = match client.workspace() {
        Some(id) => client.sql(&format!("{ALIASES} AND named.workspace_id = ?"), &[list, id.into()]).await?,
        None => client.sql(ALIASES, &[list]).await?,
    };
    Ok(Blocked::new(names, rows.into_iter().map(|row| (row.id, row.alias))))
}

/// The blocks that the change would alter, as they are now.
pub async fn touched_blocks(client: &Client, change: Change<'_>) -> Result<Vec<Block>, Refusal> {
    #[derive(Deserialize)]
    struct Row {
        id: String,
        content: String,
        properties_json: String,
        references_json: String,
    }
    let (sql, id) = match change {
        Change::Create { .. } | Change::Append { .. } | Change::Name(_) | Change::Quote(_) => {
            return Ok(Vec::new());
        }
        Change::Reorder { sibling } => (TIED, sibling),
        Change::Update { id, .. } | Change::Restore { id } => (BLOCK, id),
        Change::Move { id, .. } | Change::Delete { id } => (SUBTREE, id),
    };
    let rows: Vec<Row> = client.sql(sql, &[id.into()]).await?;
    if rows.is_empty() && change.block().is_some() {
        return Err(Refusal::NoSuchBlock(id.to_owned()));
    }
    let block = |row: Row| -> serde_json::Result<Block> {
        Ok(Block {
            properties: parse_lossy(row.properties_json.as_bytes())?,
            references: parse_lossy(row.references_json.as_bytes())?,
            id: row.id,
            content: row.content,
        })
    };
    let damaged = |_| BridgeError::BadAnswer("a block's properties or references are not JSON".into()).into();
    rows.into_iter().map(block).collect::<Result<_, _>>().map_err(damaged)
}

/// The properties whose rows the change would alter or add to. A property without a definition has no name.
pub async fn touched_properties(client: &Client, change: Change<'_>) -> Result<Vec<Option<String>>, Refusal> {
    #[derive(Deserialize)]
    struct Row {
        name: Option<String>,
    }
    let rows: Vec<Row> = match (change.block(), change.parent()) {
        (None, None) => Vec::new(),
        (block, parent) => client.sql(PROPERTIES, &[json!(block), json!(parent)]).await?,
    };
    Ok(rows.into_iter().map(|row| row.name).collect())
}
