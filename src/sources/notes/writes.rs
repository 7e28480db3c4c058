//! The machine's jobs as writes to the graph.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde_json::json;

use super::block_tree::{BlockTree, Known};
use super::prompts::{self, Mention};
use super::properties::{Properties, reply_key};
use super::{Mentions, comments, reads};
use crate::core::{
    Ending, Job, PAUSE_NOTE_KEY, RunId, Status, Task, TaskId, ThreadMessage, WriteResult, wall_clock,
};
use crate::km::bridge::{Author, BridgeError, Client};
use crate::sources::launch::{self, Options};
use crate::sources::reply::{self, Fit, Reply};
use crate::util::text::counted;

/// The bridge takes 10 MiB.
const REPLY_FIT: Fit = Fit(8 << 20);
/// For a bridge that turns out to take less.
const SMALL_REPLY_FIT: Fit = Fit(256 << 10);
/// The tab makes all of a reply's blocks in one transaction. A longer reply stays one block.
const MAX_REPLY_BLOCKS: usize = 5000;

/// The read-back finds any change since, so this only bounds how long an editor can have been open unseen.
const RECENT: Duration = Duration::from_millis(400);

type Outcome = Result<WriteResult, BridgeError>;

impl Mentions {
    pub(super) async fn carry_out(&self, task: &Task, job: Job) -> Outcome {
        let client = async || self.tab.connect().await;
        match job {
            // The ambient session needs no tab.
            Job::Hand { run } => {
                Ok(launch::hand_over(&self.context, task, run, Some(task.id.as_str())).await)
            }
            Job::Claim { run, batched, .. } => self.claim(&client().await?, task, run, &batched).await,
            Job::Show { status, activity, first } => {
                self.show(&client().await?, task, status, &activity, first).await
            }
            Job::Stream { run, key } => match reply::so_far(&self.context, run, REPLY_FIT).await {
                Ok(reply) if reply.text.trim().is_empty() => Ok(WriteResult::Applied),
                Ok(reply) => reconcile(&client().await?, task, key, reply, false).await,
                Err(cause) => Ok(WriteResult::NotApplied(format!("cannot read the run's output: {cause}"))),
            },
            Job::Reply { key } => match self.reply(&client().await?, task, key, REPLY_FIT).await {
                Err(error) if error.is_too_large() => {
                    self.reply(&client().await?, task, key, SMALL_REPLY_FIT).await
                }
                outcome => outcome,
            },
            Job::Mark { first } => self.mark(&client().await?, task, first).await,
        }
    }

    /// Safe to repeat: a claim that has landed is found as ours, and is written again with the same values.
    async fn claim(&self, client: &Client, task: &Task, run: RunId, batched: &[TaskId]) -> Outcome {
        let config = self.context.config();
        let targets = self.targets(&config);
        let needs_history =
            task.attempts.session_is_lost || task.ask.session.is_none() && task.thread != task.id;
        let wanted = batched.iter().chain([&task.id]).chain(needs_history.then_some(&task.thread));
        let mut roots: Vec<String> = wanted.map(TaskId::to_string).collect();
        roots.sort();
        roots.dedup();
        let trees = match self.just_read(task).filter(|_| roots.len() == 1) {
            Some(tree) => BTreeMap::from([(task.id.to_string(), tree)]),
            None => self.read_trees(client, &targets, &roots).await?,
        };
        let Some(tree) = trees.get(task.id.as_str()) else { return Ok(WriteResult::NoTarget) };
        if let Some(changed) = self.changed(task, tree) {
            return Ok(changed);
        }
        let Ok(target) = tree.target(&targets, Some(&task.into())) else { return Ok(WriteResult::NoTarget) };
        if let Some(reason) = self.memory.lock().halt.clone() {
            return Ok(WriteResult::NotApplied(reason));
        }
        if tree.oversize {
            let limit = format!("the limit of {} blocks or 10 MiB", reads::MAX_BLOCKS);
            return Ok(WriteResult::Refused(format!(
                "the request is over {limit}, with what is around it; ask about a smaller part"
            )));
        }
        let prompt = prompts::render(&Mention {
            tree,
            target,
            workspace: client.workspace().unwrap_or_default(),
            earlier: batched
                .iter()
                .filter_map(|id| trees.get(id.as_str()))
                .filter(|s| !s.root.deleted)
                .collect(),
            thread: trees.get(task.thread.as_str()).filter(|_| needs_history && target.settings.resume),
            comment_thread: &comments::describe(client, tree).await?,
        });
        let options =
            Options { client: Some(client), split_reply: target.settings.split_reply, ..Options::default() };
        if let Err(outcome) = launch::prepare(&self.context, task, run, prompt, options).await {
            return Ok(outcome);
        }

        update(client, task, Properties::open(task, Status::Running, None, self.agent_of(task), true))
            .await?;
        Ok(match self.read_trees(client, &targets, &[task.id.to_string()]).await {
            Ok(mut trees) => trees
                .remove(task.id.as_str())
                .map_or(WriteResult::NoTarget, |tree| self.read_back(task, tree)),
            Err(error) => WriteResult::Unknown(error.to_string()),
        })
    }

    /// The last sweep's tree, if it is recent and shows the task as its row does.
    fn just_read(&self, task: &Task) -> Option<BlockTree> {
        let tree = match &self.memory.lock().recent {
            // A follow-up's session may have been written since.
            Some((read_at, trees)) if read_at.elapsed() < RECENT && task.thread == task.id => {
                trees.get(task.id.as_str())?.clone()
            }
            _ => return None,
        };
        self.changed(task, &tree).is_none().then_some(tree)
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
            .memory
            .lock()
            .halt
            .clone()
            .or_else(|| (!is_ours).then(|| "the claim did not read back".into()));
        self.changed(task, &tree)
            .unwrap_or_else(|| refusal.map_or(WriteResult::Applied, WriteResult::NotApplied))
    }

    async fn show(
        &self,
        client: &Client,
        task: &Task,
        status: Status,
        activity: &str,
        first: bool,
    ) -> Outcome {
        if first && let Some(outcome) = self.in_the_way(client, task).await? {
            return Ok(outcome);
        }
        let activity = Some((activity, wall_clock()));
        update(client, task, Properties::open(task, status, activity, self.agent_of(task), first)).await?;
        Ok(WriteResult::Applied)
    }

    async fn reply(&self, client: &Client, task: &Task, key: RunId, fit: Fit) -> Outcome {
        match reply::finished(&self.context, task, fit).await {
            Err(outcome) => return Ok(outcome),
            Ok(Some(reply)) => _ = reconcile(client, task, key, reply, true).await?,
            Ok(None) => {}
        }
        reply::confirm(&self.context, task).await;
        Ok(WriteResult::Applied)
    }

    async fn mark(&self, client: &Client, task: &Task, first: bool) -> Outcome {
        // It may be asked for again at once, and then has a session that the last sweep did not see.
        self.memory.lock().recent.iter_mut().for_each(|(_, trees)| _ = trees.remove(task.id.as_str()));
        if (first || clears_status(task))
            && let Some(outcome) = self.in_the_way(client, task).await?
        {
            return Ok(outcome);
        }
        update(client, task, Properties::closed(task)).await?;
        Ok(WriteResult::Applied)
    }

    /// Gives the id of the note that it has written.
    pub(super) async fn post_note(
        &self,
        thread: &TaskId,
        message: ThreadMessage,
    ) -> Result<Option<String>, BridgeError> {
        let command = match message {
            ThreadMessage::Resumed { receipt, .. } => json!({"type": "delete-block", "id": receipt}),
            ThreadMessage::Paused { key, wakes } => {
                let after = wakes.map(|wakes| format!(" after {} in a day", counted(wakes, "run")));
                let note = format!(
                    "⏸ This thread is paused{}. Its requests wait; delete this note to resume.",
                    after.unwrap_or_default()
                );
                json!({
                    "type": "reconcile-markdown-subtree",
                    "parentId": thread.as_str(),
                    "key": format!("{PAUSE_NOTE_KEY}{thread}:{key}"),
                    "markdown": note,
                    "shape": "block",
                    "final": true,
                    "properties": {"agent:reply": true},
                })
            }
        };
        let written = self.tab.connect().await?.write(command, Author::Reply).await?;
        Ok(written["rootIds"][0].as_str().map(str::to_owned))
    }

    /// A status that appears in a block that is being typed in destroys the unsaved text, so look first.
    async fn in_the_way(&self, client: &Client, task: &Task) -> Result<Option<WriteResult>, BridgeError> {
        if task.state().is_queued() && self.just_read(task).is_some() {
            return Ok(None);
        }
        let config = self.context.config();
        let targets = self.targets(&config);
        let trees = self.read_trees(client, &targets, &[task.id.to_string()]).await?;
        let Some(tree) = trees.get(task.id.as_str()) else { return Ok(Some(WriteResult::NoTarget)) };
        if task.state().is_queued() {
            return Ok(self.changed(task, tree));
        }
        let edit_hold_ms = targets.iter().map(|target| target.settings.edit_hold_ms).max().unwrap_or(0);
        let is_edited = self.memory.lock().attention.hold_on(&tree.root.id, edit_hold_ms, wall_clock()) > 0;
        let is_disturbing = clears_status(task) || tree.root.properties.status() == Status::None;
        Ok((is_edited && is_disturbing)
            .then(|| WriteResult::NotApplied("its block is open in an editor".into())))
    }

    fn changed(&self, task: &Task, tree: &BlockTree) -> Option<WriteResult> {
        let config = self.context.config();
        let targets = self.targets(&config);
        let observation =
            tree.observation(&targets, Some(&Known::from(task)), &self.memory.lock().attention, wall_clock());
        (!task.is_as_seen(&observation)).then(|| WriteResult::Changed(Box::new(observation)))
    }

    fn agent_of(&self, task: &Task) -> Option<&'static str> {
        let config = self.context.config();
        let watcher = config.watcher(&task.watcher)?;
        // Until a runner is chosen, it is known only if the whole pool has the same one.
        let first = watcher.runners.first()?;
        let common = watcher.runners.iter().all(|runner| runner.agent == first.agent).then_some(first);
        watcher.runner(&task.runner).or(common).map(|runner| runner.agent)
    }
}

/// The author has just removed the link, and may well still be typing.
fn clears_status(task: &Task) -> bool {
    task.outcome().is_none_or(|outcome| outcome.ending == Ending::Withdrawn)
}

async fn update(client: &Client, task: &Task, Properties(properties): Properties) -> Result<(), BridgeError> {
    let command = json!({"type": "update-block", "id": task.id.as_str(), "properties": properties});
    client.write(command, Author::Bookkeeping).await.map(drop)
}

async fn reconcile(client: &Client, task: &Task, key: RunId, reply: Reply, is_final: bool) -> Outcome {
    let is_outline = reply.split && reply.text.lines().nth(MAX_REPLY_BLOCKS).is_none();
    let command = json!({
        "type": "reconcile-markdown-subtree",
        "parentId": task.id.as_str(),
        "key": reply_key(task.id.as_str(), key),
        "markdown": reply.text,
        "shape": if is_outline { "outline" } else { "block" },
        "final": is_final,
        "properties": {"agent:reply": true},
    });
    client.write(command, Author::Reply).await.map(|_| WriteResult::Applied)
}
