//! Mailbox watchers: threads with other people's agents, through folders that a sync tool carries.
//!
//! A message is first copied to the mirror's shelf `New`, then committed as a task, and only then moved to `In`.
//! A crash at any point leaves it to be offered again, and the machine takes each id once.

mod answer;
mod commands;
mod config;
mod delivery;
mod doctor;
mod line;
pub mod mail;
mod prompts;
mod sweep;
pub mod wire;
mod writes;

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use tokio::sync::Notify;

pub use self::config::Mailbox;
use self::mail::Watch;
use super::{Accounts, Context, Explanation, Findings, Source, SourceKind, Tab};
use crate::config::{Config, Paths, SourceSettings, Watcher};
use crate::core::{
    Address, Job, Millis, Plan, SendResult, Task, TaskId, ThreadMessage, WatcherPolicy, WriteResult,
};
use crate::km::mcp::GraphAccess;
use crate::util::check::Check;
use crate::util::mutex::Mutex;

const NAME: &str = Mailbox::NAME;

impl SourceKind for Mailbox {
    fn start(context: Arc<Context>, tab: Arc<Tab>) -> Arc<dyn Source> {
        Arc::new(Mailboxes { context, tab, changed: Arc::default(), memory: Mutex::default() })
    }

    /// No other watcher has this handle and peer, and adding a peer keeps them.
    fn looks_at(&self) -> String {
        format!("{}\n{}", self.handle, self.peers.first().map_or("", |peer| &peer.handle))
    }

    fn policy(&self, defaults: WatcherPolicy) -> WatcherPolicy {
        WatcherPolicy {
            destination: format!("the mail folder {}", self.dir.display()),
            max_attempts: u32::MAX,
            // Its mirror and its threads' sessions are on one disk.
            is_exclusive: true,
            peers: self.peers.iter().map(|peer| peer.handle.clone()).collect(),
            debounce_ms: self.debounce_ms,
            ..defaults
        }
    }

    async fn doctor(&self, watcher: &Watcher, config: &Config, _: &Paths, _: &Accounts) -> Vec<Check> {
        doctor::examine(&format!("mailbox {}", watcher.name), self, config)
    }
}

pub struct Mailboxes {
    context: Arc<Context>,
    tab: Arc<Tab>,
    changed: Arc<Notify>,
    memory: Mutex<Memory>,
}

#[derive(Default)]
struct Memory {
    /// By line. A round holds its lock, so a share that hangs takes one thread and no more.
    lines: BTreeMap<String, Arc<tokio::sync::Mutex<delivery::Memory>>>,
    approvals_watch: Option<Watch>,
}

#[async_trait]
impl Source for Mailboxes {
    fn name(&self) -> &'static str {
        NAME
    }

    /// No event says that the tab is back, so a watcher that needs one looks as often as the notes' watchers do.
    fn interval_ms(&self, config: &Config) -> Millis {
        let intervals = config.watchers_of::<Mailbox>().map(|(_, mailbox)| match mailbox.graph {
            GraphAccess::None => mailbox.interval_ms,
            GraphAccess::Read | GraphAccess::Write => mailbox.interval_ms.min(config.poll_interval_ms),
        });
        intervals.min().unwrap_or(config.poll_interval_ms)
    }

    fn sweep_requests(&self) -> Arc<Notify> {
        self.changed.clone()
    }

    async fn sweep(&self, plan: Plan) -> Findings {
        self.look(plan).await
    }

    fn rest(&self) {
        *self.memory.lock() = Memory::default();
    }

    async fn write(&self, task: &Task, job: Job) -> WriteResult {
        let written = match job {
            Job::Claim { run, batched, .. } => self.claim(task, run, batched).await,
            Job::Reply { key } => self.reply(task, key).await,
            Job::Hand { .. } => {
                Err(WriteResult::Refused("a mailbox watcher cannot use an ambient session".into()))
            }
            // The peer sees receipts and answers, and no status.
            Job::Show { .. } | Job::Stream { .. } | Job::Question { .. } | Job::Mark { .. } => Ok(()),
        };
        written.err().unwrap_or(WriteResult::Applied)
    }

    async fn post(&self, address: &Address, message: ThreadMessage) -> SendResult {
        self.inform(address, message).await
    }

    async fn explain(&self, id: &TaskId) -> Result<Option<Explanation>, String> {
        self.explain_mail(id).await
    }
}
