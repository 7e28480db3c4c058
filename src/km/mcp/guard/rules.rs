//! Which writes the guard refuses. No I/O.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value};
use unicode_normalization::UnicodeNormalization;

use super::{Change, Refusal};
use crate::core::{APPROVAL_NOTE_KEY, KILL_SWITCH_PAGE, PAUSE_NOTE_KEY, SCHEDULE_KEY};
use crate::km::links::{self, trim};

type Properties = Map<String, Value>;

const ALIAS: &str = "alias";
const REPLY: &str = "agent:reply";
const STATUS: &str = "agent:status";
const ERROR: &str = "agent:error";

#[derive(Debug, Default)]
pub struct Block {
    pub id: String,
    pub content: String,
    pub properties: Properties,
    /// The app's own list of what the block links to. The list lags behind the text.
    pub references: Value,
}

/// Every way to name a blocked page.
pub struct Blocked {
    /// Holds the names of pages that do not exist yet too, since a link creates its page.
    aliases: BTreeSet<String>,
    /// From a lower-case id to a name for messages.
    pages: BTreeMap<String, String>,
}

pub fn check_task_state(change: Change, closes_tasks: bool) -> Result<(), Refusal> {
    let is_allowed = |key: &str, value: &Value| match key {
        REPLY => *value == true,
        STATUS => closes_tasks && (value == "done" || value == "error"),
        ERROR => closes_tasks && value.is_string(),
        _ => !is_task_state(key),
    };
    match written(change).1.into_iter().flatten().find(|(key, value)| !is_allowed(key, value)) {
        Some((key, _)) => Err(Refusal::TaskState(key.clone())),
        None => Ok(()),
    }
}

/// Where properties are blocks, a write to a field row or a value row changes its owner's property, around the
/// rules for properties. `touched` are the names of those that the change would reach so.
pub fn check_property_rows(change: Change, touched: &[Option<String>]) -> Result<(), Refusal> {
    let is_guarded =
        |name: &Option<String>| name.as_ref().is_none_or(|name| is_task_state(name) || name == ALIAS);
    let makes_field_row = match change {
        // Any line can become a block, less the marks of a list, a quote or a to-do.
        Change::Append { markdown, .. } => (markdown.split(['\n', '\r']))
            .any(|line| is_field_row(line.trim_start_matches(|c: char| c != ':' && is_list_mark(c)))),
        Change::Quote(text) => is_field_row(text),
        _ => written(change).0.is_some_and(is_field_row),
    };
    if makes_field_row || touched.iter().any(is_guarded) { Err(Refusal::PropertyRow) } else { Ok(()) }
}

/// The app takes a block whose whole text is `::` and a link for a field row.
fn is_field_row(text: &str) -> bool {
    trim(text)
        .strip_prefix("::")
        .is_some_and(|link| link.starts_with(['(', '[']) && link.ends_with([')', ']']))
}

fn is_list_mark(c: char) -> bool {
    !c.is_alphabetic() || c.eq_ignore_ascii_case(&'x')
}

fn is_task_state(key: &str) -> bool {
    trim(key).to_ascii_lowercase().starts_with("agent:")
}

/// Credit is no request, and the watched page may be the contributor that every run is credited to.
fn is_credit(key: &str) -> bool {
    key.starts_with("attribution:")
}

impl Blocked {
    pub fn new(names: &[String], ids_and_aliases: impl IntoIterator<Item = (String, String)>) -> Self {
        let mut blocked = Self { aliases: names.iter().cloned().collect(), pages: BTreeMap::new() };
        for (id, alias) in ids_and_aliases {
            if names.contains(&alias) {
                blocked.pages.insert(id.to_ascii_lowercase(), alias.clone());
            }
            blocked.aliases.insert(alias);
        }
        blocked
    }

    /// `touched` are the blocks that the change would alter.
    pub fn check(&self, change: Change, touched: &[Block]) -> Result<(), Refusal> {
        let (content, properties) = written(change);
        refuse(content.and_then(|text| self.link_in_text(text)), Refusal::Link)?;
        if let Some(properties) = properties {
            refuse(self.link_in_properties(properties), Refusal::Link)?;
            refuse(self.alias_in(properties), Refusal::Alias)?;
        }
        match change {
            Change::Name(name) => refuse(self.named(name), Refusal::Alias)?,
            // A link creates its page, and the kill switch needs no more than that.
            Change::Quote(text) if links::anywhere(text, KILL_SWITCH_PAGE) => {
                return Err(Refusal::Link(KILL_SWITCH_PAGE.into()));
            }
            _ => {}
        }
        touched.iter().try_for_each(|block| self.check_block(change, block))
    }

    fn check_block(&self, change: Change, block: &Block) -> Result<(), Refusal> {
        // A deleted page is known only by its properties.
        let page =
            self.pages.get(&block.id.to_ascii_lowercase()).or_else(|| self.alias_in(&block.properties));
        refuse(page, Refusal::Page)?;
        let key = block.properties.get("agent:subtreeKey").and_then(Value::as_str);
        let with_key = |prefix| key.is_some_and(|key| key.starts_with(prefix)).then_some(&block.id);
        refuse(with_key(PAUSE_NOTE_KEY), Refusal::PauseNote)?;
        refuse(with_key(APPROVAL_NOTE_KEY), Refusal::ApprovalNote)?;
        let misleads = match change {
            Change::Update { content, .. } => content.is_some(),
            Change::Move { id, .. } | Change::Restore { id } => id == block.id,
            _ => false,
        };
        refuse(with_key(SCHEDULE_KEY).filter(|_| misleads), Refusal::Scheduled)?;
        // Any edit makes an old mention look new, unless it has a status.
        let has_status =
            block.properties.get(STATUS).and_then(Value::as_str).is_some_and(|it| !it.is_empty());
        let disturbs_request = match change {
            Change::Delete { .. } => false,
            Change::Reorder { .. } => !has_status,
            Change::Update { content, properties, .. } => {
                // A page's text is its title, so new text can rename the page.
                let title = content.filter(|_| block.properties.contains_key(ALIAS));
                refuse(title.and_then(|title| self.named(title)), Refusal::Alias)?;
                // A reply is no request.
                !has_status || properties.is_some_and(|properties| properties.contains_key(REPLY))
            }
            _ => true,
        };
        let page = disturbs_request.then(|| self.link_in_block(block)).flatten();
        refuse(page, |page| Refusal::Mention { id: block.id.clone(), page })
    }

    /// Links inside code count: the app indexes them, and a query watcher would see them.
    fn link_in_text(&self, text: &str) -> Option<&String> {
        let by_id = || self.pages.iter().find(|(id, _)| links::anywhere(text, id)).map(|(_, name)| name);
        let composed = composed(text);
        let is_linked = |alias: &&String| {
            links::anywhere(text, alias) || links::anywhere(&composed, &self::composed(alias))
        };
        self.aliases.iter().find(is_linked).or_else(by_id)
    }

    /// The value of a reference property is a bare id.
    fn link_in_properties(&self, properties: &Properties) -> Option<&String> {
        let link = |text: &str| self.link_in_text(text).or_else(|| self.id_in(text));
        let mut checked = properties.iter().filter(|(key, _)| !is_credit(key));
        checked.find_map(|(key, value)| link(key).or_else(|| find_in_strings(value, &link)))
    }

    pub fn link_in(&self, content: &str, properties: &Properties) -> Option<&String> {
        self.link_in_text(content).or_else(|| self.link_in_properties(properties))
    }

    fn link_in_block(&self, block: &Block) -> Option<&String> {
        let mut references = (block.references.as_array().into_iter().flatten())
            .filter(|reference| !reference["sourceField"].as_str().is_some_and(is_credit));
        self.link_in(&block.content, &block.properties)
            .or_else(|| references.find_map(|reference| find_in_strings(reference, &|text| self.id_in(text))))
    }

    fn id_in(&self, text: &str) -> Option<&String> {
        let text = text.to_ascii_lowercase();
        self.pages.iter().find(|(id, _)| text.contains(*id)).map(|(_, name)| name)
    }

    fn alias_in(&self, properties: &Properties) -> Option<&String> {
        find_in_strings(properties.get(ALIAS)?, &|alias| self.named(alias))
    }

    fn named(&self, name: &str) -> Option<&String> {
        let name = composed(trim(name));
        self.aliases.iter().find(|alias| composed(trim(alias)) == name)
    }
}

/// An accent can be part of its letter or follow it, and a later app may take both for one name.
fn composed(text: &str) -> String {
    text.nfc().collect()
}

fn written(change: Change<'_>) -> (Option<&str>, Option<&Properties>) {
    match change {
        Change::Create { content, properties, .. } => (Some(content), properties),
        Change::Update { content, properties, .. } => (content, properties),
        Change::Append { markdown: text, .. } | Change::Name(text) => (Some(text), None),
        Change::Move { .. }
        | Change::Delete { .. }
        | Change::Restore { .. }
        | Change::Reorder { .. }
        | Change::Quote(_) => (None, None),
    }
}

fn refuse(page: Option<&String>, refusal: impl FnOnce(String) -> Refusal) -> Result<(), Refusal> {
    page.map_or(Ok(()), |page| Err(refusal(page.clone())))
}

/// Tries every string in the value, keys too. The JSON parser has bounded the depth.
fn find_in_strings<T>(value: &Value, find: &impl Fn(&str) -> Option<T>) -> Option<T> {
    match value {
        Value::String(text) => find(text),
        Value::Array(items) => items.iter().find_map(|item| find_in_strings(item, find)),
        Value::Object(fields) => {
            fields.iter().find_map(|(key, value)| find(key).or_else(|| find_in_strings(value, find)))
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => None,
    }
}
