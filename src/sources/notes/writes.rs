//! The machine's jobs as writes to the graph.

use serde_json::json;

use super::block_tree::{BlockTree, Known};
use super::briefing::Briefing;
use super::delivery::{ReplyPlace, write_reply};
use super::note::write_note;
use super::oversight::changes::write_closing_note;
use super::properties::{Properties, reply_key};
use super::target::writes_replies;
use super::{Mentions, NAME};
use crate::core::{
    Ending, Job, Observation, PAUSE_NOTE_KEY, RunId, Status, Task, TaskId, ThreadMessage, Verb, WriteResult,
    wall_clock,
};
use crate::km::bridge::{Author, BridgeError, Client};
use crate::sources::reply::{self, Fit, Reply};
use crate::sources::{launch, query};
use crate::util::text::counted;
use crate::worktrees::Summary;

/// The bridge takes 10 MiB.
const REPLY_FIT: Fit = Fit(8 << 20);
/// For a bridge that turns out to take less.
const SMALL_REPLY_FIT: Fit = Fit(256 << 10);

pub(super) type Outcome = Result<WriteResult, BridgeError>;

impl Mentions {
    pub(super) async fn carry_out(&self, task: &Task, job: Job) -> Outcome {
        let client = async || self.tab.connect().await;
        match job {
            // The ambient session needs no tab.
            Job::Hand { run } => {
                Ok(launch::hand_over(&self.context, task, run, Some(task.id.as_str())).await)
            }
            Job::Claim { run, batched, items } => {
                self.claim(&client().await?, task, run, &batched, &items).await
            }
            Job::Show { status, activity, first } => {
                self.show(&client().await?, task, status, &activity, first).await
            }
            Job::Stream { run, key } => match reply::so_far(&self.context, run, REPLY_FIT).await {
                Ok(reply) if reply.text.trim().is_empty() => Ok(WriteResult::Applied),
                Ok(reply) => self.deliver(&client().await?, task, key, &reply, false).await,
                Err(cause) => Ok(WriteResult::NotApplied(format!("cannot read the run's output: {cause}"))),
            },
            Job::Question { id, text, state } => {
                self.show_question(&client().await?, task, id, &text, state).await
            }
            Job::Reply { key } if task.ask.command.is_some() => match (task.ask.command, task.ending()) {
                (Some(Verb::Undo), Some(Ending::Done)) => {
                    self.undo_as_told(&client().await?, task, key).await
                }
                // Its status says all.
                _ => Ok(WriteResult::Applied),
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
        self.update(client, task, Properties::open(task, status, activity, self.agent_of(task), first)).await
    }

    async fn reply(&self, client: &Client, task: &Task, key: RunId, fit: Fit) -> Outcome {
        let briefing = Briefing::of_reply(&self.context, task).await.unwrap_or_else(|| {
            // A paid answer is written, even if nobody knows that it is wanted.
            let is_wanted = task.text_in().is_some()
                || self.context.config().watcher(&task.watcher).is_none_or(writes_replies);
            Briefing { is_silent: !is_wanted, ..Briefing::default() }
        });
        let outcome = match reply::finished(&self.context, task, fit).await {
            Ok(Some(mut reply)) if !briefing.is_silent => {
                reply.add(briefing.memory_report(client).await?);
                let worktree = reply::worktree(&self.context, task).await;
                let closing = self.closing_note(task).await;
                let is_needed = closing.is_some() || worktree.as_ref().is_some_and(Summary::is_news);
                if briefing.may_stay_quiet
                    && self.stay_quiet(client, task, key, &mut reply, is_needed).await?
                {
                    WriteResult::Applied
                } else {
                    reply.add(worktree.as_ref().map(Summary::paragraph));
                    let outcome = self.deliver(client, task, key, &reply, true).await?;
                    if let (WriteResult::Applied, Some(note)) = (&outcome, closing) {
                        write_closing_note(client, &task.id, key, &note).await?;
                    }
                    outcome
                }
            }
            Ok(_) => WriteResult::Applied,
            Err(outcome) => outcome,
        };
        if matches!(outcome, WriteResult::Applied) {
            reply::confirm(&self.context, task).await;
        }
        Ok(outcome)
    }

    pub(super) async fn deliver(
        &self,
        client: &Client,
        task: &Task,
        key: RunId,
        reply: &Reply,
        is_final: bool,
    ) -> Outcome {
        let (parent_id, folder) = (task.id.as_str(), self.context.spool.folder(key));
        write_reply(
            client,
            ReplyPlace { parent_id, key: &reply_key(parent_id, key), folder },
            reply,
            is_final,
        )
        .await
    }

    async fn mark(&self, client: &Client, task: &Task, first: bool) -> Outcome {
        // It may be asked for again at once, and then has a session that the last sweep did not see.
        self.cache.lock().recent.forget(&task.id);
        if (first || clears_status(task))
            && let Some(outcome) = self.in_the_way(client, task).await?
        {
            return Ok(outcome);
        }
        self.update(client, task, Properties::closed(task)).await
    }

    pub(super) async fn update(&self, client: &Client, task: &Task, mut properties: Properties) -> Outcome {
        if let Some(outcome) = self.unseen_editor(client, task).await? {
            return Ok(outcome);
        }
        // The app offers Retry only where this says `backlinks`, and no sweep would see it on a row's task.
        let is_row =
            self.context.config().watcher(&task.watcher).is_some_and(|watcher| watcher.kind == query::NAME);
        properties.set("watcher-kind", if is_row { query::NAME } else { NAME });
        let command = json!({"type": "update-block", "id": task.id.as_str(), "properties": properties.0});
        client.write(command, Author::Bookkeeping).await.map(|_| WriteResult::Applied)
    }

    /// Gives the id of the note that it has written.
    pub(super) async fn post_note(
        &self,
        thread: &TaskId,
        message: ThreadMessage,
    ) -> Result<Option<String>, BridgeError> {
        let client = self.tab.connect().await?;
        match message {
            ThreadMessage::Resumed { receipt, .. } => client
                .write(json!({"type": "delete-block", "id": receipt}), Author::Reply)
                .await
                .map(|_| None),
            ThreadMessage::Paused { key, wakes } => {
                let after = wakes.map(|wakes| format!(" after {} in a day", counted(wakes, "run")));
                let note = format!(
                    "⏸ This thread is paused{}. Its requests wait; delete this note to resume.",
                    after.unwrap_or_default()
                );
                write_note(&client, thread.as_str(), &format!("{PAUSE_NOTE_KEY}{thread}:{key}"), &note).await
            }
        }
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
        let edit_hold_ms = targets.iter().map(|target| target.edit_hold_ms()).max().unwrap_or(0);
        let is_edited = self.cache.lock().attention.hold_on(&tree.root.id, edit_hold_ms, wall_clock()) > 0;
        let is_disturbing = clears_status(task) || tree.root.properties.status() == Status::None;
        Ok((is_edited && is_disturbing)
            .then(|| WriteResult::NotApplied("its block is open in an editor".into())))
    }

    pub(super) fn observe(&self, task: &Task, tree: &BlockTree) -> Observation {
        let config = self.context.config();
        let targets = self.targets(&config);
        tree.observation(&targets, Some(&Known::from(task)), &self.cache.lock().attention, wall_clock())
    }

    pub(super) fn changed(&self, task: &Task, tree: &BlockTree) -> Option<WriteResult> {
        let observation = self.observe(task, tree);
        (!task.is_as_seen(&observation)).then(|| WriteResult::Changed(Box::new(observation)))
    }

    pub(super) fn agent_of(&self, task: &Task) -> Option<&'static str> {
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
