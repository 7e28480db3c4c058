//! The one ordered list of reasons to wait. The scheduler and `explain` both read it, so they cannot disagree.

use std::borrow::Cow;

use super::Machine;
use crate::core::{Cooldown, Millis, Scope, Task};
use crate::util::text::counted;

/// Why a task waits. The reason holds no countdown, since it is written to the task whenever it changes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hold {
    pub gate: Cow<'static, str>,
    pub reason: String,
    pub clears_at: Option<Millis>,
}

impl Hold {
    pub fn new(
        gate: impl Into<Cow<'static, str>>,
        reason: impl Into<String>,
        clears_at: Option<Millis>,
    ) -> Self {
        Self { gate: gate.into(), reason: reason.into(), clears_at }
    }
}

pub const KILL_SWITCH: &str = "kill-switch";
pub const RUNNER_COOLDOWN: &str = "runner-cooldown";
pub(super) const PAUSED: &str = "paused";
pub(super) const WAKE_BUDGET: &str = "wake-budget";
pub(super) const DAILY_COST: &str = "daily-cost";
pub(super) const RUNS_PER_HOUR: &str = "runs-per-hour";

/// Takes the steady time, so that asking changes nothing.
type Gate = fn(&Machine, &Task, Millis) -> Option<Hold>;

const GATES: [Gate; 20] = [
    kill_switch,
    source,
    unread_switch,
    disabled,
    condition,
    typing,
    notify_only,
    paused,
    backoff,
    failed_wake,
    debounce,
    runner_cooldown,
    late_condition,
    thread_busy,
    wake_budget,
    daily_cost,
    runs_per_hour,
    peer_share,
    max_concurrent,
    no_daemon,
];

impl Machine {
    /// The first gate that holds a queued task.
    pub(super) fn first_hold(&self, task: &Task, now: Millis) -> Option<Hold> {
        GATES.iter().find_map(|gate| gate(self, task, now))
    }

    /// Whether something holds every task, whichever it is.
    pub(super) fn is_saturated(&self) -> bool {
        self.halt().is_some()
            || self.slots_are_full()
            || self.hour_is_spent(self.now.steady).or(self.day_is_spent(self.now.steady)).is_some()
    }

    /// Whether an admitted task must go back after all, because of what happened while it was claimed.
    pub(super) fn is_recalled(&self, task: &Task) -> bool {
        [kill_switch, unread_switch, disabled, notify_only, paused]
            .iter()
            .any(|gate| gate(self, task, self.now.steady).is_some())
    }

    /// When the request's author will have finished with it, as far as is known.
    pub(super) fn ready_at(&self, task: &Task) -> Millis {
        let live = self.live.get(&task.id).filter(|_| !task.ask.hurried);
        live.map_or(Millis::MIN, |live| live.editing_until).max(task.ask.quiet_at)
    }

    fn slots_are_full(&self) -> bool {
        self.rows.slot_holders.len() >= self.policy.max_concurrent as usize
    }
}

fn kill_switch(machine: &Machine, _: &Task, _: Millis) -> Option<Hold> {
    machine.halt().map(|reason| Hold::new(KILL_SWITCH, reason, None))
}

fn source(machine: &Machine, task: &Task, _: Millis) -> Option<Hold> {
    machine.source_hold(&task.source).or_else(|| {
        let obstacle = machine.sources.get(&task.source)?.obstacles_by_watcher.get(&task.watcher)?;
        Some(Hold::new(obstacle.gate, &obstacle.reason, None))
    })
}

impl Machine {
    pub(super) fn source_hold(&self, source: &str) -> Option<Hold> {
        match self.sources.get(source) {
            None if self.is_dormant => None,
            None => Some(Hold::new("starting", "the daemon has not looked at it since starting", None)),
            Some(state) => {
                state.obstacle.as_ref().map(|obstacle| Hold::new(obstacle.gate, &obstacle.reason, None))
            }
        }
    }
}

fn unread_switch(machine: &Machine, _: &Task, _: Millis) -> Option<Hold> {
    machine.has_unread_switch().then(|| Hold::new("starting", "the kill switch has not been read yet", None))
}

impl Machine {
    /// Whether a gate holds it that only the owner's own ask passes.
    pub(super) fn needs_the_owner(&self, task: &Task) -> bool {
        [paused, wake_budget, peer_share].iter().any(|gate| gate(self, task, self.now.steady).is_some())
    }
}

fn disabled(machine: &Machine, task: &Task, _: Millis) -> Option<Hold> {
    let Some(watcher) = machine.policy.watcher(&task.watcher) else {
        return Some(Hold::new("disabled", "its watcher is disabled, or no longer in the config", None));
    };
    let is_gone = task.peer.as_ref().is_some_and(|peer| !watcher.peers.contains(peer));
    is_gone.then(|| Hold::new("disabled", "its peer is no longer in the config", None))
}

fn typing(machine: &Machine, task: &Task, now: Millis) -> Option<Hold> {
    let ready_at = machine.ready_at(task);
    (ready_at > now).then(|| being_written(Some(ready_at)))
}

pub(super) fn being_written(until: Option<Millis>) -> Hold {
    Hold::new("typing", "it is still being written", until)
}

fn notify_only(machine: &Machine, task: &Task, _: Millis) -> Option<Hold> {
    let is_on = machine.policy.watcher(&task.watcher)?.notify_only;
    is_on.then(|| Hold::new("notify-only", "left for you: notifyOnly is on, so no agent starts", None))
}

fn paused(machine: &Machine, task: &Task, _: Millis) -> Option<Hold> {
    let pause = machine.pause_over(task)?;
    let reason = match (&pause.scope, pause.after_wakes) {
        (Scope::All, _) => "everything is paused".to_owned(),
        (Scope::Watcher(name), _) => format!("the watcher {name} is paused"),
        (Scope::Thread(_), None) => "this thread is paused".to_owned(),
        (Scope::Thread(_), Some(wakes)) => {
            format!("this thread is paused after {} in a day", counted(wakes, "run"))
        }
    };
    Some(Hold::new(PAUSED, reason, None))
}

fn backoff(machine: &Machine, task: &Task, now: Millis) -> Option<Hold> {
    if let Some(until) = task.ask.foreign_until.filter(|&until| until > now) {
        return Some(Hold::new("backoff", "another daemon has claimed it; it gets 65 minutes", Some(until)));
    }
    let (reason, until) = machine.live.get(&task.id)?.trouble.clone().filter(|(_, until)| *until > now)?;
    Some(Hold::new("backoff", reason, Some(until)))
}

fn failed_wake(machine: &Machine, task: &Task, now: Millis) -> Option<Hold> {
    let setback = machine.setback_of(task).filter(|setback| setback.retry_at > now)?;
    Some(Hold::new("backoff", format!("the last wake failed: {}", setback.cause), Some(setback.retry_at)))
}

fn debounce(machine: &Machine, task: &Task, now: Millis) -> Option<Hold> {
    let at = machine.gathered_at(task).filter(|&at| at > now)?;
    Some(Hold::new("debounce", "more messages may follow, and one run is to carry them all", Some(at)))
}

/// Names the runner that will be back first.
fn runner_cooldown(machine: &Machine, task: &Task, now: Millis) -> Option<Hold> {
    let rests: Option<Vec<&Cooldown>> =
        machine.runners_for(task).iter().map(|runner| machine.resting(&runner.name, now)).collect();
    let rests = rests?;
    let clears_at = rests.iter().map(|cooldown| cooldown.until).filter(|&until| until > now).min();
    let first = rests.iter().min_by_key(|cooldown| cooldown.until);
    Some(Hold::new(
        RUNNER_COOLDOWN,
        first.map_or("its runner is no longer in the config", |first| &first.cause),
        clears_at,
    ))
}

fn condition(_: &Machine, task: &Task, now: Millis) -> Option<Hold> {
    unmet(task, now, false)
}

fn late_condition(_: &Machine, task: &Task, now: Millis) -> Option<Hold> {
    unmet(task, now, true)
}

/// Only its source can say that a condition is met, so one whose time has passed holds until the next look.
fn unmet(task: &Task, now: Millis, after_runner: bool) -> Option<Hold> {
    let (condition, clears_at) =
        task.ask.condition.as_ref().filter(|(c, _)| c.after_runner == after_runner)?;
    Some(Hold::new(condition.gate.clone(), &condition.reason, clears_at.filter(|&at| at > now)))
}

fn thread_busy(machine: &Machine, task: &Task, _: Millis) -> Option<Hold> {
    let is_busy = machine.rows.is_busy(task);
    is_busy.then(|| Hold::new("thread-busy", "an earlier request in this thread is being answered", None))
}

fn wake_budget(machine: &Machine, task: &Task, now: Millis) -> Option<Hold> {
    let budget = machine.policy.watcher(&task.watcher)?.wake_budget;
    let is_spent = !task.ask.by_owner && machine.wakes_today(&task.thread, now) >= budget;
    is_spent.then(|| Hold::new(WAKE_BUDGET, format!("this thread has had its {budget} runs today"), None))
}

fn daily_cost(machine: &Machine, _: &Task, now: Millis) -> Option<Hold> {
    let clears_at = machine.day_is_spent(now)?;
    let limit = machine.policy.max_daily_cost_micro_usd? as f64 / 1e6;
    Some(Hold::new(
        DAILY_COST,
        format!("today's budget is spent (maxCostPerDayUsd: {limit})"),
        Some(clears_at),
    ))
}

fn runs_per_hour(machine: &Machine, _: &Task, now: Millis) -> Option<Hold> {
    let clears_at = machine.hour_is_spent(now)?;
    let reason = format!("this hour's budget is spent (runsPerHour: {})", machine.policy.runs_per_hour);
    Some(Hold::new(RUNS_PER_HOUR, reason, Some(clears_at)))
}

fn peer_share(machine: &Machine, task: &Task, now: Millis) -> Option<Hold> {
    let (peer, clears_at) = (task.peer.as_ref()?, machine.share_is_spent(task, now)?);
    let share = counted(machine.policy.peer_share(), "run");
    let reason = format!("{peer} has had {share} this hour, which is a peer's half of runsPerHour");
    Some(Hold::new("peer-share", reason, Some(clears_at)))
}

fn max_concurrent(machine: &Machine, _: &Task, _: Millis) -> Option<Hold> {
    let reason = || format!("every slot is busy (maxConcurrent: {})", machine.policy.max_concurrent);
    machine.slots_are_full().then(|| Hold::new("max-concurrent", reason(), None))
}

pub(super) fn no_daemon(machine: &Machine, _: &Task, _: Millis) -> Option<Hold> {
    machine.is_dormant.then(|| Hold::new("no-daemon", "the daemon is not running", None))
}
