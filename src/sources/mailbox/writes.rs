//! A task's jobs: building its run, and sending the peer its answer or word of a pause.

use std::collections::BTreeSet;

use tracing::{info, warn};

use super::config::approvals_dir;
use super::line::Line;
use super::mail::{Intent, MAX_MESSAGE_BYTES, Message, PauseNotice, Role};
use super::prompts::{self, Occasion, Wake};
use super::{Mailboxes, answer};
use crate::agents;
use crate::core::{Address, Machine, RunId, SendResult, Task, TaskId, ThreadMessage, WriteResult};
use crate::km::mcp::GraphAccess;
use crate::run::supervisor;
use crate::sources::reply::{self, Fit};
use crate::sources::{blocking, launch};
use crate::util::text;

/// Leaves room for the rest of the message.
const MAX_ANSWER_BYTES: usize = MAX_MESSAGE_BYTES - 4096;

impl Mailboxes {
    fn line_of(&self, thread: &TaskId) -> Result<(Line, String), WriteResult> {
        let found = Line::of(&self.context.config(), thread);
        let (line, thread) = found.ok_or_else(|| {
            WriteResult::NotApplied("its mailbox or its peer is no longer in the config".into())
        })?;
        Ok((line, thread.to_owned()))
    }

    pub(super) async fn claim(
        &self,
        task: &Task,
        run: RunId,
        batched: Vec<TaskId>,
    ) -> Result<(), WriteResult> {
        let (line, thread) = self.line_of(&task.thread)?;
        let client = match line.mailbox.graph {
            GraphAccess::None => None,
            GraphAccess::Read | GraphAccess::Write => {
                Some(self.reach_notes().await.map_err(|obstacle| WriteResult::NotApplied(obstacle.reason))?)
            }
        };
        let mcp_args = vec![
            "--graph".into(),
            line.mailbox.graph.name().into(),
            format!("--thread={}", task.thread),
            format!("--approvals={}", approvals_dir(&self.context.config()).display()),
        ];
        let cannot =
            |cause| WriteResult::NotApplied(format!("cannot read the thread in the mirror: {cause}"));
        // The items come first: one that arrives meanwhile is then either not among them, or known to be waiting.
        let (mirror, name) = (line.mirror.clone(), thread.clone());
        let items = blocking(move || mirror.items(&name)).await.map_err(cannot)?;
        let asking = task.clone();
        let (occasion, unanswered) =
            self.context.ask(move |machine| occasion(machine, &asking, batched)).await;
        let is_plain =
            line.watcher.runner(&task.runner).is_some_and(|runner| agents::of(runner).cli.is_none());
        let remembers = task.resumed().is_some() && !is_plain;
        let wake = Wake { line, thread, items, occasion, unanswered, remembers, has_tools: !is_plain };
        let built = blocking(move || prompts::build(&wake)).await.map_err(cannot)?;
        let (prompt, request) =
            built.ok_or_else(|| WriteResult::Refused("what it was to answer is no longer kept".into()))?;
        let options = launch::Options { request, client: client.as_ref(), mcp_args, ..Default::default() };
        launch::prepare(&self.context, task, run, prompt, options).await
    }

    /// Only an answer goes to the peer. A failure's cause, or half of an answer, may say too much.
    pub(super) async fn reply(&self, task: &Task, key: RunId) -> Result<(), WriteResult> {
        // So that `--once` does not end before the run's questions are on record.
        let _ = self.take_approvals().await;
        if let Some(text) = self.answer_for_peer(task).await? {
            let (line, thread) = self.line_of(&task.thread).map_err(|_| WriteResult::NoTarget)?;
            let message = Message { role: Role::Agent, intent: Some(Intent::Answer), notice: None, text };
            let sent = blocking(move || line.send(&thread, key, &message)).await;
            sent.map_err(|cause| WriteResult::NotApplied(cause.to_string()))?;
        }
        reply::confirm(&self.context, task).await;
        Ok(())
    }

    async fn answer_for_peer(&self, task: &Task) -> Result<Option<String>, WriteResult> {
        let said = reply::bare_answer(&self.context, task, Fit(MAX_ANSWER_BYTES)).await?;
        let Some((said, run)) = said.zip(task.text_in()) else { return Ok(None) };
        let folder = self.context.spool.folder(run);
        let is_narration = blocking(move || supervisor::is_narration(&folder)).await;
        let is_narration = is_narration
            .map_err(|cause| WriteResult::NotApplied(format!("cannot read the run's output: {cause}")))?;
        let text = answer::for_peer(&said).filter(|_| !is_narration);
        if text.is_none() {
            info!(
                "{}: {}: nothing is mailed; `logs {run}` shows what the agent said",
                task.watcher, task.thread
            );
        }
        Ok(text)
    }

    pub(super) async fn inform(&self, address: &Address, message: ThreadMessage) -> SendResult {
        let Ok((line, thread)) = self.line_of(&address.thread) else {
            return SendResult::Delivered { receipt: None };
        };
        let (key, notice, text) = match message {
            ThreadMessage::Paused { key, wakes } => {
                let why = wakes.map_or("by hand".into(), |wakes| {
                    format!("after {} in a day", text::counted(wakes, "wake"))
                });
                let text = format!(
                    "{} has paused this thread {why}. Messages are still delivered, and the agent reads them once \
                     the thread is resumed.",
                    line.mailbox.handle
                );
                (key, PauseNotice::ThreadPaused, text)
            }
            ThreadMessage::Resumed { key, .. } => {
                (key, PauseNotice::ThreadResumed, format!("{} has resumed this thread.", line.mailbox.handle))
            }
        };
        let message = Message { role: Role::Agent, intent: Some(Intent::Inform), notice: Some(notice), text };
        match blocking(move || line.send_now_or_never(&thread, key, &message)).await {
            Ok(id) => SendResult::Delivered { receipt: (notice == PauseNotice::ThreadPaused).then_some(id) },
            Err(cause) => {
                warn!(
                    "{}: {}: the peer has not been told of the pause: {cause}",
                    address.party.watcher, address.thread
                );
                SendResult::Failed { reached: Vec::new() }
            }
        }
    }
}

/// Also gives the thread's open tasks.
fn occasion(machine: &Machine, task: &Task, batched: Vec<TaskId>) -> (Occasion, BTreeSet<TaskId>) {
    let rows = machine.rows();
    let approval = task.id.as_str().parse().ok().and_then(|id: RunId| rows.approvals.get(&id));
    let occasion = match approval.and_then(|approval| Some((approval.decision?, approval.text.clone()))) {
        Some((decision, request)) => Occasion::Decision(decision, request),
        None => Occasion::Messages(batched.into_iter().chain([task.id.clone()]).collect()),
    };
    (occasion, rows.open_in(&task.thread).map(|task| task.id.clone()).collect())
}
