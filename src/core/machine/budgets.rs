//! The hourly budget, the peers' shares of it, and each thread's daily one. All are on the steady clock, so a
//! jump refills none.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::Machine;
use crate::core::{DAY, HOUR, Key, Launch, Row, Run, RunId, Steady, Task, TaskId, Wakes};

impl Machine {
    /// Runs charged in the hour before `now`.
    pub fn launches_in_hour(&self, now: Steady) -> u64 {
        self.own_launches_in_hour(now).max(self.fleet_launches())
    }

    pub(super) fn own_launches_in_hour(&self, now: Steady) -> u64 {
        let expired = self.rows.launches.iter().take_while(|((at, _), _)| *at + HOUR <= now);
        self.rows.launch_total - expired.map(|(_, &count)| u64::from(count)).sum::<u64>()
    }

    /// When the hourly budget will have room again, if it has none.
    pub(super) fn hour_is_spent(&self, now: Steady) -> Option<Steady> {
        let limit = u64::from(self.policy.runs_per_hour);
        let mut left = self.rows.launch_total;
        let mut room_at = if limit == 0 { now + HOUR } else { now };
        for ((at, _), &count) in &self.rows.launches {
            if left < limit {
                break;
            }
            left -= u64::from(count);
            room_at = room_at.max(*at + HOUR);
        }
        (room_at > now).then_some(room_at).max(self.fleet_hour_is_spent(now))
    }

    /// When the task's peer will be within its share again, if it is not.
    pub(super) fn share_is_spent(&self, task: &Task, now: Steady) -> Option<Steady> {
        let launches = self.rows.launches_by_peer.get(&task.party()).filter(|_| !task.ask.is_explicit())?;
        let (at, _) = launches.iter().nth_back(self.policy.peer_share() as usize - 1)?;
        Some(*at + HOUR).filter(|&room_at| room_at > now)
    }

    /// The same for all peers together.
    pub(super) fn joint_share_is_spent(&self, task: &Task, now: Steady) -> Option<Steady> {
        let share = self.policy.share_of_all_peers() as usize;
        let by_peer = self.rows.launches_by_peer.values();
        if task.ask.is_explicit() || by_peer.clone().map(BTreeSet::len).sum::<usize>() < share {
            return None;
        }
        let mut newest_first: Vec<_> = by_peer.flatten().map(|(at, _)| Reverse(*at)).collect();
        let (_, Reverse(at), _) = newest_first.select_nth_unstable(share - 1);
        Some(*at + HOUR).filter(|&room_at| room_at > now)
    }

    pub(super) fn wakes_today(&self, thread: &TaskId, now: Steady) -> u32 {
        let own = self.rows.wakes(thread).filter(|wakes| wakes.day_ends_at > now);
        own.map_or(0, |wakes| wakes.count).max(self.fleet_wakes_today(thread, now))
    }

    /// The end of the UTC day, fixed on the steady clock when the day's first charge is made.
    pub(super) fn end_of_day(&self) -> Steady {
        self.now.steady + DAY - self.now.wall.0.rem_euclid(DAY)
    }

    pub(super) fn charge(&mut self, run: &Run, task: &Task) {
        let peer = (task.peer.is_some() && run.woke_thread).then(|| task.party());
        self.put(Row::Launch(Launch { at: run.admitted_at, run: run.id, count: 1, peer }));
        if run.woke_thread {
            let today = self.rows.wakes(&run.thread).filter(|wakes| wakes.day_ends_at > self.now.steady);
            let (count, day_ends_at) = today.map_or((0, self.end_of_day()), |w| (w.count, w.day_ends_at));
            self.put(Row::Wakes(Wakes { thread: run.thread.clone(), count: count + 1, day_ends_at }));
        }
    }

    /// Gives back the attempt and both charges of a run in which no model worked.
    pub(super) fn refund(&mut self, task: &mut Task, run: RunId) {
        let Some(run) = self.rows.run(run) else { return };
        task.attempts.count = task.attempts.count.saturating_sub(1);
        self.delete(Key::Launch(run.admitted_at, run.id));
        let charged = self.rows.wakes(&run.thread).filter(|wakes| wakes.day_ends_at - DAY <= run.admitted_at);
        if let Some(wakes) = charged.filter(|_| run.woke_thread) {
            self.put(Row::Wakes(Wakes { count: wakes.count.saturating_sub(1), ..wakes }));
        }
    }
}
