//! Looking at a closed task's request before it is asked for again.

use super::{Answer, SOURCE_TIMEOUT};
use crate::core::{Machine, Order, Rows, Task, TaskId};
use crate::daemon::Daemon;
use crate::sources::RequestNow;

/// The task and the earlier requests that a retry takes with it, oldest first. Empty unless the task is closed.
#[derive(Default)]
pub struct Requests(Vec<(Task, RequestNow)>);

impl Daemon {
    /// The inner error says why the source cannot be read.
    pub(super) async fn read_again(&self, id: TaskId) -> Answer<Result<Requests, String>> {
        let tasks = self.in_rows(move |rows, _| Ok(batch_of(rows, &id))).await?;
        let Some(sweeper) = tasks.last().and_then(|task| self.sweeper(&task.source)) else {
            return Ok(Ok(Requests::default()));
        };
        let found = tokio::time::timeout(SOURCE_TIMEOUT, sweeper.source.read_again(&tasks)).await;
        let found = found.unwrap_or_else(|_| Err("no answer came".into()));
        Ok(found.map(|found| Requests(tasks.into_iter().zip(found).collect())))
    }
}

fn batch_of(rows: &Rows, id: &TaskId) -> Vec<Task> {
    let task = rows.task(id).filter(|task| task.is_closed() && task.ask.command.is_none());
    task.map_or_else(Vec::new, |task| [rows.failed_with(&task), vec![task.into_owned()]].concat())
}

impl Requests {
    /// Why none of them would run.
    pub fn objection(&self) -> Option<&str> {
        match self.0.last()? {
            (_, RequestNow::Withdrawn(reason)) if self.withdrawn() == self.0.len() => Some(reason),
            _ => None,
        }
    }

    pub fn withdrawn(&self) -> usize {
        self.0.iter().filter(|(_, now)| matches!(now, RequestNow::Withdrawn(_))).count()
    }

    /// Each with its new digest and text.
    pub fn edited(&self) -> impl Iterator<Item = (u64, &String)> {
        self.0.iter().filter_map(|(_, now)| match now {
            RequestNow::Edited { digest, text } => Some((*digest, text)),
            _ => None,
        })
    }

    /// For a retry of `id` that has met no objection. It leaves out the withdrawn, if the rows are still as they were read.
    pub fn order(&self, machine: &Machine, id: TaskId) -> Order {
        let is_current = batch_of(machine.rows(), &id).iter().eq(self.0.iter().map(|(task, _)| task));
        let wanted = self.0.iter().filter(|(_, now)| !matches!(now, RequestNow::Withdrawn(_)));
        match is_current && self.withdrawn() > 0 {
            true => Order::RetryTogether(wanted.map(|(task, _)| task.id.clone()).collect()),
            false => Order::Retry(id),
        }
    }
}
