//! Mail between two people's agents: the messages, the files that carry them, and the private copy that is kept.
//! `migrations/mail.md` describes the files.

mod exchange;
mod folder;
mod message;
mod mirror;

pub use exchange::{Exchange, Receipts};
pub use folder::{Folder, Version, Watch};
pub use message::{Flaw, Intent, MAX_MESSAGE_BYTES, MAX_SUBJECT_CHARS, Message, PauseNotice, Role};
pub use mirror::{Item, Mirror, Shelf};

use crate::core::RunId;

/// Ids reach paths, prompts and commands that the owner may paste.
pub fn is_id(text: &str) -> bool {
    (1..=64).contains(&text.len())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
}

/// The parser alone would drop the bits of one that is too large.
pub fn as_ulid(id: &str) -> Option<RunId> {
    id.parse().ok().filter(|ulid: &RunId| ulid.to_string().eq_ignore_ascii_case(id))
}

pub fn new_ulid() -> RunId {
    RunId::new(crate::core::wall_clock(), uuid::Uuid::new_v4().as_u128())
}
