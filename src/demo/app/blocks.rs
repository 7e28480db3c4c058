//! Blocks as the app shows them to programs.

use std::collections::BTreeMap;

use rusqlite::types::Type;
use rusqlite::{Connection, Params, Result, Row};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::core::Millis;

/// The embedded graph's only workspace.
pub const WORKSPACE_ID: &str = "d0cdb3b4-70ac-576b-a830-4e6e6ae84a59";
pub const USER_ID: &str = "ada";

/// Each value is kept as it was written.
pub type Properties = BTreeMap<String, Box<RawValue>>;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Block {
    pub id: String,
    workspace_id: String,
    pub parent_id: Option<String>,
    pub reference_target_id: Option<String>,
    pub is_field_form: bool,
    pub order_key: String,
    pub content: String,
    pub properties: Properties,
    references: Value,
    created_at: Millis,
    updated_at: Millis,
    user_updated_at: Option<Millis>,
    created_by: String,
    updated_by: String,
    pub deleted: bool,
    /// Set in a subtree only.
    #[serde(skip_serializing_if = "Option::is_none")]
    depth: Option<usize>,
}

impl Block {
    fn from_row(row: &Row) -> Result<Self> {
        Ok(Self {
            id: row.get("id")?,
            workspace_id: row.get("workspace_id")?,
            parent_id: row.get("parent_id")?,
            reference_target_id: row.get("reference_target_id")?,
            is_field_form: row.get::<_, Option<bool>>("is_field_form")?.unwrap_or(false),
            order_key: row.get("order_key")?,
            content: row.get("content")?,
            properties: json_column(row, "properties_json")?,
            references: json_column(row, "references_json")?,
            created_at: row.get("created_at")?,
            updated_at: row.get("updated_at")?,
            user_updated_at: row.get("user_updated_at")?,
            created_by: row.get("created_by")?,
            updated_by: row.get("updated_by")?,
            deleted: row.get("deleted")?,
            depth: None,
        })
    }
}

/// A property's value, if it is there and has this type.
pub fn property<T: DeserializeOwned>(properties: &Properties, key: &str) -> Option<T> {
    crate::util::json::parse_lossy(properties.get(key)?.get().as_bytes()).ok()
}

/// The blocks that the rest of a `SELECT * FROM blocks` picks.
pub fn select(db: &Connection, clauses: &str, params: impl Params) -> Result<Vec<Block>> {
    db.prepare(&format!("SELECT * FROM blocks {clauses}"))?.query_map(params, Block::from_row)?.collect()
}

/// The block, deleted or not.
pub fn any(db: &Connection, id: &str) -> Result<Option<Block>> {
    Ok(select(db, "WHERE id = ?", [id])?.pop())
}

pub fn live(db: &Connection, id: &str) -> Result<Option<Block>> {
    Ok(any(db, id)?.filter(|block| !block.deleted))
}

/// The block and its live descendants, in reading order.
pub fn subtree(db: &Connection, root_id: &str) -> Result<Vec<Block>> {
    walk(db, root_id, |_| true)
}

/// The subtree as the outline shows it, without field rows and their children.
pub fn visible_subtree(db: &Connection, root_id: &str) -> Result<Vec<Block>> {
    walk(db, root_id, |block| !block.is_field_form)
}

fn walk(db: &Connection, root_id: &str, enters: fn(&Block) -> bool) -> Result<Vec<Block>> {
    // Raw SQL can tie a loop, and any loop that this walk can reach passes through the root.
    const CHILDREN: &str = "WHERE parent_id = ? AND deleted = 0 AND id != ? ORDER BY order_key DESC, id DESC";
    let mut blocks = Vec::new();
    let mut unvisited = Vec::from_iter(live(db, root_id)?.map(|root| (root, 0)));
    while let Some((block, depth)) = unvisited.pop() {
        let children = select(db, CHILDREN, [&block.id, root_id])?;
        unvisited.extend(children.into_iter().filter(enters).map(|child| (child, depth + 1)));
        blocks.push(Block { depth: Some(depth), ..block });
    }
    Ok(blocks)
}

/// The id of a block that is known by a name.
pub fn id_of(name: &str) -> String {
    let hash = xxhash_rust::xxh3::xxh3_128(name.as_bytes());
    uuid::Builder::from_custom_bytes(hash.to_be_bytes()).into_uuid().to_string()
}

pub fn deep_link(id: &str) -> String {
    format!("#{WORKSPACE_ID}/{id}")
}

fn json_column<T: DeserializeOwned>(row: &Row, name: &str) -> Result<T> {
    let index = row.as_ref().column_index(name)?;
    crate::util::json::parse_lossy(row.get::<_, String>(index)?.as_bytes())
        .map_err(|error| rusqlite::Error::FromSqlConversionFailure(index, Type::Text, error.into()))
}
