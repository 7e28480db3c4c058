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
use crate::sources::schedule;

/// A run that is about to start, or might.
pub struct Draft<'a> {
    pub task: &'a Task,
    pub target: Target<'a>,
    pub tree: &'a BlockTree,
    /// Those of `roots`, by id.
    pub trees: &'a BTreeMap<String, BlockTree>,
    /// Earlier requests that the run answers too.
    pub batched: &'a [TaskId],
    /// The row of a row task, or the time of a scheduled one.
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
        let page =
            target.memory().and_then(|(page, usage)| Some((usage, tree.setting.as_ref()?.pages.get(page)?)));
        let memory = match page {
            Some((_, (_, Some(memory)))) => Some(memory.clone()),
            Some((MemoryUse::Always, _)) if is_preview => {
                Some(Memory::empty("(that the first run makes)".into()))
            }
            Some((MemoryUse::Always, (page, None))) => Memory::create(client, page).await?,
            _ => None,
        };
        let thread = trees.get(task.thread.as_str());
        let seen = briefing::seen_by_session(&self.context, task, thread.unwrap_or(tree)).await;
        let briefing = Briefing { memory: memory.as_ref().map(Memory::snapshot), ..Briefing::default() };
        if tree.is_scheduled() {
            let (item, block) = (items.first().map(String::as_str), &tree.root);
            let asked = schedule::prompts::for_block(target.watcher, item, &block.id, &block.content);
            let (prompt, seen) = prompts::scheduled(asked, tree, &target, thread, memory.as_ref(), seen);
            return Ok((prompt, Briefing { seen, may_stay_quiet: true, ..briefing }));
        }
        let Some(settings) = target.backlinks() else {
            // A task that was rebuilt from its run's folder has lost its row.
            let row = items.first().cloned().unwrap_or_else(|| json!({"id": task.id}).to_string());
            let is_silent = !writes_replies(target.watcher);
            return Ok((prompts::row(tree, &target, &row), Briefing { is_silent, ..briefing }));
        };
        let mention = Mention {
            tree,
            target,
            settings,
            workspace: client.workspace().unwrap_or_default(),
            earlier: batched
                .iter()
                .filter_map(|id| trees.get(id.as_str()))
                .filter(|tree| !tree.root.deleted && tree.foreign_texts(target.allow_from()).is_empty())
                .collect(),
            thread: thread.filter(|_| settings.resume),
            comment_thread: &comments::describe(client, tree).await?,
            memory: memory.as_ref(),
        };
        let (prompt, seen) = prompts::mention(&mention, seen);
        Ok((prompt, Briefing { seen, ..briefing }))
    }
}
