//! `inspect`: the store's rows.

use clap::builder::PossibleValuesParser;

use super::table::{Cell, figure, id, outcome, prose, table, text, time};
use super::words::word;
use super::{Setup, output};
use crate::daemon::api::wire::{Tables, Task};

#[derive(clap::Args)]
pub struct Args {
    /// Only this table
    #[arg(value_parser = PossibleValuesParser::new(Tables::NAMES))]
    table: Option<String>,
    /// Print an object with a list for each table
    #[arg(long)]
    json: bool,
}

pub fn run(setup: &Setup, args: Args) -> anyhow::Result<()> {
    Ok(output::answer(&setup.daemon()?.inspect(args.table)?, args.json, page)?)
}

fn page(tables: &Tables) -> String {
    let sections = [
        section("tasks", &tables.tasks, task),
        section("cursors", &tables.cursors, |row| [text("WATCHER", &row.watcher), id("ID", &row.id)]),
        section("baselines", &tables.baselines, |row| {
            [text("WATCHER", &row.watcher), time("SINCE", row.since)]
        }),
        section("budgets", &tables.budgets, |row| {
            [
                text("KIND", &row.kind),
                id("ID", &row.id),
                figure("RUNS", word(&row.runs)),
                time("UNTIL", row.until),
            ]
        }),
        section("held", &tables.held, task),
        section("outbox", &tables.outbox, |row| {
            [
                text("KIND", &row.kind),
                text("WATCHER", &row.watcher),
                text("PEER", &row.peer),
                id("THREAD", &row.thread),
                text("COUNT", &word(&row.count)),
                text("QUEUED", &word(&row.queued)),
                text("ATTEMPTS", &word(&row.attempts)),
                time("NEXT", row.next_attempt),
            ]
        }),
        section("pauses", &tables.pauses, |row| {
            [
                text("SCOPE", &row.scope),
                id("ID", &row.id),
                text("BY", &word(&row.by)),
                time("SINCE", row.since),
            ]
        }),
        section("cooldowns", &tables.cooldowns, |row| {
            [
                text("RUNNER", &row.runner),
                text("MODEL", &row.model),
                time("UNTIL", row.until),
                prose("CAUSE", &row.cause),
            ]
        }),
        section("approvals", &tables.approvals, |row| {
            [
                id("ID", &row.id),
                text("WATCHER", &row.watcher),
                text("PEER", &row.peer),
                id("THREAD", &row.thread),
                text("STATE", &row.state),
                text("ASKEDAT", &word(&row.asked_at)),
                text("LAPSESAT", &word(&row.lapses_at)),
                prose("REQUEST", &row.request),
            ]
        }),
    ];
    Vec::from_iter(sections.into_iter().flatten()).join("\n")
}

fn section<T, const N: usize>(name: &str, rows: &Option<Vec<T>>, row: fn(&T) -> [Cell; N]) -> Option<String> {
    Some(match rows.as_deref()? {
        [] => format!("{name}: none\n"),
        rows => format!("{name} ({})\n{}", rows.len(), table(rows, row)),
    })
}

fn task(task: &Task) -> [Cell; 9] {
    [
        id("ID", &task.id),
        text("WATCHER", &task.watcher),
        text("STATE", &task.state),
        time("SINCE", task.since),
        text("ATTEMPTS", &word(&task.attempts)),
        outcome(&task.outcome),
        id("RUN", &task.run),
        id("THREAD", &task.thread),
        prose("ERROR", &task.error),
    ]
}
