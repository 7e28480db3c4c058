//! Putting back the daemon's own files, and leaving if they have become another daemon's.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{sleep, timeout};
use tracing::warn;

use super::api::Socket;
use super::pid_file::AlreadyRunning;
use super::{Daemon, PidFile, startup};

/// No event can be relied on here, since the watched folder is what vanishes.
const CHECK_EVERY: Duration = Duration::from_secs(1);

impl Daemon {
    /// A config folder that was restored just before the start lacks the folders of live runs, until their supervisors
    /// have put them back.
    pub(super) async fn adopt_late_orphans(self: Arc<Self>) {
        for seconds in [1, 10] {
            sleep(Duration::from_secs(seconds)).await;
            let spool = self.context.spool.clone();
            if let Some(Err(cause)) =
                self.scheduler.call(move |ledger| startup::adopt_orphans(ledger, &spool, false)).await
            {
                warn!("cannot look for runs in {}: {cause}", self.context.config().runs_dir().display());
            }
        }
    }

    /// Answers on the socket for as long as this is the one daemon.
    pub(super) async fn listen(
        self: &Arc<Self>,
        mut socket: Socket,
        pid_file: &mut PidFile,
    ) -> anyhow::Result<()> {
        loop {
            let _ = timeout(CHECK_EVERY, socket.serve(self)).await;
            // The scheduler checks the store first. A daemon that has lost that must not take the rest from its heir.
            if self.scheduler.call(|_| ()).await.is_none() {
                return Ok(());
            }
            match pid_file.keep().and(socket.keep()) {
                Err(rival) if rival.is::<AlreadyRunning>() => {
                    return Err(rival.context("this daemon leaves, since its lock was deleted or replaced"));
                }
                Err(cause) if self.is_news(&format!("{cause:#}")) => warn!("{cause:#}"),
                _ => {}
            }
        }
    }
}
