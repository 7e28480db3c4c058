//! Putting back the daemon's own files, and leaving if they have become another daemon's.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{sleep, timeout};
use tracing::warn;

use super::api::Socket;
use super::pid_file::AlreadyRunning;
use super::{Daemon, PidFile, file_watch, startup};
use crate::store;

/// Whatever has removed one file may be removing the rest, and must not find them put back meanwhile.
const REMOVAL_TAKES: Duration = Duration::from_secs(1);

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
        let store_files = store::own_files(&self.context.config().store_dir());
        let files = [pid_file.files(), socket.files(), store_files].concat();
        let changed = Arc::new(Notify::new());
        loop {
            // Before the check, so that no change falls between the two.
            let watcher = file_watch::watch(&files, changed.clone());
            // The scheduler checks the store first. A daemon that has lost that must not take the rest from its heir.
            if self.scheduler.call(|_| ()).await.is_none() {
                return Ok(());
            }
            let kept = pid_file.keep().and(socket.keep());
            let wait = file_watch::look_again_after(watcher.is_ok() && kept.is_ok());
            match kept {
                Err(rival) if rival.is::<AlreadyRunning>() => {
                    return Err(rival.context("this daemon leaves, since its lock was deleted or replaced"));
                }
                Err(cause) if self.is_news(&format!("{cause:#}")) => warn!("{cause:#}"),
                _ => {}
            }
            let disturbed = async {
                if timeout(wait, changed.notified()).await.is_ok() {
                    sleep(REMOVAL_TAKES).await;
                }
            };
            tokio::select! {
                () = socket.serve(self) => {}
                () = disturbed => {}
            }
        }
    }
}
