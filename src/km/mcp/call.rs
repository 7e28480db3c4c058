//! The tools and their arguments. The list that clients see is derived from [`Call`], so the comments
//! on it are written for the model.

use rmcp::model::{JsonObject, Tool, ToolAnnotations};
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

const WRITE_TOOLS: [&str; 5] =
    ["create_block", "update_block", "move_block", "delete_block", "restore_block"];

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(tag = "name", content = "arguments", deny_unknown_fields)]
#[serde(rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum Call {
    /// Read one block: its text, properties, parent and references. Gives null if it is unknown or deleted.
    GetBlock { id: String },
    /// Read a block and everything under it as an outline, one line a block: `- [ID] text {properties}`.
    /// A line break inside a block is shown as \n.
    Subtree {
        root_id: String,
        /// Show each block's properties. The default is true.
        include_properties: Option<bool>,
    },
    /// List the blocks that link to a block or page, newest first.
    Backlinks {
        /// An id, not a name: `page` finds the id of a page.
        id: String,
    },
    /// Find a page by name. `match` is the page with exactly that name; `candidates` have it as a part of
    /// theirs, in any letter case.
    Page { name: String },
    /// Find the note for a day. `exists` says whether it has been started.
    DailyNote {
        /// For example `today`, `2026-06-18` or `next monday`.
        date: String,
    },
    /// Search the text of all blocks.
    Search {
        query: String,
        /// The most results to return.
        limit: Option<u32>,
    },
    /// Run one read-only SQLite SELECT. Tables: blocks(id, workspace_id, parent_id, order_key, content,
    /// properties_json, created_at, updated_at, deleted), block_references(source_id, target_id,
    /// workspace_id, alias), block_aliases(block_id, workspace_id, alias), block_types(block_id,
    /// workspace_id, type). They hold every workspace, and deleted blocks too; times are epoch milliseconds.
    SqlQuery {
        sql: String,
        /// A value for each `?`, in order.
        #[serde(default)]
        #[schemars(extend("items" = {"type": ["string", "number", "boolean", "null"]}))]
        params: Vec<Value>,
    },
    /// Add a block under a parent.
    CreateBlock {
        parent_id: String,
        /// Markdown. `[[Name]]` links to a page, and `((ID))` to a block.
        content: String,
        properties: Option<Map<String, Value>>,
    },
    /// Change a block's text, its properties, or both.
    UpdateBlock {
        id: String,
        /// Replaces the whole text.
        content: Option<String>,
        /// Merged into the present ones. Clear a property with an empty string.
        properties: Option<Map<String, Value>>,
    },
    /// Move a block, with everything under it.
    MoveBlock {
        id: String,
        /// The new parent, or null for the top level.
        // Required though nullable: a forgotten parent must not send the block to the top level.
        #[serde(deserialize_with = "Option::deserialize")]
        #[schemars(required, extend("type" = ["string", "null"]))]
        parent_id: Option<String>,
        position: Position,
    },
    /// Delete a block and everything under it.
    DeleteBlock { id: String },
    /// Bring back one deleted block. The blocks under it stay deleted until each is restored.
    RestoreBlock { id: String },
}

/// The place among the new parent's children.
#[derive(Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Position {
    kind: Place,
    /// Needed for `before` and `after`.
    #[serde(skip_serializing_if = "Option::is_none")]
    sibling_id: Option<String>,
}

#[derive(Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Place {
    First,
    Last,
    Before,
    After,
}

impl Call {
    /// The error says what to correct.
    pub fn parse(name: &str, arguments: Value) -> Result<Self, String> {
        let call = serde_path_to_error::deserialize(json!({"name": name, "arguments": arguments}));
        match call.map_err(|error| error.to_string())? {
            Self::UpdateBlock { content: None, properties: None, .. } => {
                Err("give `content`, `properties` or both".into())
            }
            Self::MoveBlock {
                position: Position { kind: Place::Before | Place::After, sibling_id: None },
                ..
            } => Err("a position of `before` or `after` needs `siblingId`".into()),
            call => Ok(call),
        }
    }

    pub fn writes(name: &str) -> bool {
        WRITE_TOOLS.contains(&name)
    }

    pub fn catalogue() -> Vec<Tool> {
        let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
        let schema = settings.into_generator().into_root_schema_for::<Self>();
        schema.get("oneOf").and_then(Value::as_array).into_iter().flatten().filter_map(describe).collect()
    }
}

fn describe(variant: &Value) -> Option<Tool> {
    let name = variant["properties"]["name"]["const"].as_str()?;
    let description = variant["description"].as_str()?.replace('\n', " ");
    let arguments: JsonObject = variant["properties"]["arguments"].as_object()?.clone();
    let hints = ToolAnnotations::new().read_only(!Call::writes(name)).open_world(false);
    Some(Tool::new(name.to_owned(), description, arguments).with_annotations(hints))
}
