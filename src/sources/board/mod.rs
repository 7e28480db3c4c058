//! Board watchers: the eligible issues of a GitHub Projects board.

mod account;
mod config;
mod cycle;
mod doctor;
mod github;
mod markers;
mod names;
mod preview;
mod prompts;
pub mod rules;
mod survey;
mod switch;
mod writes;

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;

pub use self::config::Board;
use self::cycle::Cycle;
use self::github::{Endpoint, Error, IssueName};
use self::survey::WatchedBoard;
use super::{Accounts, Context, Explanation, Findings, RequestNow, Source, SourceKind, Tab, Traits};
use crate::config::{Config, Paths, SourceSettings, Watcher};
use crate::core::{Hold, Job, KILL_SWITCH, Millis, Plan, Rows, Task, TaskId, WatcherPolicy, WriteResult};
use crate::util::check::Check;
use crate::util::mutex::Mutex;

impl SourceKind for Board {
    const TRAITS: Traits = Traits {
        link: |rows, task, _| link(rows, task),
        is_own_id: |id| IssueName::parse(id.as_str()).is_some(),
        numbered_gates: &rules::GATES,
        gate_while_running: Some(rules::RUN_ALIVE),
        // To know that a ▶ of ours led to nothing.
        needs_unstarted_folders: true,
    };

    fn start(context: Arc<Context>, _: Arc<Tab>) -> Arc<dyn Source> {
        Arc::new(Boards { context, endpoints: Mutex::default(), cycles: Mutex::default() })
    }

    fn looks_at(&self) -> String {
        let Self { api_url, owner, project, status_field, status_value, .. } = self;
        format!("{api_url}\n{owner}\n{}\n{status_field}\n{status_value}", project.0)
    }

    fn policy(&self, defaults: WatcherPolicy) -> WatcherPolicy {
        let destination = format!("GitHub at {}", self.api_url);
        WatcherPolicy { destination, counts_attempts: true, max_attempts: u32::MAX, ..defaults }
    }

    async fn doctor(&self, watcher: &Watcher, _: &Config, paths: &Paths, accounts: &Accounts) -> Vec<Check> {
        vec![doctor::examine(watcher, self, paths, accounts).await]
    }

    async fn unqueued(&self, watcher: &Watcher, paths: &Paths, accounts: &Accounts) -> Vec<(TaskId, Hold)> {
        preview::holds(watcher, self, paths, accounts).await
    }
}

struct Boards {
    context: Arc<Context>,
    /// By URL, since its watchers share a token and a rate limit.
    endpoints: Mutex<BTreeMap<String, Arc<Endpoint>>>,
    /// By watcher.
    cycles: Mutex<BTreeMap<String, Cycle>>,
}

impl Boards {
    fn endpoint(&self, board: &Board) -> Arc<Endpoint> {
        let mut endpoints = self.endpoints.lock();
        endpoints.entry(board.api_url.clone()).or_insert_with(|| Endpoint::new(&board.api_url)).clone()
    }
}

#[async_trait]
impl Source for Boards {
    fn name(&self) -> &'static str {
        Board::NAME
    }

    /// A sweep reads only the boards that are due, but always looks for the switch's file.
    fn interval_ms(&self, config: &Config) -> Millis {
        let of_boards = config.watchers_of::<Board>().map(|(_, board)| board.poll_interval_ms.millis());
        of_boards.fold(config.poll_interval_ms, Millis::min)
    }

    async fn sweep(&self, plan: Plan) -> Findings {
        self.sweep_boards(plan).await
    }

    fn rest(&self) {
        self.cycles.lock().clear();
    }

    async fn write(&self, task: &Task, job: Job) -> WriteResult {
        let written = match job {
            Job::Claim { run, .. } => self.claim(task, run).await,
            Job::Reply { key } => self.reply(task, key).await,
            Job::Hand { .. } => {
                Err(WriteResult::Refused("a board watcher cannot use an ambient session".into()))
            }
            // The markers are all the status that an issue shows.
            Job::Show { .. } | Job::Stream { .. } | Job::Question { .. } | Job::Mark { .. } => Ok(()),
        };
        written.err().unwrap_or(WriteResult::Applied)
    }

    async fn read_again(&self, tasks: &[Task]) -> Result<Vec<RequestNow>, String> {
        let mut all = Vec::new();
        for task in tasks {
            let not_ready = self.explain(&task.id).await?.filter(|found| found.gate == rules::GATES[0]);
            all.push(not_ready.map_or(RequestNow::Unchanged, |found| RequestNow::Withdrawn(found.reason)));
        }
        Ok(all)
    }

    /// As the watcher that wants the issue sees it, or else the first that finds it.
    async fn explain(&self, id: &TaskId) -> Result<Option<Explanation>, String> {
        let Some(name) = IssueName::parse(id.as_str()) else { return Ok(None) };
        let (config, mut first) = (self.context.config(), None);
        for watched in WatchedBoard::all(&config) {
            let found =
                async { self.client_to_look(watched.board).await?.look_up(watched.board, name).await };
            let watcher = Some(watched.watcher.name.clone());
            let seen = match found.await {
                Ok(Some(found)) => watched.see(&found.item, &found.details),
                Ok(None) | Err(Error::NoRepository(_)) => continue,
                Err(error @ Error::OtherAccount { .. }) => {
                    first.get_or_insert(Explanation {
                        watcher,
                        gate: error.gate().into(),
                        reason: error.to_string(),
                    });
                    continue;
                }
                Err(error) => return Err(error.to_string()),
            };
            let (gate, reason) = match (watched.hold(&seen.standing), self.halt()) {
                (_, Some(halt)) if seen.is_requested() => (KILL_SWITCH.into(), halt),
                (Some((hold, _)), _) => (hold.gate, hold.reason),
                (None, _) => ("eligible".into(), "it joins the queue when the board is next read".into()),
            };
            let explanation = Explanation { watcher, gate, reason };
            if seen.is_requested() {
                return Ok(Some(explanation));
            }
            first.get_or_insert(explanation);
        }
        Ok(first)
    }
}

fn link(rows: &Rows, id: &TaskId) -> Option<String> {
    let issue = IssueName::parse(id.as_str())?;
    Some(format!("{}/{}", rows.link_prefix(&issue.repository())?, issue.number))
}
