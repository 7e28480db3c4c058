//! Query watchers: the new rows of a SELECT, in batches.

mod readiness;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use self::readiness::Unready;
use super::tab::{Tab, Watch, switch};
use super::{Context, Findings, Source, launch, prompt, reply};
use crate::config::{Config, Delivery, Query, Watcher, WatcherKind};
use crate::core::{Arrivals, Baseline, Job, Millis, Plan, RunId, Task, UnreadyItem, WriteResult, wall_clock};
use crate::km::bridge::{BridgeError, Client};
use crate::util::json;

pub const NAME: &str = "query";

const MAX_ROWS: usize = 20_000;
const MAX_ID_BYTES: usize = 1024;
const MAX_ROW_BYTES: usize = 256 << 10;
const ROWS_PER_READ: usize = 500;
/// Rows that are added together then share a batch.
const SETTLE: Millis = 1000;

const DEFAULT_PROMPT: &str = "\
The watcher \"{{watcherName}}\" runs a query over the user's Knowledge Medium notes, and these rows have just \
appeared in its result:

{{newRows}}

Read them with the km tools, and do what they call for. Nobody is watching this run, and what you say at the end \
is not shown in the notes, so make any change with the tools. Change only what the rows clearly ask for.";

const CHANNEL_NOTE: &str =
    "\n\nThis event is a batch of rows. It has no task block, so there is no status to set.";

pub struct Queries {
    context: Arc<Context>,
    tab: Arc<Tab>,
    /// By watcher, as of the last sweep that could read it.
    unready: Mutex<BTreeMap<String, Unready>>,
    /// Some row is still being written, so it matters where the user's editors go.
    is_awaiting_author: Arc<AtomicBool>,
}

enum Unreadable {
    Bridge(BridgeError),
    /// This one query is at fault.
    Query(String),
}

impl From<BridgeError> for Unreadable {
    fn from(error: BridgeError) -> Self {
        match &error {
            BridgeError::Refused { message, .. } if message.ends_with("no such column: id") => {
                Self::Query("the query returns no `id` column; add one, as in `SELECT b.id AS id, …`".into())
            }
            BridgeError::Refused { .. } => Self::Query(format!("{error}; fix the watcher's `sql`")),
            _ if error.is_disconnected() => Self::Bridge(error),
            _ => Self::Query(error.to_string()),
        }
    }
}

impl Queries {
    pub fn new(context: Arc<Context>, tab: Arc<Tab>) -> Self {
        Self { context, tab, unready: Mutex::default(), is_awaiting_author: Arc::default() }
    }

    fn unready(&self) -> MutexGuard<'_, BTreeMap<String, Unready>> {
        self.unready.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn read_all(&self, plan: &Plan, findings: &mut Findings) -> Result<(), BridgeError> {
        let client = self.tab.connect().await?.unhurried(plan.is_routine);
        findings.sweep.halt = switch::halt(&client).await?;
        let mut watches =
            vec![switch::watch(&client, NAME, &[]), Watch::editors(&client, &self.is_awaiting_author)];
        let mut all_unready = BTreeMap::new();
        for watcher in &self.context.config().watchers {
            let (WatcherKind::Query(query), Some(baseline)) =
                (&watcher.kind, plan.baselines.get(&watcher.name))
            else {
                continue;
            };
            let mut unready = self.unready().get(&watcher.name).cloned().unwrap_or_default();
            match self.read(&client, query, baseline, &mut unready).await {
                Ok(items) => {
                    let item =
                        |id: &String| UnreadyItem { watcher: watcher.name.clone(), id: id.as_str().into() };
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
        *self.unready() = all_unready;
        Ok(())
    }

    /// Only ids cross the bridge, until one of them is new.
    async fn read(
        &self,
        client: &Client,
        query: &Query,
        baseline: &Baseline,
        unready: &mut Unready,
    ) -> Result<Vec<(String, String)>, Unreadable> {
        let (ids, watcher) = (ids(client, query).await?, baseline.watcher.clone());
        let mut new: Vec<String> = (self.context)
            .ask(move |machine| ids.into_iter().filter(|id| !machine.rows().has_seen(&watcher, id)).collect())
            .await;
        if !baseline.primed {
            return Ok(new.into_iter().map(|id| (id, String::new())).collect());
        }
        // Before the rows are read, so that their text is no older than the editor's leaving.
        unready.update(client, query, &new).await?;
        new.retain(|id| !unready.until.contains_key(id));
        let mut items = Vec::new();
        let mut unread: Vec<&[String]> = new.chunks(ROWS_PER_READ).rev().collect();
        while let Some(ids) = unread.pop() {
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

    async fn claim(&self, task: &Task, run: RunId, items: &[String]) -> Result<(), WriteResult> {
        let failed = |error: BridgeError| WriteResult::NotApplied(error.to_string());
        let client = self.tab.connect().await.map_err(failed)?;
        if let Some(reason) = switch::halt(&client).await.map_err(failed)? {
            return Err(WriteResult::NotApplied(reason));
        }
        let prompt = batch_prompt(launch::watcher_of(&self.context.config(), task)?, items);
        launch::prepare(&self.context, Some(&client), task, run, prompt).await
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
        let (unready, now) = (self.unready(), wall_clock());
        let waits = unready.values().flat_map(|unready| unready.until.values()).map(|until| until - now);
        waits.fold(config.poll_interval_ms, Millis::min).max(0)
    }

    async fn sweep(&self, plan: Plan) -> Findings {
        let mut findings = Findings::default();
        if let Err(error) = self.read_all(&plan, &mut findings).await {
            self.unready().clear();
            findings.sweep.obstacle = Some(self.tab.obstacle(&error).await);
        }
        findings
    }

    fn rest(&self) {
        self.unready().clear();
        self.tab.watch(NAME, Vec::new());
    }

    async fn write(&self, task: &Task, job: Job) -> WriteResult {
        match job {
            Job::Claim { run, items, .. } => {
                self.claim(task, run, &items).await.err().unwrap_or(WriteResult::Applied)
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
            Job::Show { .. } | Job::Stream { .. } | Job::Mark { .. } => WriteResult::Applied,
        }
    }
}

fn batch_prompt(watcher: &Watcher, items: &[String]) -> String {
    let rows = format!("[\n{}\n]", items.join(",\n"));
    let prompt = prompt::render(watcher, DEFAULT_PROMPT, prompt::FROM_NOTES, &[("newRows", &rows)]);
    prompt + if watcher.delivery == Delivery::Channel { CHANNEL_NOTE } else { "" }
}

fn ids_sql(query: &Query) -> String {
    format!("SELECT id FROM (\n{}\n) LIMIT {}", query.sql, MAX_ROWS + 1)
}

fn watch(name: &str, query: &Query) -> Watch {
    let mut spec = json!({"kind": "sql", "name": name, "sql": ids_sql(query), "params": query.params, "settleMs": SETTLE});
    if !query.tables.is_empty() {
        spec["tables"] = json!(query.tables);
    }
    Watch::always(spec)
}

/// Tries a query as a sweep would. The error says what to fix.
pub async fn count_ids(client: &Client, query: &Query) -> Result<usize, String> {
    ids(client, query).await.map(|ids| ids.len()).map_err(|unreadable| match unreadable {
        Unreadable::Bridge(error) => error.to_string(),
        Unreadable::Query(problem) => problem,
    })
}

async fn ids(client: &Client, query: &Query) -> Result<Vec<String>, Unreadable> {
    #[derive(Deserialize)]
    struct Found {
        ids: String,
    }
    let sql = format!(
        "SELECT json_group_array(iif(typeof(id) = 'text', id, NULL)) AS ids FROM ({})",
        ids_sql(query)
    );
    let found: Vec<Found> = client.sql(&sql, &query.params).await?;
    let ids: Vec<Option<String>> = json::parse_lossy(found.first().map_or("", |found| &found.ids).as_bytes())
        .map_err(|error| BridgeError::BadAnswer(error.to_string()))?;
    if ids.len() > MAX_ROWS {
        return Err(Unreadable::Query(format!("the query is over the limit of {MAX_ROWS} rows; narrow it")));
    }
    let mut seen = BTreeSet::new();
    let checked = ids.into_iter().filter(|id| seen.insert(id.clone())).map(|id| match id {
        Some(id) if id.len() <= MAX_ID_BYTES => Ok(id),
        Some(_) => {
            Err(format!("a row's `id` is over the limit of {MAX_ID_BYTES} bytes; select a shorter one"))
        }
        None => {
            Err("a row's `id` is NULL or not text; select `CAST(… AS TEXT) AS id`, and leave out NULLs"
                .into())
        }
    });
    checked.collect::<Result<_, String>>().map_err(Unreadable::Query)
}

async fn rows(client: &Client, query: &Query, ids: &[String]) -> Result<Vec<(String, String)>, BridgeError> {
    let place = query.params.len() + 1;
    let sql =
        format!("SELECT * FROM (\n{}\n) WHERE id IN (SELECT value FROM json_each(?{place}))", query.sql);
    let params = [query.params.as_slice(), &[json!(ids).to_string().into()]].concat();
    let rows: Vec<Map<String, Value>> = client.sql(&sql, &params).await?;
    // A join can give several rows for one id. They are one item.
    let mut texts: BTreeMap<String, Vec<String>> = BTreeMap::new();
    for row in rows {
        let id = row.iter().find(|(name, _)| name.eq_ignore_ascii_case("id")).and_then(|(_, id)| id.as_str());
        if let Some(id) = id.map(str::to_owned) {
            texts.entry(id).or_default().push(Value::Object(row).to_string());
        }
    }
    let item = |id: &String| {
        let text = Some(texts.get(id)?.join(",\n")).filter(|text| text.len() <= MAX_ROW_BYTES);
        Some((id.clone(), text.unwrap_or_else(|| too_large(id))))
    };
    Ok(ids.iter().filter_map(item).collect())
}

fn too_large(id: &str) -> String {
    let note = "this row is over the limit of 256 KiB; read it with the km tools";
    json!({"id": id, "note": note}).to_string()
}
