//! A block as the journal keeps it, and reading one from the notes.

use std::collections::{BTreeSet, HashMap};
use std::iter::successors;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::core::Wall;
use crate::km::bridge::{BridgeError, Client};
use crate::util::json::parse_lossy;

/// Follows a query named `wanted`.
const SELECT: &str = include_str!("block.sql");

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct BlockState {
    pub content: String,
    pub properties: Map<String, Value>,
    pub parent: Option<String>,
    /// Its neighbours. Order keys would not do, since the app hands those out anew.
    pub previous: Option<String>,
    pub next: Option<String>,
}

impl BlockState {
    /// The properties that have another value there, apart from those that are kept for it by us or the app.
    pub fn differing_keys<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = &'a String> {
        let keys = BTreeSet::from_iter(self.properties.keys().chain(other.properties.keys()));
        let is_bookkeeping =
            |key: &str| key.starts_with("attribution:") || key.starts_with("agent:") && key != "agent:reply";
        keys.into_iter().filter(move |key| {
            !is_bookkeeping(key) && self.properties.get(*key) != other.properties.get(*key)
        })
    }

    /// Whether somebody has edited or moved it. Collapsing it is no edit.
    pub(super) fn has_changed_since(&self, earlier: &Self) -> bool {
        (&self.content, &self.parent) != (&earlier.content, &earlier.parent)
            || self.differing_keys(earlier).any(|key| !key.starts_with("system:"))
    }

    pub(super) fn is_same_as(&self, other: &Self) -> bool {
        (&self.content, &self.parent, &self.previous) == (&other.content, &other.parent, &other.previous)
            && self.differing_keys(other).next().is_none()
    }
}

pub struct Block {
    pub id: String,
    pub is_deleted: bool,
    /// Comments count.
    pub has_children: bool,
    pub state: BlockState,
}

/// Deleted or not.
pub async fn any(client: &Client, id: &str) -> Result<Option<Block>, BridgeError> {
    Ok(select(client, "SELECT ?", &[id.into()]).await?.pop())
}

pub async fn live(client: &Client, id: &str) -> Result<Option<Block>, BridgeError> {
    Ok(any(client, id).await?.filter(|block| !block.is_deleted))
}

/// Whether the block that it is under is deleted.
pub async fn is_orphan(client: &Client, state: &BlockState) -> Result<bool, BridgeError> {
    let Some(parent) = &state.parent else { return Ok(false) };
    Ok(live(client, parent).await?.is_none())
}

/// What is under the block, in reading order.
pub async fn descendants(client: &Client, id: &str) -> Result<Vec<Block>, BridgeError> {
    const TREE: &str = "SELECT ? UNION SELECT b.id FROM wanted w JOIN blocks b ON b.parent_id = w.id \
        WHERE b.deleted = 0 AND b.is_field_form IS NOT 1";
    let blocks = select(client, TREE, &[id.into()]).await?.into_iter().filter(|block| block.id != id);
    let place = |block: &Block| (block.state.parent.clone(), block.state.previous.clone());
    let mut by_place: HashMap<_, _> = blocks.map(|block| (place(&block), block)).collect();
    let (mut ordered, mut places) = (Vec::new(), vec![(Some(id.to_owned()), None)]);
    while let Some(place) = places.pop() {
        if let Some(block) = by_place.remove(&place) {
            places.extend([(place.0, Some(block.id.clone())), (Some(block.id.clone()), None)]);
            ordered.push(block);
        }
    }
    Ok(ordered)
}

/// Those of the ids that were created no earlier than `since`, parents first.
pub async fn created_since(client: &Client, ids: &[&str], since: Wall) -> Result<Vec<Block>, BridgeError> {
    const NEW: &str = "SELECT id FROM blocks WHERE id IN (SELECT value FROM json_each(?)) \
        AND created_at >= ? AND deleted = 0";
    let mut blocks = select(client, NEW, &[json!(ids).to_string().into(), json!(since)]).await?;
    let parents =
        HashMap::<_, _>::from_iter(blocks.iter().map(|block| (block.id.clone(), block.state.parent.clone())));
    let depth = |id: &String| {
        successors(parents.get(id), |parent| parents.get(parent.as_ref()?)).take(ids.len()).count()
    };
    blocks.sort_by_cached_key(|block| depth(&block.id));
    Ok(blocks)
}

async fn select(client: &Client, wanted: &str, params: &[Value]) -> Result<Vec<Block>, BridgeError> {
    #[derive(Deserialize)]
    struct Row {
        id: String,
        deleted: i64,
        content: String,
        properties_json: String,
        parent_id: Option<String>,
        previous: Option<String>,
        next: Option<String>,
        has_children: i64,
    }
    let block = |Row { id, deleted, content, properties_json, parent_id, previous, next, has_children }| {
        let properties = parse_lossy(properties_json.as_bytes()).unwrap_or_default();
        let state = BlockState { content, properties, parent: parent_id, previous, next };
        Block { id, is_deleted: deleted != 0, has_children: has_children != 0, state }
    };
    let rows = client.sql(&format!("WITH RECURSIVE wanted(id) AS ({wanted}) {SELECT}"), params).await?;
    Ok(rows.into_iter().map(block).collect())
}
