//! `allowFrom`: who may ask.

use serde_json::json;
use xxhash_rust::xxh3::Xxh3;

use crate::core::{ForeignText, Task, WriteResult};
use crate::km::bridge::{BridgeError, Client};
use crate::sources::notes::Mentions;
use crate::sources::notes::block_tree::BlockTree;
use crate::sources::notes::reads::Block;
use crate::util::text::clean_line;

/// Stands for the user whose token we have.
const ME: &str = "me";
const MAX_ID_CHARS: usize = 100;

/// In old rows, what the app wrote for a user is marked.
fn user_id(column: &str) -> &str {
    column.strip_prefix("system:").unwrap_or(column)
}

fn is_allowed(user: &str, owner: Option<&str>, allowed: &[String]) -> bool {
    allowed.iter().any(|entry| if entry == ME { owner == Some(user) } else { entry == user })
}

impl Block {
    /// The app knows only the first and the last.
    pub fn authors(&self) -> impl Iterator<Item = &str> {
        [&self.created_by, &self.updated_by]
            .into_iter()
            .map(|user| user_id(user.as_deref().unwrap_or_default()))
    }
}

impl BlockTree {
    pub fn is_owner(&self, user: &str) -> bool {
        self.owner.as_deref() == Some(user)
    }

    /// The root is apart from the rest, since a write of ours takes its last editor out of the list.
    pub fn foreign_texts(&self, allowed: Option<&[String]>) -> Vec<ForeignText> {
        let Some(allowed) = allowed else { return Vec::new() };
        // We have written a scheduled block ourselves.
        let is_ours = |user: &str| self.is_scheduled() && self.is_owner(user);
        let is_foreign = |user: &&str| !is_allowed(user, self.owner.as_deref(), allowed) && !is_ours(user);
        let among = |blocks: &mut dyn Iterator<Item = &Block>| {
            let (mut first, mut digest) = (None, Xxh3::new());
            for (block, user) in blocks.filter_map(|block| Some((block, block.authors().find(is_foreign)?))) {
                first.get_or_insert_with(|| self.name_of(user));
                digest.update(json!([block.id, block.content]).to_string().as_bytes());
            }
            Some(ForeignText { user: first?, digest: digest.digest() })
        };
        let parts = [among(&mut self.request_blocks().take(1)), among(&mut self.request_blocks().skip(1))];
        parts.into_iter().flatten().collect()
    }

    /// As `allowFrom` would have it, so that adding the name there lets the request go.
    fn name_of(&self, user: &str) -> String {
        match user {
            _ if self.is_owner(user) => ME.into(),
            ME | "" => format!("{user:?}"),
            _ => clean_line(user, MAX_ID_CHARS),
        }
    }
}

impl Mentions {
    /// Our write will name the owner as the block's last editor. If that is somebody who may not ask, the row has to
    /// learn of it first.
    pub(in crate::sources::notes) async fn unseen_editor(
        &self,
        client: &Client,
        task: &Task,
    ) -> Result<Option<WriteResult>, BridgeError> {
        let config = self.context.config();
        let targets = self.targets(&config);
        let own = targets.iter().find(|target| target.watcher.name == task.watcher);
        let Some(allowed) = own.and_then(|target| target.allow_from()) else { return Ok(None) };
        let block = client.read(json!({"type": "get-block", "id": task.id.as_str()})).await?;
        let editor = block["updatedBy"].as_str().map(user_id);
        if editor.is_none_or(|user| is_allowed(user, self.tab.owner().as_deref(), allowed)) {
            return Ok(None);
        }
        let trees = self.read_trees(client, &targets, &[task.id.to_string()]).await?;
        let seen = trees.get(task.id.as_str()).map(|tree| self.observe(task, tree));
        let is_news = |seen: &_| task.has_unseen_authors(seen);
        Ok(seen.filter(is_news).map(|seen| WriteResult::Changed(Box::new(seen))))
    }
}

/// An edit between a claim's last look and its write has lost its editor's name.
pub fn note_lost_editor(claimed: &BlockTree, read_back: &mut BlockTree) {
    if claimed.root.content != read_back.root.content {
        std::sync::Arc::make_mut(&mut read_back.root).updated_by = Some("(unknown)".into());
    }
}
