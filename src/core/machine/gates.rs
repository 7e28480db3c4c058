//! The one ordered list of reasons to wait. The scheduler and `explain` both read it, so they cannot disagree.

use super::authors::not_allowed;
use super::fleet::{claim_hold, thread_hold};
use super::{Machine, Obstacle};
use crate::core::{Cooldown, Gate, Hold, Priority, Scope, Steady, Task, TaskId};
use crate::util::text::counted;

/// Takes the steady time, so that asking changes nothing.
type Check = fn(&Machine, &Task, Steady) -> Option<Hold>;

const GATES: [Check; 26] = [
    kill_switch,
    source,
    unread_switch,
    unfinished_sweep,
    disabled,
    claim_hold,
    condition,
    typing,
    not_allowed,
    notify_only,
    paused,
    backoff,
    stalled,
    failed_wake,
    debounce,
    runner_cooldown,
    late_condition,
    thread_busy,
    thread_hold,
    folder_busy,
    wake_budget,
    daily_cost,
    runs_per_hour,
    peer_share,
    max_concurrent,
    no_daemon,
];

impl Machine {
    /// The first gate that holds a queued task.
    pub(super) fn first_hold(&self, task: &Task, now: Steady) -> Option<Hold> {
        GATES.iter().find_map(|gate| gate(self, task, now))
    }

    /// Whether something holds every task, whichever it is.
    pub(super) fn is_saturated(&self) -> bool {
        self.halt().is_some()
            || self.slots_are_full(self.now.steady)
            || self.hour_is_spent(self.now.steady).or(self.day_is_spent(self.now.steady)).is_some()
    }

    /// Whether an admitted task must go back after all, because of what happened while it was claimed.
    pub(super) fn is_recalled(&self, task: &Task) -> bool {
        let now = self.now.steady;
        let has_lost_its_folder = || self.runner_of(task).is_some_and(|own| self.is_folder_busy(own, now));
        let has_lost_its_slot =
            self.is_stalled(task, now) && (self.slots_are_full(now) || has_lost_its_folder());
        let gates = [kill_switch, unread_switch, disabled, not_allowed, notify_only, paused];
        has_lost_its_slot || gates.iter().any(|gate| gate(self, task, now).is_some())
    }

    /// What the owner has done to stop all work in a thread. A source that chooses when to open a task waits for it.
    pub fn hold_on_thread(&self, watcher: &str, thread: &TaskId) -> Option<Hold> {
        let task = self.lone_task(thread.clone(), "", watcher);
        [kill_switch, disabled, paused, no_daemon].iter().find_map(|gate| gate(self, &task, self.now.steady))
    }

    /// When the request's author will have finished with it, as far as is known.
    pub(super) fn ready_at(&self, task: &Task) -> Steady {
        let live = self.live.get(&task.id).filter(|_| task.ask.priority != Priority::Immediate);
        live.map_or(Steady::MIN, |live| live.editing_until).max(task.ask.quiet_at)
    }

    fn slots_are_full(&self, now: Steady) -> bool {
        self.slots_in_use(now) >= self.policy.max_concurrent as usize
    }
}

impl Obstacle {
    pub fn hold(&self) -> Hold {
        Hold::new(Gate::other(self.gate), &self.reason, None)
    }
}

fn kill_switch(machine: &Machine, _: &Task, _: Steady) -> Option<Hold> {
    machine.halt().map(|reason| Hold::new(Gate::KillSwitch, reason, None))
}

fn source(machine: &Machine, task: &Task, _: Steady) -> Option<Hold> {
    machine.source_hold(&task.source).or_else(|| {
        let obstacle = machine.sources.get(&task.source)?.obstacles_by_watcher.get(&task.watcher)?;
        Some(obstacle.hold())
    })
}

impl Machine {
    pub(super) fn source_hold(&self, source: &str) -> Option<Hold> {
        match self.sources.get(source) {
            None if self.is_dormant => None,
            None => Some(Hold::new(Gate::Starting, "the daemon has not looked at it since starting", None)),
            Some(state) => state.obstacle.as_ref().map(Obstacle::hold),
        }
    }
}

fn unfinished_sweep(machine: &Machine, task: &Task, _: Steady) -> Option<Hold> {
    let reason = "the daemon is still reading the requests that came with it";
    machine.is_mid_sweep(&task.source).then(|| Hold::new(Gate::Starting, reason, None))
}

fn unread_switch(machine: &Machine, _: &Task, _: Steady) -> Option<Hold> {
    machine
        .has_unread_switch()
        .then(|| Hold::new(Gate::Starting, "the kill switch has not been read yet", None))
}

impl Machine {
    /// Whether a gate holds it that only the owner's own ask passes.
    pub(super) fn needs_the_owner(&self, task: &Task) -> bool {
        [paused, wake_budget, peer_share].iter().any(|gate| gate(self, task, self.now.steady).is_some())
    }
}

fn disabled(machine: &Machine, task: &Task, _: Steady) -> Option<Hold> {
    let Some(watcher) = machine.policy.watcher(&task.watcher) else {
        let fate =
            if machine.policy.is_disabled(&task.watcher) { "disabled" } else { "no longer in the config" };
        return Some(Hold::new(Gate::Disabled, format!("its watcher is {fate}"), None));
    };
    let is_gone = task.peer.as_ref().is_some_and(|peer| !watcher.peers.contains(peer));
    is_gone.then(|| {
        Hold::new(Gate::Disabled, format!("its peer is no longer in the config of {}", task.watcher), None)
    })
}

fn typing(machine: &Machine, task: &Task, now: Steady) -> Option<Hold> {
    let ready_at = machine.ready_at(task);
    (ready_at > now).then(|| being_written(Some(ready_at)))
}

pub(super) fn being_written(until: Option<Steady>) -> Hold {
    Hold::new(Gate::Typing, "it is still being written", until)
}

fn notify_only(machine: &Machine, task: &Task, _: Steady) -> Option<Hold> {
    let is_on = machine.policy.watcher(&task.watcher)?.notify_only;
    is_on.then(|| Hold::new(Gate::NotifyOnly, "left for you: notifyOnly is on, so no agent starts", None))
}

fn paused(machine: &Machine, task: &Task, _: Steady) -> Option<Hold> {
    let pause = machine.pause_over(task)?;
    let reason = match (&pause.scope, pause.after_wakes) {
        (Scope::All, _) => "everything is paused".to_owned(),
        (Scope::Watcher(name), _) => format!("the watcher {name} is paused"),
        (Scope::Thread(_), None) => "this thread is paused".to_owned(),
        (Scope::Thread(_), Some(wakes)) => {
            format!("this thread is paused after {} in a day", counted(wakes, "run"))
        }
    };
    Some(Hold::new(Gate::Paused, reason, None))
}

fn backoff(machine: &Machine, task: &Task, now: Steady) -> Option<Hold> {
    if let Some(until) = task.phase().queued()?.claimed_elsewhere_until.filter(|&until| until > now) {
        return Some(Hold::new(
            Gate::Backoff,
            "another daemon has claimed it; it gets 65 minutes",
            Some(until),
        ));
    }
    let (reason, until) = machine.live.get(&task.id)?.trouble.clone().filter(|(_, until)| *until > now)?;
    Some(Hold::new(Gate::Backoff, reason, Some(until)))
}

fn stalled(machine: &Machine, task: &Task, now: Steady) -> Option<Hold> {
    machine.behind_stalled_claim(task, now)
}

fn failed_wake(machine: &Machine, task: &Task, now: Steady) -> Option<Hold> {
    let backoff = machine.backoff_of(task).filter(|backoff| backoff.retry_at > now)?;
    Some(Hold::new(Gate::Backoff, format!("the last wake failed: {}", backoff.cause), Some(backoff.retry_at)))
}

fn debounce(machine: &Machine, task: &Task, now: Steady) -> Option<Hold> {
    let at = machine.gathered_at(task).filter(|&at| at > now)?;
    Some(Hold::new(Gate::Debounce, "more messages may follow, and one run is to carry them all", Some(at)))
}

/// Names the runner that will be back first.
fn runner_cooldown(machine: &Machine, task: &Task, now: Steady) -> Option<Hold> {
    let cooldowns: Option<Vec<&Cooldown>> =
        machine.runners_for(task).iter().map(|runner| machine.cooldown_of(runner, now)).collect();
    let cooldowns = cooldowns?;
    let clears_at = cooldowns.iter().map(|cooldown| cooldown.until).filter(|&until| until > now).min();
    let first = cooldowns.iter().min_by_key(|cooldown| cooldown.until);
    Some(Hold::new(
        Gate::RunnerCooldown,
        first.map_or("its runner is no longer in the config", |first| &first.cause),
        clears_at,
    ))
}

fn condition(_: &Machine, task: &Task, now: Steady) -> Option<Hold> {
    unmet(task, now, false)
}

fn late_condition(_: &Machine, task: &Task, now: Steady) -> Option<Hold> {
    unmet(task, now, true)
}

/// Only its source can say that a condition is met, so one whose time has passed holds until the next sweep.
fn unmet(task: &Task, now: Steady, after_runner: bool) -> Option<Hold> {
    let (condition, clears_at) =
        task.phase().queued()?.condition.as_ref().filter(|(c, _)| c.after_runner == after_runner)?;
    Some(Hold::new(Gate::other(condition.gate.clone()), &condition.reason, clears_at.filter(|&at| at > now)))
}

fn thread_busy(machine: &Machine, task: &Task, _: Steady) -> Option<Hold> {
    let is_busy = machine.rows.is_busy(task);
    is_busy.then(|| Hold::new(Gate::ThreadBusy, "an earlier request in this thread is being answered", None))
}

/// The reason names no folder, since it is written where others may read it.
fn folder_busy(machine: &Machine, task: &Task, now: Steady) -> Option<Hold> {
    if machine.free_runners(task, now).next().is_some() {
        return None;
    }
    let resting = machine.runners_for(task).into_iter().filter_map(|runner| machine.cooldown_of(runner, now));
    let clears_at = resting.map(|cooldown| cooldown.until).filter(|&until| until > now).min();
    let reason =
        "another run may be writing in its git checkout; `runner.worktree` gives each thread its own";
    Some(Hold::new(Gate::FolderBusy, reason, clears_at))
}

fn wake_budget(machine: &Machine, task: &Task, now: Steady) -> Option<Hold> {
    let budget = machine.policy.watcher(&task.watcher)?.wake_budget;
    let is_spent = !task.ask.is_explicit() && machine.wakes_today(&task.thread, now) >= budget;
    is_spent
        .then(|| Hold::new(Gate::WakeBudget, format!("this thread has had its {budget} runs today"), None))
}

fn daily_cost(machine: &Machine, _: &Task, now: Steady) -> Option<Hold> {
    let clears_at = machine.day_is_spent(now)?;
    let limit = machine.policy.max_daily_cost_micro_usd? as f64 / 1e6;
    Some(Hold::new(
        Gate::DailyCost,
        format!("today's budget is spent (maxCostPerDayUsd: {limit})"),
        Some(clears_at),
    ))
}

fn runs_per_hour(machine: &Machine, _: &Task, now: Steady) -> Option<Hold> {
    let clears_at = machine.hour_is_spent(now)?;
    let reason = format!("this hour's budget is spent (runsPerHour: {})", machine.policy.runs_per_hour);
    Some(Hold::new(Gate::RunsPerHour, reason, Some(clears_at)))
}

/// Names the share that has room last.
fn peer_share(machine: &Machine, task: &Task, now: Steady) -> Option<Hold> {
    let peer = task.peer.as_ref()?;
    let (own, joint) = (machine.share_is_spent(task, now), machine.joint_share_is_spent(task, now));
    let clears_at = own.max(joint)?;
    let reason = if own >= joint {
        let share = counted(machine.policy.peer_share(), "run");
        format!("{peer} has had {share} this hour, which is a peer's half of runsPerHour")
    } else {
        let share = counted(machine.policy.share_of_all_peers(), "run");
        format!(
            "the peers have had {share} this hour between them, and the rest of runsPerHour is kept for you"
        )
    };
    Some(Hold::new(Gate::PeerShare, reason, Some(clears_at)))
}

fn max_concurrent(machine: &Machine, _: &Task, now: Steady) -> Option<Hold> {
    let reason = || format!("every slot is busy (maxConcurrent: {})", machine.policy.max_concurrent);
    machine.slots_are_full(now).then(|| Hold::new(Gate::MaxConcurrent, reason(), None))
}

pub(super) fn no_daemon(machine: &Machine, _: &Task, _: Steady) -> Option<Hold> {
    machine.is_dormant.then(|| Hold::new(Gate::NoDaemon, "the daemon is not running", None))
}
