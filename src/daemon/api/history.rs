//! Past runs, and what they used.

use std::collections::BTreeMap;

use jiff::tz::Offset;

use super::search::RUNS_PER_TURN;
use super::wire::{self, CostKind, Filter, Grouping, RunOutcome, RunWithFolder, UsageGroup};
use super::{Answer, ids};
use crate::core::{
    Denial, Report, Rows, Run, RunId, Scan, State, Task, TaskId, Undelivered, Usage, Verdict, Wall,
};
use crate::daemon::Daemon;
use crate::sources::Links;
use crate::util::short_id;
use crate::util::timestamp::Timestamp;

impl Daemon {
    pub(super) async fn runs(&self, filter: Filter) -> Answer<Vec<wire::Run>> {
        let found = self.find_runs(filter, |run| run.id).await?;
        let mut runs = Vec::new();
        for ids in found.chunks(RUNS_PER_TURN).map(<[RunId]>::to_vec) {
            let describe = move |rows: &Rows, links: &Links| {
                let describe = describer(rows, links);
                // A run that never started may have lost its row since it was found.
                Ok(Vec::from_iter(ids.into_iter().filter_map(|id| Some(describe(&rows.run(id)?)))))
            };
            runs.extend(self.in_rows(describe).await?);
        }
        Ok(runs)
    }

    pub(super) async fn run(&self, id: String) -> Answer<RunWithFolder> {
        let run = self.in_rows(move |rows, links| Ok(describer(rows, links)(&find(rows, &id)?.0))).await?;
        let folder = self.context.config().runs_dir().join(&run.id).to_string_lossy().into();
        Ok(RunWithFolder { run, folder })
    }

    /// The task, and the run too if the id is a run's.
    pub(super) async fn task_or_run(&self, id: String) -> Answer<(TaskId, Option<RunId>)> {
        self.in_rows(move |rows, _| {
            let (run, is_named) = find(rows, &id)?;
            Ok((run.task.clone(), is_named.then_some(run.id)))
        })
        .await
    }

    pub(super) async fn usage(&self, filter: Filter, by: Grouping) -> Answer<Vec<UsageGroup>> {
        let found = self.find_runs(Filter { only_finished: true, ..filter }, move |run| spending(run, by));
        let mut groups: BTreeMap<String, Vec<(CostKind, Usage)>> = BTreeMap::new();
        for (key, kind, usage) in found.await? {
            groups.entry(key).or_default().push((kind, usage));
        }
        Ok(groups.into_iter().map(|(key, runs)| sum_up(key, &runs)).collect())
    }
}

pub fn usd(micro_usd: u64) -> f64 {
    micro_usd as f64 / 1e6
}

/// The run with this id, or the latest run of the task or peer's thread with this id. The flag is true for the first.
fn find(rows: &Rows, given: &str) -> Answer<(Run, bool)> {
    let (task, prefix) = (ids::task(rows, given)?, given.trim().to_uppercase());
    let mut of_task = Vec::from_iter(rows.runs(&Scan::RunsOf(task.clone())));
    if of_task.is_empty() && !rows.has_task(&task) {
        of_task.extend(rows.runs(&Scan::RunsOfFollowUpsIn(task.clone())));
    }
    let mut named = of_task.iter().filter(|run| run.id.to_string().starts_with(&prefix));
    match (named.next(), named.next(), of_task.first()) {
        (Some(first), Some(second), _) => {
            Err(short_id::ambiguous(&prefix, &first.id.to_string(), &second.id.to_string()))
        }
        (Some(run), None, _) => Ok((run.clone(), true)),
        (None, _, Some(run)) => Ok((run.clone(), false)),
        (None, _, None) if rows.has_task(&task) => Err(format!("{task} has had no run; `explain` says why")),
        (None, _, None) => Err(format!("no run or task has the id {task}; `runs` lists them")),
    }
}

fn usage_of(run: &Run) -> Usage {
    run.ended.as_ref().map(|(_, report)| report.usage).unwrap_or_default()
}

/// Overage is real money, even on a subscription.
fn cost_kind(run: &Run) -> CostKind {
    match usage_of(run) {
        Usage { cost_micro_usd: None, .. } => CostKind::Unknown,
        Usage { overage: false, .. } if run.subscription => CostKind::Notional,
        _ => CostKind::Billed,
    }
}

/// With the cause of a failure.
pub fn outcome(run: &Run) -> (RunOutcome, Option<&String>) {
    match run.ended.as_ref().map(|(_, report)| &report.verdict) {
        None if run.executor.is_none() => (RunOutcome::Handed, None),
        None => (RunOutcome::Running, None),
        Some(Verdict::Answered) => (RunOutcome::Done, None),
        Some(
            Verdict::Failed { cause }
            | Verdict::Rejected { cause }
            | Verdict::Unexplained { cause }
            | Verdict::Unrecorded { cause },
        ) => (RunOutcome::Error, Some(cause)),
        Some(Verdict::Cancelled) => (RunOutcome::Cancelled, None),
        Some(Verdict::Lost) => (RunOutcome::Lost, None),
        Some(Verdict::SessionUnknown) => (RunOutcome::SessionUnknown, None),
        Some(Verdict::Unavailable(outage)) => (RunOutcome::Unavailable, Some(&outage.cause)),
    }
}

/// The runs whose reply an open task still has to write.
pub fn awaiting_delivery(rows: &Rows) -> BTreeMap<RunId, wire::Undelivered> {
    let awaited = rows.open_tasks().filter_map(|task| match task.state() {
        State::Parked => Some((task.text_in()?, wire::Undelivered::Parked)),
        State::Delivering => Some((task.text_in()?, wire::Undelivered::Pending)),
        _ => task
            .phase()
            .run()
            .filter(|_| ended_unseen(rows, task).is_some_and(|(_, report)| report.has_text))
            .zip(Some(wire::Undelivered::Pending)),
    });
    awaited.collect()
}

/// When and how the task's run ended, if no daemon has been there to see that.
pub fn ended_unseen<'a>(rows: &'a Rows, task: &Task) -> Option<&'a (Wall, Report)> {
    rows.unseen_ends.get(&task.phase().run()?)
}

pub fn undelivered(run: &Run, awaited: &BTreeMap<RunId, wire::Undelivered>) -> Option<wire::Undelivered> {
    match run.undelivered {
        Some(Undelivered::TargetDeleted) => Some(wire::Undelivered::Deleted),
        Some(Undelivered::Discarded) => Some(wire::Undelivered::Discarded),
        None => awaited.get(&run.id).copied(),
    }
}

/// Gives a function that describes any of the rows' runs.
pub fn describer<'a>(rows: &'a Rows, links: &'a Links) -> impl Fn(&Run) -> wire::Run {
    let awaited = awaiting_delivery(rows);
    move |run| describe(rows, run, links, undelivered(run, &awaited))
}

fn describe(rows: &Rows, run: &Run, links: &Links, undelivered: Option<wire::Undelivered>) -> wire::Run {
    let (ended_at, report) = run.ended.as_ref().map(|(at, report)| (*at, report)).unzip();
    let (outcome, error) = outcome(run);
    let (usage, started_at) = (usage_of(run), run.id.created_at());
    wire::Run {
        id: run.id.into(),
        task: run.task.to_string(),
        thread: run.thread.to_string(),
        watcher: run.watcher.clone(),
        runner: run.runner.clone(),
        executor: run.executor.as_ref().map(|executor| executor.name().into()),
        model: run.model.clone(),
        attempt: run.attempt,
        outcome,
        error: error.cloned(),
        denied: run.denied().iter().cloned().map(|Denial { tool, key }| wire::Denial { tool, key }).collect(),
        started_at: started_at.into(),
        ended_at: ended_at.map(Into::into),
        duration_ms: ended_at.map(|at| (at - started_at).max(0)),
        session: report.and_then(|report| Some(report.session.as_ref()?.as_str().into())),
        input_tokens: usage.input_tokens,
        cached_input_tokens: usage.cached_input_tokens,
        output_tokens: usage.output_tokens,
        cost_usd: usage.cost_micro_usd.map(usd),
        cost_kind: cost_kind(run),
        overage: usage.overage,
        includes_earlier_runs: usage.cumulative,
        link: link(rows, links, run),
        request: run.title.clone(),
        batched: run.batched().iter().map(TaskId::to_string).collect(),
        undelivered,
    }
}

pub fn link(rows: &Rows, links: &Links, run: &Run) -> Option<String> {
    rows.task(&run.task).and_then(|task| links.to(rows, &task.source, &task.id))
}

/// Of a finished run, with the key of its group.
fn spending(run: &Run, by: Grouping) -> (String, CostKind, Usage) {
    let key = match by {
        Grouping::Day => Offset::UTC.to_datetime(Timestamp::from(ended_at(run)).0).date().to_string(),
        Grouping::Watcher => run.watcher.clone(),
        Grouping::Runner => run.runner.clone(),
    };
    (key, cost_kind(run), usage_of(run))
}

/// Its start, if it has no end.
pub fn ended_at(run: &Run) -> Wall {
    run.ended.as_ref().map_or(run.id.created_at(), |(at, _)| *at)
}

fn sum_up(key: String, runs: &[(CostKind, Usage)]) -> UsageGroup {
    let sum =
        |part: fn(Usage) -> u64| runs.iter().map(|(_, usage)| part(*usage)).fold(0, u64::saturating_add);
    let of_kind = |wanted| runs.iter().filter(move |(kind, _)| *kind == wanted);
    let cost =
        |kind| of_kind(kind).filter_map(|(_, usage)| usage.cost_micro_usd).fold(0, u64::saturating_add);
    let (billed, notional) = (cost(CostKind::Billed), cost(CostKind::Notional));
    let unknown = of_kind(CostKind::Unknown).count();
    UsageGroup {
        key,
        runs: runs.len(),
        input_tokens: sum(|usage| usage.input_tokens),
        cached_input_tokens: sum(|usage| usage.cached_input_tokens),
        output_tokens: sum(|usage| usage.output_tokens),
        cost_usd: (unknown < runs.len()).then(|| usd(billed.saturating_add(notional))),
        billed_usd: usd(billed),
        notional_usd: usd(notional),
        runs_with_unknown_cost: unknown,
    }
}
