//! Format 1, which is frozen and only read: bincode 2 in its standard configuration.
//!
//! bincode stores no names, so the order of the fields and variants below is the format. A type that format 2
//! stores differently is defined here and upgraded. The rest are read straight into the core's types; a field that one
//! of those gains goes after a `;` in its list. For any other change, copy its format 1 definition here first.
//! `migrations/store-1.golden` holds every type.

use std::collections::BTreeMap;

use bincode::Decode;
use bincode::de::Decoder;
use bincode::error::DecodeError;

use crate::core::{self, *};

macro_rules! layout {
    ($type:ty, |$decoder:ident| $decode:expr) => {
        impl Decode<()> for $type {
            fn decode<D: Decoder<Context = ()>>($decoder: &mut D) -> Result<Self, DecodeError> {
                Ok($decode)
            }
        }
    };
}

macro_rules! structs {
    ($($type:ident { $($field:ident),* $(; $($later:ident),*)? })*) => {
        $(layout!($type, |d| Self { $($field: Decode::decode(d)?,)* $($($later: None),*)? });)*
    };
}

macro_rules! enums {
    ($($type:ident { $($number:literal $variant:ident $({ $($field:tt),* })?),* $(,)? })*) => {
        $(layout!($type, |d| match u32::decode(d)? {
            $($number => Self::$variant $({ $($field: Decode::decode(d)?),* })?,)*
            _ => return Err(DecodeError::Other("unknown variant")),
        });)*
    };
}

macro_rules! frozen {
    ($(struct $type:ident { $($field:ident: $kind:ty),* $(,)? })*) => {$(
        pub struct $type { $($field: $kind),* }
        structs!($type { $($field),* });
    )*};
}

#[expect(clippy::large_enum_variant, reason = "rows are read once, and most are unchanged")]
pub enum Row {
    Task(Box<Task>),
    Counter(Counter),
    Fact(Fact),
    Unchanged(core::Row),
}

layout!(Row, |d| match u32::decode(d)? {
    0 => Self::Task(Decode::decode(d)?),
    1 => Self::Unchanged(core::Row::Run(Decode::decode(d)?)),
    2 => Self::Unchanged(core::Row::Baseline(Decode::decode(d)?)),
    3 => Self::Unchanged(core::Row::Cursor(Decode::decode(d)?)),
    4 => Self::Unchanged(core::Row::BatchItem(Decode::decode(d)?)),
    5 => Self::Unchanged(core::Row::Launch(Decode::decode(d)?)),
    6 => Self::Unchanged(core::Row::Wakes(Decode::decode(d)?)),
    7 => Self::Unchanged(core::Row::Pause(Decode::decode(d)?)),
    8 => Self::Unchanged(core::Row::Cooldown(Decode::decode(d)?)),
    9 => Self::Unchanged(core::Row::Outbox(Decode::decode(d)?)),
    10 => Self::Unchanged(core::Row::NoticeAttempt(Decode::decode(d)?)),
    11 => Self::Counter(Decode::decode(d)?),
    12 => Self::Fact(Decode::decode(d)?),
    13 => Self::Unchanged(core::Row::Anchor(Decode::decode(d)?)),
    14 => Self::Unchanged(core::Row::SessionUsage(Decode::decode(d)?)),
    15 => Self::Unchanged(core::Row::Conversation(Decode::decode(d)?)),
    16 => Self::Unchanged(core::Row::Approval(Decode::decode(d)?)),
    _ => return Err(DecodeError::Other("unknown row")),
});

frozen! {
    struct Task {
        id: TaskId, source: String, watcher: String, peer: Option<String>, thread: TaskId, state: State,
        entered_at: Steady, ask: Ask, run: Option<RunId>, runner: String, outcome: Option<Outcome>, stamp: Wall,
        previous: Option<Box<(Wall, Outcome)>>,
    }
    struct Ask {
        order: Wall, digest: u64, asked_at: Option<Wall>, by_owner: bool, hurried: bool, quiet_at: Steady,
        foreign_until: Option<Steady>, attempts: u32, claims: Vec<Wall>, runners: Vec<String>,
        condition: Option<(Condition, Option<Steady>)>, session: Option<SessionId>, forgotten: bool,
        reply_run: Option<RunId>, shares_run: bool, setback: Option<Backoff>, adopted: bool, announced: bool,
        again: bool, handed_until: Awake,
    }
    struct Counter { name: String, value: u64, expires_at: Steady }
    struct Fact { name: String, value: String }
}

enums! {
    State {
        0 Waiting, 1 Held, 2 Batched, 3 Claiming, 4 Starting, 5 Running, 6 Stopping, 7 Handing, 8 Handed,
        9 Delivering, 10 Parked, 11 Marking, 12 Closed,
    }
    Ending { 0 Done, 1 Failed { 0 }, 2 Withdrawn, 3 Postponed { 0 } }
    Verdict { 0 Answered, 1 Failed { cause }, 2 Cancelled, 3 Lost, 4 SessionUnknown, 5 Unavailable { 0 } }
    Scope { 0 All, 1 Watcher { 0 }, 2 Thread { 0 } }
    Topic { 0 Message { thread }, 1 Notice { kind, party, thread } }
    NoticeKind {
        0 Paused, 1 RunnerUnavailable, 2 BudgetExhausted, 3 Parked, 4 Failing, 5 NeedsYou, 6 StoreDamaged,
        7 Overage, 8 PeerPaused, 9 Approval,
    }
    ThreadMessage { 0 Paused { key, wakes }, 1 Resumed { key, receipt } }
    Decision { 0 Approved, 1 Denied }
}

structs! {
    Condition { gate, reason, after_runner }
    Outcome { ending, at, text_in, session }
    Session { executor, id, model }
    Run {
        id, task, thread, watcher, runner, executor, model, subscription, attempt, admitted_at, woke_thread, ended;
        title, batched, undelivered
    }
    Report { verdict, session, worked, has_text, usage; denied }
    Outage { cause, resets_at; model }
    Usage { input_tokens, cached_input_tokens, output_tokens, cost_micro_usd, cumulative, overage }
    SessionUsage { session, runner, total, expires_at }
    Baseline { watcher, fingerprint, since, primed }
    Cursor { watcher, id }
    BatchItem { batch, position, text; claim }
    Launch { at, run, count, peer }
    Wakes { thread, count, day_ends_at }
    Pause { scope, since, address, after_wakes, receipt }
    Cooldown { runner, cause, until, failures, probe; model, suspect }
    OutboxItem { topic, party, message, count, sending, queued, attempts, created_at, next_attempt_at, reached }
    NoticeAttempt { id, party, at }
    Party { watcher, peer }
    Address { thread, source, party }
    Conversation { address, is_known, session, arrivals, backoff, peer_pause, expires_at }
    PeerPause { id, is_paused }
    Backoff { failures, retry_at, cause }
    Approval { id, address, text, lapses_at, decision; call }
    Anchor { system, now }
    SystemClocks { boot, time }
    Now { wall, steady, awake }
}

const INVALID: DecodeError = DecodeError::Other("invalid value");

layout!(Wall, |d| Self(Decode::decode(d)?));
layout!(Steady, |d| Self(Decode::decode(d)?));
layout!(Awake, |d| Self(Decode::decode(d)?));
layout!(TaskId, |d| String::decode(d)?.into());
layout!(RunId, |d| String::decode(d)?.parse().or(Err(INVALID))?);
layout!(SessionId, |d| Self::parse(&String::decode(d)?).ok_or(INVALID)?);
layout!(Executor, |d| Self::new(["claude", "codex", "exec"].get(u32::decode(d)? as usize).ok_or(INVALID)?));

pub fn decode(bytes: &[u8]) -> Option<Row> {
    // Without a limit, a bad length aborts the process.
    let config = bincode::config::standard().with_limit::<{ 64 << 20 }>();
    let (row, used) = bincode::decode_from_slice(bytes, config).ok()?;
    (used == bytes.len()).then_some(row)
}

/// `None` if a row holds what no release wrote, such as a running task without a run.
pub fn upgrade(rows: Vec<Row>) -> Option<Vec<core::Row>> {
    let mut leaders = BTreeMap::new();
    for row in &rows {
        if let Row::Task(task) = row
            && task.ask.shares_run
            && task.state.holds_thread()
            && task.state != State::Marking
        {
            leaders.insert(task.thread.clone(), task.id.clone());
        }
    }
    let upgraded = rows.into_iter().map(|row| match row {
        Row::Task(task) => Some(core::Row::Task(Box::new(task.upgrade(&leaders)?))),
        Row::Counter(counter) => counter.upgrade(),
        Row::Fact(fact) => fact.upgrade().map(core::Row::Fact),
        Row::Unchanged(row) => Some(row),
    });
    upgraded.collect()
}

impl Task {
    /// Format 1 did not name a batch's leader, which is the one task that holds the thread and shares its run.
    fn upgrade(self, leaders: &BTreeMap<TaskId, TaskId>) -> Option<core::Task> {
        let Self {
            id,
            source,
            watcher,
            peer,
            thread,
            state,
            entered_at,
            ask,
            run,
            runner,
            outcome,
            stamp,
            previous,
        } = self;
        let queued = Queued {
            claimed_elsewhere_until: ask.foreign_until,
            condition: ask.condition,
            is_announced: ask.announced,
        };
        let process = run.map(|run| Process { run, is_adopted: ask.adopted, is_asked_again: ask.again });
        let delivery = outcome.map(|outcome| Delivery { outcome, is_asked_again: ask.again });
        let phase = match state {
            State::Waiting => Phase::Waiting(queued),
            State::Held => Phase::Held(queued),
            State::Batched => leaders
                .get(&thread)
                .map_or(Phase::Waiting(queued), |leader| Phase::Batched { leader: leader.clone() }),
            State::Claiming => Phase::Claiming(run?),
            State::Starting => Phase::Starting(process?),
            State::Running => Phase::Running(process?),
            State::Stopping => Phase::Stopping(process?),
            State::Handing => Phase::Handing(run?),
            State::Handed => Phase::Handed { until: ask.handed_until },
            State::Delivering => Phase::Delivering(delivery?),
            State::Parked => Phase::Parked(delivery?),
            State::Marking => Phase::Marking(delivery?),
            State::Closed => Phase::Closed(delivery?.outcome),
        };
        let priority = match (ask.by_owner, ask.hurried) {
            (false, _) => Priority::Normal,
            (true, false) => Priority::Explicit,
            (true, true) => Priority::Immediate,
        };
        let attempts = Attempts {
            count: ask.attempts,
            claims: ask.claims,
            reply_key: ask.reply_run,
            session_is_lost: ask.forgotten,
            backoff: ask.setback,
            cut_off: None,
        };
        let Ask { order, digest, quiet_at, asked_at, shares_run, runners, session, .. } = ask;
        let ask = core::Ask {
            order,
            digest,
            quiet_at,
            asked_at,
            priority,
            shares_run,
            runners,
            session,
            ..core::Ask::default()
        };
        let (last_run, current) =
            (run.filter(|_| phase.run().is_none()), CurrentPhase::from_store(phase, entered_at));
        Some(core::Task {
            id,
            source,
            watcher,
            peer,
            thread,
            current,
            ask,
            attempts,
            last_run,
            runner,
            stamp,
            previous,
            fleet: None,
        })
    }
}

impl Counter {
    fn upgrade(self) -> Option<core::Row> {
        let Self { name, value, expires_at } = self;
        let counter = |name| core::Row::Counter(core::Counter { name, value, expires_at });
        let resumed =
            |scope| core::Row::Resumption(Resumption { scope, at: Wall(value.cast_signed()), expires_at });
        let (kind, whose) = name.split_once(':').unwrap_or((&name, ""));
        Some(match kind {
            "failures" => counter(CounterName::Failures(whose.into())),
            "daily-cost" => counter(CounterName::DailyCost),
            "daily-cost-reached" => counter(CounterName::DailyCostNotice),
            "budget-exhausted" => counter(CounterName::HourlyBudgetNotice),
            "overage" => counter(CounterName::OverageNotice { runner: whose.into() }),
            "resumed" => resumed(Scope::All),
            "resumed watcher" => resumed(Scope::Watcher(whose.into())),
            "resumed thread" => resumed(Scope::Thread(whose.into())),
            _ => return None,
        })
    }
}

impl Fact {
    fn upgrade(self) -> Option<core::Fact> {
        let Self { name, value } = self;
        let imported = |from| Some(core::Fact::Imported(from, Wall(value.parse().ok()?)));
        match (name.as_str(), name.strip_prefix("halted by "), name.strip_prefix("issues of ")) {
            ("workspace", ..) => Some(core::Fact::Workspace(value)),
            ("state-file-imported", ..) => imported(Predecessor::TypeScriptDaemon),
            ("claude-tasks-imported", ..) => imported(Predecessor::ClaudeTasks),
            (_, Some(source), _) => Some(core::Fact::Halted { source: source.into(), reason: value }),
            (_, _, Some(repository)) => Some(core::Fact::LinkPrefix { group: repository.into(), url: value }),
            _ => None,
        }
    }
}
