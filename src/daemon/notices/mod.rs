//! Telling the owner: one attempt at one notice. When to try, and how often, is the outbox's business.

mod log;
mod message;
mod program;
mod webhook;

use std::time::Duration;

use anyhow::Result;
use tokio::task::{JoinSet, spawn_blocking};
use tracing::warn;
use xxhash_rust::xxh3::xxh3_64;

use crate::config::{Config, NoticeChannel};
use crate::core::{Notice, SendResult};
use message::Message;
pub use message::kind_name;
pub use program::{NOTIFY_SEND, OSASCRIPT};

const TIMEOUT: Duration = Duration::from_secs(30);

// These names, and those from `name`, are stored in `Notice::reached`.
const DAEMON_LOG: &str = "daemon-log";
const LOG_FILE: &str = "log";

/// Tries, side by side, every channel that this notice has not reached yet.
pub async fn deliver(config: &Config, notice: &Notice) -> SendResult {
    let message = Message::new(notice);
    let is_due = |name: &str| !notice.reached.iter().any(|reached| reached == name);
    let mut reached = notice.reached.clone();
    if is_due(DAEMON_LOG) {
        warn!("notice: {}", message.text);
        reached.push(DAEMON_LOG.into());
    }

    let mut attempts = JoinSet::new();
    if is_due(LOG_FILE) {
        let (path, line) = (config.notice_log(), message.to_json());
        attempts.spawn(attempt(LOG_FILE.into(), async move {
            spawn_blocking(move || log::append(&path, &line)).await?
        }));
    }
    for channel in &config.notify {
        let name = name(channel);
        if is_due(&name) {
            attempts.spawn(attempt(name, send(channel.clone(), message.clone())));
        }
    }

    let mut is_complete = true;
    while let Some(outcome) = attempts.join_next().await {
        match outcome {
            Ok(Some(name)) => reached.push(name),
            Ok(None) | Err(_) => is_complete = false,
        }
    }
    if is_complete { SendResult::Delivered { receipt: None } } else { SendResult::Failed { reached } }
}

/// Gives the name back if the channel was reached.
async fn attempt(name: String, sending: impl Future<Output = Result<()>>) -> Option<String> {
    match tokio::time::timeout(TIMEOUT, sending).await {
        Ok(Ok(())) => return Some(name),
        Ok(Err(cause)) => warn!("a notice did not reach {name}: {cause:#}"),
        Err(_) => warn!("a notice did not reach {name}: stopped after {} s", TIMEOUT.as_secs()),
    }
    None
}

async fn send(channel: NoticeChannel, message: Message) -> Result<()> {
    match channel {
        NoticeChannel::Desktop => program::show(&program::DESKTOP, &message).await,
        NoticeChannel::Exec { program, args } => program::run(&program, &args, &message).await,
        NoticeChannel::Webhook(webhook) => webhook::post(webhook, &message).await,
    }
}

/// A hash of the channel's own settings: the name outlasts edits to other channels, and shows no secret.
fn name(channel: &NoticeChannel) -> String {
    let hashed = |kind: &str, settings: &str| format!("{kind}:{:016x}", xxh3_64(settings.as_bytes()));
    match channel {
        NoticeChannel::Desktop => "desktop".into(),
        NoticeChannel::Exec { program, args } => {
            hashed("exec", &format!("{}\0{}", program.display(), args.join("\0")))
        }
        NoticeChannel::Webhook(webhook) => hashed("webhook", webhook.0.as_str()),
    }
}

#[cfg(test)]
mod tests;
