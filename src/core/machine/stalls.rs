//! What follows when a destination does not answer in time.
//!
//! The late write stays in flight: a thread that hangs in a share cannot be called back, and each new try would hang
//! another. So the write is listed, and its task gives up whatever other destinations need.

use super::Machine;
use crate::core::{Gate, Hold, SECOND, State, Steady, Task};
use crate::limits::WRITE_DEADLINE;

const MAX_STALLED_CLAIMS: usize = 3;

impl Machine {
    /// Where the task's writes go.
    pub(super) fn destination<'a>(&'a self, task: &'a Task) -> &'a str {
        self.policy.enabled_or_not(&task.watcher).map_or(&task.source, |watcher| &watcher.destination)
    }

    /// What counts against `maxConcurrent`. A stalled claim does not, since it may never end.
    pub fn slots_in_use(&self, now: Steady) -> usize {
        self.rows.slot_holders.len() - self.stalled_claims(now).count()
    }

    pub(super) fn is_stalled(&self, task: &Task, now: Steady) -> bool {
        task.state().is_claim() && is_late(task.current.since(), now)
    }

    /// When a claim will give up its slot, unless it is answered first.
    pub(super) fn next_stall(&self, now: Steady) -> Option<Steady> {
        self.rows.claims.iter().map(|(since, _)| *since + WRITE_DEADLINE).find(|&at| at > now)
    }

    fn stalled_claims(&self, now: Steady) -> impl Iterator<Item = &Task> {
        let late = self.rows.claims.iter().take_while(move |(since, _)| is_late(*since, now));
        // Without a daemon no write is in flight, however old the claim.
        late.filter(|_| !self.is_dormant).filter_map(|(_, id)| self.rows.open_task(id))
    }

    /// Holds a queued task behind a stalled claim, or the whole queue would take a slot and a charge in turn.
    /// A claim that is between tries may fail for a cause of its own, so it takes several of those.
    pub(super) fn behind_stalled_claim(&self, task: &Task, now: Steady) -> Option<Hold> {
        let destination = self.destination(task);
        let is_ahead =
            |other: &&Task| other.state() == State::Claiming && self.destination(other) == destination;
        let began_at = |other: &Task| self.jobs.allowances.get(destination)?.began_at(&other.id);
        let (_, ahead) = self.stalled_claims(now).filter(is_ahead).enumerate().find(|(before, other)| {
            before + 1 == MAX_STALLED_CLAIMS || began_at(other).is_some_and(|since| is_late(since, now))
        })?;
        Some(stalled(destination, &format!("the write for {}", ahead.id)))
    }

    /// Says so if the task's write is late, or waits for room behind writes that all are.
    pub(super) fn late_write(&self, task: &Task, now: Steady) -> Option<Hold> {
        let mut allowances = self.jobs.allowances.iter();
        if let Some((name, since)) = allowances.find_map(|(name, own)| Some((name, own.began_at(&task.id)?)))
        {
            return is_late(since, now).then(|| stalled(name, "its write"));
        }
        let destination = self.destination(task);
        let full = self.jobs.allowances.get(destination).filter(|allowance| !allowance.has_room())?;
        is_late(full.last_began_at()?, now).then(|| stalled(destination, "earlier writes"))
    }
}

fn is_late(since: Steady, now: Steady) -> bool {
    since + WRITE_DEADLINE <= now
}

fn stalled(destination: &str, what: &str) -> Hold {
    let reason = format!("{destination} has not finished {what} within {} s", WRITE_DEADLINE / SECOND);
    Hold::new(Gate::Stalled, reason, None)
}
