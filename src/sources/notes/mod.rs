//! Backlinks watchers: a block that links to a watched page is a request, and the reply goes under it. The
//! row tasks of query watchers and the times of schedules are blocks too, and are served here.

mod block_tree;
mod briefing;
mod claim;
mod comments;
mod config;
mod context;
mod delivery;
mod doctor;
mod draft;
mod explain;
mod forest;
mod memory;
mod near_misses;
mod note;
mod oversight;
mod preview;
mod prompts;
mod properties;
mod quiet;
mod readiness;
mod reads;
mod recent;
mod sweep;
mod target;
mod unlinked;
mod writes;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use async_trait::async_trait;

use self::block_tree::{BlockTree, Known};
pub use self::config::Backlinks;
pub use self::doctor::has_page;
use self::oversight::commands::Unfinished;
pub use self::oversight::{diff, wire};
pub use self::properties::Properties;
use self::readiness::Attention;
use self::reads::{Pages, Wanted};
use self::recent::Recent;
use self::target::{Target, Trigger};
use self::unlinked::Unlinked;
use super::tab::switch;
use super::{Context, Explanation, Findings, RequestNow, Source, SourceKind, Tab, Traits};
use crate::config::{Config, SourceSettings};
use crate::core::{
    Address, Baseline, Job, KILL_SWITCH_PAGE, Millis, Plan, Renames, SendResult, Task, TaskId, ThreadMessage,
    WatcherPolicy, WriteResult, wall_clock,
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
        let (cache, is_awaiting_author, undoing) = Default::default();
        Arc::new(Mentions { context, tab, cache, is_awaiting_author, undoing })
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
            allow_from: self.allow_from.clone(),
            ..defaults
        }
    }

    async fn doctor_in_notes(&self, name: &str, client: &Client) -> Check {
        doctor::examine(name, &self.target, client).await
    }
}

pub struct Mentions {
    context: Arc<Context>,
    tab: Arc<Tab>,
    cache: Mutex<Cache>,
    /// Some request is still being written, so it matters where the user's editors go.
    is_awaiting_author: Arc<AtomicBool>,
    /// Two undos of one run would each take the other's writes for somebody's edits.
    undoing: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Cache {
    attention: Attention,
    commands: Unfinished,
    /// What the latest read of trees said of the kill switch.
    halt: Option<String>,
    baselines: BTreeMap<String, Baseline>,
    renames: Renames,
    config: Option<Arc<Config>>,
    /// So that a block that has not changed is not read again.
    read: sweep::Read,
    unlinked: Unlinked,
    passed_over_since: Option<Instant>,
    recent: Recent,
    /// `None` until the tab has been asked, and again after it has been away.
    takes_replies: Option<Result<(), BridgeError>>,
    /// The names of the watched pages that do not exist.
    missing_pages: Vec<String>,
    has_pointed_to_migrate: bool,
}

impl Mentions {
    fn targets<'a>(&self, config: &'a Config) -> Vec<Target<'a>> {
        let cache = self.cache.lock();
        Target::all(config, |watcher| Some(cache.baselines.get(watcher)?.since))
    }

    async fn read_trees(
        &self,
        client: &Client,
        targets: &[Target<'_>],
        roots: &[String],
    ) -> Result<BTreeMap<String, BlockTree>, BridgeError> {
        self.read_for_prompts(client, targets, roots, &[]).await
    }

    /// The trees of `starting`, which are among the roots, come with their settings.
    async fn read_for_prompts(
        &self,
        client: &Client,
        targets: &[Target<'_>],
        roots: &[String],
        starting: &[String],
    ) -> Result<BTreeMap<String, BlockTree>, BridgeError> {
        if roots.is_empty() {
            return Ok(BTreeMap::new());
        }
        let settings = targets.iter().filter_map(Target::backlinks);
        let wanted = Wanted {
            roots: starting,
            context_chars: settings.map(|settings| settings.context_chars).max().unwrap_or(0),
            memories: targets.iter().filter_map(Target::memory).map(|(page, _)| page).collect(),
        };
        let mut found = reads::surroundings(client, &pages(targets), roots, &wanted).await?;
        let mut cache = self.cache.lock();
        cache.attention.update(found.editors, wall_clock());
        cache.halt = halt(&found.pages);
        for tree in found.trees.values_mut() {
            Arc::make_mut(&mut tree.root).properties.follow(&cache.renames);
            tree.owner = self.tab.owner();
        }
        Ok(found.trees)
    }
}

/// Two watchers on one page share the earlier baseline here, and are told apart once a block is read.
fn pages(targets: &[Target]) -> Pages {
    let mut pages = Pages::from([(KILL_SWITCH_PAGE.to_owned(), None)]);
    pages.extend(targets.iter().filter_map(Target::memory).map(|(page, _)| (page.to_owned(), None)));
    for target in targets {
        let Trigger::Link { settings, since } = target.trigger else { continue };
        let earliest = pages.entry(settings.target.clone()).or_default();
        *earliest = Some(earliest.map_or(since, |earliest| earliest.min(since)));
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
            is_open: !task.is_closed(),
            is_queued: task.state().is_queued(),
            order: task.ask.order,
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

    fn interval_ms(&self, config: &Config) -> Millis {
        let next_command = self.cache.lock().commands.next_due_in(wall_clock());
        next_command.unwrap_or(Millis::MAX).min(config.poll_interval_ms)
    }

    async fn hears_of_changes(&self) -> bool {
        let may_have_row_tasks =
            self.targets(&self.context.config()).iter().any(|target| target.backlinks().is_none());
        !self.is_awaiting_author.load(Ordering::Relaxed)
            && self.tab.is_pushing().await
            && !(may_have_row_tasks && self.context.ask(unlinked::is_any_waiting).await)
    }

    async fn sweep(&self, plan: Plan) -> Findings {
        let mut findings = Findings::default();
        match self.look(plan).await {
            Ok(sweep) => findings.sweep = sweep,
            Err(error) => {
                self.cache.lock().takes_replies = None;
                self.cache.lock().commands = Unfinished::default();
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

    async fn prompt(&self, id: &TaskId) -> Result<Option<Result<String, String>>, String> {
        self.preview(id).await.map_err(|error| error.to_string())
    }

    async fn near_misses(&self) -> Vec<(String, Explanation)> {
        let config = self.context.config();
        let pages = Vec::from_iter(config.trigger_pages());
        let found = async { near_misses::find(&self.tab.connect().await?, &pages).await };
        found.await.unwrap_or_default()
    }

    async fn read_again(&self, tasks: &[Task]) -> Result<Vec<RequestNow>, String> {
        self.requests_now(tasks).await.map_err(|error| error.to_string())
    }

    async fn ask_for(&self, id: &TaskId) -> Result<Option<Result<&'static str, String>>, String> {
        self.ask_agent(id).await.map_err(|error| error.to_string())
    }

    async fn write(&self, task: &Task, job: Job) -> WriteResult {
        match self.carry_out(task, job).await {
            Ok(outcome) => outcome,
            Err(error) => {
                if error.is_unsupported() {
                    self.cache.lock().takes_replies = None;
                }
                self.tab.failed(error).await
            }
        }
    }
}
