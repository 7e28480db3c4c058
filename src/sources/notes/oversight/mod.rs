//! What lets the owner watch over runs from the notes: undo, typed commands, approvals, and who may ask.

pub(super) mod authors;
pub(super) mod changes;
pub(super) mod commands;
pub mod diff;
mod questions;
pub(super) mod undo;
pub mod wire;

use super::note::preview;

/// How to give a command. Not as a link, which in code would have to be broken, and so could not be copied.
fn how_to_type(page: &str, commands: &str) -> String {
    format!("mention {} under this note, followed by {commands}", preview(page))
}
