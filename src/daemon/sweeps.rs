//! When each source is swept: when something asks for a sweep, and at intervals as a backstop.

use std::collections::BTreeMap;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use serde::{Deserialize, Serialize};
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep_until};
use tracing::{info, warn};

use super::pace::{self, Cause, Wait};
use crate::config::Config;
use crate::core::{DAY, Input, Millis, Obstacle, Plan, SECOND, Sweep, Wall, wall_clock};
use crate::sources::{Context, Findings, Source};
use crate::util::panic::caught;
use crate::util::private_file;

/// Our own writes raise events too. Without a gap a burst of work would be followed by a burst of reads.
const MIN_GAP: Duration = Duration::from_millis(200);
/// So that a slow sweep leaves the tab to its user for most of the time.
const GAP_PER_SWEEP_TIME: u32 = 4;
const MAX_GAP: Duration = Duration::from_secs(10);
/// No event announces that a source is back.
const RETRY_WITHIN: Millis = 3 * SECOND;

/// How a source's last sweep went. Failed sweeps have a heartbeat too.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Heartbeat {
    pub at: Wall,
    /// False for a source with no watcher and no task, which is not read.
    pub is_watched: bool,
    pub obstacle: Option<String>,
    /// Why the kill switch held everything.
    pub halt: Option<String>,
    pub problems: BTreeMap<String, String>,
}

impl Heartbeat {
    fn file(config: &Config, source: &str) -> PathBuf {
        config.own_path("heartbeats").join(format!("{source}.json"))
    }

    fn save(&self, config: &Config, source: &str) -> io::Result<()> {
        let file = Self::file(config, source);
        file.parent().map_or(Ok(()), private_file::create_dir_again)?;
        // In place, since a file system flushes a file that is replaced or emptied.
        let (json, file) = (
            serde_json::to_vec(self)?,
            fs::File::options().write(true).create(true).truncate(false).open(file)?,
        );
        file.write_all_at(&json, 0)?;
        file.set_len(json.len() as u64)
    }

    /// The last heartbeat of any daemon.
    pub fn load(config: &Config, source: &str) -> Option<Self> {
        serde_json::from_slice(&fs::read(Self::file(config, source)).ok()?).ok()
    }
}

pub struct Sweeper {
    pub source: Arc<dyn Source>,
    pub heartbeat: watch::Sender<Option<Heartbeat>>,
    requests: Arc<Notify>,
}

impl Sweeper {
    pub fn new(source: Arc<dyn Source>) -> Self {
        Self { requests: source.sweep_requests(), source, heartbeat: watch::Sender::default() }
    }

    pub fn request_sweep(&self) {
        self.requests.notify_one();
    }

    pub async fn run(&self, context: &Context) {
        let mut cause = Cause::Request;
        loop {
            let wait = Wait::begin();
            let (heartbeat, ticket) = self.sweep(context, cause != Cause::Request).await;
            let (began, took) = (wait.began, wait.began.elapsed());
            let earliest = began + (took * GAP_PER_SWEEP_TIME).clamp(MIN_GAP, MAX_GAP);
            let interval = self.source.interval_ms(&context.config());
            let interval = match &heartbeat {
                Heartbeat { is_watched: false, .. } => DAY,
                Heartbeat { obstacle: Some(_), .. } => interval.min(RETRY_WITHIN),
                _ => interval,
            };
            let has_worked = heartbeat.obstacle.is_none() && heartbeat.problems.is_empty();
            let idle_wait = if has_worked {
                pace::idle_wait(cause, took, context.config().max_idle_interval_ms)
            } else {
                0
            };
            self.log_changes(&heartbeat);
            if heartbeat.is_watched {
                // A file, so that an idle daemon writes nothing to the store. Losing the file costs nothing.
                let _ = heartbeat.save(&context.config(), self.source.name());
            }
            self.heartbeat.send_replace(Some(heartbeat));

            cause = tokio::select! {
                () = self.requests.notified() => Cause::Request,
                cause = wait.run(interval, idle_wait, || self.is_idle(context, ticket)) => cause,
            };
            if Instant::now() < earliest {
                sleep_until(earliest).await;
            }
            // This sweep serves whatever asked during the gap.
            if std::pin::pin!(self.requests.notified()).enable() {
                cause = Cause::Request;
            }
        }
    }

    async fn is_idle(&self, context: &Context, ticket: u64) -> bool {
        let name = self.source.name();
        self.source.hears_of_changes().await
            && context.ask(move |machine| machine.is_idle_since(name, ticket)).await
    }

    /// Also gives the ticket of its plan.
    async fn sweep(&self, context: &Context, is_routine: bool) -> (Heartbeat, u64) {
        let name = self.source.name();
        let (plan, is_watched, halt_elsewhere) = context
            .ask(move |machine| {
                (
                    machine.plan(name),
                    machine.is_watching(name),
                    machine.halt_apart_from(name).map(str::to_owned),
                )
            })
            .await;
        let ticket = plan.ticket;
        let found = caught(async {
            if !is_watched {
                self.source.rest();
                return Findings::default();
            }
            self.source.sweep(Plan { is_routine, ..plan }).await
        });
        // A panic counts as a failed read: this source's tasks wait and say why, and the other sources go on.
        let Findings { sweep, problems } = found.await.unwrap_or_else(|bug| Findings {
            sweep: Sweep { obstacle: Some(Obstacle::new("backoff", bug)), ..Sweep::default() },
            ..Findings::default()
        });
        let obstacle = sweep.obstacle.as_ref().map(|obstacle| obstacle.reason.clone());
        let halt = halt_elsewhere.or_else(|| sweep.halt.clone());
        context.scheduler.tell(Input::Swept(Sweep { source: name.to_owned(), ticket, ..sweep }));
        (Heartbeat { at: wall_clock(), is_watched, obstacle, halt, problems }, ticket)
    }

    /// A standing condition is said once.
    fn log_changes(&self, now: &Heartbeat) {
        let (before, name) = (self.heartbeat.borrow(), self.source.name());
        match (before.as_ref().and_then(|before| before.obstacle.as_ref()), &now.obstacle) {
            (before, Some(reason)) if before != Some(reason) => warn!("{name} watchers wait: {reason}"),
            (Some(_), None) => info!("{name} watchers can work again"),
            _ => {}
        }
        for (watcher, problem) in &now.problems {
            if before.as_ref().and_then(|before| before.problems.get(watcher)) != Some(problem) {
                warn!("{watcher}: {problem}");
            }
        }
    }
}
