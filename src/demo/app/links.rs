//! Which blocks a block refers to. As in the app, code and backslashes hide nothing.

use std::collections::BTreeSet;

use rusqlite::{Connection, Result, Row};
use serde::Serialize;
use serde_json::Value;

use super::blocks::{Properties, property};
use super::declared::{self, DECLARED, Kind};
use crate::km::links::is_uuid;

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Reference {
    pub id: String,
    pub alias: String,
    /// The property that holds the reference; empty for the text.
    #[serde(skip_serializing_if = "str::is_empty")]
    pub source_field: &'static str,
}

/// A link to a page that does not exist refers to nothing.
pub fn resolve(db: &Connection, content: &str, properties: &Properties) -> Result<BTreeSet<Reference>> {
    let by_id = |id: String, source_field| Reference { alias: id.clone(), id, source_field };
    let mut references: BTreeSet<_> = block_ids(content).map(|id| by_id(id, "")).collect();
    let mut pages = db.prepare("SELECT block_id, alias FROM block_aliases WHERE alias = ?")?;
    for name in page_names(content) {
        let by_name = |row: &Row| Ok(Reference { id: row.get(0)?, alias: row.get(1)?, source_field: "" });
        for page in pages.query_map([name], by_name)? {
            references.insert(page?);
        }
    }
    for (name, _) in DECLARED.into_iter().filter(|(_, kind)| *kind == Kind::Reference) {
        let value = property::<Value>(properties, name).unwrap_or_default();
        references.extend(declared::ids(&value).map(|id| by_id(id.to_owned(), name)));
    }
    Ok(references)
}

/// The innermost `[[name]]`s.
fn page_names(content: &str) -> impl Iterator<Item = &str> {
    content.split_inclusive("]]").filter_map(|part| Some(part.strip_suffix("]]")?.rsplit_once("[[")?.1))
}

/// Each `((uuid))`, in lower case.
fn block_ids(content: &str) -> impl Iterator<Item = String> {
    content.split_inclusive("))").filter_map(|part| {
        let id = part.strip_suffix("))")?.rsplit_once("((")?.1;
        is_uuid(id).then(|| id.to_ascii_lowercase())
    })
}
