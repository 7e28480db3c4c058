//! Steering by hand.

use super::wire::{self, Steered, Steering, Target};
use super::{Answer, ids};
use crate::core::{Decision, Input, Order, Rows, Scope, State, TaskId};
use crate::daemon::Daemon;
use crate::daemon::ledger::Ledger;

enum Handled {
    Done(String),
    /// A retry of something that has no row.
    ForSource(TaskId),
}

impl Daemon {
    pub(super) async fn steer(&self, steering: Steering) -> Answer<Steered> {
        let message = match self.in_ledger(move |ledger| steer(ledger, steering)).await? {
            Handled::Done(message) => message,
            Handled::ForSource(id) => {
                let source = self.ask_sources(&id, |source| source.ask_for(&id)).await?;
                self.request_sweep(source?);
                format!("asked for {id}")
            }
        };
        Ok(Steered { message })
    }
}

fn steer(ledger: &mut Ledger, steering: Steering) -> Answer<Handled> {
    let rows = ledger.machine().rows();
    let order = match steering {
        Steering::Cancel(id) => Order::Cancel(ids::task(rows, &id)?),
        Steering::Retry(id) => match ids::task(rows, &id)? {
            id if rows.task(&id).is_none() && !rows.conversations.contains_key(&id) => {
                return Ok(Handled::ForSource(id));
            }
            id => Order::Retry(id),
        },
        Steering::Pause(target) => Order::Pause(scope(rows, target)?),
        Steering::Resume(target) => Order::Resume(scope(rows, target)?),
        Steering::Rebaseline(watcher) => Order::Rebaseline(watcher),
        Steering::Decide(id, wire::Decision::Approved) => {
            Order::Decide(ids::approval(rows, &id)?, Decision::Approved)
        }
        Steering::Decide(id, wire::Decision::Denied) => {
            Order::Decide(ids::approval(rows, &id)?, Decision::Denied)
        }
    };
    let objection = ledger.machine().objection(&order, ledger.now());
    let held = |ledger: &Ledger| {
        ledger.machine().rows().open_tasks().filter(|task| task.state() == State::Held).count()
    };
    let (held_before, pauses_before) = (held(ledger), rows.pauses.len());
    // A `cancel` that finds nothing to end still takes back the asks that no sweep has seen.
    ledger.apply(Input::Order(order.clone()));
    match (objection, &order) {
        (Some(objection), Order::Cancel(id)) if ledger.machine().rows().task(id).is_some() => {
            return Err(format!("{objection}; any Ask or Retry pressed since then is taken back"));
        }
        (objection, _) => objection.map_or(Ok(()), Err)?,
    }
    let message = match &order {
        Order::Cancel(id) => format!("cancelled {id}"),
        Order::Retry(id) => format!("asked for {id}"),
        Order::Decide(id, decision) => format!("{} {id}", decision.name()),
        Order::Pause(scope) => format!("paused {}", name(scope)),
        Order::Resume(_) if ledger.machine().rows().pauses.len() == pauses_before => {
            "nothing was paused".into()
        }
        Order::Resume(scope) => {
            let released = held_before.saturating_sub(held(ledger));
            match ledger.machine().wider_pause_than(scope) {
                Some(wider) => format!("resumed {}, but {wider}", name(scope)),
                None => format!("resumed {}; held requests released: {released}", name(scope)),
            }
        }
        Order::Rebaseline(watcher) => format!("{watcher} takes what is there now for history"),
    };
    let later = if ledger.machine().is_dormant() {
        " (the daemon is not running, and will see to it when it starts)"
    } else {
        ""
    };
    Ok(Handled::Done(message + later))
}

fn scope(rows: &Rows, target: Target) -> Answer<Scope> {
    Ok(match target {
        Target::All => Scope::All,
        Target::Watcher(name) => Scope::Watcher(name),
        Target::Thread(given) => match ids::task(rows, &given)? {
            id if rows.pauses.contains_key(&Scope::Thread(id.clone())) => Scope::Thread(id),
            id => Scope::Thread(rows.task(&id).map_or(id, |task| task.thread.clone())),
        },
    })
}

fn name(scope: &Scope) -> String {
    match scope {
        Scope::All => "everything".into(),
        Scope::Watcher(name) => format!("the watcher {name}"),
        Scope::Thread(id) => format!("the thread {id}"),
    }
}
