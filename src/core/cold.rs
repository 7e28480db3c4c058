//! The rows that pile up with use, such as closed tasks, runs and cursors. They stay in the store, and are read when
//! needed, so that memory and start-up do not grow with them. All other rows are hot: the machine keeps them in memory.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt::Debug;
use std::ops::{Range, RangeInclusive};

use super::{Key, Row, RunId, Steady, TaskId, Write};

/// Reads show every write so far, committed or not.
///
/// A read that fails finds nothing. The store then refuses the next commit, so no effect can rest on such a read.
pub trait ColdRows: Debug + Send {
    fn get(&self, key: &Key) -> Option<Row>;

    fn contains(&self, key: &Key) -> bool;

    fn scan(&self, scan: &Scan) -> Box<dyn Iterator<Item = Row> + '_>;

    /// Takes a cold row, or the key of one.
    fn apply(&mut self, write: Write);
}

/// A set of cold rows that can be read without looking at the others. It is in no order, unless one is given here.
#[derive(Clone, Debug)]
pub enum Scan {
    All,
    /// The closed tasks whose ids start with this.
    Tasks(String),
    FailedTasks,
    TasksOfPeers,
    /// Without the task that began the thread.
    FollowUpsIn(TaskId),
    /// Newest first, as are the next two.
    Runs(RangeInclusive<RunId>),
    RunsOf(TaskId),
    RunsOfFollowUpsIn(TaskId),
    /// By position.
    ItemsOf(TaskId),
    /// One watcher's, or everybody's.
    Cursors(Option<String>),
    /// The rows that have such a date in the range, latest first.
    Dated(Date, Range<Steady>),
}

/// The time by which a row is pruned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Date {
    TaskClosed,
    RunAdmitted,
    UsageExpires,
    WakesExpire,
}

impl Row {
    pub fn is_cold(&self) -> bool {
        match self {
            Self::Task(task) => task.is_closed(),
            Self::Run(_) | Self::Cursor(_) | Self::BatchItem(_) | Self::SessionUsage(_) | Self::Wakes(_) => {
                true
            }
            _ => false,
        }
    }

    /// Of a cold row.
    pub fn date(&self) -> Option<(Date, Steady)> {
        match self {
            Self::Task(task) => Some((Date::TaskClosed, task.current.since())),
            Self::Run(run) => Some((Date::RunAdmitted, run.admitted_at)),
            Self::SessionUsage(usage) => Some((Date::UsageExpires, usage.expires_at)),
            Self::Wakes(wakes) => Some((Date::WakesExpire, wakes.day_ends_at)),
            _ => None,
        }
    }
}

impl Scan {
    fn includes(&self, row: &Row) -> bool {
        match (self, row) {
            (Self::All, _) => true,
            (Self::Tasks(prefix), Row::Task(task)) => task.id.as_str().starts_with(prefix),
            (Self::FailedTasks, Row::Task(task)) => task.has_failed(),
            (Self::TasksOfPeers, Row::Task(task)) => task.peer.is_some(),
            (Self::FollowUpsIn(thread), Row::Task(task)) => task.thread == *thread && task.id != *thread,
            (Self::Runs(range), Row::Run(run)) => range.contains(&run.id),
            (Self::RunsOf(task), Row::Run(run)) => run.task == *task,
            (Self::RunsOfFollowUpsIn(thread), Row::Run(run)) => run.thread == *thread && run.task != *thread,
            (Self::ItemsOf(batch), Row::BatchItem(item)) => item.batch == *batch,
            (Self::Cursors(watcher), Row::Cursor(cursor)) => {
                watcher.as_ref().is_none_or(|watcher| *watcher == cursor.watcher)
            }
            (Self::Dated(wanted, range), row) => {
                row.date().is_some_and(|(date, at)| date == *wanted && range.contains(&at))
            }
            _ => false,
        }
    }
}

/// For rows that have no store, such as a backup's. The store's indexes are tested against it.
impl ColdRows for BTreeMap<Key, Row> {
    fn get(&self, key: &Key) -> Option<Row> {
        self.get(key).cloned()
    }

    fn contains(&self, key: &Key) -> bool {
        self.contains_key(key)
    }

    fn scan(&self, scan: &Scan) -> Box<dyn Iterator<Item = Row> + '_> {
        let mut found = Vec::from_iter(self.values().filter(|row| scan.includes(row)));
        match scan {
            Scan::Runs(_) | Scan::RunsOf(_) | Scan::RunsOfFollowUpsIn(_) => found.reverse(),
            Scan::Dated(..) => found.sort_by_key(|row| Reverse(row.date().map(|(_, at)| at))),
            _ => {}
        }
        Box::new(found.into_iter().cloned())
    }

    fn apply(&mut self, write: Write) {
        match write {
            Write::Put(row) => self.insert(row.key(), row),
            Write::Delete(key) => self.remove(&key),
        };
    }
}
