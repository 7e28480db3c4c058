//! Telling the owner what has changed in the memory during a run, since a note there steers every later run.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::json;
use xxhash_rust::xxh3::xxh3_64;

use crate::km::bridge::{BridgeError, Client};
use crate::sources::notes::Properties;
use crate::sources::notes::note::{link, preview};

const SQL: &str = include_str!("reread.sql");
/// Both queries read one more than this.
pub const MAX_BLOCKS: usize = 1000;
const MAX_LISTED: usize = 20;

#[derive(Serialize, Deserialize)]
pub struct Snapshot {
    /// The memory's block, and those that its notes share.
    roots: Vec<String>,
    /// A hash and a preview of each text, by id. `None` if there are too many.
    blocks: Option<BTreeMap<String, (u64, String)>>,
}

impl Snapshot {
    /// Replies are passed over: a request may be on a shared page.
    pub(super) fn new<'a>(
        roots: Vec<String>,
        blocks: impl ExactSizeIterator<Item = (&'a str, &'a Properties, &'a str)>,
    ) -> Self {
        let fits = blocks.len() <= MAX_BLOCKS;
        let notes = blocks.filter(|(_, properties, _)| !properties.is_reply());
        let notes = notes.map(|(id, _, text)| (id.to_owned(), (xxh3_64(text.as_bytes()), preview(text))));
        Self { roots, blocks: fits.then(|| notes.collect()) }
    }

    /// A paragraph for the reply, unless all is as it was.
    pub async fn changes(&self, client: &Client) -> Result<Option<String>, BridgeError> {
        #[derive(Deserialize)]
        struct Row {
            id: String,
            properties: Properties,
            content: String,
        }
        let rows: Vec<Row> = match self.blocks {
            Some(_) => {
                client.sql(SQL, &[json!(client.workspace()), json!(self.roots).to_string().into()]).await?
            }
            None => Vec::new(),
        };
        Ok(self.report(&Self::new(
            Vec::new(),
            rows.iter().map(|row| (&*row.id, &row.properties, &*row.content)),
        )))
    }

    fn report(&self, after: &Self) -> Option<String> {
        let (Some(before), Some(after)) = (&self.blocks, &after.blocks) else {
            return Some(format!(
                "Memory has over {MAX_BLOCKS} blocks, too many to tell what this run changed."
            ));
        };
        let saved = after.keys().filter(|id| !before.contains_key(*id));
        let edited = after.iter().filter(|(id, new)| before.get(*id).is_some_and(|old| old != *new));
        let removed = before.iter().filter(|(id, _)| !after.contains_key(*id));
        let lists = [
            list("Saved", saved.map(|id| link(id)).collect()),
            list("Edited", edited.map(|(id, _)| link(id)).collect()),
            list(
                "Removed",
                removed.map(|(id, (_, text))| format!("“{text}” (id {})", preview(id))).collect(),
            ),
        ];
        Some(lists.concat())
            .filter(|lists| !lists.is_empty())
            .map(|lists| format!("Memory changed during this run.{lists}"))
    }
}

fn list(label: &str, items: Vec<String>) -> String {
    match items.split_at(items.len().min(MAX_LISTED)) {
        ([], _) => String::new(),
        (listed, []) => format!(" {label}: {}.", listed.join(", ")),
        (listed, more) => format!(" {label}: {} and {} more.", listed.join(", "), more.len()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn snapshot(notes: impl IntoIterator<Item = (u128, &'static str)>) -> Snapshot {
        let notes =
            Vec::from_iter(notes.into_iter().map(|(id, text)| (uuid::Uuid::from_u128(id).to_string(), text)));
        let none = Properties::default();
        Snapshot::new(Vec::new(), notes.iter().map(|(id, text)| (id.as_str(), &none, *text)))
    }

    #[test]
    fn a_removed_note_is_quoted_without_its_links() {
        let report = snapshot([(1, "ask [[claude]]\n#daily"), (2, "same")]).report(&snapshot([(2, "same")]));
        let id = uuid::Uuid::from_u128(1);
        assert_eq!(
            report.unwrap(),
            format!("Memory changed during this run. Removed: “ask claude daily” (id {id}).")
        );
    }

    #[test]
    fn long_lists_and_large_memories_are_summed_up() {
        let notes = |count| snapshot((0..count).map(|id| (id, "note")));
        assert_eq!(notes(1000).report(&notes(1000)), None);
        assert!(notes(0).report(&notes(25)).unwrap().ends_with(")) and 5 more."));
        assert!(notes(1000).report(&notes(1001)).unwrap().contains("over 1000 blocks"));
    }
}
