//! The config in the machine's words.

use xxhash_rust::xxh3::xxh3_64;

use crate::agents;
use crate::config::{Billing, CHANNEL_RUNNER, Config, Delivery, Runner, Watcher};
use crate::core::{Executor, FleetPolicy, Policy, RunnerPolicy, WatcherPolicy};
use crate::limits::MAX_ATTEMPTS;
use crate::worktrees;

pub fn policy(config: &Config) -> Policy {
    let policies =
        |all: &[Watcher]| all.iter().map(|watcher| watcher_policy(watcher, config.billing)).collect();
    Policy {
        max_concurrent: config.max_concurrent,
        runs_per_hour: config.runs_per_hour,
        max_daily_cost_micro_usd: config.max_daily_cost_micro_usd,
        watchers: policies(&config.watchers),
        disabled: policies(&config.disabled_watchers),
        fleet: config.fleet.as_ref().map(|it| FleetPolicy { name: it.name.clone(), lease_ms: it.lease_ms }),
    }
}

fn watcher_policy(watcher: &Watcher, billing: Billing) -> WatcherPolicy {
    let runner_policy = |runner: &Runner| {
        let (name, executor, folders) = match watcher.delivery {
            Delivery::Spawn => (
                runner.name.as_str(),
                Some(Executor::new(runner.agent)),
                worktrees::checkouts_written_by(runner),
            ),
            Delivery::Channel => (CHANNEL_RUNNER, None, Vec::new()),
        };
        let subscription = agents::billing_of(runner, billing) == Billing::Subscription;
        RunnerPolicy { name: name.to_owned(), executor, model: runner.model.clone(), subscription, folders }
    };
    let kind = super::of(watcher);
    let defaults = WatcherPolicy {
        name: watcher.name.clone(),
        source: watcher.kind.to_owned(),
        identity: xxh3_64(format!("{}\n{}", watcher.kind, (kind.looks_at)(watcher)).as_bytes()),
        has_baseline: false,
        destination: watcher.kind.to_owned(),
        runners: watcher.runners.iter().map(runner_policy).collect(),
        shows_status: false,
        counts_attempts: false,
        max_attempts: MAX_ATTEMPTS,
        wake_budget: watcher.wake_budget,
        notify_only: watcher.notify_only,
        allow_from: None,
        stream_reply: false,
        batch_size: 1,
        task_source: None,
        reads_switch: false,
        is_exclusive: false,
        peers: Vec::new(),
        debounce_ms: 0,
    };
    (kind.policy)(watcher, defaults)
}
