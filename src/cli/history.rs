//! `runs` and `usage`: past runs, and what they used.

use std::io::{self, Write};

use jiff::Timestamp;
use serde_json::{Value, json};

use super::screen::{Screen, Tone};
use super::table::table;
use super::words::{cost, dollars, list, span};
use super::{Setup, output};
use crate::core::{DAY, HOUR, Millis, SECOND, wall_clock};
use crate::daemon::api::{Filter, Grouping, Request};

#[derive(clap::Args)]
pub struct Args {
    /// Only this watcher's runs
    #[arg(long, value_name = "NAME")]
    watcher: Option<String>,
    /// Only runs started since then: 90m, 12h, 2d, 1w, or a date (UTC) such as 2026-01-31
    #[arg(long, value_name = "WHEN", value_parser = moment)]
    since: Option<Millis>,
    /// Only the latest N runs
    #[arg(short = 'n', long, value_name = "N")]
    limit: Option<usize>,
    /// Print a list of objects
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub struct UsageArgs {
    /// Sum the runs by this, in place of listing each
    #[arg(long)]
    by: Option<Grouping>,
    #[command(flatten)]
    runs: Args,
}

impl Args {
    fn filter(&self) -> Filter {
        Filter { watcher: self.watcher.clone(), since: self.since, only_finished: false, limit: self.limit }
    }

    fn print(&self, answer: &Value, row: impl Fn(&Value) -> Value, notes: &[String]) -> io::Result<()> {
        if self.json {
            return output::json(answer);
        }
        let (mut out, screen) = (io::stdout().lock(), Screen::of_stdout());
        if list(answer).is_empty() {
            let is_filtered = self.watcher.is_some() || self.since.is_some() || self.limit.is_some();
            return writeln!(out, "{}", if is_filtered { "no run matches" } else { "no runs yet" });
        }
        write!(out, "{}", table(&Vec::from_iter(list(answer).iter().map(row)), screen))?;
        if !notes.is_empty() {
            writeln!(out)?;
        }
        notes
            .iter()
            .try_for_each(|note| writeln!(out, "{}", screen.paint(Tone::Faint, &screen.fold(note, 0))))
    }
}

fn moment(given: &str) -> Result<Millis, &'static str> {
    let units = [('s', SECOND), ('m', 60 * SECOND), ('h', HOUR), ('d', DAY), ('w', 7 * DAY)];
    let ago = units.into_iter().find_map(|(letter, unit)| {
        Some(Millis::from(given.strip_suffix(letter)?.parse::<u32>().ok()?).saturating_mul(unit))
    });
    let date = || Some(format!("{given}T00:00Z").parse::<Timestamp>().ok()?.as_millisecond());
    (ago.map(|ago| wall_clock().saturating_sub(ago)).or_else(date))
        .ok_or("give a number with s, m, h, d or w, such as 2d, or a date such as 2026-01-31")
}

pub fn runs(setup: &Setup, args: Args) -> anyhow::Result<()> {
    let row = |run: &Value| {
        json!({
            "run": run["id"], "started": run["startedAt"], "took": span(&run["durationMs"]), "watcher": run["watcher"],
            "task": run["task"], "outcome": run["outcome"], "error": run["error"],
        })
    };
    Ok(args.print(&setup.send(&Request::Runs { filter: args.filter() })?, row, &[])?)
}

pub fn usage(setup: &Setup, UsageArgs { by, runs: args }: UsageArgs) -> anyhow::Result<()> {
    let Some(by) = by else { return usage_of_each(setup, &args) };
    let groups = setup.send(&Request::Usage { filter: args.filter(), by })?;
    let name = json!(by);
    let row = |group: &Value| {
        let money =
            |key: &str| if group["costUsd"].is_null() { "unknown".into() } else { dollars(&group[key]) };
        json!({
            name.as_str().unwrap_or_default(): group["key"], "runs": group["runs"], "input": group["inputTokens"],
            "cached": group["cachedInputTokens"], "output": group["outputTokens"],
            "billed": money("billedUsd"), "notional": money("notionalUsd"),
        })
    };
    let sum = |key: &str| list(&groups).iter().filter_map(|group| group[key].as_f64()).sum::<f64>();
    let notes = totals(sum("billedUsd"), sum("notionalUsd"), sum("runsWithUnknownCost") as usize);
    Ok(args.print(&groups, row, &notes)?)
}

fn usage_of_each(setup: &Setup, args: &Args) -> anyhow::Result<()> {
    let runs = setup.send(&Request::Runs { filter: Filter { only_finished: true, ..args.filter() } })?;
    let row = |run: &Value| {
        let mark = if run["includesEarlierRuns"] == true { "*" } else { "" };
        json!({
            "run": run["id"], "started": run["startedAt"], "watcher": run["watcher"], "input": run["inputTokens"],
            "cached": run["cachedInputTokens"], "output": run["outputTokens"], "cost": format!("{mark}{}", cost(run)),
        })
    };
    let of_kind = |kind: &'static str| list(&runs).iter().filter(move |run| run["costKind"] == kind);
    let sum = |kind| of_kind(kind).filter_map(|run| run["costUsd"].as_f64()).fold(0.0, |sum, usd| sum + usd);
    let mut notes = totals(sum("billed"), sum("notional"), of_kind("unknown").count());
    if list(&runs).iter().any(|run| run["includesEarlierRuns"] == true) {
        notes.push("* The whole session's figures, since those of its earlier runs are not known.".into());
    }
    Ok(args.print(&runs, row, &notes)?)
}

fn totals(billed: f64, notional: f64, unknown: usize) -> Vec<String> {
    let [billed_text, notional_text] = [billed, notional].map(|usd| dollars(&usd.into()));
    let lines = [
        (billed > 0.0, format!("Billed: {billed_text}")),
        (
            notional > 0.0,
            format!("Notional: ~{notional_text}, the API's price for what a subscription covered"),
        ),
        (
            unknown > 0,
            format!("Runs of unknown cost: {unknown} (codex reports none, nor does a run cut short)"),
        ),
    ];
    lines.into_iter().filter_map(|(applies, line)| applies.then_some(line)).collect()
}
