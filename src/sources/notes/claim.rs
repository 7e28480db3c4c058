//! Claiming a block: its run's folder is built, and then its status says `running`.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use serde_json::json;

use super::block_tree::BlockTree;
use super::draft::{self, Draft};
use super::properties::Properties;
use super::target::writes_replies;
use super::writes::Outcome;
use super::{Mentions, reads};
use crate::core::{RunId, Status, Task, TaskId, WriteResult, wall_clock};
use crate::km::bridge::Client;
use crate::sources::launch::{self, Options};

impl Mentions {
    /// Safe to repeat: a claim that has landed is found as ours, and is written again with the same values.
    pub(super) async fn claim(
        &self,
        client: &Client,
        task: &Task,
        run: RunId,
        batched: &[TaskId],
        items: &[String],
    ) -> Outcome {
        let config = self.context.config();
        let targets = self.targets(&config);
        let (roots, id) = (draft::roots(task, batched), task.id.to_string());
        let is_in_burst = self.cache.lock().recent.is_in_burst();
        let trees = match self.just_read(task).filter(|tree| roots.len() == 1 && tree.setting.is_some()) {
            Some(tree) => BTreeMap::from([(id, tree)]),
            None => self.read_for_prompts(client, &targets, &roots, &[id]).await?,
        };
        let Some(tree) = trees.get(task.id.as_str()) else { return Ok(WriteResult::NoTarget) };
        if let Some(changed) = self.changed(task, tree) {
            return Ok(changed);
        }
        let Ok(target) = tree.target(&targets, Some(&task.into())) else { return Ok(WriteResult::NoTarget) };
        if let Some(reason) = self.cache.lock().halt.clone() {
            return Ok(WriteResult::NotApplied(reason));
        }
        if tree.oversize {
            let limit = format!("the limit of {} blocks or 10 MiB", reads::MAX_BLOCKS);
            return Ok(WriteResult::Refused(format!(
                "the request is over {limit}, with what is around it; ask about a smaller part"
            )));
        }
        let draft = Draft { task, target, tree, trees: &trees, batched, items, is_preview: false };
        let (prompt, briefing) = self.write_prompt(client, draft).await?;
        // `schedule` is only for a run whose follow-ups would be shown.
        let config_file = self.context.config_file.to_string_lossy();
        let for_reminders = ["--config", &config_file, "--run", &run.to_string()].map(String::from);
        let mcp_args = if writes_replies(target.watcher) { for_reminders.into() } else { Vec::new() };
        let asked = [&task.id].into_iter().chain(batched).filter_map(|id| trees.get(id.as_str()));
        let request =
            Vec::from_iter(asked.filter(|tree| !tree.root.deleted).map(BlockTree::request_text)).join("\n");
        let options = Options {
            request,
            client: Some(client),
            mcp_args,
            split_reply: target.splits_reply(),
            ..Options::default()
        };
        if let Err(outcome) = launch::prepare(&self.context, task, run, prompt, options).await {
            return Ok(outcome);
        }

        let running = Properties::open(task, Status::Running, None, self.agent_of(task), true);
        match tokio::join!(self.update(client, task, running), briefing.save(&self.context, run)).0? {
            WriteResult::Applied => {}
            outcome => return Ok(outcome),
        }
        let next = if is_in_burst { self.to_read_ahead().await } else { Vec::new() };
        let (read_at, roots) = (Instant::now(), [&next[..], &[task.id.to_string()]].concat());
        Ok(match self.read_for_prompts(client, &targets, &roots, &next).await {
            Ok(mut trees) => {
                let own = trees.remove(task.id.as_str());
                // A block with a status has a Stop button, and a claim would erase a press that it had not read.
                trees.retain(|_, tree| tree.root.properties.status() == Status::None);
                self.cache.lock().recent.add(read_at, trees);
                own.map_or(WriteResult::NoTarget, |tree| self.read_back(task, tree))
            }
            Err(error) => WriteResult::Unknown(error.to_string()),
        })
    }

    fn read_back(&self, task: &Task, mut tree: BlockTree) -> WriteResult {
        let properties = &mut Arc::make_mut(&mut tree.root).properties;
        if properties.text("agent:watcher") != task.watcher {
            // Somebody else's claim, whichever stamp it left.
            properties.0.insert("agent:updated-at".into(), json!(wall_clock().max(task.stamp + 1)));
        }
        let is_ours =
            properties.status() == Status::Running && properties.time("agent:updated-at") == Some(task.stamp);
        let refusal = self
            .cache
            .lock()
            .halt
            .clone()
            .or_else(|| (!is_ours).then(|| "the claim did not read back".into()));
        self.changed(task, &tree)
            .unwrap_or_else(|| refusal.map_or(WriteResult::Applied, WriteResult::NotApplied))
    }
}
