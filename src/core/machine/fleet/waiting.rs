//! A queued task: the claim under which it shows why it waits, and the notice when another machine has left it stranded.

use super::{Change, claim_hold};
use crate::core::{Claim, Ending, Event, Machine, NoticeKind, Queued, Served, Steady, Subject, Task};
use crate::limits::STRANDED_CLAIM_ANNOUNCED_AFTER;

impl Machine {
    pub(super) fn settle_queued(&mut self, mut task: Task, queued: Queued) -> Option<Change> {
        if self.set_aside_items(&task) {
            return None;
        }
        // No status will come to close it.
        if self.is_finished_elsewhere(&task)
            && self.policy.watcher(&task.watcher).is_some_and(|it| !it.shows_status)
        {
            self.fire(&mut task, Event::ClosedElsewhere(Ending::Done));
            return None;
        }
        // The 65 minutes are for a `running` of a daemon outside the fleet. Within it, the claim decides.
        let claim = self.fleet.replica.claim(&task.id);
        let is_explained = claim.is_some_and(|claim| Some(&claim.stamp) >= task.attempts.claims.first());
        if queued.claimed_elsewhere_until.is_some() && is_explained {
            self.fire(&mut task, Event::Updated(Queued { claimed_elsewhere_until: None, ..queued }));
        }
        if claim_hold(self, &task, self.now.steady).is_some() {
            return self.announce_stranded(task);
        }
        let id = task.id.clone();
        let wants_to_show = self.is_reachable(&task.source) && self.has_label_to_write(&task);
        if !wants_to_show || self.holds_claim(&task, &id) || self.shown_by_another(&task).is_some() {
            return None;
        }
        self.raise_stamp(&mut task, std::slice::from_ref(&id));
        Some(self.claim_to_wait(&task))
    }

    /// The machine that says why the task waits, unless this one is more likely to run it. Equals must not take turns.
    pub(super) fn shown_by_another(&self, task: &Task) -> Option<&str> {
        let replica = &self.fleet.replica;
        let other = replica.claim(&task.id).filter(|claim| claim.is_waiting)?.machine.as_str();
        let home = replica.thread(&task.thread).and_then(|thread| thread.home.as_deref());
        let rank = |name| (replica.is_online(name), self.can_serve(name, &task.watcher), home == Some(name));
        Some(other).filter(|&other| other != self.me() && rank(other) >= rank(self.me()))
    }

    pub(super) fn claim_to_wait(&self, task: &Task) -> Change {
        Change::of_claim(&task.id, Claim { is_waiting: true, ..self.claim_as_ours(task, &task.id) })
    }

    /// The machine that notes the silence in the claim is the one that tells the owner.
    fn announce_stranded(&mut self, mut task: Task) -> Option<Change> {
        let served = self.served_elsewhere(&task).filter(|served| served.ended_at.is_none())?.clone();
        if let Some(name) = &served.announced_by {
            if name == self.me() && task.fleet_mut().announced.replace(served.stamp) != Some(served.stamp) {
                self.save(&task);
                self.notify(NoticeKind::Stranded, &task.party(), Some(&task.id));
            }
            return None;
        }
        let due_at = self.stranded_since(&served)? + STRANDED_CLAIM_ANNOUNCED_AFTER;
        if due_at > self.now.steady {
            self.fleet.timers.insert((due_at, Subject::Task(task.id)));
            return None;
        }
        let mut change = Change::default();
        for id in self.claims_of(&task) {
            let mut claim = self.fleet.replica.claim(&id).cloned().unwrap_or_default();
            if let Some(served) = &mut claim.served {
                served.announced_by = Some(self.me().into());
                change.swap_claim(&id, claim);
            }
        }
        Some(change)
    }

    /// Its machine is away, or has lost its record of the run.
    fn stranded_since(&mut self, served: &Served) -> Option<Steady> {
        if self.fleet.replica.is_online(&served.machine) {
            return self.reservation_of(served).is_none().then(|| self.now.to_steady(served.stamp));
        }
        Some(self.fleet.away.entry(served.machine.clone()).or_insert((self.now.steady, None)).0)
    }
}
