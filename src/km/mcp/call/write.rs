//! The tools that change the notes.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::require;

#[derive(Debug, Deserialize, Serialize, JsonSchema)]
#[serde(tag = "name", content = "arguments", deny_unknown_fields)]
#[serde(rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum Write {
    /// Add a block under a parent.
    CreateBlock {
        /// An id, `[[Page name]]` or a date such as `tomorrow`. A missing page or day is created.
        parent_id: String,
        /// Markdown. `[[Name]]` links to a page, and `((ID))` to a block.
        content: String,
        properties: Option<Map<String, Value>>,
    },
    /// Change a block's text, its properties, or both.
    UpdateBlock {
        id: String,
        /// Replaces the whole text.
        content: Option<String>,
        /// Merged into the present ones. Clear a property with an empty string.
        properties: Option<Map<String, Value>>,
        /// The text as you last read it. Nothing is written if it has changed since.
        expected_content: Option<String>,
    },
    /// Move a block, with everything under it.
    MoveBlock {
        id: String,
        /// The new parent, or null for the top level.
        // Required though nullable: a forgotten parent must not send the block to the top level.
        #[serde(deserialize_with = "Option::deserialize")]
        #[schemars(required, extend("type" = ["string", "null"]))]
        parent_id: Option<String>,
        position: Position,
    },
    /// Delete a block and everything under it.
    DeleteBlock { id: String },
    /// Bring back one deleted block. The blocks under it stay deleted until each is restored.
    RestoreBlock { id: String },
    /// Add many blocks at once, from Markdown. Headings and indented lists nest.
    AppendMarkdown {
        /// An id, `[[Page name]]` or a date such as `tomorrow`. A missing page or day is created.
        target: String,
        markdown: String,
        /// `first` or `last` (the default) among the target's children, or `before` or `after` the target.
        position: Option<Side>,
        /// `block` keeps all the text in one block. The default is `outline`.
        shape: Option<Shape>,
    },
    /// Replace one passage of a block's text, and leave the rest as it is.
    EditBlock {
        id: String,
        /// The passage. It must occur exactly once.
        old: String,
        new: String,
    },
    /// Find a page, and create it if it is missing. Give `name` or `date`.
    CreatePage {
        name: Option<String>,
        /// For a day's note. For example `tomorrow` or `2026-06-18`.
        date: Option<String>,
    },
    /// Comment on a block, highlight a passage of it, or suggest another text for the passage.
    AddComment {
        /// The block's id.
        target: String,
        /// The passage. Without it the comment is on the whole block.
        quote: Option<String>,
        /// Which one is meant, from 1, if the passage occurs more than once.
        occurrence: Option<std::num::NonZeroU32>,
        /// The comment. A quote without one is a highlight.
        content: Option<String>,
        /// What you suggest in place of the quote.
        replacement: Option<String>,
    },
    /// Store a file as an attachment. A note shows it with `!((ID))`.
    AddMedia {
        /// The file's bytes in base64.
        content: String,
        filename: String,
        /// For example `image/png`.
        mime: Option<String>,
    },
    /// Add a person or an agent that edits can be credited to.
    CreateContributor { name: String, kind: Option<ContributorKind>, role: Option<String> },
}

/// The place among the new parent's children.
#[derive(Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Position {
    pub kind: Side,
    /// Needed for `before` and `after`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sibling_id: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Side {
    First,
    Last,
    Before,
    After,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Shape {
    Outline,
    Block,
}

#[derive(Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ContributorKind {
    Human,
    Agent,
    Automation,
}

impl Side {
    pub fn needs_sibling(self) -> bool {
        matches!(self, Self::Before | Self::After)
    }
}

impl Write {
    pub(super) fn checked(self) -> Result<Self, String> {
        match &self {
            Self::UpdateBlock { content, properties, .. } => {
                require(content.is_some() || properties.is_some(), "give `content`, `properties` or both")
            }
            Self::MoveBlock { position: Position { kind, sibling_id: None }, .. } => {
                require(!kind.needs_sibling(), "a position of `before` or `after` needs `siblingId`")
            }
            Self::AppendMarkdown { markdown, .. } => {
                require(!markdown.trim().is_empty(), "`markdown` is empty; give the text to add")
            }
            Self::EditBlock { old, .. } => {
                require(!old.is_empty(), "`old` is empty; to replace the whole text, use update_block")
            }
            Self::CreatePage { name, date } => {
                require(name.is_some() != date.is_some(), "give either `name` or `date`")
            }
            Self::AddComment { quote: None, content, replacement, .. } => {
                require(replacement.is_none(), "a `replacement` needs the `quote` that it replaces")
                    .and(require(content.is_some(), "give `content`, `quote` or both"))
            }
            _ => Ok(()),
        }?;
        Ok(self)
    }
}
