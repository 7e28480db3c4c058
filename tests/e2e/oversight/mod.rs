//! Seeing and undoing a run's edits, commands in the notes, approvals, and who may ask.

mod approvals;
mod authors;
mod changes;
mod commands;

use serde_json::{Value, json};

use crate::harness::{Notes, World, wait_for};

/// Types the command, and gives its error, which is empty if it is done.
#[track_caller]
fn command(world: &World, under: &str, text: &str) -> String {
    outcome(&world.notes, &world.notes.add(under, &format!("[[claude]] {text}")))
}

#[track_caller]
fn outcome(notes: &Notes, id: &str) -> String {
    let is_final = |properties: &Value| matches!(properties["agent:status"].as_str(), Some("done" | "error"));
    let properties = wait_for("a final status", || Some(notes.properties(id)).filter(is_final));
    assert_eq!(properties["agent:status"] == "done", properties["agent:error"] == "");
    properties["agent:error"].as_str().unwrap().to_owned()
}

/// A block that arrives from another person's device.
fn add_as(notes: &Notes, user: &str, under: &str, text: &str) -> String {
    let id = notes.add(under, "");
    notes.sync("UPDATE blocks SET created_by = ?1, updated_by = ?1 WHERE id = ?2", json!([user, id]));
    notes.retype(&id, text);
    id
}

fn edit_as(notes: &Notes, user: &str, id: &str, text: &str) {
    let sql = "UPDATE blocks SET content = ?, updated_by = ?, updated_at = updated_at + 1 WHERE id = ?";
    notes.sync(sql, json!([text, user, id]));
}

fn texts(notes: &Notes, root: &str) -> Vec<String> {
    notes.subtree(root).iter().map(|block| block["content"].as_str().unwrap().to_owned()).collect()
}
