//! Which blocks a text refers to. As in the app, code and backslashes hide nothing.

use std::collections::BTreeSet;

use rusqlite::{Connection, Result};
use serde::Serialize;

const UUID_LEN: usize = 36;

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Reference {
    pub id: String,
    pub alias: String,
}

/// A link to a page that does not exist refers to nothing.
pub fn resolve(db: &Connection, content: &str) -> Result<BTreeSet<Reference>> {
    let mut references: BTreeSet<_> =
        block_ids(content).map(|id| Reference { alias: id.clone(), id }).collect();
    let mut pages = db.prepare("SELECT block_id, alias FROM block_aliases WHERE alias = ?")?;
    for name in page_names(content) {
        for page in pages.query_map([name], |row| Ok(Reference { id: row.get(0)?, alias: row.get(1)? }))? {
            references.insert(page?);
        }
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
        (id.len() == UUID_LEN && uuid::Uuid::try_parse(id).is_ok()).then(|| id.to_ascii_lowercase())
    })
}
