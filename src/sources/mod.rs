//! Where requests come from and where answers go. A source turns what it reads into the machine's words,
//! and the machine's jobs into its own writes.

pub mod board;
mod launch;
pub mod mailbox;
mod notes;
pub mod particulars;
mod policy;
mod prompt;
mod query;
mod reply;
mod tab;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use tokio::sync::{Notify, oneshot, watch};

pub use notes::Properties;
pub use particulars::Links;
pub use policy::policy;
pub use query::count_ids;
pub use tab::{Tab, WORKSPACE_FACT};

use crate::agents;
use crate::config::{self, Config, Paths};
use crate::core::{
    Address, Input, Job, Machine, Millis, Plan, SendResult, Sweep, Task, TaskId, ThreadMessage, WriteResult,
};
use crate::run::spool::Spool;

#[async_trait]
pub trait Source: Send + Sync {
    fn name(&self) -> &'static str;

    fn needs_tab(&self) -> bool;

    /// The longest time between two sweeps.
    fn interval_ms(&self, config: &Config) -> Millis {
        config.poll_interval_ms
    }

    /// Rung to ask for a sweep. A source that notices changes itself keeps a hold of it.
    fn bell(&self) -> Arc<Notify> {
        Arc::default()
    }

    async fn sweep(&self, plan: Plan) -> Findings;

    /// In place of a sweep while it has no watcher and no task.
    fn rest(&self);

    async fn write(&self, task: &Task, job: Job) -> WriteResult;

    /// A source without threads has nowhere to post, and nothing to wait for.
    async fn post(&self, _address: &Address, _message: ThreadMessage) -> SendResult {
        SendResult::Delivered { receipt: None }
    }

    /// Why something of this source's is no open task. `None` if the source has nothing with that id.
    async fn explain(&self, _id: &TaskId) -> Result<Option<Explanation>, String> {
        Ok(None)
    }

    /// Makes the owner's explicit ask for something that has no row. Gives the source's name, or why it cannot.
    async fn ask_for(&self, _id: &TaskId) -> Result<Option<Result<&'static str, String>>, String> {
        Ok(None)
    }
}

pub struct Explanation {
    pub watcher: Option<String>,
    pub gate: &'static str,
    pub reason: String,
}

#[derive(Debug, Default)]
pub struct Findings {
    pub sweep: Sweep,
    /// Why a watcher could not be read, by its name.
    pub problems: BTreeMap<String, String>,
}

/// The way to the scheduler's thread.
pub trait Scheduler: Send + Sync {
    fn tell(&self, input: Input);

    /// Runs `question` after every earlier input.
    fn consult(&self, question: Box<dyn FnOnce(&Machine) + Send>);

    /// Runs `then` once every earlier input is committed.
    fn after_commit(&self, then: Box<dyn FnOnce() + Send>);
}

/// What every source works with.
pub struct Context {
    pub config: watch::Receiver<Arc<Config>>,
    pub paths: Paths,
    pub spool: Spool,
    /// This program, as it was found at start-up.
    pub exe: PathBuf,
    pub scheduler: Box<dyn Scheduler>,
}

impl Context {
    pub fn config(&self) -> Arc<Config> {
        self.config.borrow().clone()
    }

    /// Never returns if the scheduler has stopped: the daemon is then exiting, and no answer would be true.
    pub async fn ask<T: Send + 'static>(&self, question: impl FnOnce(&Machine) -> T + Send + 'static) -> T {
        let (answer, answered) = oneshot::channel();
        self.scheduler.consult(Box::new(move |machine| _ = answer.send(question(machine))));
        match answered.await {
            Ok(answer) => answer,
            Err(_) => std::future::pending().await,
        }
    }

    /// The same, and what the answer rests on is on disk.
    pub async fn ask_after_commit<T: Send + 'static>(
        &self,
        question: impl FnOnce(&Machine) -> T + Send + 'static,
    ) -> T {
        let (answer, (tell, committed)) = (self.ask(question).await, oneshot::channel());
        self.scheduler.after_commit(Box::new(move || _ = tell.send(())));
        if committed.await.is_ok() { answer } else { std::future::pending().await }
    }
}

/// What the config has to know in order to read a file.
pub fn kinds() -> config::Kinds {
    config::Kinds {
        agents: agents::ALL.iter().map(|kind| &kind.keys).collect(),
        default_agent: agents::DEFAULT,
    }
}

pub fn all(
    context: &Arc<Context>,
    tab: &Arc<Tab>,
    mailboxes: Arc<mailbox::Mailboxes>,
) -> Vec<Arc<dyn Source>> {
    vec![
        // These two first, so that explaining an issue or a message needs no tab.
        Arc::new(board::Boards::new(context.clone())),
        mailboxes,
        Arc::new(query::Queries::new(context.clone(), tab.clone())),
        // Last, since it has an explanation for every block.
        Arc::new(notes::Mentions::new(context.clone(), tab.clone())),
    ]
}

/// Runs file work off the runtime's one thread.
async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> std::io::Result<T> + Send + 'static,
) -> std::io::Result<T> {
    tokio::task::spawn_blocking(work).await?
}
