//! The daemon at a glance.

use super::history::{self, usd};
use super::wire::*;
use super::{Answer, explain, inspect};
use crate::core::{Machine, Now, State, Task};
use crate::daemon::Daemon;
use crate::daemon::sweeps::{Heartbeat, Sweeper};
use crate::sources::Links;
use crate::sources::schedule::Schedules;

/// `explain` lists every waiting task.
const MAX_WAITING_LISTED: usize = 200;

impl Daemon {
    pub(super) async fn status(&self) -> Answer<Status> {
        Ok(self.status_with(1, |_, _, _, _| ()).await?.0)
    }

    /// `more` sees the same rows as the status.
    pub(super) async fn status_with<T: Send + 'static>(
        &self,
        times_of_schedules: usize,
        more: fn(&Machine, Now, &Links, &Work) -> T,
    ) -> Answer<(Status, T)> {
        let links = self.tab.links();
        let has_switch_file = self.context.paths.kill_switch_file().symlink_metadata().is_ok();
        let (is_running, more, work) = self
            .in_ledger(move |ledger| {
                let (machine, now) = (ledger.machine(), ledger.now());
                let work = work(machine, now, &links, has_switch_file);
                Ok((!machine.is_dormant(), more(machine, now, &links, &work), work))
            })
            .await?;
        let schedules = self.source::<Schedules>().upcoming(times_of_schedules).await;
        let (config, unapplied) = (self.context.config(), self.unapplied.borrow().clone());
        let latest = |Sweeper { source, heartbeat, .. }: &Sweeper| {
            let own = heartbeat.borrow().clone().filter(|own| own.is_watched);
            (source.clone(), own.or_else(|| Heartbeat::load(&config, source.name())))
        };
        let heartbeats: Vec<_> = self.sweepers_in_use().await?.into_iter().map(latest).collect();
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
        let sweeps = heartbeats.iter().filter_map(|(source, beat)| Some(sweep(source.name(), beat.clone()?)));
        let watchers = config.watchers.iter().map(|w| Watcher { name: w.name.clone(), kind: w.kind.into() });
        let status = Status {
            daemon: Process {
                running: is_running,
                pid: is_running.then(std::process::id),
                since: is_running.then(|| self.started_at.into()),
                version: env!("CARGO_PKG_VERSION").into(),
            },
            config: ConfigStatus {
                path: self.context.config_file.to_string_lossy().into(),
                profile: config.profile.clone(),
                error: unapplied.error,
                restart_for: unapplied.restart_for.iter().map(ToString::to_string).collect(),
            },
            watchers: watchers.collect(),
            tab: is_checked.then(|| Tab { connected: tab_trouble.is_none(), reason: tab_trouble }),
            push: is_checked.then(|| Push { on: push_trouble.is_none(), reason: push_trouble }),
            sweeps: sweeps.collect(),
            schedules,
            work,
        };
        Ok((status, more))
    }
}

fn sweep(source: &str, Heartbeat { at, obstacle, halt, problems, .. }: Heartbeat) -> Sweep {
    let outcome = match (&obstacle, &halt) {
        (Some(_), _) => SweepOutcome::Failed,
        (None, Some(_)) => SweepOutcome::Halted,
        (None, None) => SweepOutcome::Ok,
    };
    Sweep { source: source.into(), at: at.into(), outcome, reason: obstacle.or(halt), problems }
}

fn work(machine: &Machine, now: Now, links: &Links, has_switch_file: bool) -> Work {
    let rows = machine.rows();
    let waiting = explain::waiting(machine, now);
    let with_place = |why: Explanation| {
        let task = rows.open_task(&why.id.as_str().into());
        let link = task.and_then(|task| links.to(rows, &task.source, &task.id));
        let request = task.and_then(|task| task.ask.title.clone());
        Waiting { why, thread: task.map(|task| task.thread.to_string()), link, request }
    };
    let pauses = rows.pauses.values().map(|pause| LinkedPause {
        pause: inspect::pause(pause),
        link: pause.address.as_ref().and_then(|to| links.to(rows, &to.source, &to.thread)),
    });
    let paused_by_peers = rows.conversations.iter().filter(|(_, thread)| thread.is_paused_by_peer());
    let halt = machine.halt();
    Work {
        workspace: rows.workspace().map(Into::into),
        accounts: rows.accounts().collect(),
        kill_switch: KillSwitch { on: halt.is_some(), reason: halt.map(Into::into), file: has_switch_file },
        running: rows.open_tasks().filter_map(|task| running(machine, task, now, links)).collect(),
        waiting_count: waiting.len(),
        waiting: waiting.into_iter().take(MAX_WAITING_LISTED).map(with_place).collect(),
        held_count: rows.open_tasks().filter(|task| task.state() == State::Held).count(),
        budgets: budgets(machine, now),
        cooldowns: inspect::cooldowns(rows, now),
        pauses: pauses.collect(),
        paused_by_peers: paused_by_peers.map(|(id, _)| id.to_string()).collect(),
        approvals: machine.pending_approvals(now.steady).map(|row| inspect::approval(row, now)).collect(),
        fleet: fleet(machine),
    }
}

fn fleet(machine: &Machine) -> Option<Fleet> {
    let name = machine.policy().fleet.as_ref()?.name.clone();
    let reason = machine.fleet_trouble();
    let machines = machine.fleet_machines().map(|it| FleetMachine {
        name: it.name.into(),
        online: it.is_online,
        last_heard: it.heard_at.into(),
        runs: it.runs,
        watchers: it.watchers.into(),
    });
    Some(Fleet {
        name,
        connected: reason.is_none(),
        reason: reason.map(Into::into),
        restored_at: machine.fleet_restored_at().map(Into::into),
        machines: machines.collect(),
    })
}

fn running(machine: &Machine, task: &Task, now: Now, links: &Links) -> Option<Running> {
    let run = machine.rows().run(task.run().filter(|_| task.state().has_process())?)?;
    let activity = machine.progress(task).map(|progress| progress.activity.clone());
    let length = history::ended_unseen(machine.rows(), task).map(|(at, _)| *at - run.id.created_at());
    Some(Running {
        id: task.id.to_string(),
        watcher: task.watcher.clone(),
        run: run.id.into(),
        runner: run.runner.clone(),
        state: length.map_or(inspect::state(task), |_| "ended").into(),
        activity: activity.filter(|activity| !activity.is_empty()),
        started_at: run.id.created_at().into(),
        elapsed_ms: length.unwrap_or(now.steady - run.admitted_at),
        thread: task.thread.to_string(),
        link: links.to(machine.rows(), &task.source, &task.id),
        request: task.ask.title.clone(),
    })
}

fn budgets(machine: &Machine, now: Now) -> Budgets {
    let policy = machine.policy();
    let (launches, per_hour) = (machine.launches_in_hour(now.steady), policy.runs_per_hour.into());
    // A launch that counts as `u32::MAX` runs stands for the whole hour's budget.
    let launches = if launches >= u32::MAX.into() { per_hour } else { launches };
    let slots = machine.slots_in_use(now.steady);
    let cost = machine.cost_today(now.steady).map_or(0, |(cost, _)| cost);
    Budgets {
        runs_per_hour: Budget { used: launches, limit: Some(per_hour) },
        max_concurrent: Budget { used: slots as u64, limit: Some(policy.max_concurrent.into()) },
        cost_per_day_usd: Budget { used: usd(cost), limit: policy.max_daily_cost_micro_usd.map(usd) },
    }
}
