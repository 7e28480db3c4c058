//! The one interface for looking and steering. A request goes to the running daemon, or straight to the
//! store when no daemon runs, and gets the same answer either way.
//!
//! [`wire`] has the types, and [`Client`] asks. The other files answer, turning the core's types into the wire's.

mod act;
mod backup;
mod client;
mod explain;
mod history;
mod ids;
mod inspect;
mod overview;
mod questions;
mod restore;
mod retry;
mod search;
mod socket;
mod status;
mod steer;
pub mod wire;

use std::time::Duration;

use serde::Serialize;
use serde_json::Value;

pub use client::{Client, Remembered, remembered};
pub use restore::restore;
pub use socket::NoAnswer;
pub(super) use socket::{Socket, path as socket_path, socket_link, status_at};
use wire::{BackedUp, Prompt, Request};

use super::Daemon;
use super::ledger::Ledger;
use super::sweeps::Sweeper;
use crate::core::{Rows, TaskId};
use crate::run::spool::Spool;
use crate::sources::mailbox::Mailboxes;
use crate::sources::notes::Mentions;
use crate::sources::schedule::Schedules;
use crate::sources::{Links, Source};

/// Short, because without a daemon the store stays locked while a source is asked.
const SOURCE_TIMEOUT: Duration = Duration::from_secs(5);
const STOPPING: &str = "the daemon is stopping; try again";

/// A refusal is a sentence for the user.
type Answer<T> = Result<T, String>;

fn encode(answer: impl Serialize) -> Answer<Value> {
    serde_json::to_value(answer).map_err(|error| error.to_string())
}

impl Daemon {
    async fn answer(&self, request: Request) -> Answer<Value> {
        match request {
            Request::Backup { file } => encode(self.back_up(file).await?),
            Request::Explain { id } => encode(self.explain(id).await?),
            Request::Inspect { table } => encode(self.inspect(table).await?),
            Request::Steer { steering } => encode(self.steer(steering).await?),
            Request::Mail { errand } => encode(self.source::<Mailboxes>().serve(errand).await?),
            Request::Status => encode(self.status().await?),
            Request::NearMisses => encode(self.near_misses().await?),
            Request::Prompt { id } => encode(self.prompt(id).await?),
            Request::Runs { filter } | Request::Search { filter, by: None } => {
                encode(self.runs(filter).await?)
            }
            Request::Run { id } => encode(self.run(id).await?),
            Request::Usage { filter, by } | Request::Search { filter, by: Some(by) } => {
                encode(self.usage(filter, by).await?)
            }
            Request::History { filter, skip } => encode(self.history(filter, skip).await?),
            Request::Overview => encode(self.overview().await?),
            Request::Decisions => encode(self.decisions().await?),
            Request::Subjects { threads } => encode(self.source::<Mailboxes>().titles(threads).await?),
            Request::Act { order } => encode(self.act(order).await?),
            Request::Schedules { from, count } => encode(self.source::<Schedules>().list(from, count).await?),
            Request::RunSchedule { name } => encode(self.source::<Schedules>().run_now(&name).await?),
            Request::Changes { id } => {
                let (task, run) = self.task_or_run(id).await?;
                encode(self.source::<Mentions>().changes(&task, run).await?)
            }
            Request::Undo { id } => {
                let (task, run) = self.task_or_run(id).await?;
                encode(self.source::<Mentions>().undo(&task, run).await?)
            }
            Request::Worktrees => encode(self.worktrees().await.ok_or(STOPPING)?),
            Request::AddReminder { run, reminder } => {
                encode(self.source::<Schedules>().add_reminder(&run, reminder).await?)
            }
        }
    }

    async fn in_rows<T: Send + 'static>(
        &self,
        question: impl FnOnce(&Rows, &Links) -> Answer<T> + Send + 'static,
    ) -> Answer<T> {
        let links = self.tab.links();
        self.in_ledger(move |ledger| question(ledger.machine().rows(), &links)).await
    }

    async fn in_ledger<T: Send + 'static>(
        &self,
        call: impl FnOnce(&mut Ledger) -> Answer<T> + Send + 'static,
    ) -> Answer<T> {
        self.scheduler.call(call).await.unwrap_or_else(|| Err(STOPPING.into()))
    }

    /// Runs file work off the runtime's thread and the scheduler's.
    async fn in_spool<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Spool) -> T + Send + 'static,
    ) -> Answer<T> {
        let spool = self.context.spool.clone();
        tokio::task::spawn_blocking(move || read(&spool)).await.map_err(|_| STOPPING.into())
    }

    /// Only the reading of the rows holds the scheduler up.
    async fn back_up(&self, file: std::path::PathBuf) -> Answer<BackedUp> {
        let rows = self.in_ledger(|ledger| Ok(ledger.store().rows())).await?;
        let failed = format!("cannot back up to {}", file.display());
        let written = self.in_spool(move |spool| backup::write(rows, spool, &file)).await?;
        written.map_err(|error| format!("{failed}: {error:#}"))
    }

    async fn prompt(&self, given: String) -> Answer<Prompt> {
        let (id, source) = self
            .in_rows(move |rows, _| {
                let id = ids::task(rows, &given)?;
                Ok((id.clone(), rows.task(&id).map(|task| task.source.clone())))
            })
            .await?;
        if source
            .is_some_and(|source| self.sweeper(&source).is_some_and(|sweeper| !sweeper.source.needs_tab()))
        {
            return Err(format!(
                "{id} is not in the notes; `logs` shows the prompt of a run that it has had"
            ));
        }
        Ok(Prompt { text: self.ask_sources(&id, |source| source.prompt(&id)).await?? })
    }

    /// Those of the sources that have a watcher.
    async fn sweepers_in_use(&self) -> Answer<Vec<&Sweeper>> {
        let watchers = self.in_ledger(|ledger| Ok(ledger.machine().policy().watchers.clone())).await?;
        let is_in_use = |name| watchers.iter().any(|watcher| watcher.uses_source(name));
        Ok(self.sweepers.iter().filter(|sweeper| is_in_use(sweeper.source.name())).collect())
    }

    /// The first answer that a source with watchers has about something that is no task.
    async fn ask_sources<'a, T, Reply: Future<Output = Result<Option<T>, String>>>(
        &'a self,
        id: &TaskId,
        question: impl Fn(&'a dyn Source) -> Reply,
    ) -> Answer<T> {
        for Sweeper { source, .. } in self.sweepers_in_use().await? {
            let reply = tokio::time::timeout(SOURCE_TIMEOUT, question(&**source)).await;
            match reply.unwrap_or_else(|_| Err("no answer came".into())) {
                Ok(Some(answer)) => return Ok(answer),
                Ok(None) => {}
                Err(cause) => {
                    return Err(format!("no task has the id {id}, and it cannot be looked up: {cause}"));
                }
            }
        }
        Err(format!("no task or block has the id {id}"))
    }
}
