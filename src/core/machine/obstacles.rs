//! Telling the owner of an obstacle that only they can remove.

use super::{Machine, Obstacle, SourceState};
use crate::core::{Awake, Party, Task};
use crate::limits::OBSTACLE_ANNOUNCED_AFTER;

#[derive(Debug)]
pub(super) enum Lasting {
    /// Sleep does not count, since a tab needs a moment to return after it.
    Since(Awake),
    Announced,
}

impl Machine {
    pub(super) fn announce_obstacles(&mut self, before: Option<&SourceState>, now: &SourceState) {
        for (watcher, obstacle) in &now.obstacles_by_watcher {
            let is_new = before.and_then(|before| before.obstacles_by_watcher.get(watcher)) != Some(obstacle);
            if let Some(kind) = obstacle.notice.filter(|_| is_new) {
                self.notify(kind, &Party::watcher(watcher), None);
            }
        }
    }

    pub(super) fn obstacle_of(&self, watcher: &str) -> Option<&Obstacle> {
        self.sources.values().find_map(|source| source.obstacles_by_watcher.get(watcher))
    }

    /// One notice for as long as it lasts, however many sources it stops. A source that is stopped is swept every few
    /// seconds, so this needs no deadline.
    pub(super) fn announce_lasting_obstacles(&mut self) {
        let notice_for = |source: &str| self.sources.get(source)?.obstacle.as_ref()?.notice;
        let standing = Vec::from_iter(self.sources.keys().filter_map(|source| notice_for(source)));
        self.lasting.retain(|kind, _| standing.contains(kind));
        let mut due = Vec::new();
        for kind in standing {
            let lasting = self.lasting.entry(kind).or_insert(Lasting::Since(self.now.awake));
            let waits = |task: &&Task| {
                (task.state().is_queued() || task.state().awaits_write())
                    && notice_for(&task.source) == Some(kind)
            };
            let stopped = self.sources.iter().filter(|(source, _)| notice_for(source) == Some(kind));
            let mut items =
                stopped.flat_map(|(_, state)| &state.unready).map(|item| Party::watcher(&item.watcher));
            if matches!(lasting, Lasting::Since(since) if *since + OBSTACLE_ANNOUNCED_AFTER <= self.now.awake)
                && let Some(party) =
                    self.rows.open_tasks().find(waits).map(Task::party).or_else(|| items.next())
            {
                *lasting = Lasting::Announced;
                due.push((kind, party));
            }
        }
        due.into_iter().for_each(|(kind, party)| self.notify(kind, &party, None));
    }
}
