//! Why each task waits, and why a block is no task.

use std::time::Duration;

use super::wire::Explanation;
use super::{Answer, history, ids};
use crate::core::{Approval, Ending, Gate, Hold, Machine, Now, State, Task, TaskId};
use crate::daemon::{Daemon, Loaded};
use crate::sources;

/// `status` must be quick, even when the tab is frozen.
const NEAR_MISSES_TIMEOUT: Duration = Duration::from_secs(1);

impl Daemon {
    pub(super) async fn near_misses(&self) -> Answer<Vec<Explanation>> {
        let mut lines = Vec::new();
        for sweeper in self.sweepers_in_use().await? {
            let found = tokio::time::timeout(NEAR_MISSES_TIMEOUT, sweeper.source.near_misses()).await;
            lines.extend(
                found.unwrap_or_default().into_iter().map(|(id, why)| from_source(&TaskId::from(id), why)),
            );
        }
        Ok(lines)
    }

    pub(super) async fn explain(&self, given: Option<String>) -> Answer<Vec<Explanation>> {
        let Some(given) = given else {
            return self.in_ledger(|ledger| Ok(all(ledger.machine(), ledger.now()))).await;
        };
        let (id, known, within) = self
            .in_ledger(move |ledger| {
                let (machine, id) = (ledger.machine(), ids::task(ledger.machine().rows(), &given)?);
                let is_finished =
                    |task: &Task| task.is_closed() && machine.hold_on(task, ledger.now()).is_none();
                let known = machine
                    .rows()
                    .task(&id)
                    .map(|task| (is_finished(&task), describe(machine, &task, ledger.now())));
                let within = within(machine, &id, ledger.now());
                Ok((id, known, within))
            })
            .await?;
        if known.is_none() && !within.is_empty() {
            return Ok(within);
        }
        // Once a task is finished, its source knows more than its row.
        let line = match known {
            Some((false, line)) => line,
            known => match self.ask_sources(&id, |source| source.explain(&id)).await {
                Ok(found) => from_source(&id, found),
                Err(unknown) => known.ok_or(unknown)?.1,
            },
        };
        Ok(vec![line])
    }
}

/// What waits, then the live runs that their source counts as a gate or that no daemon will deliver.
fn all(machine: &Machine, now: Now) -> Vec<Explanation> {
    let alive = machine.rows().open_tasks().filter(|task| hold_while_running(machine, task).is_some());
    waiting(machine, now)
        .into_iter()
        .chain(alive.map(|task| describe(machine, task, now)))
        .chain(machine.pending_approvals(now.steady).map(|approval| undecided(approval, now)))
        .collect()
}

/// What waits in a thread that is no task itself, or the request for approval or the new item with this id.
fn within(machine: &Machine, id: &TaskId, now: Now) -> Vec<Explanation> {
    let is_meant = |approval: &&Approval| {
        approval.task() == *id || approval.address.thread == *id && approval.is_pending(now.steady)
    };
    let approvals =
        machine.rows().approvals.values().filter(is_meant).map(|approval| undecided(approval, now));
    let items = unready_items(machine, now).filter(|line| line.id == id.as_str());
    machine
        .rows()
        .open_in(id)
        .map(|task| describe(machine, task, now))
        .chain(approvals)
        .chain(items)
        .collect()
}

fn unready_items(machine: &Machine, now: Now) -> impl Iterator<Item = Explanation> {
    machine.unready_items().map(move |(item, hold)| line(&item.id, Some(&item.watcher), hold, now))
}

fn undecided(approval: &Approval, now: Now) -> Explanation {
    let hold = match approval.is_pending(now.steady) {
        true => Hold::new(
            Gate::Approval,
            "an agent waits for you to `approve` or `deny` it",
            Some(approval.lapses_at),
        ),
        false => Hold::new(Gate::other("lapsed"), "nobody decided in time", None),
    };
    line(&approval.task(), Some(&approval.address.party.watcher), hold, now)
}

/// With no daemon, a source may know of more than the rows do.
pub(super) async fn add_unqueued(
    loaded: &Loaded,
    accounts: &sources::Accounts,
    lines: &mut Vec<Explanation>,
) {
    for (watcher, id, hold) in sources::unqueued(&loaded.config, &loaded.paths, accounts).await {
        if !lines.iter().any(|line| line.id == id.as_str()) {
            lines.push(line(&id, Some(&watcher), hold, Now::default()));
        }
    }
}

/// Oldest first.
pub fn waiting(machine: &Machine, now: Now) -> Vec<Explanation> {
    let mut tasks: Vec<&Task> = machine.rows().open_tasks().collect();
    tasks.sort_by_key(|task| (task.ask.order, &task.id));
    let held = |task: &&Task| Some(line(&task.id, Some(&task.watcher), machine.hold_on(task, now)?, now));
    tasks.iter().filter_map(held).chain(unready_items(machine, now)).collect()
}

fn hold_while_running(machine: &Machine, task: &Task) -> Option<Hold> {
    let undelivered = || {
        let so_far =
            if history::ended_unseen(machine.rows(), task).is_some() { "has ended" } else { "goes on" };
        Hold::new(Gate::NoDaemon, format!("its run {so_far}, and is delivered once the daemon runs"), None)
    };
    let hold = sources::hold_while_running(&task.source).or_else(|| machine.is_dormant().then(undelivered));
    hold.filter(|_| task.state().has_process())
}

fn describe(machine: &Machine, task: &Task, now: Now) -> Explanation {
    let asks = || Hold::new(Gate::Approval, "its run waits for you to `approve` or `deny` a call", None);
    let hold = machine.hold_on(task, now).or_else(|| machine.waits_for_approval(&task.id).then(asks));
    let hold = hold.or_else(|| hold_while_running(machine, task)).unwrap_or_else(|| {
        let (gate, reason) = match (task.state(), task.ending()) {
            (State::Closed, Some(Ending::Done)) => ("answered", "it has been answered".into()),
            (State::Closed, Some(Ending::Failed(cause))) => ("failed", format!("it failed: {cause}")),
            (State::Closed, _) => ("withdrawn", "it was withdrawn".into()),
            _ => ("running", "nothing holds it: it is being answered".into()),
        };
        Hold::new(Gate::other(gate), reason, None)
    });
    line(&task.id, Some(&task.watcher), hold, now)
}

fn from_source(id: &TaskId, found: sources::Explanation) -> Explanation {
    line(id, found.watcher.as_deref(), Hold::new(Gate::other(found.gate), found.reason, None), Now::default())
}

fn line(id: &TaskId, watcher: Option<&str>, hold: Hold, now: Now) -> Explanation {
    Explanation {
        id: id.to_string(),
        watcher: watcher.map(Into::into),
        number: sources::gate_number(id, hold.gate.name()),
        gate: hold.gate.name().into(),
        clears_at: hold.clears_at.map(|at| now.to_wall(at).into()),
        reason: hold.reason,
    }
}
