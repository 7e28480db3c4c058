//! The rows as JSON. These shapes are promised to programs; the stored types are free to change.

use serde_json::{Value, json};

use super::Answer;
use crate::core::{
    Approval, Ending, Millis, Now, OutboxItem, Rows, Scope, State, Task, ThreadMessage, Topic,
};

type Table = (&'static str, fn(&Rows, Now) -> Vec<Value>);

pub const TABLES: [Table; 9] = [
    ("tasks", |rows, now| tasks(rows, now, |_| true)),
    ("cursors", cursors),
    ("baselines", baselines),
    ("budgets", budgets),
    ("held", |rows, now| tasks(rows, now, |task| task.state == State::Held)),
    ("outbox", |rows, now| rows.outbox.values().map(|item| outbox_item(item, now)).collect()),
    ("pauses", pauses),
    ("cooldowns", cooldowns),
    ("approvals", |rows, now| rows.approvals.values().map(|row| approval(row, now)).collect()),
];

pub fn dump(rows: &Rows, now: Now, only: Option<&str>) -> Answer {
    let tables = TABLES.iter().filter(|(name, _)| only.is_none_or(|only| only == *name));
    Ok(tables.map(|(name, list)| (*name, Value::from(list(rows, now)))).collect())
}

pub fn time(wall: Millis) -> Value {
    crate::core::timestamp(wall).into()
}

fn tasks(rows: &Rows, now: Now, wanted: fn(&Task) -> bool) -> Vec<Value> {
    let mut tasks: Vec<&Task> = rows.tasks.values().map(Box::as_ref).filter(|task| wanted(task)).collect();
    tasks.sort_by_key(|task| task.ask.order);
    let describe = |task: &Task| {
        let (outcome, error) = match task.outcome.as_ref().map(|outcome| &outcome.ending) {
            Some(Ending::Done) => (Some("done"), None),
            Some(Ending::Failed(cause)) => (Some("error"), Some(cause)),
            Some(Ending::Postponed(cause)) => (Some("postponed"), Some(cause)),
            Some(Ending::Withdrawn) => (Some("withdrawn"), None),
            None => (None, None),
        };
        json!({
            "id": task.id, "watcher": task.watcher, "state": task.state, "since": time(now.to_wall(task.entered_at)),
            "attempts": task.ask.attempts, "outcome": outcome, "error": error, "run": task.run, "thread": task.thread,
        })
    };
    tasks.into_iter().map(describe).collect()
}

fn cursors(rows: &Rows, _: Now) -> Vec<Value> {
    let ids = rows.cursors.iter().flat_map(|(watcher, ids)| ids.iter().map(move |id| (watcher, id)));
    ids.map(|(watcher, id)| json!({"watcher": watcher, "id": id})).collect()
}

fn baselines(rows: &Rows, _: Now) -> Vec<Value> {
    rows.baselines
        .values()
        .map(|baseline| json!({"watcher": baseline.watcher, "since": time(baseline.since)}))
        .collect()
}

fn budgets(rows: &Rows, now: Now) -> Vec<Value> {
    let launches = rows
        .launches
        .iter()
        .map(|((at, run), count)| ("hourly", run.to_string(), *count, at + crate::core::HOUR));
    let wakes =
        rows.wakes.values().map(|wakes| ("thread", wakes.thread.to_string(), wakes.count, wakes.day_ends_at));
    let current = launches.chain(wakes).filter(|(.., until)| *until > now.steady);
    current
        .map(|(kind, id, count, until)| {
            let count = if count == u32::MAX { json!("all") } else { json!(count) };
            json!({"kind": kind, "id": id, "runs": count, "until": time(now.to_wall(until))})
        })
        .collect()
}

fn outbox_item(item: &OutboxItem, now: Now) -> Value {
    let (kind, thread) = match (&item.topic, &item.message) {
        (Topic::Notice { kind, thread, .. }, _) => (json!(kind), thread.as_ref()),
        (Topic::Message { thread }, Some((_, ThreadMessage::Resumed { .. }))) => {
            (json!("thread-resumed"), Some(thread))
        }
        (Topic::Message { thread }, _) => (json!("thread-paused"), Some(thread)),
    };
    json!({
        "kind": kind, "watcher": item.party.watcher, "peer": item.party.peer, "thread": thread, "count": item.count.saturating_add(item.sending),
        "queued": item.queued, "attempts": item.attempts, "nextAttempt": time(now.to_wall(item.next_attempt_at)),
    })
}

pub fn approval(approval: &Approval, now: Now) -> Value {
    let (address, lapsed) = (&approval.address, (!approval.is_pending(now.steady)).then_some("lapsed"));
    json!({
        "id": approval.id, "watcher": address.party.watcher, "peer": address.party.peer, "thread": address.thread,
        "state": approval.decision.map(|decision| decision.name()).or(lapsed).unwrap_or("pending"),
        "askedAt": time(approval.id.created_at()), "lapsesAt": time(now.to_wall(approval.lapses_at)),
        "request": approval.text,
    })
}

pub fn pauses(rows: &Rows, _: Now) -> Vec<Value> {
    let describe = |pause: &crate::core::Pause| {
        let (scope, id) = match &pause.scope {
            Scope::All => ("all", None),
            Scope::Watcher(name) => ("watcher", Some(name.as_str())),
            Scope::Thread(thread) => ("thread", Some(thread.as_str())),
        };
        let by = if pause.after_wakes.is_some() { "wake-budget" } else { "owner" };
        json!({"scope": scope, "id": id, "by": by, "since": time(pause.since)})
    };
    rows.pauses.values().map(describe).collect()
}

pub fn cooldowns(rows: &Rows, now: Now) -> Vec<Value> {
    let describe = |cooldown: &crate::core::Cooldown| json!({"runner": cooldown.runner, "until": time(now.to_wall(cooldown.until)), "cause": cooldown.cause});
    rows.cooldowns.values().map(describe).collect()
}
