//! Short notes of our own, beside the replies.

use serde_json::json;

use crate::km::bridge::{Author, BridgeError, Client};
use crate::km::links::is_uuid;
use crate::util::text::clean_line;

const PREVIEW_CHARS: usize = 60;

/// Writes one block of ours, or rewrites the one that has this key. Gives its id.
pub async fn write_note(
    client: &Client,
    parent: &str,
    key: &str,
    text: &str,
) -> Result<Option<String>, BridgeError> {
    let command = json!({
        "type": "reconcile-markdown-subtree", "parentId": parent, "key": key, "markdown": text, "shape": "block",
        "final": true, "properties": {"agent:reply": true},
    });
    Ok(client.write(command, Author::Reply).await?["rootIds"][0].as_str().map(str::to_owned))
}

/// With nothing that the app would make a link of.
pub fn preview(text: &str) -> String {
    clean_line(&text.replace(['[', ']', '(', ')', '#'], ""), PREVIEW_CHARS)
}

pub fn link(id: &str) -> String {
    if is_uuid(id) { format!("(({id}))") } else { preview(id) }
}
