//! Every kind of row in the store.

use super::{
    Address, Anchor, Approval, Conversation, Denial, Executor, Fact, FactKey, OutboxItem, Party, Report,
    RunId, SessionId, Steady, Task, TaskId, Topic, Usage, Wall,
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Row {
    Task(Box<Task>),
    Run(Box<Run>),
    Baseline(Baseline),
    Cursor(Cursor),
    BatchItem(BatchItem),
    Launch(Launch),
    Wakes(Wakes),
    Pause(Pause),
    Cooldown(Cooldown),
    Outbox(OutboxItem),
    NoticeAttempt(NoticeAttempt),
    Counter(Counter),
    Fact(Fact),
    Anchor(Anchor),
    SessionUsage(SessionUsage),
    Conversation(Box<Conversation>),
    Approval(Box<Approval>),
    Resumption(Resumption),
    Checkpoint(Checkpoint),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Key {
    Task(TaskId),
    Run(RunId),
    Baseline(String),
    Cursor(Cursor),
    BatchItem(TaskId, u32),
    Launch(Steady, RunId),
    Wakes(TaskId),
    Pause(Scope),
    Cooldown(String),
    Outbox(Topic),
    NoticeAttempt(RunId),
    Counter(CounterName),
    Fact(FactKey),
    Anchor,
    SessionUsage(SessionId),
    Conversation(TaskId),
    Approval(RunId),
    Resumption(Scope),
    ModelCooldown { runner: String, model: String },
    Checkpoint { watcher: String, id: String },
}

impl Key {
    pub fn cooldown(runner: &str, model: &Option<String>) -> Self {
        match model.clone() {
            Some(model) => Self::ModelCooldown { runner: runner.to_owned(), model },
            None => Self::Cooldown(runner.to_owned()),
        }
    }
}

impl Row {
    pub fn key(&self) -> Key {
        match self {
            Self::Task(task) => Key::Task(task.id.clone()),
            Self::Run(run) => Key::Run(run.id),
            Self::Baseline(baseline) => Key::Baseline(baseline.watcher.clone()),
            Self::Cursor(cursor) => Key::Cursor(cursor.clone()),
            Self::BatchItem(item) => Key::BatchItem(item.batch.clone(), item.position),
            Self::Launch(launch) => Key::Launch(launch.at, launch.run),
            Self::Wakes(wakes) => Key::Wakes(wakes.thread.clone()),
            Self::Pause(pause) => Key::Pause(pause.scope.clone()),
            Self::Cooldown(cooldown) => Key::cooldown(&cooldown.runner, &cooldown.model),
            Self::Outbox(item) => Key::Outbox(item.topic.clone()),
            Self::NoticeAttempt(attempt) => Key::NoticeAttempt(attempt.id),
            Self::Counter(counter) => Key::Counter(counter.name.clone()),
            Self::Fact(fact) => Key::Fact(fact.key()),
            Self::Anchor(_) => Key::Anchor,
            Self::SessionUsage(usage) => Key::SessionUsage(usage.session.clone()),
            Self::Conversation(conversation) => Key::Conversation(conversation.address.thread.clone()),
            Self::Approval(approval) => Key::Approval(approval.id),
            Self::Resumption(resumption) => Key::Resumption(resumption.scope.clone()),
            Self::Checkpoint(checkpoint) => checkpoint.key(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Write {
    Put(Row),
    Delete(Key),
}

impl Write {
    pub fn key(&self) -> Key {
        match self {
            Self::Put(row) => row.key(),
            Self::Delete(key) => key.clone(),
        }
    }
}

/// One admission of a task, and how it went.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Run {
    pub id: RunId,
    pub task: TaskId,
    pub thread: TaskId,
    pub watcher: String,
    /// What a cooldown applies to.
    pub runner: String,
    /// `None` when the task is handed to an ambient session.
    pub executor: Option<Executor>,
    pub model: Option<String>,
    /// Any cost that the CLI reports is notional.
    pub subscription: bool,
    pub attempt: u32,
    pub admitted_at: Steady,
    /// It was charged to its thread's wake budget.
    pub woke_thread: bool,
    /// When it ended, and how.
    pub ended: Option<(Wall, Report)>,
    /// Of the ask that it served.
    pub title: Option<String>,
    /// The earlier requests that it answered too, oldest first, if there were any.
    pub batched: Option<Vec<TaskId>>,
    pub undelivered: Option<Undelivered>,
}

/// Why a run's reply will never be written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Undelivered {
    /// Its request was deleted, and it had no text to keep.
    TargetDeleted,
    /// The owner has discarded its parked answer.
    Discarded,
}

impl Run {
    pub fn batched(&self) -> &[TaskId] {
        self.batched.as_deref().unwrap_or_default()
    }

    pub fn denied(&self) -> &[Denial] {
        self.ended.as_ref().and_then(|(_, report)| report.denied.as_deref()).unwrap_or_default()
    }
}

/// Where a watcher's history ends.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Baseline {
    pub watcher: String,
    /// Of what the watcher looks at. An imported baseline has none, and takes the config's.
    pub fingerprint: Option<u64>,
    pub since: Wall,
    /// The cursor holds the items that were there at the start.
    pub primed: bool,
}

/// An item that a watcher has seen.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cursor {
    pub watcher: String,
    pub id: String,
}

/// How far a source has got with something that opens tasks, such as a schedule.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Checkpoint {
    pub watcher: String,
    /// Tells one watcher's checkpoints apart.
    pub id: String,
    /// The source that keeps it, which need not be the watcher's.
    pub source: String,
    /// Only that source reads it.
    pub state: String,
    /// Tasks that it has opened, oldest first. Their own source keeps looking at them after they have closed.
    pub tasks: Vec<TaskId>,
}

impl Checkpoint {
    pub fn key(&self) -> Key {
        Key::Checkpoint { watcher: self.watcher.clone(), id: self.id.clone() }
    }
}

/// The text of a new item. It is kept as long as its task, or until its batch has succeeded.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BatchItem {
    pub batch: TaskId,
    pub position: u32,
    pub text: String,
    /// Its name in a fleet.
    pub claim: Option<TaskId>,
}

/// A charge against `runsPerHour`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Launch {
    pub at: Steady,
    pub run: RunId,
    /// 1, or `u32::MAX` to count the whole hour as spent.
    pub count: u32,
    /// The peer whose share it also counts against.
    pub peer: Option<Party>,
}

impl Launch {
    /// For when what has been spent is unknown.
    pub fn whole_hour(at: Steady, run: RunId) -> Self {
        Self { at, run, count: u32::MAX, peer: None }
    }
}

/// A thread's runs in one UTC day.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Wakes {
    pub thread: TaskId,
    pub count: u32,
    pub day_ends_at: Steady,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    All,
    Watcher(String),
    Thread(TaskId),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pause {
    pub scope: Scope,
    pub since: Wall,
    /// For a thread.
    pub address: Option<Address>,
    /// The wakes that used up the budget; `None` when the owner paused it.
    pub after_wakes: Option<u32>,
    /// Where the source put the note. The thread resumes when that is gone.
    pub receipt: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cooldown {
    pub runner: String,
    pub cause: String,
    pub until: Steady,
    pub failures: u32,
    /// The one run that is finding out whether the outage is over.
    pub probe: Option<RunId>,
    /// The one model that rests, as [`model_name`] gives it; `None` for all of the runner's.
    pub model: Option<String>,
    /// The task whose failure began it, while that may be the task's own fault. The owner gets no notice yet.
    pub suspect: Option<TaskId>,
}

impl Cooldown {
    pub fn covers(&self, runner: &str, model: &Option<String>) -> bool {
        self.runner == runner && self.model.as_ref().is_none_or(|resting| resting == model_name(model))
    }
}

/// Takes the model of a runner's settings.
pub fn model_name(model: &Option<String>) -> &str {
    model.as_deref().unwrap_or("default")
}

/// A charge against the hourly allowance of notices.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NoticeAttempt {
    pub id: RunId,
    pub party: Party,
    pub at: Steady,
}

/// A count that is forgotten after a while.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Counter {
    pub name: CounterName,
    pub value: u64,
    pub expires_at: Steady,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum CounterName {
    /// A watcher's failures in a row.
    Failures(String),
    /// In millionths of a dollar.
    DailyCost,
    /// While one of these three lasts, its notice is not repeated.
    DailyCostNotice,
    HourlyBudgetNotice,
    OverageNotice {
        runner: String,
    },
}

/// The end of a scope's last pause.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Resumption {
    pub scope: Scope,
    pub at: Wall,
    pub expires_at: Steady,
}

/// What a session has used in all its runs. A CLI that resumes one may report that total, and not the run's share.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SessionUsage {
    pub session: SessionId,
    /// The runner that has its files.
    pub runner: String,
    pub total: Usage,
    pub expires_at: Steady,
}
