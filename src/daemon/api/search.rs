//! Finding past runs, and the requests that ended without one.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use clap::ValueEnum;

use super::wire::{Filter, History, HistoryEntry, RetryOffer, RunOutcome};
use super::{Answer, act, history};
use crate::core::{Ending, Machine, Now, Order, Rows, Run, RunId, Scan, Task, TaskId, Wall};
use crate::daemon::Daemon;
use crate::run::search::{self, Search};
use crate::run::spool::Spool;
use crate::sources::Links;
use crate::util::text::clean_line;

const MAX_REQUEST_CHARS: usize = 200;
/// The scheduler's thread reads so many runs for a listing, and then sees to its other work.
pub const RUNS_PER_TURN: usize = 1000;

/// It has passed every filter but the search, which needs the disk.
struct Candidate<T> {
    item: T,
    run: Option<RunId>,
    at: Wall,
    /// What the rows say of it, if there is a search.
    text: String,
}

/// What one turn has found.
struct Turn<T> {
    candidates: Vec<Candidate<T>>,
    /// Of all the runs that it has read.
    watchers: BTreeSet<String>,
    /// The newest run that it has not.
    next: Option<RunId>,
}

enum Item {
    Run(RunId),
    WithoutRun(TaskId),
}

impl Daemon {
    /// What `keep` takes of each run, newest first. The filter's times are those of the start.
    pub(super) async fn find_runs<T: Send + 'static>(
        &self,
        filter: Filter,
        keep: impl Fn(&Run) -> T + Clone + Send + 'static,
    ) -> Answer<Vec<T>> {
        let (search, limit) = (search_of(&filter)?, filter.limit.unwrap_or(usize::MAX));
        let (oldest, mut filter, mut found) =
            (RunId::new(Wall(filter.since.unwrap_or_default()), 0), filter, Vec::new());
        let mut next = Some(filter.from.take().and_then(|id| id.parse().ok()).unwrap_or(RunId::MAX));
        while let Some(newest) = next.filter(|_| found.len() < limit) {
            let (left, started_at) = (limit - found.len(), |run: &Run| run.id.created_at());
            let enough = if search.is_some() { usize::MAX } else { left };
            let turn =
                self.candidates(filter.clone(), oldest..=newest, enough, started_at, keep.clone()).await?;
            found.extend(
                self.matching(turn.candidates, search.clone(), left)
                    .await?
                    .into_iter()
                    .map(|found| found.item),
            );
            next = turn.next;
        }
        Ok(found)
    }

    /// Reads the newest runs of the range, for one turn or until there are enough.
    async fn candidates<T: Send + 'static>(
        &self,
        filter: Filter,
        range: RangeInclusive<RunId>,
        enough: usize,
        time: fn(&Run) -> Wall,
        keep: impl Fn(&Run) -> T + Send + 'static,
    ) -> Answer<Turn<T>> {
        self.in_rows(move |rows, _| {
            let (awaited, mut runs) = (history::awaiting_delivery(rows), rows.runs(&Scan::Runs(range)));
            let (mut candidates, mut watchers) = (Vec::new(), BTreeSet::new());
            for run in runs.by_ref().take(RUNS_PER_TURN) {
                let (at, (outcome, error)) = (time(&run), history::outcome(&run));
                let outcome = outcome.with_delivery(history::undelivered(&run, &awaited));
                if passes(&filter, at, &run.watcher, outcome)
                    && (run.ended.is_some() || !filter.only_finished)
                {
                    let text = row_text(&filter, run.title.as_ref(), error);
                    candidates.push(Candidate { item: keep(&run), run: Some(run.id), at, text });
                }
                watchers.insert(run.watcher);
                if candidates.len() == enough {
                    break;
                }
            }
            Ok(Turn { candidates, watchers, next: runs.next().map(|run| run.id) })
        })
        .await
    }

    pub(super) async fn history(&self, filter: Filter, skip: usize) -> Answer<History> {
        let (search, limit) = (search_of(&filter)?, filter.limit.unwrap_or(usize::MAX));
        let filter = Filter { outcomes: finished(filter.outcomes), ..filter };
        let (mut candidates, mut watchers, mut next) = (Vec::new(), BTreeSet::new(), Some(RunId::MAX));
        while let Some(newest) = next {
            let keep = |run: &Run| Item::Run(run.id);
            let turn = self
                .candidates(filter.clone(), RunId::MIN..=newest, usize::MAX, history::ended_at, keep)
                .await?;
            candidates.extend(turn.candidates);
            watchers.extend(turn.watchers);
            next = turn.next;
        }
        candidates
            .extend(self.in_rows(move |rows, _| Ok(Vec::from_iter(without_runs(rows, &filter)))).await?);
        candidates.sort_by_key(|candidate| Reverse(candidate.at));
        let found = self.matching(candidates, search.clone(), usize::MAX).await?;
        let (total, links) = (found.len(), self.tab.links());
        let page = Vec::from_iter(found.into_iter().skip(skip).take(limit));
        let entries =
            self.in_ledger(move |ledger| Ok(entries(ledger.machine(), ledger.now(), &links, page))).await?;
        let with_texts = move |spool: &Spool| {
            entries.into_iter().map(|(run, entry)| with_texts(entry, run, spool, search.as_ref())).collect()
        };
        Ok(History {
            total,
            entries: self.in_spool(with_texts).await?,
            watchers: watchers.into_iter().collect(),
        })
    }

    async fn matching<T: Send + 'static>(
        &self,
        candidates: Vec<Candidate<T>>,
        search: Option<Search>,
        limit: usize,
    ) -> Answer<Vec<Candidate<T>>> {
        let Some(search) = search else { return Ok(candidates) };
        self.in_spool(move |spool| {
            let is_match = |candidate: &Candidate<T>| {
                let in_folder = candidate.run.into_iter().flat_map(|run| search::texts(spool.folder(run)));
                search.matches([candidate.text.clone()].into_iter().chain(in_folder))
            };
            candidates.into_iter().filter(is_match).take(limit).collect()
        })
        .await
    }
}

fn search_of(filter: &Filter) -> Answer<Option<Search>> {
    Search::parse(filter.search.as_deref().unwrap_or_default())
}

fn finished(chosen: Vec<RunOutcome>) -> Vec<RunOutcome> {
    let all = RunOutcome::value_variants().iter().copied();
    if chosen.is_empty() { all.filter(|outcome| *outcome != RunOutcome::Running).collect() } else { chosen }
}

fn passes(filter: &Filter, at: Wall, watcher: &str, outcome: RunOutcome) -> bool {
    filter.since.is_none_or(|since| at >= Wall(since))
        && filter.until.is_none_or(|until| at < Wall(until))
        && filter.watcher.as_ref().is_none_or(|wanted| wanted == watcher)
        && (filter.outcomes.is_empty() || filter.outcomes.contains(&outcome))
}

fn without_runs(rows: &Rows, filter: &Filter) -> impl Iterator<Item = Candidate<Item>> {
    let ending = rows.open_tasks().filter(|task| task.has_failed()).cloned();
    ending.chain(rows.closed_tasks(&Scan::FailedTasks)).filter_map(|task| {
        let (at, outcome, error) = failure_without_run(rows, &task)?;
        passes(filter, at, &task.watcher, outcome).then(|| Candidate {
            item: Item::WithoutRun(task.id.clone()),
            run: None,
            at,
            text: row_text(filter, task.ask.title.as_ref(), error),
        })
    })
}

fn row_text(filter: &Filter, title: Option<&String>, error: Option<&String>) -> String {
    let parts = title.into_iter().chain(error).filter(|_| filter.search.is_some());
    Vec::from_iter(parts.map(String::as_str)).join("\n")
}

/// When and how the task was cancelled or failed, if no run shows that. A reply that follows a run has the run's id
/// as its key.
fn failure_without_run<'a>(rows: &Rows, task: &'a Task) -> Option<(Wall, RunOutcome, Option<&'a String>)> {
    let outcome = task.outcome().filter(|_| task.ask.command.is_none())?;
    let Ending::Failed(cause) = &outcome.ending else { return None };
    let follows_run = match task.attempts.reply_key {
        Some(key) => task.last_run == Some(key) || rows.has_run(key),
        None => task.attempts.count > 0,
    };
    match outcome.ending == Ending::cancelled() {
        _ if follows_run => None,
        true => Some((outcome.at, RunOutcome::Cancelled, None)),
        false => Some((outcome.at, RunOutcome::Error, Some(cause))),
    }
}

fn entries(
    machine: &Machine,
    now: Now,
    links: &Links,
    page: Vec<Candidate<Item>>,
) -> Vec<(Option<RunId>, HistoryEntry)> {
    let rows = machine.rows();
    let describe = history::describer(rows, links);
    let entry = |Candidate { item, at, .. }: &Candidate<Item>| {
        Some(match item {
            Item::Run(id) => {
                let row = &rows.run(*id)?;
                let is_its_last =
                    |task: &&Task| task.last_run == Some(*id) && failure_without_run(rows, task).is_none();
                let title = |id: &TaskId| rows.task(id)?.ask.title.clone();
                let run = describe(row);
                HistoryEntry {
                    task: run.task.clone(),
                    thread: run.thread.clone(),
                    watcher: run.watcher.clone(),
                    at: (*at).into(),
                    outcome: run.shown_outcome(),
                    error: run.error.clone(),
                    request: run.request.clone(),
                    link: run.link.clone(),
                    batched: row.batched().iter().filter_map(title).collect(),
                    excerpt: None,
                    retry: rows
                        .task(&row.task)
                        .as_deref()
                        .filter(is_its_last)
                        .and_then(|task| retry(machine, now, task)),
                    run: Some(run),
                }
            }
            Item::WithoutRun(id) => {
                let task = &*rows.task(id)?;
                let (at, outcome, error) = failure_without_run(rows, task)?;
                HistoryEntry {
                    task: id.to_string(),
                    thread: task.thread.to_string(),
                    watcher: task.watcher.clone(),
                    at: at.into(),
                    outcome,
                    error: error.cloned(),
                    request: task.ask.title.clone(),
                    link: links.to(rows, &task.source, id),
                    batched: Vec::new(),
                    excerpt: None,
                    retry: retry(machine, now, task),
                    run: None,
                }
            }
        })
    };
    page.iter().filter_map(|candidate| Some((candidate.run, entry(candidate)?))).collect()
}

fn retry(machine: &Machine, now: Now, task: &Task) -> Option<RetryOffer> {
    let is_offered = task.is_closed()
        && task.ending() != Some(&Ending::Done)
        && machine.objection(&Order::Retry(task.id.clone()), now).is_none();
    let rows = machine.rows();
    is_offered
        .then(|| RetryOffer { version: act::version(rows, task), requests: 1 + rows.failed_with(task).len() })
}

/// The run's folder has more of the request than its row.
fn with_texts(
    mut entry: HistoryEntry,
    run: Option<RunId>,
    spool: &Spool,
    search: Option<&Search>,
) -> HistoryEntry {
    let Some(folder) = run.map(|run| spool.folder(run)) else { return entry };
    let request = search::request(&folder).unwrap_or_default();
    let first_line =
        request.lines().map(|line| clean_line(line, MAX_REQUEST_CHARS)).find(|line| !line.is_empty());
    entry.request = first_line.or(entry.request);
    let is_shown = |search: &&Search| search.matches(entry.request.iter().chain(&entry.error).cloned());
    entry.excerpt = search.filter(|search| !is_shown(search)).and_then(|search| {
        search::answer(&folder).into_iter().chain([request]).find_map(|text| search.excerpt(&text))
    });
    entry
}
