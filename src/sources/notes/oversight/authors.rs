//! `allowFrom`: who may ask.

use serde_json::json;
use xxhash_rust::xxh3::Xxh3;

use super::commands::is_bare_command;
use crate::core::{ForeignText, Status, Task, TaskId, WriteResult};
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
    pub fn authors(&self) -> [&str; 2] {
        [&self.created_by, &self.updated_by].map(|user| user_id(user.as_deref().unwrap_or_default()))
    }
}

impl BlockTree {
    pub fn is_owner(&self, user: &str) -> bool {
        self.owner.as_deref() == Some(user)
    }

    /// The root is apart from the rest, since a write of ours takes its last editor out of the list. Replies count,
    /// because the prompt has them too, and anybody can mark a block as one.
    pub fn foreign_texts(&self, allowed: Option<&[String]>) -> Vec<ForeignText> {
        let Some(allowed) = allowed else { return Vec::new() };
        let among = |is_root: bool| {
            let blocks =
                self.outline().filter(|(depth, block)| is_root == (*depth == 0) && !is_bare_command(block));
            let (mut first, mut digest) = (None, Xxh3::new());
            for (block, user) in
                blocks.filter_map(|(_, block)| Some((block, self.stranger_in(block, allowed)?)))
            {
                first.get_or_insert_with(|| self.name_of(user));
                digest.update(json!([block.id, block.content]).to_string().as_bytes());
            }
            Some(ForeignText { user: first?, digest: digest.digest(), is_root })
        };
        [true, false].into_iter().filter_map(among).collect()
    }

    /// What we write bears the owner's name, also where the owner is not on the list.
    fn stranger_in<'a>(&self, block: &'a Block, allowed: &[String]) -> Option<&'a str> {
        let is_listed = |user| is_allowed(user, self.owner.as_deref(), allowed);
        let is_ours = block.properties.is_reply() || block.properties.0.contains_key("agent:subtreeKey");
        let [creator, editor] = block.authors();
        let users = [(creator, is_ours), (editor, true)].into_iter();
        users
            .filter(|&(user, may_be_us)| !(may_be_us && self.is_owner(user)))
            .map(|(user, _)| user)
            .find(|user| !is_listed(user))
    }

    /// The tasks under it. We have written to those, so their rows may know of an editor whom their blocks do not name.
    pub fn follow_ups(&self) -> Vec<TaskId> {
        let may_be_task =
            |block: &&Block| !block.links.is_empty() || block.properties.status() != Status::None;
        let tasks = self.request_blocks().skip(1).filter(may_be_task);
        tasks.map(|block| block.id.as_str().into()).collect()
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
        if editor
            .is_none_or(|user| Some(user) == self.tab.owner().as_deref() || is_allowed(user, None, allowed))
        {
            return Ok(None);
        }
        let trees = self.read_trees(client, &targets, &[task.id.to_string()]).await?;
        let seen = trees.get(task.id.as_str()).map(|tree| self.observe(task, tree));
        let is_news = |seen: &_| task.has_unseen_authors(seen);
        Ok(seen.filter(is_news).map(|seen| WriteResult::Changed(Box::new(seen))))
    }
}
