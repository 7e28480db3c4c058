//! The reads that a later app lays out for a model, and what stands in for them on an older one.

use std::num::NonZeroU32;

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::{ToolError, if_supported, names, read_later};
use crate::km::bridge::{BridgeError, Client, parse_value};
use crate::km::mcp::call::{Detail, Read, arguments, command};
use crate::km::outline;

/// The arguments for which an older app has nothing.
pub const LATER_ARGUMENTS: [&str; 6] =
    ["maxChars", "contentOffset", "types", "under", "includeExtensions", "format"];

// The later app's defaults.
const DEPTH: u32 = 3;
const BLOCKS: u32 = 100;
const BACKLINKS: u32 = 20;
const GROUPS: u32 = 10;
const MEMBERS: u32 = 3;
const RESULTS: u32 = 10;

pub async fn show(client: &Client, view: &str, call: &Read) -> Result<Value, ToolError> {
    let given = arguments(call);
    // A call with only these is answered in one shape by every build, and whole: programs rely on it.
    let plain: &[&str] = match call {
        Read::Search { .. } => &["query", "limit"],
        _ => &["id", "rootId", "includeProperties"],
    };
    let is_plain = given.keys().all(|name| plain.contains(&name.as_str()));
    let name = ["ref", "id", "rootId"].iter().find_map(|key| given.get(*key)?.as_str());
    if !is_plain {
        let mut command = command(view, call);
        if let (Some(fields), Some(name)) = (command.as_object_mut(), name) {
            fields.retain(|key, _| !plain.contains(&key.as_str()));
            fields.insert("ref".into(), names::unwrapped(name).into());
            if let Read::Subtree { include_properties: Some(all), properties: None, .. } = call {
                fields.insert("properties".into(), json!(if *all { Detail::Full } else { Detail::None }));
            }
        }
        if let Some(shown) = if_supported(read_later(client, command).await)? {
            return Ok(shown);
        }
    }
    if let Some(argument) = LATER_ARGUMENTS.into_iter().find(|name| given.contains_key(*name)) {
        return Err(ToolError::LaterArgument(argument));
    }
    let workspace = given.get("workspaceId").and_then(Value::as_str);
    let client = &workspace.map_or_else(|| client.clone(), |id| client.in_workspace(id));
    let id = match name {
        Some(name) if is_plain => names::id(client, name, names::Among::Live).await?,
        Some(name) => names::existing(client, name).await?,
        None => String::new(),
    };
    let by_id = |kind: &str| {
        let mut command = json!({"type": kind, "id": id});
        for key in ["filter", "grouping"].into_iter().filter(|key| given.contains_key(*key)) {
            command[key] = given[key].clone();
        }
        client.read(command)
    };
    Ok(match call {
        Read::GetBlock { .. } => by_id("get-block").await?,
        Read::Subtree { include_properties, properties, depth, limit, offset, .. } => {
            let has_properties =
                properties.as_ref().map_or(*include_properties != Some(false), |p| *p != Detail::None);
            let part = (!is_plain).then(|| (depth.unwrap_or(DEPTH), Window::new(*offset, *limit, BLOCKS)));
            subtree(client, id, has_properties, part).await?.into()
        }
        Read::Backlinks { limit, offset, .. } => {
            let mut found = by_id("backlinks").await?;
            if is_plain {
                return Ok(found.get_mut("backlinks").map(Value::take).unwrap_or(found));
            }
            Window::new(*offset, *limit, BACKLINKS).cut(&mut found, "backlinks");
            found
        }
        Read::GroupedBacklinks { limit, offset, members_per_group, member_offset, .. } => {
            let mut found = by_id("grouped-backlinks").await?;
            Window::new(*offset, *limit, GROUPS).cut(&mut found, "groups");
            for group in found.get_mut("groups").and_then(Value::as_array_mut).into_iter().flatten() {
                Window::new(*member_offset, *members_per_group, MEMBERS).cut(group, "members");
            }
            found
        }
        Read::Search { .. } if is_plain => client.read(command("search", call)).await?,
        Read::Search { query, limit, offset, .. } => {
            let window = Window::new(*offset, limit.and_then(NonZeroU32::new), RESULTS);
            // One more shows whether there is a next offset.
            let limit = window.end().saturating_add(1);
            let mut found = client.read(json!({"type": "search", "query": query, "limit": limit})).await?;
            window.cut(&mut found, "results");
            // It counts only what was asked for.
            found.as_object_mut().map(|fields| fields.shift_remove("total"));
            found
        }
        _ => return Err(BridgeError::Unsupported { command: view.into() }.into()),
    })
}

#[derive(Clone, Copy)]
struct Window {
    offset: usize,
    limit: usize,
}

impl Window {
    fn new(offset: Option<u32>, limit: Option<NonZeroU32>, default: u32) -> Self {
        Self { offset: offset.unwrap_or(0) as usize, limit: limit.map_or(default, NonZeroU32::get) as usize }
    }

    fn end(self) -> usize {
        self.offset.saturating_add(self.limit)
    }

    /// Keeps the items in the window, and gives the offset of those after it.
    fn keep<T>(self, items: &mut Vec<T>) -> Option<usize> {
        let next = (items.len() > self.end()).then_some(self.end());
        items.truncate(self.end());
        items.drain(..self.offset.min(items.len()));
        next
    }

    fn cut(self, answer: &mut Value, list: &str) {
        if let Some(next) =
            answer.get_mut(list).and_then(Value::as_array_mut).and_then(|items| self.keep(items))
        {
            answer["nextOffset"] = next.into();
        }
    }
}

/// `part` is the deepest level to show, and which of the blocks down to there.
async fn subtree(
    client: &Client,
    root_id: String,
    has_properties: bool,
    part: Option<(u32, Window)>,
) -> Result<String, ToolError> {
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
    let mut blocks: Vec<Block> =
        serde_json::from_str(&client.read_json(command).await?).map_err(malformed)?;
    if blocks.is_empty() {
        return Err(ToolError::NoSuchBlock(root_id));
    }
    let mut notes = Vec::new();
    if let Some((depth, window)) = part {
        let deeper = blocks.extract_if(.., |block| block.depth > depth as usize).count();
        notes.extend((deeper > 0).then(|| format!("[Blocks left out below depth {depth}: {deeper}.]")));
        notes.extend(window.keep(&mut blocks).map(|next| format!("[More follows at offset {next}.]")));
    }
    let line = |Block { id, depth, content, properties }| {
        let shown = properties.filter(|_| has_properties);
        let properties: Option<Map<String, Value>> = shown.map(|text| parse_value(text.get())).transpose()?;
        Ok(outline::render([outline::Line {
            id: &id,
            depth,
            content: &content,
            properties: properties.as_ref(),
        }]))
    };
    let lines = blocks.into_iter().map(line).chain(notes.into_iter().map(Ok));
    Ok(lines.collect::<Result<Vec<String>, BridgeError>>()?.join("\n"))
}
