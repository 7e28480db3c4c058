//! Sweeping a source again when what holds back one of its items may have changed.

use super::Machine;
use crate::core::State;

impl Machine {
    /// The pauses and the kill switch, in brief.
    pub(super) fn owners_stops(&self) -> (usize, bool) {
        (self.rows.pauses.len(), self.halt().is_some())
    }

    /// A source holds an item back for a pause, the kill switch or an earlier task, and sees none of them end.
    pub(super) fn sweep_held_items(&mut self, stops_before: (usize, bool)) {
        let has_ended = (self.step.transitions.iter())
            .any(|transition| matches!(transition.result, Ok((State::Closed | State::Parked, _))));
        if has_ended || stops_before != self.owners_stops() {
            self.holds_changed_in = self.tick;
            self.sweep_sources_with_held_items();
        }
    }

    pub(super) fn sweep_sources_with_held_items(&mut self) {
        let sources =
            self.sources.iter().filter(|(_, state)| state.unready.iter().any(|item| item.hold.is_some()));
        for source in Vec::from_iter(sources.map(|(name, _)| name.clone())) {
            self.request_sweep(&source);
        }
    }
}
