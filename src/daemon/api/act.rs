//! The dashboard's orders. Each names what was shown, and is refused if that has changed.

use std::fmt::Debug;

use xxhash_rust::xxh3::xxh3_64;

use super::retry::Requests;
use super::wire::{Acted, GuardedOrder, Target};
use super::{Answer, history};
use crate::core::{Input, Machine, Now, Order, Rows, RunId, Scope, State, Task, TaskId};
use crate::daemon::Daemon;
use crate::util::text::clean_line;

const MAX_EDITED_CHARS: usize = 1000;

impl Daemon {
    pub(super) async fn act(&self, order: GuardedOrder) -> Answer<Acted> {
        let mut requests = Requests::default();
        if let GuardedOrder::Retry { task, edits, .. } = &order {
            let read = self.read_again(task.as_str().into()).await?;
            requests = read.map_err(|cause| format!("what it says now cannot be read: {cause}"))?;
            if let Some(objection) = requests.objection() {
                return Err(objection.into());
            }
            let (digests, texts): (Vec<u64>, Vec<&String>) = requests.edited().unzip();
            let now = Some(fingerprint(&digests)).filter(|_| !digests.is_empty());
            if let Some(edits) = now.filter(|now| edits.as_ref() != Some(now)) {
                let texts = texts.into_iter().map(|text| clean_line(text, MAX_EDITED_CHARS)).collect();
                return Ok(Acted::Edited { edits, texts });
            }
        }
        self.in_ledger(move |ledger| {
            let order = match order_for(ledger.machine(), ledger.now(), order)? {
                Order::Retry(id) => requests.order(ledger.machine(), id),
                order => order,
            };
            ledger.apply(Input::Order(order));
            Ok(Acted::Done { withdrawn: requests.withdrawn() })
        })
        .await
    }
}

fn fingerprint(facts: &impl Debug) -> String {
    format!("{:016x}", xxh3_64(format!("{facts:?}").as_bytes()))
}

/// Changes with all that an order would act on: the ask, its text, who wrote that, its stage, and its batch.
pub fn version(rows: &Rows, task: &Task) -> String {
    let batch = Vec::from_iter(rows.failed_with(task).into_iter().map(|earlier| earlier.id));
    fingerprint(&(stage(rows, task), task.stamp, task.ask.digest, task.ask.refused(), batch))
}

/// As the owner tells the phases apart. It reads as the end of a sentence.
fn stage(rows: &Rows, task: &Task) -> &'static str {
    match task.state() {
        _ if history::ended_unseen(rows, task).is_some() => "has ended",
        State::Waiting | State::Held => "is waiting",
        State::Batched => "is part of another request's run",
        State::Claiming | State::Starting | State::Running | State::Handing | State::Handed => "is running",
        State::Stopping => "is stopping",
        State::Parked => "has an answer that cannot be delivered",
        State::Delivering | State::Marking | State::Closed => "has finished",
    }
}

fn order_for(machine: &Machine, now: Now, order: GuardedOrder) -> Answer<Order> {
    let rows = machine.rows();
    let as_shown = |id: String, shown: String| match rows.task(&TaskId::from(id)) {
        Some(task) if version(rows, &task) == shown => Ok(task.id.clone()),
        Some(task) => Err(format!("it has changed since it was shown, and {}", stage(rows, &task))),
        None => Err("it is no longer on record".to_owned()),
    };
    let order = match order {
        GuardedOrder::Cancel { task, version } => Order::Cancel(as_shown(task, version)?),
        GuardedOrder::Retry { task, version, .. } => Order::Retry(as_shown(task, version)?),
        GuardedOrder::Pause(target) => match scope(target) {
            scope if rows.pauses.contains_key(&scope) => return Err("it is paused already".into()),
            scope => Order::Pause(scope),
        },
        GuardedOrder::Unpause { target, since } => match rows.pauses.get(&scope(target)) {
            Some(pause) if since == pause.since.into() => Order::Unpause(pause.scope.clone()),
            Some(_) => return Err("it has been paused anew since it was shown".into()),
            None => return Err("it is no longer paused".into()),
        },
        GuardedOrder::Decide { question, decision } => {
            let is_known = |id: &RunId| rows.approvals.contains_key(id);
            let id = question.parse().ok().filter(is_known).ok_or("it no longer waits for a decision")?;
            Order::Decide(id, decision.into())
        }
    };
    // The objection starts with the id, which the page has never shown.
    match (machine.objection(&order, now), &order) {
        (None, _) => Ok(order),
        (Some(objection), Order::Cancel(id) | Order::Retry(id)) => {
            Err(objection.replacen(id.as_str(), "it", 1))
        }
        (Some(objection), Order::Decide(id, _)) => Err(objection.replacen(&id.to_string(), "it", 1)),
        (Some(_), _) => Err("it is no longer known to the daemon".into()),
    }
}

fn scope(target: Target) -> Scope {
    match target {
        Target::All => Scope::All,
        Target::Watcher(name) => Scope::Watcher(name),
        Target::Thread(id) => Scope::Thread(TaskId::from(id)),
    }
}
