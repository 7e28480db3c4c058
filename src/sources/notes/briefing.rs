//! What a run was told, kept in its folder: for the follow-up that resumes its session, and for its reply.
//!
//! Losing it costs no more than a longer prompt or a missing report, so no error here stops a task.

use std::collections::BTreeSet;
use std::fs;
use std::io::Write;

use serde::{Deserialize, Serialize};

use super::block_tree::BlockTree;
use super::context::Seen;
use super::memory::Snapshot;
use super::reads::Block;
use crate::core::{Machine, Run, RunId, SessionId, Task, TaskId, Verdict};
use crate::km::bridge::{BridgeError, Client};
use crate::km::markdown::{Outline, Todo};
use crate::run::spool::{Entry, create_private};
use crate::sources::reply::{self, Fit};
use crate::sources::{Context, blocking};

#[derive(Default, Serialize, Deserialize)]
pub struct Briefing {
    /// With what the session had seen before this run.
    pub seen: Seen,
    pub memory: Option<Snapshot>,
    /// The run was told that its answer is not shown. A later edit of the config does not change that.
    pub is_silent: bool,
    /// The run was told that an answer of `NO_REPLY` is not shown.
    #[serde(default)]
    pub may_stay_quiet: bool,
}

impl Briefing {
    /// A claim that is repeated keeps its first prompt, and so its first briefing.
    pub async fn save(self, context: &Context, run: RunId) {
        let folder = context.spool.folder(run);
        let saved = blocking(move || match folder.has(Entry::Briefing)? {
            true => Ok(()),
            false => create_private(&folder.entry(Entry::Briefing))?.write_all(&serde_json::to_vec(&self)?),
        });
        if let Err(cause) = saved.await {
            tracing::warn!("cannot keep what the run {run} was told: {cause}");
        }
    }

    /// Of the run that the task's reply is about.
    pub async fn of_reply(context: &Context, task: &Task) -> Option<Self> {
        // A task that was cancelled in the queue still has the run of an earlier ask.
        Self::load(context, task.run().filter(|_| task.attempts.count > 0)?).await
    }

    /// The reply's last paragraph, if the memory has changed since the run began.
    pub async fn memory_report(&self, client: &Client) -> Result<Option<String>, BridgeError> {
        let Some(before) = &self.memory else { return Ok(None) };
        match before.changes(client).await {
            Err(error) if error.would_recur() => {
                tracing::warn!("cannot tell whether a run changed the memory: {error}");
                Ok(None)
            }
            report => report,
        }
    }

    async fn load(context: &Context, run: RunId) -> Option<Self> {
        let path = context.spool.folder(run).entry(Entry::Briefing);
        blocking(move || Ok(serde_json::from_slice(&fs::read(path)?)?)).await.ok()
    }
}

/// What the session that the task resumes has been shown or has written. `None` if that is not known, or if its
/// last run had another watcher's instructions.
pub async fn seen_by_session(context: &Context, task: &Task, thread: &BlockTree) -> Option<Seen> {
    let session = task.resumed()?.clone();
    let answered = thread.outline().filter(|(_, block)| has_session(block, &session));
    let tasks = Vec::from_iter(answered.map(|(_, block)| TaskId::from(&*block.id)).chain([task.id.clone()]));
    let watcher = task.watcher.clone();
    let run = context
        .ask(move |machine| {
            last_run_in(machine, &session, &tasks).filter(|run| run.watcher == watcher).map(|run| run.id)
        })
        .await?;
    let mut seen = Briefing::load(context, run).await?.seen;

    // A block of its reply is known unless the owner has edited or ticked it.
    let answer = reply::so_far(context, run, Fit(usize::MAX)).await.ok()?;
    let outline = Outline::new(&answer.text, answer.split);
    let written = BTreeSet::from_iter(
        outline.blocks.iter().map(|block| (block.text.trim(), block.todo == Some(Todo::Done))),
    );
    for (_, block) in thread.outline().filter(|(_, block)| block.properties.is_reply()) {
        if written.contains(&(block.content.trim(), block.properties.text("status") == "done")) {
            seen.insert(block);
        }
    }
    Some(seen)
}

fn has_session(block: &Block, session: &SessionId) -> bool {
    block.properties.text("agent:session").ends_with(session.as_str())
}

/// A run in which the model did not work may not have left its prompt in the session.
fn last_run_in(machine: &Machine, session: &SessionId, tasks: &[TaskId]) -> Option<Run> {
    let is_in_session = |run: &Run| {
        run.ended.as_ref().is_some_and(|(_, report)| {
            report.session.as_ref() == Some(session) && (report.worked || report.verdict == Verdict::Answered)
        })
    };
    let runs = tasks.iter().filter_map(|id| machine.rows().run(machine.rows().task(id)?.last_run?));
    runs.filter(is_in_session).max_by_key(|run| run.id)
}
