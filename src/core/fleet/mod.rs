//! What the machines of a fleet share, and how the core asks to read and change it. `machine/fleet` has the rules.

mod records;
mod task;

pub use records::*;
pub use task::*;

use super::{RunId, Scope, TaskId};

/// etcd counts its changes. A key that does not exist has the revision 0.
pub type Revision = i64;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FleetEntry {
    pub key: FleetKey,
    pub value: Option<FleetValue>,
    /// Of its last change.
    pub revision: Revision,
}

/// What a transaction is about. Each has one in flight at most, and they are dealt with in this order.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject {
    Epoch,
    Pause(Scope),
    Owner(String),
    Run(RunId),
    Task(TaskId),
    Member,
}

/// If every key still has its expected revision, the writes are made. Otherwise, or if there are none, those keys are read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Transaction {
    /// The revision at which this machine joined. A later connection drops the transaction.
    pub session: Revision,
    pub subject: Subject,
    pub expected: Vec<(FleetKey, Revision)>,
    /// `None` deletes the key.
    pub writes: Vec<(FleetKey, Option<FleetValue>)>,
}

/// The entries are as of the revision.
#[derive(Clone, Debug)]
pub enum FleetNews {
    /// This machine has rewritten its `Online` key, so no earlier transaction of its own can land any more. The entries
    /// are all the replicated keys.
    Joined { session: Revision, revision: Revision, entries: Vec<FleetEntry> },
    /// Changes in their order, this machine's own too.
    Changed { revision: Revision, entries: Vec<FleetEntry> },
    /// What a transaction has written, or else read.
    Answered { subject: Subject, revision: Revision, entries: Vec<FleetEntry> },
    /// The connection has failed, and the transactions in flight will get no answer.
    Lost { reason: String },
}
