//! The one interface for looking and steering. A request goes to the running daemon, or straight to the
//! store when none runs, and gets the same answer either way.

mod backup;
mod explain;
mod history;
mod ids;
mod inspect;
mod orders;
mod restore;
mod socket;
mod status;

use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::anyhow;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use history::{Filter, Grouping};
pub use inspect::TABLES;
pub use orders::{Steering, Target};
pub use restore::restore;
pub(super) use socket::{Socket, signpost};

use super::ledger::Ledger;
use super::{Daemon, Loaded};
use crate::config::Paths;
use crate::core::{RUN_VARIABLE, Rows, TaskId};
use crate::km::bridge::{Client, Endpoint};
use crate::run::spool::Spool;
use crate::sources::mailbox::Errand;
use crate::sources::{self, Links, Source};
use crate::store::{Lock, StoreError};

/// A daemon that is starting or stopping has the store, and no socket.
const PATIENCE: Duration = Duration::from_secs(10);
/// For a question to a source. Without a daemon the store is held meanwhile.
const SOURCE_PATIENCE: Duration = Duration::from_secs(5);
const STOPPING: &str = "the daemon is stopping; try again";
const RETRY: Duration = Duration::from_millis(20);

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "request", rename_all = "kebab-case")]
pub enum Request {
    Backup {
        file: PathBuf,
    },
    Explain {
        id: Option<String>,
    },
    Inspect {
        table: Option<String>,
    },
    Steer {
        steering: Steering,
    },
    Mail {
        errand: Errand,
    },
    Status,
    /// Newest first.
    Runs {
        filter: Filter,
    },
    /// A run's id or a task's.
    Run {
        id: String,
    },
    Usage {
        filter: Filter,
        by: Grouping,
    },
}

/// A refusal is a sentence for the user.
pub type Answer = Result<Value, String>;

/// Reaches a running daemon without reading its config, which may be broken or name another store by now.
pub fn send_by_file(config_file: &Path, paths: &Paths, request: &Request) -> anyhow::Result<Value> {
    refuse_a_run(request)?;
    if let Ok(socket) = signpost(config_file, paths).read_link()
        && let Some(answer) = socket::ask(&socket, request)?
    {
        return answer.map_err(|refusal| anyhow!(refusal));
    }
    send(&Loaded::read(config_file, paths)?, request)
}

pub fn send(loaded: &Loaded, request: &Request) -> anyhow::Result<Value> {
    refuse_a_run(request)?;
    let config = &loaded.config;
    let began = Instant::now();
    let answer = loop {
        if let Some(answer) = socket::ask(&socket::path(config), request)? {
            break answer;
        }
        match Lock::try_take(&config.store_dir()) {
            Ok(lock) => {
                let mut answer = answer_from_store(loaded, &lock, request.clone())?;
                drop(lock);
                if let (Request::Explain { id: None }, Ok(Value::Array(lines))) = (request, &mut answer) {
                    super::runtime()?.block_on(explain::add_unqueued(loaded, lines));
                }
                break answer;
            }
            Err(StoreError::Locked(_)) if began.elapsed() < PATIENCE => sleep(RETRY),
            Err(error) => return Err(error.into()),
        }
    };
    answer.map_err(|refusal| anyhow!(refusal))
}

/// The workspace that the daemon last served, if it ever has.
pub fn remembered_workspace(loaded: &Loaded) -> anyhow::Result<Option<String>> {
    // Asking would create a store.
    if !loaded.config.store_dir().exists() {
        return Ok(None);
    }
    Ok(send(loaded, &Request::Status)?["workspace"].as_str().map(str::to_owned))
}

/// A run that has a shell has this program too, and a peer may talk it into using it.
fn refuse_a_run(request: &Request) -> anyhow::Result<()> {
    let is_decision = matches!(request, Request::Steer { steering: Steering::Decide(..) });
    anyhow::ensure!(
        !is_decision || std::env::var_os(RUN_VARIABLE).is_none(),
        "only the owner can approve or deny, and this command was started by an agent's run"
    );
    Ok(())
}

fn answer_from_store(loaded: &Loaded, lock: &Lock, request: Request) -> anyhow::Result<Answer> {
    let Loaded { config, paths, .. } = loaded;
    let mut rows = Rows::default();
    let store = lock.open(&mut rows).map_err(|error| match error {
        StoreError::Damaged { .. } => {
            anyhow!("{error}; start the daemon, which sets it aside and rebuilds it, or `restore` a backup")
        }
        error => error.into(),
    })?;
    let mut ledger = Ledger::new(store, rows);
    ledger.lie_dormant(sources::policy(config));
    let bridge = Client::new(Endpoint::from_env(paths, &config.profile)?)?;
    let files = (ledger, Spool::open(&config.runs_dir())?);
    Daemon::with(loaded.clone(), bridge, files, super::runtime()?, |daemon, mut effects| async move {
        let answer = daemon.answer(request).await;
        while let Ok(effect) = effects.try_recv() {
            daemon.clone().carry_out(effect).await;
        }
        answer
    })
}

impl Daemon {
    async fn answer(&self, request: Request) -> Answer {
        match request {
            Request::Backup { file } => self.back_up(file).await,
            Request::Explain { id } => self.explain(id).await,
            Request::Inspect { table } => {
                self.in_ledger(move |ledger| {
                    inspect::dump(ledger.machine().rows(), ledger.now(), table.as_deref())
                })
                .await
            }
            Request::Steer { steering } => self.steer(steering).await,
            Request::Mail { errand } => self.mailboxes.serve(errand).await,
            Request::Status => self.status().await,
            Request::Runs { filter } => {
                self.in_rows(move |rows, links| Ok(history::runs(rows, &filter, links))).await
            }
            Request::Run { id } => {
                let mut run = self.in_rows(move |rows, links| history::run(rows, &id, links)).await?;
                let folder = self.context.config().runs_dir().join(run["id"].as_str().unwrap_or_default());
                run["folder"] = folder.to_string_lossy().into();
                Ok(run)
            }
            Request::Usage { filter, by } => {
                self.in_rows(move |rows, _| Ok(history::usage(rows, &filter, by))).await
            }
        }
    }

    fn links(&self) -> Links {
        self.tab.links()
    }

    async fn in_rows(&self, question: impl FnOnce(&Rows, &Links) -> Answer + Send + 'static) -> Answer {
        let links = self.links();
        self.in_ledger(move |ledger| question(ledger.machine().rows(), &links)).await
    }

    async fn in_ledger<T: Send + 'static>(
        &self,
        call: impl FnOnce(&mut Ledger) -> Result<T, String> + Send + 'static,
    ) -> Result<T, String> {
        self.scheduler.call(call).await.unwrap_or_else(|| Err(STOPPING.into()))
    }

    /// Only the reading of the rows holds the scheduler up.
    async fn back_up(&self, file: PathBuf) -> Answer {
        let rows = self.in_ledger(|ledger| Ok(ledger.store().rows())).await?;
        let spool = self.context.spool.clone();
        tokio::task::spawn_blocking(move || backup::write(rows, &spool, &file)).await.map_err(|_| STOPPING)?
    }

    /// The first answer that a source with watchers has about something that is no task.
    async fn ask_sources<'a, T, Reply: Future<Output = Result<Option<T>, String>>>(
        &'a self,
        id: &TaskId,
        question: impl Fn(&'a dyn Source) -> Reply,
    ) -> Result<T, String> {
        let policy = sources::policy(&self.context.config());
        let sources = self.sweepers.iter().map(|sweeper| sweeper.source.as_ref());
        for source in
            sources.filter(|source| policy.watchers.iter().any(|watcher| watcher.source == source.name()))
        {
            let reply = tokio::time::timeout(SOURCE_PATIENCE, question(source)).await;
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
