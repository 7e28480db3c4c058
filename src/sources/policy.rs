//! The config in the machine's words.

use xxhash_rust::xxh3::xxh3_64;

use super::{board, mailbox, notes, query};
use crate::agents;
use crate::config::{Billing, CHANNEL_RUNNER, Config, Delivery, Runner, Watcher, WatcherKind};
use crate::core::{Policy, RunnerPolicy, WatcherPolicy};

pub fn policy(config: &Config) -> Policy {
    Policy {
        max_concurrent: config.max_concurrent,
        runs_per_hour: config.runs_per_hour,
        max_daily_cost_micro_usd: config.max_daily_cost_micro_usd,
        watchers: config.watchers.iter().map(|watcher| watcher_policy(watcher, config.billing)).collect(),
    }
}

fn watcher_policy(watcher: &Watcher, billing: Billing) -> WatcherPolicy {
    let runner_policy = |runner: &Runner| {
        let (name, executor) = match watcher.delivery {
            Delivery::Spawn => (runner.name.as_str(), Some(agents::of(runner).executor())),
            Delivery::Channel => (CHANNEL_RUNNER, None),
        };
        let subscription = agents::billing_of(runner, billing) == Billing::Subscription;
        RunnerPolicy { name: name.to_owned(), executor, model: runner.model.clone(), subscription }
    };
    let common = |source: &str, looks_at: Option<&str>| WatcherPolicy {
        name: watcher.name.clone(),
        source: source.to_owned(),
        fingerprint: looks_at.map(|looks_at| xxh3_64(format!("{source}\n{looks_at}").as_bytes())),
        runners: watcher.runners.iter().map(runner_policy).collect(),
        shows_status: true,
        counts_attempts: false,
        max_attempts: 3,
        wake_budget: watcher.wake_budget,
        notify_only: watcher.notify_only,
        stream_reply: false,
        batch_size: 1,
        reads_switch: matches!(watcher.kind, WatcherKind::Backlinks(_) | WatcherKind::Query(_)),
        peers: Vec::new(),
        debounce_ms: 0,
    };
    match &watcher.kind {
        WatcherKind::Backlinks(mentions) => WatcherPolicy {
            stream_reply: mentions.stream_reply,
            ..common(notes::NAME, Some(&mentions.target))
        },
        WatcherKind::Query(query) => WatcherPolicy {
            // A batch may have edited half of its rows, so one that failed is recorded and not tried again.
            max_attempts: 1,
            shows_status: false,
            batch_size: query.max_rows_per_fire,
            ..common(query::NAME, Some(&format!("{}\n{}", query.sql, serde_json::json!(query.params))))
        },
        WatcherKind::Board(_) => WatcherPolicy {
            counts_attempts: true,
            max_attempts: u32::MAX,
            shows_status: false,
            ..common(board::NAME, None)
        },
        WatcherKind::Mailbox(mailbox) => WatcherPolicy {
            max_attempts: u32::MAX,
            shows_status: false,
            peers: mailbox.peers.iter().map(|peer| peer.handle.clone()).collect(),
            debounce_ms: mailbox.debounce_ms,
            ..common(mailbox::NAME, None)
        },
    }
}
