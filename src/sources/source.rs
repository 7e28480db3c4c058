//! A running source. It turns what it reads into the machine's inputs, and the machine's jobs into its own writes.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use tokio::sync::Notify;

use crate::config::Config;
use crate::core::{Address, Job, Millis, Plan, SendResult, Sweep, Task, TaskId, ThreadMessage, WriteResult};

/// One serves all the watchers of its kind.
#[async_trait]
pub trait Source: Any + Send + Sync {
    fn name(&self) -> &'static str;

    /// Its sweeps read the app's tab.
    fn needs_tab(&self) -> bool {
        false
    }

    /// The time between two sweeps, unless something asks for one.
    fn interval_ms(&self, config: &Config) -> Millis {
        config.poll_interval_ms
    }

    /// Whether it is known, right now, that a change would ask for a sweep. Then idle sweeps can be rare.
    async fn hears_of_changes(&self) -> bool {
        false
    }

    /// Notified to ask for a sweep. A source that notices changes itself keeps a clone.
    fn sweep_requests(&self) -> Arc<Notify> {
        Arc::default()
    }

    async fn sweep(&self, plan: Plan) -> Findings;

    /// In place of a sweep while it has no watcher and no task.
    fn rest(&self) {}

    async fn write(&self, task: &Task, job: Job) -> WriteResult;

    /// A source without threads has nowhere to post, and nothing to wait for.
    async fn post(&self, _address: &Address, _message: ThreadMessage) -> SendResult {
        SendResult::Delivered { receipt: None }
    }

    /// Why something of this source's is no open task. `None` if the source has nothing with that id.
    async fn explain(&self, _id: &TaskId) -> Result<Option<Explanation>, String> {
        Ok(None)
    }

    /// What a run of it would be sent now, or why there can be no such run. Nothing is written or paid for.
    async fn prompt(&self, _id: &TaskId) -> Result<Option<Result<String, String>>, String> {
        Ok(None)
    }

    /// What was probably meant as a request and is none, each with its id.
    async fn near_misses(&self) -> Vec<(String, Explanation)> {
        Vec::new()
    }

    /// What has become of closed tasks' requests, in the same order. No sweep follows those, so a retry asks first.
    async fn read_again(&self, tasks: &[Task]) -> Result<Vec<RequestNow>, String> {
        Ok(vec![RequestNow::Unchanged; tasks.len()])
    }

    /// Makes the owner's explicit ask for something that has no row. Gives the source's name, or why it cannot.
    async fn ask_for(&self, _id: &TaskId) -> Result<Option<Result<&'static str, String>>, String> {
        Ok(None)
    }
}

#[derive(Clone)]
pub enum RequestNow {
    Unchanged,
    Edited {
        digest: u64,
        text: String,
    },
    /// It would be withdrawn at once, for this reason.
    Withdrawn(String),
}

pub struct Explanation {
    pub watcher: Option<String>,
    pub gate: String,
    pub reason: String,
}

#[derive(Debug, Default)]
pub struct Findings {
    pub sweep: Sweep,
    /// Why a watcher could not be read, by its name.
    pub problems: BTreeMap<String, String>,
}
