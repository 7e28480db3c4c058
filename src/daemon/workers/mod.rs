//! Carrying out effects. Each becomes a task of its own, whose result goes back to the scheduler as an input.

#[cfg(test)]
mod tests;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::timeout;
use tracing::{error, warn};

use super::Daemon;
use crate::agents::servers;
use crate::config::Env;
use crate::core::{Effect, Input, Job, RunId, SendResult, Task, Topic, WriteResult};
use crate::daemon::notices;
use crate::limits::WRITE_DEADLINE;
use crate::run::spool::RunFolder;
use crate::run::supervisor;
use crate::util::panic::caught;
use crate::util::private_file::if_found;
use crate::util::time::{MINUTE, SECOND, backoff, duration};

const RETRY_AFTER: Duration = Duration::from_secs(1);

impl Daemon {
    pub(super) async fn work(self: Arc<Self>, mut effects: UnboundedReceiver<Effect>) {
        while let Some(effect) = effects.recv().await {
            tokio::spawn(self.clone().carry_out(effect));
        }
    }

    /// The scheduler waits for an effect's result, so even a panic must lead to a result.
    pub(super) async fn carry_out(self: Arc<Self>, effect: Effect) {
        for attempts in 1.. {
            let Err(bug) = caught(self.attempt(effect.clone())).await else { return };
            if self.is_news(&bug) {
                error!("a job failed: {bug}");
            }
            match after_panic(&effect, bug) {
                AfterPanic::Report(input) => return self.tell(*input),
                AfterPanic::Repeat => tokio::time::sleep(duration(backoff(attempts, SECOND, MINUTE))).await,
                AfterPanic::Drop => return,
            }
        }
    }

    async fn attempt(&self, effect: Effect) {
        let input = match effect {
            Effect::Write { task, job } => {
                Input::Wrote { outcome: self.write(&task, job).await, task: task.id }
            }
            Effect::Attend(run) => {
                let on_progress = |progress| self.tell(Input::Progress { run, progress });
                let (folder, env) = (self.context.spool.folder(run), self.env_for(run).await);
                let report = supervisor::attend(&self.context.exe, folder.clone(), env, on_progress).await;
                Input::Ended { run, at: folder.ended_at(), report }
            }
            Effect::Stop(run) => return self.insist(run, "stop", supervisor::stop).await,
            Effect::Answer { run, question, decision } => {
                let settle = |folder: &RunFolder| {
                    if_found(folder.approvals().settle(question, Some(decision))).map(drop)
                };
                return self.insist(run, "answer", settle).await;
            }
            Effect::Discard { run, outcome } => {
                if let Err(cause) = if_found(self.context.spool.folder(run).record_delivery(&outcome)) {
                    warn!("cannot mark run {run} as discarded: {cause}");
                }
                return;
            }
            Effect::Transact(transaction) => {
                return drop(self.transactions.get().map(|etcd| etcd.send(transaction)));
            }
            Effect::Sweep(source) => return self.request_sweep(&source),
            Effect::Notify(notice) => {
                let outcome = notices::deliver(&self.context.config(), &notice).await;
                Input::Sent { topic: notice.topic, outcome }
            }
            Effect::Post { address, message } => {
                let outcome = match self.sweeper(&address.source) {
                    Some(sweeper) => sweeper.source.post(&address, message).await,
                    None => SendResult::Failed { reached: Vec::new() },
                };
                Input::Sent { topic: Topic::Message { thread: address.thread }, outcome }
            }
        };
        self.tell(input);
    }

    /// The variables of the run's runner, as the config has them now. A supervisor that lacks a variable starts nothing.
    async fn env_for(&self, run: RunId) -> Env {
        let row = self.context.ask(move |machine| machine.rows().run(run)).await;
        let config = self.context.config();
        let runner = row.and_then(|row| config.watcher(&row.watcher)?.runner(&row.runner));
        runner.map(servers::run_env).unwrap_or_default()
    }

    async fn write(&self, task: &Task, job: Job) -> WriteResult {
        let outcome = match self.sweeper(&task.source) {
            Some(sweeper) => {
                let mut write = sweeper.source.write(task, job);
                match timeout(duration(WRITE_DEADLINE), &mut write).await {
                    Ok(outcome) => outcome,
                    Err(_) => {
                        if self.is_news(&format!("stalled {}", task.watcher)) {
                            warn!(
                                "{}: {}: a write has stalled; `explain` lists what waits for it",
                                task.watcher, task.id
                            );
                        }
                        write.await
                    }
                }
            }
            None => WriteResult::NotApplied(format!("this release has no source named {}", task.source)),
        };
        if let WriteResult::NotApplied(reason) | WriteResult::Unknown(reason) = &outcome
            && self.is_news(reason)
        {
            warn!("{}: {}: a write will be tried again: {reason}", task.watcher, task.id);
        }
        outcome
    }

    async fn insist(&self, run: RunId, verb: &str, act: impl Fn(&RunFolder) -> io::Result<()>) {
        let folder = self.context.spool.folder(run);
        while let Err(cause) = act(&folder) {
            if self.is_news(&cause.to_string()) {
                warn!("cannot {verb} run {run}, and will keep trying: {cause}");
            }
            tokio::time::sleep(RETRY_AFTER).await;
        }
    }
}

enum AfterPanic {
    Report(Box<Input>),
    Repeat,
    Drop,
}

/// The job may have done any part of its work, so a report must be safe whatever was done.
fn after_panic(effect: &Effect, bug: String) -> AfterPanic {
    AfterPanic::Report(Box::new(match effect {
        // No run starts before its claim is applied, so nothing is paid yet. Retrying would hold the slot for ever.
        Effect::Write { task, job: Job::Claim { .. } } => {
            Input::Wrote { task: task.id.clone(), outcome: WriteResult::Refused(bug) }
        }
        // The answer stays in the run's folder, the task shows the reason, and the write is tried again.
        Effect::Write { task, .. } => {
            Input::Wrote { task: task.id.clone(), outcome: WriteResult::Unknown(bug) }
        }
        Effect::Notify(notice) => Input::Sent {
            topic: notice.topic.clone(),
            outcome: SendResult::Failed { reached: notice.reached.clone() },
        },
        Effect::Post { address, .. } => Input::Sent {
            topic: Topic::Message { thread: address.thread.clone() },
            outcome: SendResult::Failed { reached: Vec::new() },
        },
        // The run goes on under its supervisor. Reporting an end would drop its answer, or start a second run.
        Effect::Attend(_) | Effect::Stop(_) | Effect::Answer { .. } => return AfterPanic::Repeat,
        // Nothing waits for the first two, and the last only passes a message on.
        Effect::Discard { .. } | Effect::Sweep(_) | Effect::Transact(_) => return AfterPanic::Drop,
    }))
}
