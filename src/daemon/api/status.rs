//! The daemon at a glance. `docs/status.md` lists the fields.

use serde_json::{Value, json};

use super::inspect::{approval, cooldowns, pauses, time};
use super::{Answer, explain, history};
use crate::core::{Machine, Now, State, Task};
use crate::daemon::Daemon;
use crate::daemon::sweeps::Heartbeat;
use crate::sources::{self, Links};

/// `explain` lists them all.
const MAX_WAITING_LISTED: usize = 200;

impl Daemon {
    pub(super) async fn status(&self) -> Answer {
        let links = self.links();
        let (is_running, work) = (self)
            .in_ledger(move |ledger| {
                Ok((!ledger.machine().is_dormant(), work(ledger.machine(), ledger.now(), &links)))
            })
            .await?;
        let (config, unapplied) = (self.context.config(), self.unapplied.borrow().clone());
        let watchers = sources::policy(&config).watchers;
        let sweepers =
            self.sweepers.iter().filter(|s| watchers.iter().any(|watcher| watcher.source == s.source.name()));
        let mut heartbeats: Vec<_> = sweepers
            .map(|sweeper| {
                let (source, own) = (&sweeper.source, sweeper.heartbeat.borrow().clone());
                (source, own.filter(|own| own.is_watched).or_else(|| Heartbeat::load(&config, source.name())))
            })
            .collect();
        heartbeats.sort_by_key(|(source, _)| (source.needs_tab(), source.name()));

        let of_tab: Vec<_> =
            heartbeats.iter().filter(|(source, _)| source.needs_tab()).map(|(_, beat)| beat).collect();
        let is_checked = is_running && !of_tab.is_empty();
        let mut tab_trouble = of_tab.iter().find_map(|beat| match beat {
            Some(beat) if beat.at >= self.started_at => beat.obstacle.clone(),
            _ => Some("it has not answered yet".into()),
        });
        if is_checked && tab_trouble.is_none() {
            tab_trouble = self.tab.absence().await;
        }
        let push_trouble = match &tab_trouble {
            _ if !config.push => Some("it is off in the config".into()),
            Some(_) => Some("there is no tab".into()),
            None => self.push_trouble.borrow().clone(),
        };
        let mut status = json!({
            "daemon": {
                "running": is_running,
                "pid": is_running.then(std::process::id),
                "since": is_running.then(|| time(self.started_at)),
                "version": env!("CARGO_PKG_VERSION"),
            },
            "config": {
                "path": self.config_file.to_string_lossy(),
                "profile": config.profile,
                "error": unapplied.error,
                "restartFor": unapplied.restart_for,
            },
            "watchers": watchers.iter().map(|w| json!({"name": w.name, "kind": w.source})).collect::<Value>(),
            "tab": is_checked.then(|| json!({"connected": tab_trouble.is_none(), "reason": tab_trouble})),
            "push": is_checked.then(|| json!({"on": push_trouble.is_none(), "reason": push_trouble})),
            "sweeps": heartbeats.iter().filter_map(|(source, beat)| Some(sweep(source.name(), beat.as_ref()?))).collect::<Value>(),
        });
        for (key, value) in work.as_object().into_iter().flatten() {
            status[key] = value.clone();
        }
        status["killSwitch"]["file"] =
            self.context.paths.kill_switch_file().symlink_metadata().is_ok().into();
        Ok(status)
    }
}

fn sweep(source: &str, heartbeat: &Heartbeat) -> Value {
    let (outcome, reason) = match heartbeat {
        Heartbeat { obstacle: Some(reason), .. } => ("failed", Some(reason)),
        Heartbeat { halt: Some(reason), .. } => ("halted", Some(reason)),
        _ => ("ok", None),
    };
    json!({"source": source, "at": time(heartbeat.at), "outcome": outcome, "reason": reason, "problems": heartbeat.problems})
}

fn work(machine: &Machine, now: Now, links: &Links) -> Value {
    let (rows, policy) = (machine.rows(), machine.policy());
    let running = |task: &Task| {
        let run = rows.runs.get(&task.run?)?;
        let activity =
            machine.progress(task).map(|progress| &progress.activity).filter(|activity| !activity.is_empty());
        Some(json!({
            "id": task.id, "watcher": task.watcher, "run": run.id, "runner": run.runner, "state": task.state,
            "activity": activity, "startedAt": time(run.id.created_at()), "elapsedMs": now.steady - run.admitted_at,
            "thread": task.thread, "link": links.to(rows, &task.source, &task.id),
        }))
    };
    let mut waiting = explain::waiting(machine, now, usize::MAX);
    let waiting_count = waiting.len();
    waiting.truncate(MAX_WAITING_LISTED);
    for line in &mut waiting {
        let task = line["id"].as_str().and_then(|id| rows.task(&id.into()));
        line["thread"] = json!(task.map(|task| &task.thread));
        line["link"] = json!(task.and_then(|task| links.to(rows, &task.source, &task.id)));
    }
    let mut pauses = pauses(rows, now);
    for (line, pause) in pauses.iter_mut().zip(rows.pauses.values()) {
        line["link"] = json!(pause.address.as_ref().and_then(|to| links.to(rows, &to.source, &to.thread)));
    }
    let used = machine.launches_in_hour(now.steady);
    json!({
        "workspace": rows.facts.get(sources::WORKSPACE_FACT),
        "killSwitch": {"on": machine.halt().is_some(), "reason": machine.halt()},
        "running": rows.open_tasks().filter(|task| task.state.has_process()).filter_map(running).collect::<Value>(),
        "waiting": waiting,
        "waitingCount": waiting_count,
        "heldCount": rows.open_tasks().filter(|task| task.state == State::Held).count(),
        "budgets": {
            "runsPerHour": {"used": if used >= u32::MAX.into() { policy.runs_per_hour.into() } else { used }, "limit": policy.runs_per_hour},
            "maxConcurrent": {"used": rows.open_tasks().filter(|task| task.state.holds_slot()).count(), "limit": policy.max_concurrent},
            "costPerDayUsd": {
                "used": history::usd(machine.cost_today(now.steady).map_or(0, |(cost, _)| cost)),
                "limit": policy.max_daily_cost_micro_usd.map(history::usd),
            },
        },
        "cooldowns": cooldowns(rows, now),
        "pauses": pauses,
        "pausedByPeers": rows.conversations.iter().filter(|(_, thread)| thread.is_paused_by_peer()).map(|(id, _)| id.as_str()).collect::<Value>(),
        "approvals": machine.pending_approvals(now.steady).map(|pending| approval(pending, now)).collect::<Value>(),
    })
}
