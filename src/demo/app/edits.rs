//! The commands that change blocks.

use rusqlite::{Connection, params};
use serde_json::value::to_raw_value;
use serde_json::{Value, json};

use super::blocks::{self, Block, Properties, USER_ID, WORKSPACE_ID, property};
use super::command::{Failure, Position, Reconcile, Shape};
use super::{links, outline};
use crate::core::Millis;

const SUBTREE_KEY: &str = "agent:subtreeKey";

type Result<T> = std::result::Result<T, Failure>;

/// One transaction, at one instant.
pub struct Edit<'a> {
    pub db: &'a Connection,
    pub now_ms: Millis,
}

impl Edit<'_> {
    pub fn create(
        &self,
        id: Option<String>,
        parent_id: Option<&str>,
        content: &str,
        properties: &Properties,
    ) -> Result<Block> {
        let id = id.unwrap_or_else(|| uuid::Uuid::new_v4().to_string());
        if blocks::any(self.db, &id)?.is_some() {
            return Err(Failure::named("DuplicateIdError", format!("block {id} already exists")));
        }
        self.require_parent(parent_id)?;
        let order_key = self.make_room(parent_id, &Position::Last)?;
        self.db.execute(
            "INSERT INTO blocks
                 (id, workspace_id, parent_id, order_key, created_at, updated_at, created_by, updated_by)
             VALUES (?1, ?2, ?3, ?4, ?5, ?5, ?6, ?6)",
            params![id, WORKSPACE_ID, parent_id, order_key, self.now_ms, USER_ID],
        )?;
        self.save(&id, content, properties)
    }

    pub fn update(
        &self,
        id: &str,
        content: Option<&str>,
        changes: Properties,
        replace: bool,
    ) -> Result<Block> {
        let block = self.require("updateBlock", id)?;
        let mut properties = if replace { Properties::new() } else { block.properties.clone() };
        properties.extend(changes);
        let content = content.unwrap_or(&block.content);
        if content == block.content
            && serde_json::to_string(&properties)? == serde_json::to_string(&block.properties)?
        {
            return Ok(block);
        }
        let saved = self.save(id, content, &properties)?;
        self.copy_to_owner(&saved)?;
        Ok(saved)
    }

    pub fn move_to(&self, id: &str, parent_id: Option<&str>, position: &Position) -> Result<Option<Block>> {
        // As in the app, a deleted block can be moved.
        if blocks::any(self.db, id)?.is_none() {
            self.require("moveBlock", id)?;
        }
        self.require_parent(parent_id)?;
        if blocks::subtree(self.db, id)?.iter().any(|block| Some(block.id.as_str()) == parent_id) {
            return Err(Failure::named("CycleError", format!("block {id} cannot move under itself")));
        }
        self.db.execute(
            "UPDATE blocks SET parent_id = ?2, order_key = ?3, updated_at = ?4, user_updated_at = ?4
             WHERE id = ?1",
            params![id, parent_id, self.make_room(parent_id, position)?, self.now_ms],
        )?;
        Ok(blocks::live(self.db, id)?)
    }

    pub fn delete(&self, id: &str) -> Result<Value> {
        for block in blocks::subtree(self.db, id)? {
            self.db.execute(
                "UPDATE blocks SET deleted = 1, updated_at = ?2, user_updated_at = ?2 WHERE id = ?1",
                params![block.id, self.now_ms],
            )?;
            self.unindex(&block.id)?;
        }
        Ok(json!({ "id": id, "deleted": true }))
    }

    pub fn restore(&self, id: &str) -> Result<Block> {
        match blocks::any(self.db, id)? {
            // As in the app, its field rows stay deleted.
            Some(block) if block.deleted => {
                self.save_row(id, &block.content, &block.properties)?;
                self.require("restoreBlock", id)
            }
            _ => self.require("restoreBlock", id),
        }
    }

    /// Makes the blocks tagged with the key equal the markdown, pairing the two by position.
    pub fn reconcile(&self, request: &Reconcile, mut properties: Properties) -> Result<Value> {
        let Reconcile { parent_id, markdown, key, shape, is_final } = request;
        if blocks::any(self.db, parent_id)?.is_none() {
            return Err(Failure::new(format!("reconcile-markdown-subtree: parent {parent_id} not found")));
        }
        properties.insert(SUBTREE_KEY.into(), to_raw_value(key)?);
        let wanted = match shape {
            Shape::Outline => outline::split(markdown),
            Shape::Block if markdown.trim().is_empty() => Vec::new(),
            Shape::Block => vec![(1, markdown.clone())],
        };
        let is_tagged =
            |block: &Block| property::<String>(&block.properties, SUBTREE_KEY).as_ref() == Some(key);
        let mut tagged = blocks::visible_subtree(self.db, parent_id)?.into_iter().skip(1).filter(is_tagged);

        let (mut ids, mut root_ids) = (Vec::new(), Vec::new());
        // The block last placed at each depth, from 1.
        let mut path: Vec<String> = Vec::new();
        for (depth, content) in wanted {
            let elder = path.drain((depth - 1).min(path.len())..).next();
            let parent_id = Some(path.last().unwrap_or(parent_id).as_str());
            let block = match tagged.next() {
                Some(block) => {
                    self.keep_in_place(&block, parent_id, elder)?;
                    self.update(&block.id, Some(&content), Properties::new(), false)?
                }
                None => self.create(None, parent_id, &content, &properties)?,
            };
            if depth == 1 {
                root_ids.push(block.id.clone());
            }
            ids.push(block.id.clone());
            path.push(block.id);
        }
        if *is_final {
            for surplus in tagged {
                self.delete(&surplus.id)?;
            }
        }
        Ok(json!({ "ids": ids, "rootIds": root_ids }))
    }

    /// Moves the block only if it is not under its parent, somewhere after its elder sibling.
    fn keep_in_place(&self, block: &Block, parent_id: Option<&str>, elder_id: Option<String>) -> Result<()> {
        let order_key = |id: &str| self.require("moveBlock", id).map(|block| block.order_key);
        let (is_in_order, position) = match elder_id {
            Some(sibling_id) => {
                (order_key(&sibling_id)? < order_key(&block.id)?, Position::After { sibling_id })
            }
            None => (true, Position::First),
        };
        if !is_in_order || block.parent_id.as_deref() != parent_id {
            self.move_to(&block.id, parent_id, &position)?;
        }
        Ok(())
    }

    /// Frees an order key at the position. Keys are numbers of one width, so they sort as text.
    fn make_room(&self, parent_id: Option<&str>, position: &Position) -> Result<String> {
        let slot_of = |sibling_id: &str| match blocks::live(self.db, sibling_id)? {
            Some(sibling) if sibling.parent_id.as_deref() == parent_id => {
                Ok(sibling.order_key.parse::<i64>().unwrap_or(0))
            }
            _ => Err(Failure::new(format!("moveBlock: sibling {sibling_id} not found under that parent"))),
        };
        let slot = match position {
            Position::First => 0,
            Position::Before { sibling_id } => slot_of(sibling_id)?,
            Position::After { sibling_id } => slot_of(sibling_id)?.saturating_add(1),
            Position::Last => self.db.query_row(
                "SELECT coalesce(max(order_key) + 1, 0) FROM blocks WHERE parent_id IS ? AND deleted = 0",
                [parent_id],
                |row| row.get(0),
            )?,
        };
        let order_key = format!("{slot:010}");
        self.db.execute(
            "UPDATE blocks SET order_key = printf('%010d', order_key + 1)
             WHERE parent_id IS ? AND deleted = 0 AND order_key >= ?",
            params![parent_id, order_key],
        )?;
        Ok(order_key)
    }

    /// Writes a live block, with the rows that derive from it.
    pub fn save(&self, id: &str, content: &str, properties: &Properties) -> Result<Block> {
        self.save_row(id, content, properties)?;
        self.write_field_rows(id, properties)?;
        self.require("saveBlock", id)
    }

    fn save_row(&self, id: &str, content: &str, properties: &Properties) -> Result<()> {
        self.unindex(id)?;
        for alias in property::<Vec<String>>(properties, "alias").unwrap_or_default() {
            let row = [id, WORKSPACE_ID, &alias, &alias.to_lowercase()];
            self.db.execute("INSERT OR IGNORE INTO block_aliases VALUES (?, ?, ?, ?)", row)?;
        }
        for kind in property::<Vec<String>>(properties, "types").unwrap_or_default() {
            self.db
                .execute("INSERT OR IGNORE INTO block_types VALUES (?, ?, ?)", [id, WORKSPACE_ID, &kind])?;
        }
        let references = links::resolve(self.db, content, properties)?;
        for reference in &references {
            let row = [id, &reference.id, WORKSPACE_ID, &reference.alias, reference.source_field];
            self.db.execute("INSERT INTO block_references VALUES (?, ?, ?, ?, ?)", row)?;
        }
        self.db.execute(
            "UPDATE blocks SET content = ?2, properties_json = ?3, references_json = ?4, deleted = 0,
                               updated_at = ?5, user_updated_at = ?5, updated_by = ?6 WHERE id = ?1",
            params![
                id,
                content,
                serde_json::to_string(properties)?,
                json!(references).to_string(),
                self.now_ms,
                USER_ID
            ],
        )?;
        Ok(())
    }

    fn unindex(&self, id: &str) -> Result<()> {
        self.db.execute("DELETE FROM block_aliases WHERE block_id = ?", [id])?;
        self.db.execute("DELETE FROM block_types WHERE block_id = ?", [id])?;
        self.db.execute("DELETE FROM block_references WHERE source_id = ?", [id])?;
        Ok(())
    }

    fn require(&self, operation: &str, id: &str) -> Result<Block> {
        blocks::live(self.db, id)?.ok_or_else(|| Failure::new(format!("{operation}: block {id} not found")))
    }

    fn require_parent(&self, parent_id: Option<&str>) -> Result<()> {
        let Some(id) = parent_id else { return Ok(()) };
        match blocks::any(self.db, id)? {
            None => Err(Failure::named("ParentNotFoundError", format!("parent block {id} not found"))),
            Some(parent) if parent.deleted => {
                Err(Failure::named("ParentDeletedError", format!("parent block {id} is soft-deleted")))
            }
            Some(_) => Ok(()),
        }
    }
}
