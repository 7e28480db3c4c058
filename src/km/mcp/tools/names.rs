//! From what a model calls a block to the block's full id.
//!
//! Names are resolved here, by commands that every build has, and never by the write itself. So the guard has checked
//! the very block that is written to.

use serde::Deserialize;
use serde_json::{Value, json};

use super::ToolError;
use super::pages::{self, Place};
use crate::km::bridge::{BridgeError, Client};
use crate::km::links::{is_uuid, trim};
use crate::util::short_id::ambiguous;

/// Without a `^`, a shorter text is too likely to be a page's name, such as `2026`.
const MIN_BARE_PREFIX_CHARS: usize = 6;

const BY_PREFIX: &str = "SELECT id FROM blocks WHERE (id = ?1 OR id >= ?2 AND id < ?2 || '~') \
    AND deleted = ?3 AND (?4 IS NULL OR workspace_id = ?4) ORDER BY id LIMIT 2";

#[derive(Clone, Copy, PartialEq)]
pub enum Among {
    Live,
    Deleted,
}

/// The text inside `((…))` or `!((…))`, or else all of it.
pub fn unwrapped(text: &str) -> &str {
    let text = trim(text);
    let inner = text.strip_prefix('!').unwrap_or(text).strip_prefix("((");
    inner.and_then(|inner| inner.strip_suffix("))")).map_or(text, trim)
}

/// An id, `^prefix` or `((id))`.
pub async fn id(client: &Client, text: &str, among: Among) -> Result<String, ToolError> {
    let text = unwrapped(text);
    match text.strip_prefix('^') {
        Some(prefix) => {
            let found = by_prefix(client, prefix, 1, among).await?;
            found.ok_or_else(|| ToolError::NoSuchBlock(text.into()))
        }
        None if is_uuid(text) => Ok(text.to_ascii_lowercase()),
        None => Ok(text.into()),
    }
}

/// An id as above, `[[name]]`, or bare text: the start of an id, else a page's name, else a date.
pub async fn place(client: &Client, given: &str) -> Result<Place, ToolError> {
    let text = unwrapped(given);
    if text.starts_with('^') || is_uuid(text) {
        return id(client, text, Among::Live).await.map(Place::Block);
    }
    if let Some(name) = text.strip_prefix("[[").and_then(|rest| rest.strip_suffix("]]")) {
        return pages::by_name(client, name).await;
    }
    if let Some(id) = by_prefix(client, text, MIN_BARE_PREFIX_CHARS, Among::Live).await? {
        return Ok(Place::Block(id));
    }
    if let found @ Place::Block(_) = pages::by_name(client, text).await? {
        return Ok(found);
    }
    pages::by_date(client, text).await.map_err(|error| match error {
        BridgeError::Refused { .. } => ToolError::NoSuchName(text.into()),
        error => error.into(),
    })
}

/// As [`place`], for a block that must be there already.
pub async fn existing(client: &Client, text: &str) -> Result<String, ToolError> {
    match place(client, text).await? {
        Place::Block(id) => Ok(id),
        Place::Missing(page) => Err(ToolError::NoSuchPage(page.title)),
    }
}

pub async fn live_block(client: &Client, id: &str) -> Result<Value, ToolError> {
    let block = client.read(json!({"type": "get-block", "id": id})).await?;
    if block.is_object() { Ok(block) } else { Err(ToolError::NoSuchBlock(id.into())) }
}

async fn by_prefix(
    client: &Client,
    text: &str,
    min_chars: usize,
    among: Among,
) -> Result<Option<String>, ToolError> {
    #[derive(Deserialize)]
    struct Row {
        id: String,
    }
    let prefix = (text.len() >= min_chars).then(|| text.to_ascii_lowercase());
    let params =
        [json!(text), json!(prefix), json!(u8::from(among == Among::Deleted)), json!(client.workspace())];
    match client.sql::<Row>(BY_PREFIX, &params).await?.as_slice() {
        [first, second] if first.id != text => {
            Err(ToolError::BadCall(ambiguous(text, &first.id, &second.id)))
        }
        rows => Ok(rows.first().map(|row| row.id.clone())),
    }
}
