//! Steering by hand.

use super::retry::Requests;
use super::wire::{self, Steered, Steering, Target};
use super::{Answer, history, ids};
use crate::core::{Decision, Input, Order, Rows, Scope, State, TaskId, Verdict};
use crate::daemon::Daemon;
use crate::daemon::ledger::Ledger;
use crate::util::text::counted;

enum Handled {
    Done(String),
    /// A retry of something that has no row.
    ForSource(TaskId),
}

impl Daemon {
    pub(super) async fn steer(&self, steering: Steering) -> Answer<Steered> {
        let mut requests = Requests::default();
        if let Steering::Retry(given) = steering.clone() {
            let id = self.in_rows(move |rows, _| ids::task(rows, &given)).await?;
            // A retry needs no tab: it waits for one.
            requests = self.read_again(id.clone()).await?.unwrap_or_default();
            if let Some(objection) = requests.objection() {
                return Err(format!("{id} cannot run again: {objection}"));
            }
        }
        let message = match self.in_ledger(move |ledger| steer(ledger, steering, &requests)).await? {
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

impl From<wire::Decision> for Decision {
    fn from(decision: wire::Decision) -> Self {
        match decision {
            wire::Decision::Approved => Self::Approved,
            wire::Decision::Denied => Self::Denied,
        }
    }
}

fn steer(ledger: &mut Ledger, steering: Steering, requests: &Requests) -> Answer<Handled> {
    let rows = ledger.machine().rows();
    let order = match steering {
        Steering::Cancel(id) => Order::Cancel(ids::task(rows, &id)?),
        Steering::Retry(id) => match ids::task(rows, &id)? {
            id if !rows.has_task(&id) && !rows.conversations.contains_key(&id) => {
                return Ok(Handled::ForSource(id));
            }
            id => Order::Retry(id),
        },
        Steering::Pause(target) => Order::Pause(scope(rows, target)?),
        Steering::Resume(target) => Order::Resume(scope(rows, target)?),
        Steering::Rebaseline(watcher) => Order::Rebaseline(watcher),
        Steering::Decide(id, decision) => Order::Decide(ids::approval(rows, &id)?, decision.into()),
    };
    let objection = ledger.machine().objection(&order, ledger.now()).or_else(|| {
        let Order::Cancel(id) = &order else { return None };
        let (_, report) = history::ended_unseen(rows, rows.open_task(id)?)?;
        let later = "its answer is delivered once the daemon runs";
        (report.verdict == Verdict::Answered).then(|| format!("{id} has finished already, and {later}"))
    });
    let order = match order {
        Order::Retry(id) if objection.is_none() => requests.order(ledger.machine(), id),
        order => order,
    };
    let with_it = match &order {
        Order::Retry(id) => rows.task(id).map_or(0, |task| rows.failed_with(&task).len()),
        _ => 0,
    };
    let held = |ledger: &Ledger| {
        ledger.machine().rows().open_tasks().filter(|task| task.state() == State::Held).count()
    };
    let (held_before, pauses_before) = (held(ledger), rows.pauses.len());
    // A `cancel` that finds nothing to end still takes back the asks that no sweep has seen.
    ledger.apply(Input::Order(order.clone()));
    match (objection, &order) {
        (Some(objection), Order::Cancel(id)) if ledger.machine().rows().has_task(id) => {
            return Err(format!("{objection}; any Ask or Retry pressed since then is taken back"));
        }
        (objection, _) => objection.map_or(Ok(()), Err)?,
    }
    let message = match &order {
        Order::Cancel(id) if ledger.machine().is_ending_unconfirmed(id) => {
            format!(
                "cancelled {id}, unless another machine has started it; that is checked once etcd is back"
            )
        }
        Order::Cancel(id) => format!("cancelled {id}"),
        Order::Retry(id) if with_it > 0 => {
            format!(
                "asked for {id}, and for the {} that shared its run",
                counted(with_it as u32, "earlier request")
            )
        }
        Order::Retry(id) => format!("asked for {id}"),
        Order::RetryTogether(ids) => {
            let ids = Vec::from_iter(ids.iter().map(TaskId::as_str)).join(", ");
            format!("asked for {ids}; the rest of that run's requests are deleted, or ask for nothing now")
        }
        Order::Decide(id, decision) => format!("{} {id}", decision.name()),
        Order::Pause(scope) => format!("paused {}", name(scope)),
        Order::Resume(_) if ledger.machine().rows().pauses.len() == pauses_before => {
            "nothing was paused".into()
        }
        Order::Resume(scope) | Order::Unpause(scope) => {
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
    let is_shared =
        matches!(order, Order::Pause(_) | Order::Resume(_)) && ledger.machine().policy().fleet.is_some();
    let is_untold = is_shared && ledger.machine().fleet_trouble().is_some();
    let others =
        if is_untold { "; the other machines go on as before until this one reaches etcd" } else { "" };
    Ok(Handled::Done(message + later + others))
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
