//! Which tools and arguments the tab can serve.

use std::time::Duration;

use rmcp::model::Tool;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::views::LATER_ARGUMENTS;
use super::{Tools, read_later};
use crate::km::mcp::call::Call;

/// A run's start waits for the list, and a tab that is awake answers in a tenth of this.
const MAX_WAIT: Duration = Duration::from_secs(1);
const NO_BLOCK: &str = "00000000-0000-0000-0000-000000000000";

impl Tools {
    /// Leaves out only what the tab is known to lack: a client lists once, and a silent tab may wake later.
    /// `read_media` always stays, so that a model learns why it cannot see an image, and does not guess at it.
    pub async fn list(&self) -> Vec<Tool> {
        // A write is never sent as a question. The read that goes with it stands for it.
        let (identity, views, memory, comments, history, contributors, media) = tokio::join!(
            timeout(MAX_WAIT, self.client.whoami()),
            self.lacks(json!({"type": "view-block", "ref": NO_BLOCK})),
            self.lacks(json!({"type": "view-memory-index", "ref": NO_BLOCK})),
            self.lacks(json!({"type": "comments", "thread": NO_BLOCK})),
            self.lacks(json!({"type": "block-history", "id": NO_BLOCK})),
            self.lacks(json!({"type": "list-contributors"})),
            self.lacks(json!({"type": "read-media", "ref": NO_BLOCK})),
        );
        let is_read_only = matches!(identity, Ok(Ok(identity)) if identity.read_only);
        let is_lacking = |name: &str| match name {
            "memory_index" => memory,
            "comments" | "add_comment" => comments,
            "recent_changes" | "block_history" => history,
            "list_contributors" | "create_contributor" => contributors,
            "add_media" => media,
            _ => false,
        };
        let mut tools = Call::catalogue();
        tools.retain(|tool| !(is_lacking(&tool.name) || is_read_only && Call::writes(&tool.name)));
        if views {
            tools.iter_mut().for_each(drop_later_arguments);
        }
        tools
    }

    async fn lacks(&self, command: Value) -> bool {
        matches!(timeout(MAX_WAIT, read_later(&self.client, command)).await, Ok(Err(error)) if error.is_unsupported())
    }
}

fn drop_later_arguments(tool: &mut Tool) {
    let schema = std::sync::Arc::make_mut(&mut tool.input_schema);
    if let Some(Value::Object(arguments)) = schema.get_mut("properties") {
        arguments.retain(|name, _| !LATER_ARGUMENTS.contains(&name.as_str()));
    }
}
