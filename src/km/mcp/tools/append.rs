//! The tool `append_markdown`.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::pages::Place;
use super::{ToolError, Tools, if_supported, names};
use crate::km::markdown::{Block, Outline, Todo};
use crate::km::mcp::call::{Position, Shape, Side};
use crate::km::mcp::guard::Change;

/// On an older app each costs up to two writes of 40 ms.
const MAX_BLOCKS: usize = 300;
/// A client that gives up on a call, as some do after a minute, would repeat it and double the blocks.
pub const MAX_DURATION: Duration = Duration::from_secs(45);

impl Tools {
    pub(super) async fn append(
        &self,
        target: &str,
        markdown: &str,
        side: Option<Side>,
        shape: Option<Shape>,
    ) -> Result<Value, ToolError> {
        let (side, shape) = (side.unwrap_or(Side::Last), shape.unwrap_or(Shape::Outline));
        let blocks = Outline::new(markdown, shape == Shape::Outline).blocks;
        if blocks.len() > MAX_BLOCKS {
            let count = blocks.len();
            return Err(ToolError::BadCall(format!(
                "that is {count} blocks; add at most {MAX_BLOCKS} in one call"
            )));
        }
        let (parent, sibling_id) = match names::place(&self.client, target).await? {
            place if !side.needs_sibling() => (place, None),
            Place::Block(id) => (self.parent_of(&id).await?, Some(id)),
            Place::Missing(page) => return Err(ToolError::NoSuchPage(page.title)),
        };
        // Either app's split may be the one that is written.
        let mut changes = vec![Change::Append { parent: parent.id(), markdown }];
        changes.extend(blocks.iter().map(|block| Change::text(&block.text)));
        changes.extend(sibling_id.as_deref().map(|sibling| Change::Reorder { sibling }));
        self.check(&changes).await?;

        let parent_id = self.ensure(parent).await?;
        let command = json!({
            "type": "append-markdown", "target": sibling_id.as_ref().unwrap_or(&parent_id),
            "markdown": markdown, "position": side, "shape": shape,
        });
        // That command chooses the ids itself, and the journal needs them first.
        if self.journal.is_none()
            && let Some(appended) = if_supported(self.send(command).await)?
        {
            return Ok(appended);
        }
        let mut ids = Vec::new();
        let position = Position { kind: side, sibling_id };
        let cause = match self.create_each(&blocks, &parent_id, position, &mut ids).await {
            Ok(()) if ids.len() == blocks.len() => return Ok(json!({"parentId": parent_id, "ids": ids})),
            Ok(()) => "the tab is too slow for all in one call".into(),
            Err(cause) if ids.is_empty() => return Err(cause),
            Err(cause) => cause.to_string(),
        };
        Err(ToolError::Partial { written: ids.len(), count: blocks.len(), cause })
    }

    async fn parent_of(&self, id: &str) -> Result<Place, ToolError> {
        let block = names::live_block(&self.client, id).await?;
        let at_top =
            || ToolError::BadCall("the target has no parent; use the position `first` or `last`".into());
        block["parentId"].as_str().map(|id| Place::Block(id.into())).ok_or_else(at_top)
    }

    /// An older app's one command for markdown would mark the blocks as the daemon's, and takes no position.
    /// Stops early when time is up.
    async fn create_each(
        &self,
        blocks: &[Block],
        parent_id: &str,
        mut position: Position,
        ids: &mut Vec<String>,
    ) -> Result<(), ToolError> {
        let (started, mut ancestors) = (Instant::now(), Vec::<String>::new());
        for block in blocks {
            ancestors.truncate(block.depth);
            let id = uuid::Uuid::new_v4().to_string();
            self.send(json!({
                "type": "create-block", "parentId": ancestors.last().map_or(parent_id, String::as_str),
                "content": block.text, "properties": block.todo.map(Todo::properties).unwrap_or_default(),
                "data": {"id": id},
            }))
            .await?;
            ids.push(id.clone());
            if ancestors.is_empty() && position.kind != Side::Last {
                self.send(
                    json!({"type": "move-block", "id": id, "parentId": parent_id, "position": position}),
                )
                .await?;
                position = Position { kind: Side::After, sibling_id: Some(id.clone()) };
            }
            ancestors.push(id);
            if started.elapsed() >= self.max_append_duration {
                break;
            }
        }
        Ok(())
    }
}
