//! `runs` and `usage`: past runs, and what they used.

use std::io;

use serde::Serialize;

use super::screen::wrap;
use super::table::{Cell, figure, id, outcome, prose, table, text, time};
use super::words::{cost, dollars, span, word};
use super::{Setup, output};
use crate::daemon::api::wire::{CostKind, Denial, Filter, Grouping, Run, RunOutcome, UsageGroup};
use crate::util::style::{FAINT, paint};
use crate::util::time::{DAY, HOUR, MINUTE, Millis, SECOND, wall_clock};
use crate::util::timestamp::start_of_utc_day;

#[derive(clap::Args)]
pub struct Args {
    /// Only this watcher's runs
    #[arg(long, value_name = "NAME")]
    watcher: Option<String>,
    /// Only runs started since then: 90m, 12h, 2d, 1w, or a date (UTC) such as 2026-01-31
    #[arg(long, value_name = "WHEN", value_parser = moment)]
    since: Option<Millis>,
    /// Only runs started by then, given in the same way. A date includes that day
    #[arg(long, value_name = "WHEN", value_parser = end_of)]
    until: Option<Millis>,
    /// Only runs with one of these outcomes
    #[arg(long, value_delimiter = ',')]
    outcome: Vec<RunOutcome>,
    /// Only runs whose request, answer or error has all these words and "quoted phrases", in any case
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    search: Option<String>,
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
        Filter {
            watcher: self.watcher.clone(),
            since: self.since,
            only_finished: false,
            limit: self.limit,
            until: self.until,
            outcomes: self.outcome.clone(),
            search: self.search.clone(),
            from: None,
        }
    }

    fn print<T: Serialize, const N: usize>(
        &self,
        items: &[T],
        row: impl Fn(&T) -> [Cell; N],
        notes: &[String],
    ) -> io::Result<()> {
        let is_filtered = self.filter() != Filter::default();
        output::answer(&items, self.json, |items| match notes {
            _ if items.is_empty() && is_filtered => "no run matches\n".into(),
            _ if items.is_empty() => "no runs yet\n".into(),
            [] => table(items, row),
            notes => format!("{}\n{}\n", table(items, row), paint(FAINT, &wrap(&notes.join("\n"), 0))),
        })
    }
}

fn moment(given: &str) -> Result<Millis, &'static str> {
    let units = [('s', SECOND), ('m', MINUTE), ('h', HOUR), ('d', DAY), ('w', 7 * DAY)];
    let ago = units.into_iter().find_map(|(letter, unit)| {
        Some(Millis::from(given.strip_suffix(letter)?.parse::<u32>().ok()?).saturating_mul(unit))
    });
    (ago.map(|ago| (wall_clock() - ago).0).or_else(|| start_of_utc_day(given)))
        .ok_or("give a number with s, m, h, d or w, such as 2d, or a date such as 2026-01-31")
}

fn end_of(given: &str) -> Result<Millis, &'static str> {
    start_of_utc_day(given).map_or_else(|| moment(given), |start| Ok(start + DAY))
}

pub fn runs(setup: &Setup, args: Args) -> anyhow::Result<()> {
    let row = |run: &Run| {
        let denied =
            run.denied.iter().map(|Denial { tool, key }| format!("{tool} was denied (see runner.{key})"));
        let trouble = Vec::from_iter(run.error.iter().cloned().chain(denied)).join("; ");
        [
            id("RUN", &run.id),
            time("STARTED", run.started_at),
            figure("TOOK", span(run.duration_ms)),
            text("WATCHER", &run.watcher),
            id("TASK", &run.task),
            outcome(&word(&run.shown_outcome())),
            prose("REQUEST", &run.request),
            prose("ERROR", &Some(trouble).filter(|trouble| !trouble.is_empty())),
        ]
    };
    Ok(args.print(&setup.daemon()?.runs(args.filter())?, row, &[])?)
}

pub fn usage(setup: &Setup, UsageArgs { by, runs: args }: UsageArgs) -> anyhow::Result<()> {
    let Some(by) = by else { return usage_of_each(setup, &args) };
    let groups = setup.daemon()?.usage(args.filter(), by)?;
    let heading = match by {
        Grouping::Day => "DAY",
        Grouping::Watcher => "WATCHER",
        Grouping::Runner => "RUNNER",
    };
    let row = |group: &UsageGroup| {
        let money = |usd| group.cost_usd.map_or("unknown".into(), |_| dollars(usd));
        [
            text(heading, &group.key),
            figure("RUNS", group.runs),
            figure("INPUT", group.input_tokens),
            figure("CACHED", group.cached_input_tokens),
            figure("OUTPUT", group.output_tokens),
            figure("BILLED", money(group.billed_usd)),
            figure("NOTIONAL", money(group.notional_usd)),
        ]
    };
    let notes = totals(
        groups.iter().map(|group| group.billed_usd).sum(),
        groups.iter().map(|group| group.notional_usd).sum(),
        groups.iter().map(|group| group.runs_with_unknown_cost).sum(),
    );
    Ok(args.print(&groups, row, &notes)?)
}

fn usage_of_each(setup: &Setup, args: &Args) -> anyhow::Result<()> {
    let runs = setup.daemon()?.runs(Filter { only_finished: true, ..args.filter() })?;
    let row = |run: &Run| {
        let mark = if run.includes_earlier_runs { "*" } else { "" };
        [
            id("RUN", &run.id),
            time("STARTED", run.started_at),
            text("WATCHER", &run.watcher),
            figure("INPUT", run.input_tokens),
            figure("CACHED", run.cached_input_tokens),
            figure("OUTPUT", run.output_tokens),
            figure("COST", format!("{mark}{}", cost(run))),
        ]
    };
    let of_kind = |kind| runs.iter().filter(move |run| run.cost_kind == kind);
    let sum = |kind| of_kind(kind).filter_map(|run| run.cost_usd).sum();
    let mut notes =
        totals(sum(CostKind::Billed), sum(CostKind::Notional), of_kind(CostKind::Unknown).count());
    if runs.iter().any(|run| run.includes_earlier_runs) {
        notes.push("* The whole session's figures, since those of its earlier runs are not known.".into());
    }
    Ok(args.print(&runs, row, &notes)?)
}

fn totals(billed: f64, notional: f64, unknown: usize) -> Vec<String> {
    let [billed_text, notional_text] = [billed, notional].map(dollars);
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
