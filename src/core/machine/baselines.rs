//! Where each watcher's history ends.

use super::Machine;
use crate::core::{Baseline, Key, Row};

impl Machine {
    /// A watcher's history ends at its first start, and again when it is pointed at something else.
    pub(super) fn start_baselines(&mut self) {
        for watcher in self.policy.watchers.clone() {
            let fingerprint @ Some(_) = watcher.fingerprint() else { continue };
            match self.rows.baselines.get(&watcher.name).cloned() {
                Some(baseline) if baseline.fingerprint == fingerprint => {}
                Some(imported) if imported.fingerprint.is_none() => {
                    self.put(Row::Baseline(Baseline { fingerprint, ..imported }));
                }
                _ => self.rebaseline(&watcher.name),
            }
        }
    }

    pub(super) fn rebaseline(&mut self, watcher: &str) {
        self.clear_cursor(watcher);
        self.rebaselined_in = self.tick;
        let policy = self.policy.watcher(watcher).cloned();
        self.put(Row::Baseline(Baseline {
            watcher: watcher.to_owned(),
            fingerprint: policy.as_ref().and_then(|policy| policy.fingerprint()),
            since: self.now.wall,
            primed: false,
        }));
        if let Some(policy) = policy {
            self.request_sweep(&policy.source);
        }
    }

    pub(super) fn clear_cursor(&mut self, watcher: &str) {
        for cursor in Vec::from_iter(self.rows.cursors(Some(watcher))) {
            self.delete(Key::Cursor(cursor));
        }
    }
}
