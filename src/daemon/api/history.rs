//! Past runs, and what they used. `docs/status.md` lists the fields.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::inspect::time;
use super::{Answer, ids};
use crate::core::{Millis, Rows, Run, Usage, Verdict};
use crate::sources::Links;
use crate::util::short_id;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Filter {
    pub watcher: Option<String>,
    /// By the wall clock.
    pub since: Option<Millis>,
    #[serde(default)]
    pub only_finished: bool,
    pub limit: Option<usize>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Grouping {
    /// In UTC, as the budgets count them
    Day,
    Watcher,
    Runner,
}

pub fn usd(micro_usd: u64) -> f64 {
    micro_usd as f64 / 1e6
}

fn newest_first<'a>(rows: &'a Rows, filter: &'a Filter) -> impl Iterator<Item = &'a Run> {
    let runs = rows.runs.values().rev().map(Box::as_ref);
    runs.take_while(|run| filter.since.is_none_or(|since| run.id.created_at() >= since))
        .filter(|run| !filter.only_finished || run.ended.is_some())
        .filter(|run| filter.watcher.as_ref().is_none_or(|watcher| run.watcher == *watcher))
        .take(filter.limit.unwrap_or(usize::MAX))
}

pub fn runs(rows: &Rows, filter: &Filter, links: &Links) -> Value {
    newest_first(rows, filter).map(|run| describe(rows, run, links)).collect()
}

/// The run with this id, or the latest of the task or peer's thread with it.
pub fn run(rows: &Rows, given: &str, links: &Links) -> Answer {
    let (task, prefix) = (ids::task(rows, given)?, given.trim().to_uppercase());
    let is_its = |run: &&Run| run.task == task || run.thread == task && rows.task(&task).is_none();
    let of_task: Vec<&Run> = rows.runs.values().rev().map(Box::as_ref).filter(is_its).collect();
    let mut named = of_task.iter().filter(|run| run.id.to_string().starts_with(&prefix));
    match (named.next(), named.next(), of_task.first()) {
        (Some(first), Some(second), _) => {
            Err(short_id::ambiguous(&prefix, &first.id.to_string(), &second.id.to_string()))
        }
        (Some(run), None, _) | (None, _, Some(run)) => Ok(describe(rows, run, links)),
        (None, _, None) if rows.task(&task).is_some() => {
            Err(format!("{task} has had no run; `explain` says why"))
        }
        (None, _, None) => Err(format!("no run or task has the id {task}; `runs` lists them")),
    }
}

fn usage_of(run: &Run) -> Usage {
    run.ended.as_ref().map(|(_, report)| report.usage).unwrap_or_default()
}

/// A subscription's cost is what the API would have charged. Overage is real money.
fn cost_kind(run: &Run) -> &'static str {
    match usage_of(run) {
        Usage { cost_micro_usd: None, .. } => "unknown",
        Usage { overage: false, .. } if run.subscription => "notional",
        _ => "billed",
    }
}

fn describe(rows: &Rows, run: &Run, links: &Links) -> Value {
    let (task, report) = (rows.task(&run.task), run.ended.as_ref().map(|(_, report)| report));
    let (outcome, error) = match report.map(|report| &report.verdict) {
        None if run.executor.is_none() => ("handed", None),
        None => ("running", None),
        Some(Verdict::Answered) => ("done", None),
        Some(Verdict::Failed { cause }) => ("error", Some(cause)),
        Some(Verdict::Cancelled) => ("cancelled", None),
        Some(Verdict::Lost) => ("lost", None),
        Some(Verdict::SessionUnknown) => ("session-unknown", None),
        Some(Verdict::Unavailable(outage)) => ("unavailable", Some(&outage.cause)),
    };
    let (usage, started_at, ended_at) =
        (usage_of(run), run.id.created_at(), run.ended.as_ref().map(|(at, _)| *at));
    json!({
        "id": run.id, "task": run.task, "thread": run.thread, "watcher": run.watcher, "runner": run.runner,
        "executor": run.executor, "model": run.model, "attempt": run.attempt, "outcome": outcome, "error": error,
        "startedAt": time(started_at), "endedAt": ended_at.map(time),
        "durationMs": ended_at.map(|at| at.saturating_sub(started_at).max(0)),
        "session": report.and_then(|report| report.session.as_ref()),
        "inputTokens": usage.input_tokens, "cachedInputTokens": usage.cached_input_tokens,
        "outputTokens": usage.output_tokens, "costUsd": usage.cost_micro_usd.map(usd), "costKind": cost_kind(run),
        "overage": usage.overage, "includesEarlierRuns": usage.cumulative,
        "link": task.and_then(|task| links.to(rows, &task.source, &task.id)),
    })
}

/// Finished runs only, summed by group.
pub fn usage(rows: &Rows, filter: &Filter, by: Grouping) -> Value {
    let mut groups: BTreeMap<String, Vec<&Run>> = BTreeMap::new();
    let finished = Filter { only_finished: true, ..filter.clone() };
    for run in newest_first(rows, &finished) {
        let Some((ended_at, _)) = run.ended else { continue };
        let key = match by {
            Grouping::Day => {
                time(ended_at).as_str().and_then(|time| time.split('T').next()).unwrap_or_default().to_owned()
            }
            Grouping::Watcher => run.watcher.clone(),
            Grouping::Runner => run.runner.clone(),
        };
        groups.entry(key).or_default().push(run);
    }
    let describe = |(key, runs): (String, Vec<&Run>)| {
        let sum =
            |part: fn(Usage) -> u64| runs.iter().map(|run| part(usage_of(run))).fold(0, u64::saturating_add);
        let of_kind = |kind: &'static str| runs.iter().filter(move |run| cost_kind(run) == kind);
        let cost =
            |kind| of_kind(kind).filter_map(|run| usage_of(run).cost_micro_usd).fold(0, u64::saturating_add);
        let unknown = of_kind("unknown").count();
        json!({
            "key": key, "runs": runs.len(), "inputTokens": sum(|usage| usage.input_tokens),
            "cachedInputTokens": sum(|usage| usage.cached_input_tokens), "outputTokens": sum(|usage| usage.output_tokens),
            "costUsd": (unknown < runs.len()).then(|| usd(cost("billed").saturating_add(cost("notional")))),
            "billedUsd": usd(cost("billed")), "notionalUsd": usd(cost("notional")), "runsWithUnknownCost": unknown,
        })
    };
    groups.into_iter().map(describe).collect()
}
