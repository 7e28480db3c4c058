//! The end of `--once`: waiting for the runs and their replies, and saying what is left.

use std::time::Duration;

use anyhow::{Context, bail};
use tokio::time::timeout;
use tracing::info;

use super::Daemon;
use super::ledger::Ledger;

/// How long a reply that cannot be written is waited for. It stays in the store.
const REPLY_PATIENCE: Duration = Duration::from_secs(15);
/// No step of the machine marks the time at which a write has hung for too long.
const RECHECK: Duration = Duration::from_secs(10);
const MAX_LISTED: usize = 20;

impl Daemon {
    /// `unread` says why watchers could not be read.
    pub(super) async fn finish(&self, mut unread: Vec<String>) -> anyhow::Result<()> {
        let patience = if unread.is_empty() { REPLY_PATIENCE } else { Duration::ZERO };
        let (waiting, unwritten) = loop {
            let _ = timeout(RECHECK, self.scheduler.until(|m| !m.is_busy(m.now().steady))).await;
            let all_written =
                timeout(patience, self.scheduler.until(|m| m.unwritten().next().is_none())).await.is_ok();
            match self.scheduler.call(leftovers).await.context("the scheduler has stopped")? {
                Some((waiting, unwritten)) if unwritten == 0 || !all_written => break (waiting, unwritten),
                _ => {}
            }
        };
        waiting.iter().for_each(|line| info!("{line}"));
        unread.dedup();
        if !unread.is_empty() {
            bail!("not every watcher could be read: {}", unread.join("; "));
        }
        if unwritten > 0 {
            bail!("{unwritten} task(s) could not be written to; their answers are kept for the next start");
        }
        Ok(())
    }
}

/// What waits and why, and how many tasks have a write to make. `None` while something is under way.
fn leftovers(ledger: &mut Ledger) -> Option<(Vec<String>, usize)> {
    let (machine, now) = (ledger.machine(), ledger.now());
    let tasks = machine
        .rows()
        .open_tasks()
        .filter_map(|task| Some((&task.watcher, &task.id, machine.hold_on(task, now)?)));
    let items = machine.unready_items().map(|(item, hold)| (&item.watcher, &item.id, hold));
    let waiting = tasks
        .chain(items)
        .map(|(watcher, id, hold)| format!("{watcher}: {id} is left waiting: {}", hold.reason));
    (!machine.is_busy(now.steady)).then(|| (waiting.take(MAX_LISTED).collect(), machine.unwritten().count()))
}
