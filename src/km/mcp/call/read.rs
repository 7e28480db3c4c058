//! The tools that only read.

use std::num::NonZeroU32;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::require;

const MAX_HISTORY_ENTRIES: u32 = 100;

#[derive(Debug, Deserialize, Serialize, JsonSchema)]
#[serde(tag = "name", content = "arguments", deny_unknown_fields)]
#[serde(rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum Read {
    /// Read one block: its text, properties, parent and references. Gives null if it is unknown or deleted.
    /// Give `id` or `ref`.
    GetBlock {
        id: Option<String>,
        /// An id, the start of one as `^3f2a9c`, a page's name or a date.
        r#ref: Option<String>,
        /// The most characters of its text to show. The default is 4000.
        max_chars: Option<NonZeroU32>,
        /// The character to start at.
        content_offset: Option<u32>,
        format: Option<Format>,
        workspace_id: Option<String>,
    },
    /// Read a block and everything under it as an outline, one line a block: `- [ID] text {properties}`.
    /// A line break inside a block is shown as \n. `rootId` alone gives all of it; `ref` gives as much as
    /// `depth` and `limit` allow.
    Subtree {
        root_id: Option<String>,
        /// Show each block's properties. The default is true.
        include_properties: Option<bool>,
        /// An id, the start of one as `^3f2a9c`, a page's name or a date.
        r#ref: Option<String>,
        /// Levels below the block. The default is 3.
        depth: Option<u32>,
        /// The most blocks to show. The default is 100.
        limit: Option<NonZeroU32>,
        /// Blocks to skip.
        offset: Option<u32>,
        properties: Option<Detail>,
        /// Also show what the user has folded away.
        expand_collapsed: Option<bool>,
        format: Option<Format>,
        workspace_id: Option<String>,
    },
    /// List the blocks that link to a block or page, newest first. `id` alone gives all of them; `ref` gives
    /// up to `limit`.
    Backlinks {
        /// An id, not a name: `page` finds the id of a page.
        id: Option<String>,
        /// An id, the start of one as `^3f2a9c`, a page's name or a date.
        r#ref: Option<String>,
        /// The default is 20.
        limit: Option<NonZeroU32>,
        offset: Option<u32>,
        /// `none` (the default), `stored` or `effective` for the user's own filter, or a filter object.
        #[schemars(extend("type" = ["string", "object"]))]
        filter: Option<Value>,
        format: Option<Format>,
        workspace_id: Option<String>,
    },
    /// List the blocks that link to a block or page in groups, as the app shows them to the user.
    GroupedBacklinks {
        /// An id, the start of one as `^3f2a9c`, a page's name or a date.
        r#ref: String,
        /// The most groups to show. The default is 10.
        limit: Option<NonZeroU32>,
        /// Groups to skip.
        offset: Option<u32>,
        /// The default is 3.
        members_per_group: Option<NonZeroU32>,
        /// Members to skip in each group.
        member_offset: Option<u32>,
        /// As for `backlinks`.
        #[schemars(extend("type" = ["string", "object"]))]
        filter: Option<Value>,
        /// `user` for the user's own settings, `none`, or a grouping object.
        #[schemars(extend("type" = ["string", "object"]))]
        grouping: Option<Value>,
        format: Option<Format>,
        workspace_id: Option<String>,
    },
    /// Find a page by name. `match` is the page with exactly that name; `candidates` have it as a part of
    /// theirs, in any letter case.
    Page {
        name: String,
        /// The most candidates. The default is 20.
        limit: Option<NonZeroU32>,
    },
    /// Find the note for a day. `exists` says whether it has been started.
    DailyNote {
        /// For example `today`, `2026-06-18` or `next monday`.
        date: String,
    },
    /// Search the text of all blocks.
    Search {
        query: String,
        /// The most results to return.
        limit: Option<u32>,
        /// Results to skip.
        offset: Option<u32>,
        /// Only blocks of these types, such as `todo`.
        types: Option<Vec<String>>,
        /// Only below this block, page or day.
        under: Option<String>,
        /// Also search the code of the app's extensions.
        include_extensions: Option<bool>,
        format: Option<Format>,
        workspace_id: Option<String>,
    },
    /// Run one read-only SQLite SELECT. Tables: blocks(id, workspace_id, parent_id, order_key, content,
    /// properties_json, created_at, updated_at, deleted), block_references(source_id, target_id,
    /// workspace_id, alias), block_aliases(block_id, workspace_id, alias), block_types(block_id,
    /// workspace_id, type). They hold every workspace, and deleted blocks too; times are epoch milliseconds.
    SqlQuery {
        sql: String,
        /// A value for each `?`, in order.
        #[serde(default)]
        #[schemars(extend("items" = {"type": ["string", "number", "boolean", "null"]}))]
        params: Vec<Value>,
        /// With it, the result is `rows`, and `truncated` says whether there were more.
        max_rows: Option<NonZeroU32>,
    },
    /// Read the app's own account of how notes are stored. It helps with `sql_query` and with properties.
    Guide { topic: Option<String> },
    /// List the notes of a memory, one line each.
    MemoryIndex {
        /// The memory's block.
        r#ref: String,
        format: Option<Format>,
        workspace_id: Option<String>,
    },
    /// Read comment threads. Give one of `scope`, `block` and `thread`.
    Comments {
        /// The threads anywhere under this block, page or day.
        scope: Option<String>,
        /// The threads on this block.
        block: Option<String>,
        /// One thread's id.
        thread: Option<String>,
        /// Also those that are resolved, accepted or rejected.
        include_closed: Option<bool>,
        /// The default is 20.
        limit: Option<NonZeroU32>,
        offset: Option<u32>,
    },
    /// Look at an image in the notes. A note holds an attachment as `((ID))` or `!((ID))`, and that block has
    /// the type `media`. PNG, JPEG, GIF and WebP are shown; of another file you get the name, type and size.
    #[serde(rename = "read_media")]
    Media {
        /// The id of the attachment's block.
        r#ref: String,
    },
    /// List what has changed in the notes lately.
    RecentChanges {
        /// Epoch milliseconds or an ISO 8601 time. The default is the start of this run.
        #[schemars(extend("type" = ["string", "number"]))]
        since: Option<Value>,
        limit: Option<NonZeroU32>,
        /// Whether the user's own edits are listed.
        include_user: Option<bool>,
    },
    /// List the past changes of one block.
    BlockHistory {
        id: String,
        /// The default is 20.
        #[schemars(range(max = MAX_HISTORY_ENTRIES))]
        limit: Option<NonZeroU32>,
    },
    /// List the people and agents that edits can be credited to.
    ListContributors {},
}

#[derive(Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Text,
    Json,
}

/// How much of each block's properties to show.
#[derive(Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Detail {
    None,
    Brief,
    Full,
}

impl Read {
    pub(super) fn checked(self) -> Result<Self, String> {
        match &self {
            Self::GetBlock { id, r#ref, .. } | Self::Backlinks { id, r#ref, .. } => {
                require(id.is_some() != r#ref.is_some(), "give either `id` or `ref`")
            }
            Self::Subtree { root_id, r#ref, .. } => {
                require(root_id.is_some() != r#ref.is_some(), "give either `rootId` or `ref`")
            }
            Self::Comments { scope, block, thread, .. } => require(
                [scope, block, thread].into_iter().flatten().count() == 1,
                "give one of `scope`, `block` and `thread`",
            ),
            Self::BlockHistory { limit: Some(limit), .. } => require(
                limit.get() <= MAX_HISTORY_ENTRIES,
                &format!("`limit` is at most {MAX_HISTORY_ENTRIES}"),
            ),
            _ => Ok(()),
        }?;
        Ok(self)
    }
}
