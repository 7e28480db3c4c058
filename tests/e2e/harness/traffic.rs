//! What the daemon costs the tab and the store.

use std::fs;

use km_agent_dispatch::testing::Exchange;

use super::{Notes, World, wait_until};

pub const CANDIDATES: &str = include_str!("../../../src/sources/notes/candidates.sql");
pub const SURROUNDINGS: &str = include_str!("../../../src/sources/notes/surroundings.sql");

/// The read with which a sweep for mentions begins.
pub fn begins_sweep(exchange: &Exchange) -> bool {
    exchange.command["sql"] == CANDIDATES
}

/// The read of a query watcher's ids.
pub fn lists_ids(exchange: &Exchange) -> bool {
    exchange.command["sql"].as_str().is_some_and(|sql| sql.contains("AS ids FROM ("))
}

pub fn is_write(exchange: &Exchange) -> bool {
    exchange.command["type"] == "update-block" || exchange.command["type"] == "reconcile-markdown-subtree"
}

pub fn status_written(exchange: &Exchange) -> Option<&str> {
    exchange.command["properties"]["agent:status"].as_str()
}

/// The blocks whose text and surroundings it reads.
pub fn blocks_read(exchange: &Exchange) -> Vec<String> {
    let is_read = exchange.command["sql"].as_str().is_some_and(|sql| sql.starts_with(SURROUNDINGS));
    let roots = exchange.command["params"][2].as_str().filter(|_| is_read);
    roots.map_or_else(Vec::new, |roots| serde_json::from_str(roots).unwrap())
}

/// Of the commands and their results, without HTTP.
pub fn bytes(exchanges: &[Exchange]) -> usize {
    exchanges.iter().map(|exchange| exchange.command_bytes + exchange.result_bytes).sum()
}

impl Notes {
    /// Takes the tab's record, up to at least the command that is the last of `count` such.
    #[track_caller]
    pub fn traffic_until(&self, count: usize, counts: impl Fn(&Exchange) -> bool) -> Vec<Exchange> {
        let (mut all, mut seen) = (Vec::new(), 0);
        wait_until(&format!("{count} such commands"), || {
            let new = self.graph.take_exchanges();
            seen += new.iter().filter(|exchange| counts(exchange)).count();
            all.extend(new);
            seen >= count
        });
        all
    }

    /// The traffic of the next `count` whole sweeps.
    #[track_caller]
    pub fn next_sweeps(&self, count: usize, marks_sweep: fn(&Exchange) -> bool) -> Vec<Exchange> {
        self.graph.take_exchanges();
        let all = self.traffic_until(count + 1, marks_sweep);
        let marks: Vec<usize> = (0..all.len()).filter(|&at| marks_sweep(&all[at])).collect();
        all[marks[0]..marks[count]].to_vec()
    }
}

impl World {
    /// How many commits the store has had.
    pub fn commits(&self) -> u64 {
        let witness = fs::read_to_string(self.path("km/agent-dispatch.db.witness")).unwrap();
        u64::from_str_radix(witness.split(' ').next().unwrap(), 16).unwrap()
    }
}
