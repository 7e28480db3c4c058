//! The asking side: a method for each request, with the type of its answer.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::wire::*;
use super::{Answer, explain, ids, socket};
use crate::config::Paths;
use crate::core::{RUN_VARIABLE, Rows};
use crate::daemon::ledger::Ledger;
use crate::daemon::{Daemon, Loaded};
use crate::km::bridge::{self, Endpoint};
use crate::km::mcp::ReminderRequest;
use crate::run::spool::Spool;
use crate::run::supervisor;
use crate::sources;
use crate::store::{Lock, StoreError};
use crate::util::runtime;
use crate::worktrees::Worktrees;

/// A daemon that is starting or stopping has the store, and no socket.
const LOCK_TIMEOUT: Duration = Duration::from_secs(10);
const RETRY_EVERY: Duration = Duration::from_millis(20);
const RUNS_PER_ANSWER: usize = 1000;
const NOT_THE_OWNER: &str =
    "only the owner can approve or deny, and this command was started by an agent's run";

#[derive(Debug, thiserror::Error)]
#[error("{0}; start the daemon, which sets it aside and rebuilds it, or `restore` a backup")]
struct Damaged(StoreError);

pub enum Client {
    /// Reads the file only if no daemon runs on it: by now the file may be broken, or name another store.
    OfFile {
        config_file: PathBuf,
        paths: Paths,
    },
    OfConfig(Box<Loaded>),
}

impl Client {
    pub fn status(&self) -> Result<Status> {
        self.send(Request::Status)
    }

    /// Apart from the status, which the dashboard polls, since it reads the notes.
    pub fn near_misses(&self) -> Result<Vec<Explanation>> {
        self.send(Request::NearMisses)
    }

    pub fn prompt(&self, id: String) -> Result<Prompt> {
        self.send(Request::Prompt { id })
    }

    /// Without an id, everything that waits.
    pub fn explain(&self, id: Option<String>) -> Result<Vec<Explanation>> {
        let is_about_all = id.is_none();
        let (answer, without_daemon) = self.route(&Request::Explain { id })?;
        let mut lines = decode(answer)?;
        if let Some(loaded) = without_daemon.filter(|_| is_about_all) {
            let accounts = remembered(&loaded)?.accounts;
            runtime::new()?.block_on(explain::add_unqueued(&loaded, &accounts, &mut lines));
        }
        Ok(lines)
    }

    /// Newest first.
    pub fn runs(&self, filter: Filter) -> Result<Vec<Run>> {
        let request = |filter: Filter| match filter.is_known_to_first_release() {
            true => Request::Runs { filter },
            false => Request::Search { filter, by: None },
        };
        // In pages, since a daemon would keep the memory that one answer with all its history had taken.
        let (wanted, mut runs) = (filter.limit.unwrap_or(usize::MAX), Vec::<Run>::new());
        loop {
            let (from, limit) = (runs.pop().map(|last| last.id), (wanted - runs.len()).min(RUNS_PER_ANSWER));
            let page = request(Filter { from: from.clone(), limit: Some(limit), ..filter.clone() });
            let (answer, without_daemon) = self.route(&page)?;
            let page: Vec<Run> = decode(answer)?;
            let has_ignored_from = from.is_some() && page.first().map(|run| &run.id) > from.as_ref();
            let is_last = page.len() < limit || runs.len() + limit == wanted;
            if has_ignored_from || without_daemon.is_some() && !is_last {
                return self.send(request(filter));
            }
            runs.extend(page);
            if is_last {
                return Ok(runs);
            }
        }
    }

    /// The filter's times are those of the end, and its limit is the size of the page.
    pub fn history(&self, filter: Filter, skip: usize) -> Result<History> {
        self.send(Request::History { filter, skip })
    }

    pub fn overview(&self) -> Result<Overview> {
        self.send(Request::Overview)
    }

    /// The latest questions that no longer wait, newest first.
    pub fn decisions(&self) -> Result<Vec<Question>> {
        self.send(Request::Decisions)
    }

    /// Of those threads that are mail, by id.
    pub fn subjects(&self, threads: Vec<String>) -> Result<BTreeMap<String, String>> {
        self.send(Request::Subjects { threads })
    }

    /// A refusal names no id and no command.
    pub fn act(&self, order: GuardedOrder) -> Result<Acted> {
        ensure!(!matches!(order, GuardedOrder::Decide { .. }) || is_owner(), NOT_THE_OWNER);
        self.send(Request::Act { order })
    }

    /// By the run's id, or by a task's for the task's latest run.
    pub fn run(&self, id: String) -> Result<RunWithFolder> {
        self.send(Request::Run { id })
    }

    pub fn usage(&self, filter: Filter, by: Grouping) -> Result<Vec<UsageGroup>> {
        match filter.is_known_to_first_release() {
            true => self.send(Request::Usage { filter, by }),
            false => self.send(Request::Search { filter, by: Some(by) }),
        }
    }

    pub fn inspect(&self, table: Option<String>) -> Result<Tables> {
        self.send(Request::Inspect { table })
    }

    pub fn back_up(&self, file: PathBuf) -> Result<BackedUp> {
        self.send(Request::Backup { file })
    }

    pub fn steer(&self, steering: Steering) -> Result<Steered> {
        ensure!(!matches!(steering, Steering::Decide(..)) || is_owner(), NOT_THE_OWNER);
        match (self.send(Request::Steer { steering: steering.clone() }), steering) {
            (Err(error), Steering::Cancel(id)) if error.is::<StoreError>() || error.is::<Damaged>() => {
                let spool = Spool::at(self.loaded()?.config.runs_dir());
                let Some(run) = ids::live_run(&spool, &id)? else { return Err(error) };
                supervisor::stop(&spool.folder(run))?;
                Ok(Steered { message: format!("stopped the run {run}, but {error}") })
            }
            (answer, _) => answer,
        }
    }

    pub fn send_mail(&self, draft: Draft) -> Result<WithProblems<Sent>> {
        self.send(Request::Mail { errand: MailCommand::Send(draft) })
    }

    pub fn inbox(&self) -> Result<WithProblems<Inbox>> {
        self.send(Request::Mail { errand: MailCommand::Inbox })
    }

    pub fn read_mail(&self, thread: String) -> Result<WithProblems<Thread>> {
        self.send(Request::Mail { errand: MailCommand::Read(thread) })
    }

    /// Each with its first `count` times after `from`.
    pub fn schedules(&self, from: Option<String>, count: usize) -> Result<Vec<Schedule>> {
        self.send(Request::Schedules { from, count })
    }

    /// Gives a sentence for the owner.
    pub fn run_schedule(&self, name: String) -> Result<String> {
        self.send(Request::RunSchedule { name })
    }

    /// Gives a text for the model.
    pub fn add_reminder(&self, run: String, reminder: ReminderRequest) -> Result<String> {
        self.send(Request::AddReminder { run, reminder })
    }

    pub fn changes(&self, id: String) -> Result<Changes> {
        self.send(Request::Changes { id })
    }

    pub fn undo(&self, id: String) -> Result<Undone> {
        self.send(Request::Undo { id })
    }

    pub fn worktrees(&self) -> Result<Worktrees> {
        self.send(Request::Worktrees)
    }

    fn loaded(&self) -> Result<Loaded> {
        Ok(match self {
            Self::OfFile { config_file, paths } => Loaded::read(config_file, paths)?,
            Self::OfConfig(loaded) => Loaded::clone(loaded),
        })
    }

    fn send<T: DeserializeOwned>(&self, request: Request) -> Result<T> {
        decode(self.route(&request)?.0)
    }

    /// Also gives the config, if the store answered and not a daemon.
    fn route(&self, request: &Request) -> Result<(Answer<Value>, Option<Loaded>)> {
        if let Self::OfFile { config_file, paths } = self
            && let Ok(socket) = socket::socket_link(config_file, paths).read_link()
            && let Some(answer) = socket::ask(&socket, request)?
        {
            return Ok((answer, None));
        }
        let loaded = self.loaded()?;
        let began = Instant::now();
        loop {
            if let Some(answer) = socket::ask(&socket::path(&loaded.config), request)? {
                return Ok((answer, None));
            }
            match Lock::try_take(&loaded.config.store_dir()) {
                Ok(lock) => return Ok((ask_store(&loaded, &lock, request.clone())?, Some(loaded))),
                Err(StoreError::Locked(_)) if began.elapsed() < LOCK_TIMEOUT => sleep(RETRY_EVERY),
                Err(error) => return Err(error.into()),
            }
        }
    }
}

/// What the daemon last served, and as whom. Empty if it has never run.
#[derive(Default)]
pub struct Remembered {
    pub workspace: Option<String>,
    pub accounts: sources::Accounts,
}

pub fn remembered(loaded: &Loaded) -> Result<Remembered> {
    // Asking would create a store.
    if !loaded.config.store_dir().exists() {
        return Ok(Remembered::default());
    }
    let Work { workspace, accounts, .. } = Client::OfConfig(loaded.clone().into()).status()?.work;
    Ok(Remembered { workspace, accounts })
}

/// A run that has a shell has this program too, and a peer may talk the agent into using it.
fn is_owner() -> bool {
    std::env::var_os(RUN_VARIABLE).is_none()
}

fn decode<T: DeserializeOwned>(answer: Answer<Value>) -> Result<T> {
    serde_json::from_value(answer.map_err(|refusal| anyhow!(refusal))?)
        .context("the running daemon is another release, and its answer cannot be read; restart it")
}

fn ask_store(loaded: &Loaded, lock: &Lock, request: Request) -> Result<Answer<Value>> {
    let Loaded { config, paths, .. } = loaded;
    let may_write = matches!(
        request,
        Request::Steer { .. }
            | Request::Act { .. }
            | Request::Mail { .. }
            | Request::RunSchedule { .. }
            | Request::AddReminder { .. }
            | Request::Undo { .. }
    );
    let opened = if may_write { lock.open() } else { lock.open_to_read() };
    let (mut rows, store) =
        opened.and_then(|store| Ok((store.load()?, store))).map_err(|error| match error {
            StoreError::Damaged { .. } => anyhow!(Damaged(error)),
            error => error.into(),
        })?;
    let spool = Spool::open(&config.runs_dir())?;
    note_ended_runs(&mut rows, &spool);
    let mut ledger = Ledger::new(store, rows);
    ledger.lie_dormant(sources::policy(config), may_write);
    let bridge = bridge::Client::new(Endpoint::from_env(paths, &config.profile)?)?;
    let files = (ledger, spool);
    Daemon::with(loaded.clone(), bridge, files, runtime::new()?, |daemon, mut effects| async move {
        let answer = daemon.answer(request).await;
        while let Ok(effect) = effects.try_recv() {
            daemon.clone().carry_out(effect).await;
        }
        answer
    })
}

/// A run may have ended since the daemon stopped. Its task stays as it is, since only a daemon can book and deliver it.
fn note_ended_runs(rows: &mut Rows, spool: &Spool) {
    let live = rows.open_tasks().filter(|task| task.state().has_process());
    for (id, is_resumed) in
        Vec::from_iter(live.filter_map(|task| Some((task.run()?, task.resumed().is_some()))))
    {
        if let Ok(Some((at, mut report))) = supervisor::end_of(&spool.folder(id)) {
            report.usage.cumulative &= is_resumed;
            rows.unseen_ends.insert(id, (at.max(id.created_at()), report));
        }
    }
}
