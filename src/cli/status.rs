//! `status`: the daemon at a glance.

use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;

use serde_json::{Value, json};

use super::screen::{Screen, Tone};
use super::table::table;
use super::words::{dollars, list, plain, relative, span};
use super::{Setup, output};
use crate::config::ConfigError;
use crate::daemon::api::Request;

/// As `systemctl status` has it; 1 means that the command itself failed.
const NOT_RUNNING: u8 = 3;
const LABEL_WIDTH: usize = 13;
const MAX_WAITING_SHOWN: usize = 10;

#[derive(clap::Args)]
pub struct Args {
    /// Print one object
    #[arg(long)]
    json: bool,
}

pub fn run(setup: &Setup, args: Args) -> anyhow::Result<ExitCode> {
    let status = match setup.send(&Request::Status) {
        // Without a daemon or a config, nothing says where the store is.
        Err(error) if error.is::<ConfigError>() => {
            json!({"daemon": {"running": false}, "config": {"error": error.to_string()}})
        }
        status => status?,
    };
    let printed = if args.json {
        output::json(&status)
    } else {
        io::stdout().write_all(page(&status, Screen::of_stdout()).as_bytes())
    };
    match printed {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ if status["daemon"]["running"] == true => Ok(ExitCode::SUCCESS),
        _ => Ok(NOT_RUNNING.into()),
    }
}

fn page(status: &Value, screen: Screen) -> String {
    let line = |(label, tone, text): Fact| {
        let label = screen.paint(Tone::Strong, &format!("{label:LABEL_WIDTH$}"));
        format!("{label}{}\n", screen.paint(tone, &screen.fold(&text, LABEL_WIDTH)))
    };
    let mut page: String = health(status).into_iter().chain(limits(status)).map(line).collect();
    let running = list(&status["running"]).iter().map(|task| {
        let activity = if task["state"] == "running" { &task["activity"] } else { &task["state"] };
        json!({
            "id": task["id"], "run": task["run"], "watcher": task["watcher"],
            "elapsed": span(&task["elapsedMs"]), "activity": activity,
        })
    });
    let waiting = list(&status["waiting"]).iter().take(MAX_WAITING_SHOWN).map(|task| {
        json!({
            "id": task["id"], "watcher": task["watcher"], "gate": task["gate"],
            "clearsAt": task["clearsAt"], "reason": task["reason"],
        })
    });
    let approvals = list(&status["approvals"]).iter().map(|approval| {
        json!({
            "id": approval["id"], "peer": approval["peer"], "thread": approval["thread"],
            "lapses": approval["lapsesAt"], "request": approval["request"],
        })
    });
    let (running, waiting, approvals): (Vec<_>, Vec<_>, Vec<_>) =
        (running.collect(), waiting.collect(), approvals.collect());
    let Some(waiting_count) = status["waitingCount"].as_u64() else { return page };
    for (title, count, rows) in [
        ("To approve or deny", approvals.len() as u64, &approvals),
        ("Running", running.len() as u64, &running),
        ("Waiting", waiting_count, &waiting),
    ] {
        if count > 0 {
            page += &format!(
                "\n{}\n{}",
                screen.paint(Tone::Strong, &format!("{title} ({count})")),
                table(rows, screen)
            );
        }
    }
    match waiting_count.saturating_sub(waiting.len() as u64) {
        0 if approvals.is_empty() && running.is_empty() && waiting.is_empty() => {
            page + "\nNothing is running or waiting.\n"
        }
        0 => page,
        more => format!("{page}and {more} more, which `explain` lists\n"),
    }
}

type Fact = (&'static str, Tone, String);

fn health(status: &Value) -> Vec<Fact> {
    let (daemon, config) = (&status["daemon"], &status["config"]);
    let is_running = daemon["running"] == true;
    let mut facts = vec![if is_running {
        let (since, pid, version) = (relative(&daemon["since"]), &daemon["pid"], plain(&daemon["version"]));
        ("Daemon", Tone::Good, format!("running, started {since} (pid {pid}, version {version})"))
    } else {
        ("Daemon", Tone::Bad, "not running; `doctor` checks the setup".into())
    }];
    if !config["error"].is_null() {
        let meanwhile = if is_running { "; the last good config stays in force" } else { "" };
        facts.push(("Config", Tone::Bad, format!("{}{meanwhile}", plain(&config["error"]))));
    }
    if let keys @ [_, ..] = list(&config["restartFor"]) {
        let keys = Vec::from_iter(keys.iter().map(plain)).join(", ");
        facts.push(("Config", Tone::Warning, format!("the edit of {keys} needs a restart")));
    }
    for (label, part, key, yes, no, tone) in [
        ("Tab", &status["tab"], "connected", "connected", "not connected", Tone::Bad),
        ("Push", &status["push"], "on", "on", "off", Tone::Warning),
    ] {
        facts.extend(part[key].as_bool().map(|is_so| match is_so {
            true => (label, Tone::Plain, yes.into()),
            false => (label, tone, format!("{no}: {}", plain(&part["reason"]))),
        }));
    }
    let sweeps = list(&status["sweeps"]);
    if sweeps.is_empty() && status["sweeps"].is_array() {
        facts.push(("Last sweep", Tone::Plain, "none yet".into()));
    }
    for sweep in sweeps {
        let source = if sweeps.len() > 1 { format!(" ({})", plain(&sweep["source"])) } else { String::new() };
        let when = format!("{}{source}", relative(&sweep["at"]));
        facts.push(match sweep["outcome"].as_str() {
            Some("ok") => ("Last sweep", Tone::Plain, format!("{when}, ok")),
            Some("halted") => ("Last sweep", Tone::Warning, format!("{when}, halted by the kill switch")),
            _ => ("Last sweep", Tone::Bad, format!("{when}, failed: {}", plain(&sweep["reason"]))),
        });
        for (watcher, problem) in sweep["problems"].as_object().into_iter().flatten() {
            facts.push(("Watcher", Tone::Bad, format!("{}: {}", plain(&json!(watcher)), plain(problem))));
        }
    }
    facts
}

fn limits(status: &Value) -> Vec<Fact> {
    let (switch, budgets) = (&status["killSwitch"], &status["budgets"]);
    if budgets.is_null() {
        return Vec::new();
    }
    let mut facts = vec![match switch["on"] == true {
        true => {
            ("Kill switch", Tone::Warning, plain(&switch["reason"]).replacen("the kill switch is ", "", 1))
        }
        false => ("Kill switch", Tone::Plain, "off".into()),
    }];
    for (label, key, say, unit) in [
        ("Budgets", "maxConcurrent", plain as fn(&Value) -> String, "runs at once"),
        ("", "runsPerHour", plain, "runs this hour"),
        ("", "costPerDayUsd", dollars, "today (UTC)"),
    ] {
        let (used, limit) = (&budgets[key]["used"], &budgets[key]["limit"]);
        let tone = if used.as_f64() >= limit.as_f64() { Tone::Warning } else { Tone::Plain };
        facts.push(match limit {
            Value::Null => (label, Tone::Plain, format!("{} {unit}, with no limit", say(used))),
            limit => (label, tone, format!("{} of {} {unit}", say(used), say(limit))),
        });
    }
    for cooldown in list(&status["cooldowns"]) {
        let (runner, cause) = (plain(&cooldown["runner"]), plain(&cooldown["cause"]));
        facts.push((
            "Cooldown",
            Tone::Warning,
            format!("{runner}, next try {}: {cause}", relative(&cooldown["until"])),
        ));
    }
    for pause in list(&status["pauses"]) {
        let what = match &pause["id"] {
            Value::Null => "everything".into(),
            id => format!("{} {}", plain(&pause["scope"]), plain(id)),
        };
        let by = if pause["by"] == "owner" { "you" } else { "its wake budget" };
        facts.push(("Paused", Tone::Warning, format!("{what}, by {by}, {}", relative(&pause["since"]))));
    }
    for thread in list(&status["pausedByPeers"]) {
        facts.push(("Paused", Tone::Warning, format!("thread {}, by the peer", plain(thread))));
    }
    facts
}
