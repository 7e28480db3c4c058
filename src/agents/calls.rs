//! The tool calls that have begun and have no result yet.

use std::collections::BTreeMap;

use super::findings::short_id;

const MAX_CALLS: usize = 1_000;

/// Each call's id, with that of the call which started its sub-agent. That is empty for the main agent's calls.
#[derive(Default)]
pub struct Calls(BTreeMap<String, String>);

impl Calls {
    pub fn begin(&mut self, id: &str, parent: &str) {
        if self.0.len() < MAX_CALLS {
            self.0.insert(short_id(id).to_owned(), short_id(parent).to_owned());
        }
    }

    pub fn end(&mut self, id: &str) {
        self.0.remove(short_id(id));
    }

    /// Ends the calls of one agent, whose results will not come.
    pub fn end_those_of(&mut self, parent: &str) {
        self.0.retain(|_, its_parent| its_parent != short_id(parent));
    }

    pub fn end_all(&mut self) {
        self.0.clear();
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}
