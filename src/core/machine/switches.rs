//! The kill switch: the daemon's own, and those that sources read.

use super::{Machine, WatcherPolicy};
use crate::core::{Fact, FactKey, Key, Row};

impl Machine {
    pub(super) fn set_switch(&mut self, reason: Option<String>) {
        self.switch = reason;
        self.review.request();
    }

    /// A switch that cannot be read stays as it was last seen.
    pub(super) fn note_halt(&mut self, source: &str, halt: Option<String>, was_read: bool) {
        let key = FactKey::Halted(source.to_owned());
        match halt.map(|reason| Fact::Halted { source: source.to_owned(), reason }) {
            fact if self.rows.facts.get(&key) == fact.as_ref() => return,
            Some(fact) => self.put(Row::Fact(fact)),
            None if was_read => self.delete(Key::Fact(key)),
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
        self.switch.as_deref().or_else(|| Some(self.halts_by_source().find(|(of, _)| *of != source)?.1))
    }

    /// Each source whose own switch is on, with the reason.
    pub fn halts_by_source(&self) -> impl Iterator<Item = (&String, &str)> {
        // Every gate check asks, so this passes over the other facts.
        let facts = self.rows.facts.range(FactKey::Halted(String::new())..);
        facts.map_while(|(_, fact)| match fact {
            Fact::Halted { source, reason } => Some((source, reason.as_str())),
            _ => None,
        })
    }

    /// A switch may have been set while no daemon ran.
    pub(super) fn has_unread_switch(&self) -> bool {
        let mut readers = self.policy.watchers.iter().filter(|watcher| watcher.reads_switch);
        let is_unread = |watcher: &WatcherPolicy| {
            !self.sources.contains_key(watcher.task_source.as_ref().unwrap_or(&watcher.source))
        };
        !self.is_dormant && readers.any(is_unread)
    }
}
