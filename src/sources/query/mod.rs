//! Query watchers: the new rows of a SELECT, in batches. With `rowTasks` this source only finds them, and the one
//! for blocks serves each as a task.

mod config;
mod prompts;
mod readiness;
mod reads;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use serde_json::json;

pub use self::config::Query;
use self::readiness::Unready;
use self::reads::{Unreadable, ids, rows, too_large, watch};
use super::launch::{self, Options};
use super::tab::{Tab, Watch, switch};
use super::{Context, Findings, Source, SourceKind, Traits, blocking, reply};
use crate::config::{Config, SourceSettings};
use crate::core::{
    Arrivals, Baseline, Job, Millis, Plan, RunId, Sweep, Task, TaskId, UnreadyItem, WatcherPolicy,
    WriteResult, wall_clock,
};
use crate::km::bridge::{BridgeError, Client};
use crate::util::check::Check;
use crate::util::mutex::Mutex;
use crate::util::text::counted;

pub const NAME: &str = Query::NAME;

const ROWS_PER_READ: usize = 500;

impl SourceKind for Query {
    // A batch that went to the ambient session has its rows nowhere else.
    const TRAITS: Traits = Traits { needs_unstarted_folders: true, ..Traits::NONE };

    fn start(context: Arc<Context>, tab: Arc<Tab>) -> Arc<dyn Source> {
        Arc::new(Queries { context, tab, unready: Mutex::default(), is_awaiting_author: Arc::default() })
    }

    fn looks_at(&self) -> String {
        format!("{}\n{}", self.sql, json!(self.params))
    }

    fn policy(&self, defaults: WatcherPolicy) -> WatcherPolicy {
        let policy = WatcherPolicy {
            has_baseline: true,
            destination: Tab::DESTINATION.into(),
            reads_switch: true,
            allow_from: self.allow_from.clone(),
            ..defaults
        };
        match self.row_tasks {
            true => {
                WatcherPolicy { task_source: Some(Tab::BLOCK_SOURCE.into()), shows_status: true, ..policy }
            }
            // A batch may have edited half of its rows, so one that failed is recorded and not tried again.
            false => WatcherPolicy { max_attempts: 1, batch_size: self.max_rows_per_fire, ..policy },
        }
    }

    async fn doctor_in_notes(&self, name: &str, client: &Client) -> Check {
        let fix = "fix the watcher's `sql`";
        match ids(client, self).await {
            Ok(ids) => Check::ok(name, format!("the query works; rows now: {}", ids.len())),
            Err(Unreadable::Bridge(error)) => Check::error(name, error.to_string(), fix),
            Err(Unreadable::Query(problem)) => Check::error(name, problem, fix),
        }
    }
}

struct Queries {
    context: Arc<Context>,
    tab: Arc<Tab>,
    /// By watcher, as of the last sweep that could read it.
    unready: Mutex<BTreeMap<String, Unready>>,
    /// Some row is still being written, so it matters where the user's editors go.
    is_awaiting_author: Arc<AtomicBool>,
}

impl Queries {
    async fn read_all(&self, plan: &Plan, findings: &mut Findings) -> Result<(), BridgeError> {
        let client = self.tab.connect().await?.unhurried(plan.is_routine);
        findings.sweep.halt = switch::halt(&client).await?;
        let mut watches =
            vec![switch::watch(&client, NAME, &[]), Watch::editors(&client, &self.is_awaiting_author)];
        let mut all_unready = BTreeMap::new();
        for (watcher, query) in self.context.config().watchers_of::<Query>() {
            let Some(baseline) = plan.baselines.get(&watcher.name) else { continue };
            let mut unready = self.unready.lock().get(&watcher.name).cloned().unwrap_or_default();
            match self.read(&client, query, baseline, plan.ticket, &mut unready).await {
                Ok(items) => {
                    let item = |id: &String| UnreadyItem {
                        watcher: watcher.name.clone(),
                        id: id.as_str().into(),
                        hold: None,
                    };
                    findings.sweep.unready.extend(unready.until.keys().map(item));
                    all_unready.extend((!unready.until.is_empty()).then(|| (watcher.name.clone(), unready)));
                    let (watcher, baseline) = (watcher.name.clone(), baseline.clone());
                    // The tab refuses a whole list for one bad query, so only those that work are in it.
                    watches.push(watch(&watcher, query));
                    findings.sweep.arrivals.push(Arrivals { watcher, baseline, items });
                }
                Err(Unreadable::Query(problem)) => {
                    _ = findings.problems.insert(watcher.name.clone(), problem)
                }
                Err(Unreadable::Bridge(error)) => return Err(error),
            }
        }
        self.tab.watch(NAME, watches);
        self.is_awaiting_author.store(!all_unready.is_empty(), Ordering::Relaxed);
        *self.unready.lock() = all_unready;
        Ok(())
    }

    /// Only ids cross the bridge, until one of them is new.
    async fn read(
        &self,
        client: &Client,
        query: &Query,
        baseline: &Baseline,
        ticket: u64,
        unready: &mut Unready,
    ) -> Result<Vec<(String, String)>, Unreadable> {
        let (ids, watcher) = (ids(client, query).await?, baseline.watcher.clone());
        let mut new = self.context.ask(move |machine| machine.rows().unseen(&watcher, ids)).await;
        if !baseline.primed {
            return Ok(new.into_iter().map(|id| (id, String::new())).collect());
        }
        let mut items = Vec::new();
        if query.row_tasks {
            let fit = reads::fit_for_tasks(client, baseline, &new).await?;
            items.extend(new.extract_if(.., |id| !fit.contains(id)).map(|id| (id, String::new())));
        }
        // Before the rows are read, so that their text is no older than the editor's leaving.
        unready.update(client, query, &new).await?;
        new.retain(|id| !unready.until.contains_key(id));
        let mut unread: Vec<&[String]> = new.chunks(ROWS_PER_READ).rev().collect();
        while let Some(ids) = unread.pop() {
            // A batch with room left could start, and cost a run too many.
            let in_full_batches = items.len() - items.len() % query.max_rows_per_fire as usize;
            if in_full_batches > 0 {
                let (watcher, items) = (baseline.watcher.clone(), items.drain(..in_full_batches).collect());
                let arrivals = vec![Arrivals { watcher, baseline: baseline.clone(), items }];
                self.context
                    .hand_on(Sweep { source: NAME.into(), ticket, arrivals, ..Sweep::default() })
                    .await;
            }
            match (rows(client, query, ids).await, ids) {
                (Err(error), [id]) if error.is_too_large() => items.push((id.clone(), too_large(id))),
                (Err(error), _) if error.is_too_large() => {
                    unread.extend(ids.chunks(ids.len().div_ceil(2)).rev())
                }
                (rows, _) => items.extend(rows?),
            }
        }
        Ok(items)
    }

    /// `items` are what the store has: nothing, once the batch has succeeded.
    async fn items_of(&self, task: &Task, items: Vec<String>) -> Result<Vec<String>, String> {
        let Some(run) = task.last_run.filter(|_| items.is_empty()) else { return Ok(items) };
        let folder = self.context.spool.folder(run);
        let items = blocking(move || folder.items()).await;
        items.map_err(|cause| {
            format!("its rows were kept in the folder of run {run}, and cannot be read: {cause}")
        })
    }

    async fn claim(&self, task: &Task, run: RunId, items: Vec<String>) -> Result<(), WriteResult> {
        let items = self.items_of(task, items).await.map_err(WriteResult::Refused)?;
        let failed = |error: BridgeError| WriteResult::NotApplied(error.to_string());
        let client = self.tab.connect().await.map_err(failed)?;
        if let Some(reason) = switch::halt(&client).await.map_err(failed)? {
            return Err(WriteResult::NotApplied(reason));
        }
        let prompt = prompts::render(launch::watcher_of(&self.context.config(), task)?, &items);
        let request =
            format!("{} of {}\n{}", counted(items.len() as u32, "new row"), task.watcher, items.join("\n"));
        let options = Options { request, items, client: Some(&client), ..Options::default() };
        launch::prepare(&self.context, task, run, prompt, options).await
    }
}

#[async_trait]
impl Source for Queries {
    fn name(&self) -> &'static str {
        NAME
    }

    fn needs_tab(&self) -> bool {
        true
    }

    fn interval_ms(&self, config: &Config) -> Millis {
        let (unready, now) = (self.unready.lock(), wall_clock());
        let waits = unready.values().flat_map(|unready| unready.until.values()).map(|&until| until - now);
        waits.fold(config.poll_interval_ms, Millis::min).max(0)
    }

    async fn hears_of_changes(&self) -> bool {
        !self.is_awaiting_author.load(Ordering::Relaxed) && self.tab.is_pushing().await
    }

    async fn sweep(&self, plan: Plan) -> Findings {
        let mut findings = Findings::default();
        if let Err(error) = self.read_all(&plan, &mut findings).await {
            self.unready.lock().clear();
            findings.sweep.obstacle = Some(self.tab.obstacle(&error).await);
        }
        findings
    }

    fn rest(&self) {
        self.unready.lock().clear();
        self.tab.watch(NAME, Vec::new());
    }

    async fn prompt(&self, id: &TaskId) -> Result<Option<Result<String, String>>, String> {
        let (id, config) = (id.clone(), self.context.config());
        let batch = self.context.ask(move |machine| {
            let task = machine.rows().task(&id).filter(|task| task.source == NAME)?.into_owned();
            Some((task, Vec::from_iter(machine.rows().items_of(&id).map(|(_, text)| text))))
        });
        let Some((task, items)) = batch.await else { return Ok(None) };
        let items = self.items_of(&task, items).await;
        Ok(config.watcher(&task.watcher).map(|watcher| Ok(prompts::render(watcher, &items?))))
    }

    async fn write(&self, task: &Task, job: Job) -> WriteResult {
        match job {
            Job::Claim { run, items, .. } => {
                self.claim(task, run, items).await.err().unwrap_or(WriteResult::Applied)
            }
            Job::Hand { run } => match launch::hand_over(&self.context, task, run, None).await {
                WriteResult::Applied | WriteResult::Unknown(_) => WriteResult::Finished,
                outcome => outcome,
            },
            // A batch has no block: its row and its run's folder are the record.
            Job::Reply { .. } => {
                reply::confirm(&self.context, task).await;
                WriteResult::Applied
            }
            Job::Show { .. } | Job::Stream { .. } | Job::Question { .. } | Job::Mark { .. } => {
                WriteResult::Applied
            }
        }
    }
}
