//! A scheduled run that has nothing to report leaves nothing in the notes.

use serde_json::json;

use super::Mentions;
use super::block_tree::BlockTree;
use super::properties::reply_key;
use crate::core::{RunId, Task};
use crate::km::bridge::{Author, BridgeError, Client};
use crate::sources::reply::{self, Fit, Reply};
use crate::sources::schedule::prompts::is_quiet;

const IN_WORDS: &str = "Nothing to report.";

impl Mentions {
    /// Deletes the task's block if that is all that the reply calls for. Where the block has to stay, as when the owner
    /// has written under it or a warning or a list of changes follows, the reply is put in words.
    pub(super) async fn stay_quiet(
        &self,
        client: &Client,
        task: &Task,
        key: RunId,
        reply: &mut Reply,
        has_changes: bool,
    ) -> Result<bool, BridgeError> {
        let Some(run) = task.text_in() else { return Ok(false) };
        let answer = reply::so_far(&self.context, run, Fit(usize::MAX)).await.map(|answer| answer.text);
        let Some(answer) = answer.ok().filter(|answer| is_quiet(answer)) else { return Ok(false) };
        if is_quiet(&reply.text) && !has_changes {
            let config = self.context.config();
            let trees = self.read_trees(client, &self.targets(&config), &[task.id.to_string()]).await?;
            match trees.get(task.id.as_str()).filter(|tree| !tree.root.deleted) {
                None => return Ok(true),
                Some(tree) if self.is_untouched(task, key, tree) => {
                    let command = json!({"type": "delete-block", "id": task.id.as_str()});
                    return client.write(command, Author::Bookkeeping).await.map(|_| true);
                }
                Some(_) => {}
            }
        }
        reply.text = reply.text.replacen(answer.trim(), IN_WORDS, 1);
        Ok(false)
    }

    /// Nothing is under it but what this run has streamed, and the owner has neither changed it nor opened it.
    fn is_untouched(&self, task: &Task, key: RunId, tree: &BlockTree) -> bool {
        let key = reply_key(task.id.as_str(), key);
        let is_edited = |id: &str| self.cache.lock().attention.has_editor_in(id);
        !tree.oversize
            && tree.digest() == task.ask.digest
            && tree.outline().skip(1).all(|(_, block)| block.properties.text("agent:subtreeKey") == key)
            && !tree.outline().any(|(_, block)| is_edited(&block.id))
    }
}
