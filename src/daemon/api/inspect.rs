//! The store's rows as the wire has them.

use std::collections::{BTreeMap, BTreeSet};

use super::Answer;
use super::wire::{self, PausedBy, RunCount, Tables};
use crate::core::{
    Approval, Cursor, Date, Ending, HOUR, Now, OutboxItem, Pause, Row, Rows, Scan, Scope, State, Steady,
    Task, ThreadMessage, Topic,
};
use crate::daemon::{Daemon, notices};

impl Daemon {
    pub(super) async fn inspect(&self, only: Option<String>) -> Answer<Tables> {
        self.in_ledger(move |ledger| Ok(tables(ledger.machine().rows(), ledger.now(), only.as_deref()))).await
    }
}

fn tables(rows: &Rows, now: Now, only: Option<&str>) -> Tables {
    let wants = |name| only.is_none_or(|only| only == name);
    Tables {
        tasks: wants("tasks").then(|| tasks(all_tasks(rows), now)),
        cursors: wants("cursors").then(|| cursors(rows)),
        baselines: wants("baselines").then(|| baselines(rows)),
        budgets: wants("budgets").then(|| charges(rows, now)),
        held: wants("held")
            .then(|| tasks(rows.open_tasks().filter(|task| task.state() == State::Held).cloned(), now)),
        outbox: wants("outbox").then(|| rows.outbox.values().map(|item| outbox_item(item, now)).collect()),
        pauses: wants("pauses").then(|| rows.pauses.values().map(pause).collect()),
        cooldowns: wants("cooldowns").then(|| cooldowns(rows, now)),
        approvals: wants("approvals")
            .then(|| rows.approvals.values().map(|row| approval(row, now)).collect()),
    }
}

/// Spelt out, so that a rename in the core cannot reach users' programs.
pub fn state(task: &Task) -> &'static str {
    match task.state() {
        State::Waiting => "waiting",
        State::Held => "held",
        State::Batched => "riding",
        State::Claiming => "claiming",
        State::Starting => "starting",
        State::Running => "running",
        State::Stopping => "stopping",
        State::Handing => "handing",
        State::Handed => "handed",
        State::Delivering => "delivering",
        State::Parked => "parked",
        State::Marking => "marking",
        State::Closed => "closed",
    }
}

fn all_tasks(rows: &Rows) -> impl Iterator<Item = Task> {
    rows.open_tasks().cloned().chain(rows.closed_tasks(&Scan::Tasks(String::new())))
}

/// Oldest request first.
fn tasks(tasks: impl Iterator<Item = Task>, now: Now) -> Vec<wire::Task> {
    let convert = |task: &Task| {
        let (outcome, error) = match task.ending() {
            Some(Ending::Done) => (Some("done"), None),
            Some(Ending::Failed(cause)) => (Some("error"), Some(cause)),
            Some(Ending::Postponed(cause)) => (Some("postponed"), Some(cause)),
            Some(Ending::Withdrawn) => (Some("withdrawn"), None),
            None => (None, None),
        };
        wire::Task {
            id: task.id.to_string(),
            watcher: task.watcher.clone(),
            state: state(task).into(),
            since: now.to_wall(task.current.since()).into(),
            attempts: task.attempts.count,
            outcome: outcome.map(Into::into),
            error: error.cloned(),
            run: task.run().map(Into::into),
            thread: task.thread.to_string(),
        }
    };
    let in_order = BTreeMap::from_iter(tasks.map(|task| ((task.ask.order, task.id.clone()), convert(&task))));
    in_order.into_values().collect()
}

fn cursors(rows: &Rows) -> Vec<wire::Cursor> {
    let in_order = BTreeSet::from_iter(rows.cursors(None));
    in_order.into_iter().map(|Cursor { watcher, id }| wire::Cursor { watcher, id }).collect()
}

fn baselines(rows: &Rows) -> Vec<wire::Baseline> {
    let baselines = rows.baselines.values();
    baselines.map(|row| wire::Baseline { watcher: row.watcher.clone(), since: row.since.into() }).collect()
}

fn charges(rows: &Rows, now: Now) -> Vec<wire::Charge> {
    let hourly =
        rows.launches.iter().map(|((at, run), count)| ("hourly", run.to_string(), *count, *at + HOUR));
    let wakes = rows.scan(&Scan::Dated(Date::WakesExpire, now.steady..Steady::MAX));
    let of_threads = BTreeSet::from_iter(wakes.filter_map(|row| match row {
        Row::Wakes(wakes) => Some(("thread", wakes.thread.to_string(), wakes.count, wakes.day_ends_at)),
        _ => None,
    }));
    let current = hourly.chain(of_threads).filter(|(.., until)| *until > now.steady);
    current
        .map(|(kind, id, count, until)| {
            let runs = if count == u32::MAX { RunCount::All } else { RunCount::Exactly(count) };
            wire::Charge { kind: kind.into(), id, runs, until: now.to_wall(until).into() }
        })
        .collect()
}

fn outbox_item(item: &OutboxItem, now: Now) -> wire::OutboxItem {
    let (kind, thread) = match (&item.topic, &item.message) {
        (Topic::Notice { kind, thread, .. }, _) => (notices::kind_name(*kind), thread.as_ref()),
        (Topic::Message { thread }, Some((_, ThreadMessage::Resumed { .. }))) => {
            ("thread-resumed", Some(thread))
        }
        (Topic::Message { thread }, _) => ("thread-paused", Some(thread)),
    };
    wire::OutboxItem {
        kind: kind.into(),
        watcher: item.party.watcher.clone(),
        peer: item.party.peer.clone(),
        thread: thread.map(ToString::to_string),
        count: item.count.saturating_add(item.sending),
        queued: item.queued,
        attempts: item.attempts,
        next_attempt: now.to_wall(item.next_attempt_at).into(),
    }
}

pub fn approval(approval: &Approval, now: Now) -> wire::Approval {
    let undecided = if approval.is_pending(now.steady) { "pending" } else { "lapsed" };
    wire::Approval {
        id: approval.id.into(),
        watcher: approval.address.party.watcher.clone(),
        peer: approval.address.party.peer.clone(),
        thread: approval.address.thread.to_string(),
        state: approval.decision.map_or(undecided, |decision| decision.name()).into(),
        asked_at: approval.id.created_at().into(),
        lapses_at: now.to_wall(approval.lapses_at).into(),
        request: approval.text.clone(),
        task: approval.call.as_ref().map(|call| call.task.to_string()),
    }
}

pub fn pause(pause: &Pause) -> wire::Pause {
    let (scope, id) = match &pause.scope {
        Scope::All => ("all", None),
        Scope::Watcher(name) => ("watcher", Some(name.clone())),
        Scope::Thread(thread) => ("thread", Some(thread.to_string())),
    };
    let by = if pause.after_wakes.is_some() { PausedBy::WakeBudget } else { PausedBy::Owner };
    wire::Pause { scope: scope.into(), id, by, since: pause.since.into() }
}

pub fn cooldowns(rows: &Rows, now: Now) -> Vec<wire::Cooldown> {
    let cooldowns = rows.cooldowns.values().map(|row| wire::Cooldown {
        runner: row.runner.clone(),
        model: row.model.clone(),
        until: now.to_wall(row.until).into(),
        cause: row.cause.clone(),
    });
    cooldowns.collect()
}
