//! `status`: the daemon at a glance.

use std::io::ErrorKind;
use std::process::ExitCode;

use anstyle::Style;
use serde::Serialize;
use serde_json::json;

use super::screen::wrap;
use super::table::{id, prose, table, text, time};
use super::words::{dollars, plain, relative, span};
use super::{Setup, explain, output, schedules};
use crate::config::ConfigError;
use crate::daemon::api::Client;
use crate::daemon::api::wire::{Budget, Explanation, Fleet, PausedBy, Process, Status, SweepOutcome, Work};
use crate::util::style::{BAD, GOOD, PLAIN, STRONG, WARNING, paint};
use crate::util::text::{counted, escaped};

/// As `systemctl status` has it; 1 means that the command itself failed.
const EXIT_NOT_RUNNING: u8 = 3;
const NOT_RUNNING: &str = "not running; `doctor` checks the setup";
const LABEL_WIDTH: usize = 13;
const MAX_WAITING_SHOWN: usize = 10;

#[derive(clap::Args)]
pub struct Args {
    /// Print one object
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    #[serde(flatten)]
    status: Status,
    near_misses: Vec<Explanation>,
}

impl Report {
    fn of(daemon: &Client) -> anyhow::Result<Self> {
        let status = daemon.status()?;
        let has_tab = status.tab.as_ref().is_some_and(|tab| tab.connected);
        // A daemon of an older release does not know the request.
        let near_misses = if has_tab { daemon.near_misses().unwrap_or_default() } else { Vec::new() };
        Ok(Self { status, near_misses })
    }

    fn page(&self) -> String {
        let Self { status, near_misses } = self;
        let misses = table(near_misses, |miss| [id("ID", &miss.id), prose("REASON", &miss.reason)]);
        health(status)
            + &status.work.fleet.as_ref().map(fleet).unwrap_or_default()
            + &limits(&status.work)
            + &tasks(&status.work)
            + &section("Scheduled", status.schedules.len(), &schedules::upcoming(&status.schedules))
            + &section("Near misses", near_misses.len(), &misses)
    }
}

pub fn run(setup: &Setup, args: Args) -> anyhow::Result<ExitCode> {
    let (is_running, printed) = match setup.daemon().and_then(|daemon| Report::of(&daemon)) {
        Ok(report) => (report.status.daemon.running, output::answer(&report, args.json, Report::page)),
        // Without a daemon or a config, nothing says where the store is.
        Err(error) if error.is::<ConfigError>() => {
            let error = error.to_string();
            let status = json!({"daemon": {"running": false}, "config": {"error": error}});
            let page = line("Daemon", BAD, NOT_RUNNING) + &line("Config", BAD, &error);
            (false, output::answer(&status, args.json, |_| page))
        }
        Err(error) => return Err(error),
    };
    match printed {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ if is_running => Ok(ExitCode::SUCCESS),
        _ => Ok(EXIT_NOT_RUNNING.into()),
    }
}

fn line(label: &str, style: Style, text: &str) -> String {
    let label = paint(STRONG, &format!("{label:LABEL_WIDTH$}"));
    format!("{label}{}\n", paint(style, &wrap(&plain(text), LABEL_WIDTH)))
}

fn health(Status { daemon, config, tab, push, sweeps, .. }: &Status) -> String {
    let mut page = match daemon {
        Process { running: true, pid: Some(pid), since: Some(since), version } => line(
            "Daemon",
            GOOD,
            &format!("running, started {} (pid {pid}, version {version})", relative(*since)),
        ),
        _ => line("Daemon", BAD, NOT_RUNNING),
    };
    if let Some(error) = &config.error {
        let meanwhile = if daemon.running { "; the last good config stays in force" } else { "" };
        page += &line("Config", BAD, &format!("{error}{meanwhile}"));
    }
    if !config.restart_for.is_empty() {
        page += &line(
            "Config",
            WARNING,
            &format!("the edit of {} needs a restart", config.restart_for.join(", ")),
        );
    }
    page.extend(tab.iter().map(|tab| match &tab.reason {
        None => line("Tab", PLAIN, "connected"),
        Some(reason) => line("Tab", BAD, &format!("not connected: {reason}")),
    }));
    page.extend(push.iter().map(|push| match &push.reason {
        None => line("Push", PLAIN, "on"),
        Some(reason) => line("Push", WARNING, &format!("off: {reason}")),
    }));
    if sweeps.is_empty() {
        page += &line("Last sweep", PLAIN, "none yet");
    }
    for sweep in sweeps {
        let source = if sweeps.len() > 1 { format!(" ({})", sweep.source) } else { String::new() };
        let (style, outcome) = match sweep.outcome {
            SweepOutcome::Ok => (PLAIN, "ok".into()),
            SweepOutcome::Halted => (WARNING, "halted by the kill switch".into()),
            SweepOutcome::Failed => (BAD, format!("failed: {}", sweep.reason.as_deref().unwrap_or("-"))),
        };
        page += &line("Last sweep", style, &format!("{}{source}, {outcome}", relative(sweep.at)));
        for (watcher, problem) in &sweep.problems {
            page += &line("Watcher", BAD, &format!("{watcher}: {problem}"));
        }
    }
    page
}

fn fleet(Fleet { name, reason, machines, .. }: &Fleet) -> String {
    let mut page = match reason {
        None => line("Fleet", PLAIN, &format!("connected as {name}")),
        Some(reason) => line("Fleet", BAD, &format!("not connected: {reason}")),
    };
    for machine in machines {
        let runs = counted(u32::try_from(machine.runs).unwrap_or(u32::MAX), "run");
        let (style, state) = match (machine.online, machine.watchers.is_empty()) {
            (true, false) => (PLAIN, "online".into()),
            (true, true) => (WARNING, "online, but can start nothing".into()),
            (false, _) => (WARNING, format!("away, last heard {}", relative(machine.last_heard))),
        };
        page += &line("Machine", style, &format!("{}: {state}, {runs}", machine.name));
    }
    page
}

fn limits(work: &Work) -> String {
    let mut page = match &work.kill_switch.reason {
        Some(reason) => line("Kill switch", WARNING, &reason.replacen("the kill switch is ", "", 1)),
        None => line("Kill switch", PLAIN, "off"),
    };
    page += &budget("Budgets", &work.budgets.max_concurrent, |runs| runs.to_string(), "runs at once");
    page += &budget("", &work.budgets.runs_per_hour, |runs| runs.to_string(), "runs this hour");
    page += &budget("", &work.budgets.cost_per_day_usd, dollars, "today (UTC)");
    for cooldown in &work.cooldowns {
        let model = cooldown.model.as_ref().map(|model| format!(" ({model} model)")).unwrap_or_default();
        let text =
            format!("{}{model}, next try {}: {}", cooldown.runner, relative(cooldown.until), cooldown.cause);
        page += &line("Cooldown", WARNING, &text);
    }
    for pause in work.pauses.iter().map(|linked| &linked.pause) {
        let what = pause.id.as_ref().map_or("everything".into(), |id| format!("{} {id}", pause.scope));
        let by = if pause.by == PausedBy::Owner { "you" } else { "its wake budget" };
        page += &line("Paused", WARNING, &format!("{what}, by {by}, {}", relative(pause.since)));
    }
    for thread in &work.paused_by_peers {
        page += &line("Paused", WARNING, &format!("thread {thread}, by the peer"));
    }
    page
}

fn budget<T: Copy + PartialOrd>(label: &str, budget: &Budget<T>, say: fn(T) -> String, unit: &str) -> String {
    let Budget { used, limit } = *budget;
    let Some(limit) = limit else {
        return line(label, PLAIN, &format!("{} {unit}, with no limit", say(used)));
    };
    line(
        label,
        if used >= limit { WARNING } else { PLAIN },
        &format!("{} of {} {unit}", say(used), say(limit)),
    )
}

fn section(title: &str, count: usize, table: &str) -> String {
    match count {
        0 => String::new(),
        _ => format!("\n{}\n{table}", paint(STRONG, &format!("{title} ({count})"))),
    }
}

fn tasks(work: &Work) -> String {
    let (calls, of_peers): (Vec<_>, Vec<_>) =
        work.approvals.iter().partition(|approval| approval.task.is_some());
    let mut approvals = table(&of_peers, |approval| {
        [
            id("ID", &approval.id),
            text("PEER", &approval.peer),
            id("THREAD", &approval.thread),
            time("LAPSES", approval.lapses_at),
            prose("REQUEST", &approval.request),
        ]
    });
    for call in calls {
        approvals += &table(&[call], |call| {
            [id("ID", &call.id), id("TASK", &call.task), time("LAPSES", call.lapses_at)]
        });
        // Whole, and with its spaces as they are, which no cell would leave it.
        approvals += &format!("{}\n", escaped(&call.request));
    }
    let running = table(&work.running, |task| {
        [
            id("ID", &task.id),
            id("RUN", &task.run),
            text("WATCHER", &task.watcher),
            text("ELAPSED", &span(Some(task.elapsed_ms))),
            prose("REQUEST", &task.request),
            prose(
                "ACTIVITY",
                if task.state == "running" { task.activity.as_ref() } else { Some(&task.state) },
            ),
        ]
    });
    let shown = &work.waiting[..work.waiting.len().min(MAX_WAITING_SHOWN)];
    let sections = [
        ("To approve or deny", work.approvals.len(), approvals),
        ("Running", work.running.len(), running),
        (
            "Waiting",
            work.waiting_count,
            table(shown, |waiting| explain::row(&waiting.why, None, waiting.request.as_ref())),
        ),
    ];
    let page = sections.map(|(title, count, table)| section(title, count, &table)).concat();
    match work.waiting_count.saturating_sub(shown.len()) {
        0 if page.is_empty() => "\nNothing is running or waiting.\n".into(),
        0 => page,
        more => format!("{page}and {more} more, which `explain` lists\n"),
    }
}
