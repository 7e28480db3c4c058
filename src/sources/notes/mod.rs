//! Backlinks watchers: a block that links to a watched page is a request, and the reply goes under it.

mod block_tree;
mod comments;
mod config;
mod doctor;
mod explain;
mod forest;
mod prompts;
mod properties;
mod readiness;
mod reads;
mod sweep;
mod writes;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Instant;

use async_trait::async_trait;

use self::block_tree::{BlockTree, Known, Target};
pub use self::config::Backlinks;
pub use self::doctor::has_page;
pub use self::properties::Properties;
use self::readiness::Attention;
use self::reads::{Pages, Version};
use super::tab::switch;
use super::{Context, Explanation, Findings, Source, SourceKind, Tab, Traits};
use crate::config::{Config, SourceSettings, Watcher};
use crate::core::{
    Address, Baseline, Job, KILL_SWITCH_PAGE, Observation, Plan, Renames, SendResult, State, Task, TaskId,
    ThreadMessage, WatcherPolicy, WriteResult, wall_clock,
};
use crate::km::bridge::{BridgeError, Client};
use crate::util::check::Check;
use crate::util::mutex::Mutex;

pub const NAME: &str = Backlinks::NAME;

impl SourceKind for Backlinks {
    const TRAITS: Traits = Traits {
        link: |rows, task, app_url| Some(format!("{app_url}#{}/{task}", rows.workspace()?)),
        ..Traits::NONE
    };

    fn start(context: Arc<Context>, tab: Arc<Tab>) -> Arc<dyn Source> {
        Arc::new(Mentions { context, tab, memory: Mutex::default(), is_awaiting_author: Arc::default() })
    }

    fn looks_at(&self) -> String {
        self.target.clone()
    }

    fn policy(&self, defaults: WatcherPolicy) -> WatcherPolicy {
        WatcherPolicy {
            has_baseline: true,
            destination: Tab::DESTINATION.into(),
            shows_status: true,
            stream_reply: self.stream_reply,
            reads_switch: true,
            ..defaults
        }
    }

    async fn doctor_in_notes(&self, name: &str, client: &Client) -> Check {
        doctor::examine(name, &self.target, client).await
    }
}

struct Mentions {
    context: Arc<Context>,
    tab: Arc<Tab>,
    memory: Mutex<Memory>,
    /// Some request is still being written, so it matters where the user's editors go.
    is_awaiting_author: Arc<AtomicBool>,
}

#[derive(Default)]
struct Memory {
    attention: Attention,
    /// What the latest read of trees said of the kill switch.
    halt: Option<String>,
    baselines: BTreeMap<String, Baseline>,
    renames: Renames,
    config: Option<Arc<Config>>,
    /// What the last reading of each block found, so that one that has not changed is not read again.
    read: BTreeMap<String, (Version, Observation)>,
    passed_over_since: Option<Instant>,
    /// The last sweep's trees and when it read them, which spare a claim that follows at once a read.
    recent: Option<(Instant, BTreeMap<String, BlockTree>)>,
    /// `None` until the tab has been asked, and again after it has been away.
    takes_replies: Option<Result<(), BridgeError>>,
    /// The names of the watched pages that do not exist.
    missing_pages: Vec<String>,
    has_pointed_to_migrate: bool,
}

impl Mentions {
    fn targets<'a>(&self, config: &'a Config) -> Vec<Target<'a>> {
        let memory = self.memory.lock();
        let target = |(watcher, settings): (&'a Watcher, _)| {
            Some(Target { watcher, settings, since: memory.baselines.get(&watcher.name)?.since })
        };
        config.watchers_of().filter_map(target).collect()
    }

    async fn read_trees(
        &self,
        client: &Client,
        targets: &[Target<'_>],
        roots: &[String],
    ) -> Result<BTreeMap<String, BlockTree>, BridgeError> {
        if roots.is_empty() {
            return Ok(BTreeMap::new());
        }
        let mut found = reads::surroundings(client, &pages(targets), roots).await?;
        let mut memory = self.memory.lock();
        memory.attention.update(found.editors, wall_clock());
        memory.halt = halt(&found.pages);
        for tree in found.trees.values_mut() {
            Arc::make_mut(&mut tree.root).properties.follow(&memory.renames);
        }
        Ok(found.trees)
    }
}

/// Two watchers on one page share the earlier baseline here, and are told apart once a block is read.
fn pages(targets: &[Target]) -> Pages {
    let mut pages = Pages::from([(KILL_SWITCH_PAGE.to_owned(), None)]);
    for target in targets {
        let since = pages.entry(target.settings.target.clone()).or_default();
        *since = Some(since.map_or(target.since, |since| since.min(target.since)));
    }
    pages
}

/// Takes the names and ids of the pages that a read found.
fn halt(pages: &[(String, String)]) -> Option<String> {
    pages.iter().any(|(name, _)| name == KILL_SWITCH_PAGE).then(switch::reason)
}

impl From<&Task> for Known {
    fn from(task: &Task) -> Self {
        Self {
            watcher: task.watcher.clone(),
            asked_at: task.ask.asked_at,
            reply_key: task.attempts.reply_key,
            is_open: task.state() != State::Closed,
            is_queued: task.state().is_queued(),
        }
    }
}

#[async_trait]
impl Source for Mentions {
    fn name(&self) -> &'static str {
        NAME
    }

    fn needs_tab(&self) -> bool {
        true
    }

    async fn sweep(&self, plan: Plan) -> Findings {
        let mut findings = Findings::default();
        match self.look(plan).await {
            Ok(sweep) => findings.sweep = sweep,
            Err(error) => {
                self.memory.lock().takes_replies = None;
                findings.sweep.obstacle = Some(self.tab.obstacle(&error).await);
            }
        }
        let obstacles = findings.sweep.obstacles_by_watcher.iter();
        findings.problems =
            obstacles.map(|(watcher, obstacle)| (watcher.clone(), obstacle.reason.clone())).collect();
        findings
    }

    fn rest(&self) {
        self.tab.watch(NAME, Vec::new());
    }

    async fn post(&self, address: &Address, message: ThreadMessage) -> SendResult {
        match self.post_note(&address.thread, message).await {
            Ok(receipt) => SendResult::Delivered { receipt },
            Err(error) if error.is_missing_block() => SendResult::Delivered { receipt: None },
            Err(_) => SendResult::Failed { reached: Vec::new() },
        }
    }

    async fn explain(&self, id: &TaskId) -> Result<Option<Explanation>, String> {
        self.explain_block(id).await.map_err(|error| error.to_string())
    }

    async fn ask_for(&self, id: &TaskId) -> Result<Option<Result<&'static str, String>>, String> {
        self.ask_agent(id).await.map_err(|error| error.to_string())
    }

    async fn write(&self, task: &Task, job: Job) -> WriteResult {
        match self.carry_out(task, job).await {
            Ok(outcome) => outcome,
            Err(error) => {
                if error.is_unsupported() {
                    self.memory.lock().takes_replies = None;
                }
                self.tab.failed(error).await
            }
        }
    }
}
