//! The commands that later builds of the app have, for `EmbeddedGraph::extend`.
//!
//! No such build could be run, so this holds only what is known of one. A command whose answer we pass on unread
//! answers with its own name, and tests look at what was sent.

use serde_json::{Value, json};

/// A red square of 8 by 8 pixels.
pub const PNG: &str =
    "iVBORw0KGgoAAAANSUhEUgAAAAgAAAAICAIAAABLbSncAAAAEUlEQVR42mP4z8CAFTEMLQkAKP8/wc53yE8AAAAASUVORK5CYII=";

type Run<'a> = &'a dyn Fn(Value) -> Result<Value, String>;

const PASSED_ON: [&str; 9] = [
    "comments",
    "recent-changes",
    "block-history",
    "list-contributors",
    "append-markdown",
    "edit-block",
    "add-comment",
    "add-media",
    "create-contributor",
];

pub fn answer(command: &Value, run: Run) -> Option<Result<Value, String>> {
    Some(match command["type"].as_str()? {
        "create-page" => create_page(command, run),
        "read-media" => read_media(command, run),
        kind if kind.starts_with("view-") => Ok(format!("shown by\n{kind}").into()),
        kind if PASSED_ON.contains(&kind) => Ok(json!({ "answered": kind })),
        _ => return None,
    })
}

fn create_page(command: &Value, run: Run) -> Result<Value, String> {
    let (id, names) = match command.get("date") {
        Some(date) => {
            let day = run(json!({ "type": "daily-note", "date": date }))?;
            (day["blockId"].clone(), json!([day["title"], day["iso"]]))
        }
        None => (Value::Null, json!([command["name"]])),
    };
    let properties = json!({ "alias": names, "types": ["page"] });
    run(
        json!({ "type": "create-block", "content": names[0], "properties": properties, "data": { "id": id } }),
    )?;
    Ok(json!({ "answered": "create-page" }))
}

/// Every attachment has the bytes of [`PNG`].
fn read_media(command: &Value, run: Run) -> Result<Value, String> {
    let block = run(json!({ "type": "get-block", "id": command["ref"] }))?;
    let mime = block["properties"]["media:mime"].as_str().ok_or("that block is no attachment")?;
    Ok(json!({
        "id": block["id"], "hash": "sha256:00", "mime": mime, "size": PNG.len() / 4 * 3,
        "filename": block["content"], "imageMime": mime.starts_with("image/").then_some(mime), "base64": PNG,
    }))
}
