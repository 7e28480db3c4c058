//! The status, with what the dashboard's buttons need.

use std::hash::Hash;

use xxhash_rust::xxh3::Xxh3;

use super::wire::{Controls, Details, Overview, Work};
use super::{Answer, act, history, questions};
use crate::core::{Date, Gate, Machine, Now, Order, Rows, Scan, State, Steady, Task};
use crate::daemon::Daemon;
use crate::sources::Links;

const TIMES_OF_SCHEDULES: usize = 3;
/// A retry passes these, and no others.
const PASSED_BY_RETRY: [Gate; 7] = [
    Gate::Typing,
    Gate::NotAllowed,
    Gate::Paused,
    Gate::Debounce,
    Gate::RunnerCooldown,
    Gate::WakeBudget,
    Gate::PeerShare,
];

impl Daemon {
    pub(super) async fn overview(&self) -> Answer<Overview> {
        let (status, details) = self.status_with(TIMES_OF_SCHEDULES, details).await?;
        let in_tab = self.sweepers.iter().filter(|sweeper| sweeper.source.needs_tab());
        Ok(Overview {
            status,
            sources_in_tab: in_tab.map(|sweeper| sweeper.source.name().into()).collect(),
            details,
        })
    }
}

fn details(machine: &Machine, now: Now, links: &Links, work: &Work) -> Details {
    let rows = machine.rows();
    let running = work.running.iter().map(|task| (&task.id, ""));
    let listed = running.chain(work.waiting.iter().map(|task| (&task.why.id, task.why.gate.as_str())));
    let controls = listed.filter_map(|(id, gate)| {
        let task = rows.open_task(&id.as_str().into())?;
        Some((id.clone(), controls(machine, now, task, gate)))
    });
    let pending = machine.pending_approvals(now.steady);
    Details {
        controls: controls.collect(),
        questions: pending.map(|approval| questions::of_row(rows, links, now, approval)).collect(),
        history_version: history_version(rows),
        halted_elsewhere: machine.halts_by_source().next().map(|(_, reason)| reason.into()),
    }
}

fn controls(machine: &Machine, now: Now, task: &Task, gate: &str) -> Controls {
    let is_allowed = |order: Order| machine.objection(&order, now).is_none();
    let is_ending = matches!(task.state(), State::Stopping | State::Delivering | State::Marking)
        || history::ended_unseen(machine.rows(), task).is_some();
    Controls {
        version: act::version(machine.rows(), task),
        may_cancel: !is_ending && is_allowed(Order::Cancel(task.id.clone())),
        may_run_now: PASSED_BY_RETRY.iter().any(|passed| passed.name() == gate)
            && is_allowed(Order::Retry(task.id.clone())),
    }
}

/// Nothing reaches the history but through an open task, or as the latest row.
fn history_version(rows: &Rows) -> String {
    let mut hash = Xxh3::new();
    let last_closed = rows.closed_tasks(&Scan::Dated(Date::TaskClosed, Steady::MIN..Steady::MAX)).next();
    last_closed.map(|task| (task.current.since().0, task.id)).hash(&mut hash);
    rows.all_runs().next().map(|run| run.id).hash(&mut hash);
    for task in rows.open_tasks() {
        (&task.id, task.state(), history::ended_unseen(rows, task).is_some()).hash(&mut hash);
    }
    format!("{:016x}", hash.digest())
}
