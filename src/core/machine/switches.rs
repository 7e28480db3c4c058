//! The kill switch: the daemon's own, and those that sources read.

use super::Machine;
use crate::core::{Fact, Key, Row};

/// Starts the name of the fact that a source last saw its switch on, which must outlast a restart.
const HALT: &str = "halted by ";

impl Machine {
    pub(super) fn set_switch(&mut self, reason: Option<String>) {
        self.switch = reason;
        self.review.request();
    }

    /// A switch that cannot be read stays as it was last seen.
    pub(super) fn note_halt(&mut self, source: &str, halt: Option<String>, was_read: bool) {
        let name = format!("{HALT}{source}");
        match halt {
            halt if self.rows.facts.get(&name) == halt.as_ref() => return,
            Some(value) => self.put(Row::Fact(Fact { name, value })),
            None if was_read => self.delete(Key::Fact(name)),
            None => return,
        }
        self.review.request();
    }

    /// Why the kill switch holds everything, if it does.
    pub fn halt(&self) -> Option<&str> {
        self.halt_apart_from("")
    }

    /// For a source that is about to read its own switch.
    pub fn halt_apart_from(&self, source: &str) -> Option<&str> {
        let from = (std::ops::Bound::Included(HALT), std::ops::Bound::Unbounded);
        let facts = self.rows.facts.range::<str, _>(from);
        let mut halts = facts.map_while(|(name, reason)| Some((name.strip_prefix(HALT)?, reason.as_str())));
        self.switch.as_deref().or_else(|| Some(halts.find(|(of, _)| *of != source)?.1))
    }

    /// A switch may have been set while no daemon ran.
    pub(super) fn has_unread_switch(&self) -> bool {
        let mut readers = self.policy.watchers.iter().filter(|watcher| watcher.reads_switch);
        !self.is_dormant && readers.any(|watcher| !self.sources.contains_key(&watcher.source))
    }
}
