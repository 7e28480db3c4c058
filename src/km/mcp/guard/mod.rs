//! The write guard: a run must not start another run, or rewrite what the daemon has recorded.
//!
//! The guard fails closed: a write that cannot be checked is refused.

mod lookup;
mod rules;
#[cfg(test)]
mod tests;

use std::ffi::OsStr;

use serde_json::{Map, Value};

use super::BLOCKED_PAGES_VARIABLE;
use crate::core::KILL_SWITCH_PAGE;
use crate::km::bridge::{BridgeError, Client};

/// A write, or a part of one, as far as the guard cares. Ids are full ones.
#[derive(Clone, Copy, Debug)]
pub enum Change<'a> {
    /// It has no `parent` if that is new too, or is the app's to choose.
    Create {
        parent: Option<&'a str>,
        content: &'a str,
        properties: Option<&'a Map<String, Value>>,
    },
    Update {
        id: &'a str,
        content: Option<&'a str>,
        properties: Option<&'a Map<String, Value>>,
    },
    Move {
        id: &'a str,
        parent: Option<&'a str>,
    },
    Delete {
        id: &'a str,
    },
    Restore {
        id: &'a str,
    },
    /// Text that the app splits into blocks.
    Append {
        parent: Option<&'a str>,
        markdown: &'a str,
    },
    /// A new page's name, which is its text too.
    Name(&'a str),
    /// A block is put beside this one. Siblings that share an order key with it get new keys, and a new edit time.
    Reorder {
        sibling: &'a str,
    },
    /// A passage that is copied to the root of a comment thread, where a link is no request.
    Quote(&'a str),
}

impl<'a> Change<'a> {
    /// New text that the app finds a place for.
    pub fn text(content: &'a str) -> Self {
        Self::Create { parent: None, content, properties: None }
    }

    /// The existing block that is changed.
    fn block(self) -> Option<&'a str> {
        match self {
            Self::Update { id, .. } | Self::Move { id, .. } | Self::Delete { id } | Self::Restore { id } => {
                Some(id)
            }
            _ => None,
        }
    }

    /// The existing block that gains a child.
    fn parent(self) -> Option<&'a str> {
        match self {
            Self::Create { parent, .. } | Self::Move { parent, .. } | Self::Append { parent, .. } => parent,
            _ => None,
        }
    }
}

/// Worded for the model, which should be able to carry on another way.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error(
        "{BLOCKED_PAGES_VARIABLE} is neither a JSON array of page names nor a list with commas; \
         writes are off until the user corrects it"
    )]
    BadVariable,
    #[error("the write could not be checked: {0}")]
    Unchecked(#[from] BridgeError),
    #[error("there is no block {0}")]
    NoSuchBlock(String),
    #[error("a link to the page {0:?} could start another agent; name the page in plain words")]
    Link(String),
    #[error("the page name {0:?} controls agents; choose another")]
    Alias(String),
    #[error("the page {0:?} controls agents; only the user may change, move, delete or restore it")]
    Page(String),
    #[error(
        "block {id} links to the page {page:?}, so this could start or drop a request; leave it to the user"
    )]
    Mention { id: String, page: String },
    #[error("block {0} is the note that keeps a thread paused; only the user may change or remove it")]
    PauseNote(String),
    #[error(
        "block {0} shows what is scheduled, so a run may only delete it; call `schedule` for another time or prompt"
    )]
    Scheduled(String),
    #[error("block {0} shows the user what is to be approved; only the user may change or remove it")]
    ApprovalNote(String),
    #[error("the dispatcher keeps the property {0:?}, and a run may not give it this value")]
    TaskState(String),
    #[error(
        "this would change a property through its field row or value row; set `properties` on its owner instead"
    )]
    PropertyRow,
}

pub struct Guard {
    /// `None` if the list could not be read.
    names: Option<Vec<String>>,
    closes_tasks: bool,
}

impl Guard {
    /// `list` is the value of [`BLOCKED_PAGES_VARIABLE`]. An ambient session `closes_tasks` itself.
    pub fn new(list: &OsStr, closes_tasks: bool) -> Self {
        Self { names: list.to_str().and_then(parse_names), closes_tasks }
    }

    pub fn names(&self) -> Result<&[String], Refusal> {
        self.names.as_deref().ok_or(Refusal::BadVariable)
    }

    /// Looks the pages up anew each time, since the user can add an alias during a run.
    pub async fn check(&self, client: &Client, changes: &[Change<'_>]) -> Result<(), Refusal> {
        let names = self.names()?;
        changes.iter().try_for_each(|&change| rules::check_task_state(change, self.closes_tasks))?;
        let names = &[names, &[KILL_SWITCH_PAGE.to_owned()]].concat();
        let look_up_blocks = async {
            let mut touched = Vec::new();
            for &change in changes {
                let (blocks, properties) = tokio::try_join!(
                    lookup::touched_blocks(client, change),
                    lookup::touched_properties(client, change),
                )?;
                rules::check_property_rows(change, &properties)?;
                touched.push(blocks);
            }
            Ok(touched)
        };
        let look_up_pages = async { Ok::<_, Refusal>(lookup::blocked_pages(client, names).await?) };
        let (blocked, touched) = tokio::try_join!(look_up_pages, look_up_blocks)?;
        changes.iter().zip(touched).try_for_each(|(&change, touched)| blocked.check(change, &touched))
    }
}

/// Tells whether a block with this text and these properties links to one of the pages, under any of its names.
pub async fn link_detector(
    client: &Client,
    pages: &[String],
) -> Result<impl Fn(&str, &Map<String, Value>) -> bool + use<>, BridgeError> {
    let pages = lookup::blocked_pages(client, pages).await?;
    Ok(move |content: &str, properties: &Map<String, Value>| pages.link_in(content, properties).is_some())
}

fn parse_names(list: &str) -> Option<Vec<String>> {
    // Broken JSON, read as a list with commas, would block names that match nothing.
    let mut names: Vec<String> = if list.trim_start().starts_with(['[', '{', '"', '\'']) {
        serde_json::from_str(list).ok()?
    } else {
        list.split(',').map(|name| name.trim().to_owned()).collect()
    };
    names.retain(|name| !name.is_empty());
    Some(names)
}
