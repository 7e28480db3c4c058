//! What to write to one block. Any write moves its edit time, which alone makes a mention with no status a
//! request, and a block with an open status is a request at any age.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::core::Wall;
use crate::sources::Properties;

/// The keys that stay true of a block through later requests.
const LASTING_KEYS: [&str; 2] = ["session", "reply"];
const OUTCOME_KEYS: [&str; 6] = ["status", "watcher", "updated-at", "attempts", "error", "activity"];
const ORDER_KEYS: [&str; 2] = ["asked-at", "cancel"];

const UNFINISHED: &str = "claude-tasks did not finish this; ask again to run it";

/// Of the backlinks watchers, by name.
pub struct Baselines(pub BTreeMap<String, Wall>);

impl Baselines {
    /// If the watcher is unknown, the block must be new to every watcher.
    fn is_new(&self, block: &Block, watcher: Option<&str>) -> bool {
        let since = watcher.and_then(|name| self.0.get(name)).or_else(|| self.0.values().max());
        since.is_some_and(|since| block.edited_at >= *since)
    }
}

#[derive(Deserialize)]
pub struct Block {
    pub id: String,
    edited_at: Wall,
    links: u32,
    properties: Properties,
}

pub enum Patch {
    Nothing,
    /// A write could make the block a request.
    Withheld,
    Copy(Map<String, Value>),
    /// The request was left open, and is not to run.
    Close(Map<String, Value>),
}

pub fn of(block: &Block, baselines: &Baselines) -> Patch {
    let old = &block.properties;
    let is_taken_over = old.is_taken_over();
    // Ask Agent removes the outcome, and a repeat must not bring the old outcome back.
    let outcome = OUTCOME_KEYS.iter().filter(|_| !is_taken_over || old.status().is_final());
    let keys = LASTING_KEYS.iter().chain(outcome).chain(ORDER_KEYS.iter().filter(|_| !is_taken_over));
    let mut patch: Map<String, Value> = keys
        .filter_map(|key| Some((format!("agent:{key}"), typed(key, old.0.get(&format!("claude:{key}"))?)?)))
        .collect();
    if ["claude:status", "claude:session", "claude:reply"].iter().any(|key| old.0.contains_key(*key)) {
        patch.insert("agent:executor".into(), "claude".into());
    }
    patch.retain(|key, _| !old.0.contains_key(key));
    if patch.is_empty() {
        return Patch::Nothing;
    }

    let new = Properties(old.0.clone().into_iter().chain(patch.clone()).collect());
    if new.is_reply() || new.status().is_final() || old.status().is_open() {
        return Patch::Copy(patch);
    }
    if new.status().is_open() {
        let is_stopped = new.time("agent:cancel").is_some();
        if !is_stopped && baselines.is_new(block, Some(new.text("agent:watcher"))) {
            return Patch::Copy(patch);
        }
        let error = if is_stopped { "cancelled" } else { UNFINISHED };
        let closed = [("status", "error"), ("error", error), ("activity", ""), ("cancel", "")];
        patch.extend(closed.map(|(key, value)| (format!("agent:{key}"), value.into())));
        return Patch::Close(patch);
    }
    if block.links > 0 && !baselines.is_new(block, None) {
        return Patch::Withheld;
    }
    // A Stop with no run was meant for an earlier run.
    if let Some(cancel) = patch.get_mut("agent:cancel") {
        *cancel = "".into();
    }
    Patch::Copy(patch)
}

/// The value in the type that the app declares for the key. Where properties are blocks, no other type is taken.
fn typed(key: &str, value: &Value) -> Option<Value> {
    match key {
        "cancel" => Some(value.clone()),
        "reply" => Some((*value == true || *value == 1).into()),
        "updated-at" | "asked-at" | "attempts" => value.is_number().then(|| value.clone()),
        _ => value.is_string().then(|| value.clone()),
    }
}
