//! Gathering what a block's prompt is made of, for a claim or for the owner to look at.

use std::collections::BTreeMap;

use serde_json::json;

use super::block_tree::BlockTree;
use super::briefing::{self, Briefing};
use super::config::MemoryUse;
use super::memory::Memory;
use super::prompts::{self, Mention};
use super::target::{Target, writes_replies};
use super::{Mentions, comments};
use crate::core::{Task, TaskId};
use crate::km::bridge::{BridgeError, Client};

/// A run that is about to start, or might.
pub struct Draft<'a> {
    pub task: &'a Task,
    pub target: Target<'a>,
    pub tree: &'a BlockTree,
    /// Those of `roots`, by id.
    pub trees: &'a BTreeMap<String, BlockTree>,
    /// Earlier requests that the run answers too.
    pub batched: &'a [TaskId],
    /// The row of a row task.
    pub items: &'a [String],
    /// Nothing is written to the notes for it.
    pub is_preview: bool,
}

/// The blocks whose trees the task's prompt needs.
pub fn roots(task: &Task, batched: &[TaskId]) -> Vec<String> {
    let mut roots = Vec::from_iter(batched.iter().chain([&task.id, &task.thread]).map(TaskId::to_string));
    roots.sort();
    roots.dedup();
    roots
}

impl Mentions {
    pub(super) async fn write_prompt(
        &self,
        client: &Client,
        Draft { task, target, tree, trees, batched, items, is_preview }: Draft<'_>,
    ) -> Result<(String, Briefing), BridgeError> {
        let Some(settings) = target.backlinks() else {
            // A task that was rebuilt from its run's folder has lost its row.
            let row = items.first().cloned().unwrap_or_else(|| json!({"id": task.id}).to_string());
            return Ok((
                prompts::row(tree, &target, &row),
                Briefing { is_silent: !writes_replies(target.watcher), ..Briefing::default() },
            ));
        };
        let page = tree.setting.as_ref().and_then(|setting| setting.pages.get(&settings.target));
        let memory = match (settings.memory, page) {
            (MemoryUse::Never, _) | (_, None) | (MemoryUse::IfItExists, Some((_, None))) => None,
            (_, Some((_, Some(memory)))) => Some(memory.clone()),
            (MemoryUse::Always, _) if is_preview => Some(Memory::empty("(that the first run makes)".into())),
            (MemoryUse::Always, Some((page, None))) => Memory::create(client, page).await?,
        };
        let thread = trees.get(task.thread.as_str()).filter(|_| settings.resume);
        let seen = briefing::seen_by_session(&self.context, task, thread.unwrap_or(tree)).await;
        let mention = Mention {
            tree,
            target,
            settings,
            workspace: client.workspace().unwrap_or_default(),
            earlier: batched
                .iter()
                .filter_map(|id| trees.get(id.as_str()))
                .filter(|tree| !tree.root.deleted)
                .collect(),
            thread,
            comment_thread: &comments::describe(client, tree).await?,
            memory: memory.as_ref(),
        };
        let (prompt, seen) = prompts::mention(&mention, seen);
        Ok((prompt, Briefing { seen, memory: memory.as_ref().map(Memory::snapshot), is_silent: false }))
    }
}
