//! Numbers that are forgotten after a while.

use super::Machine;
use crate::core::{Counter, CounterName, Millis, Row};

impl Machine {
    pub(super) fn counter(&self, name: &CounterName) -> u64 {
        self.rows
            .counters
            .get(name)
            .filter(|counter| counter.expires_at > self.now.steady)
            .map_or(0, |counter| counter.value)
    }

    pub(super) fn set_counter(&mut self, name: CounterName, value: u64, lifetime: Millis) {
        self.put(Row::Counter(Counter { name, value, expires_at: self.now.steady + lifetime }));
    }

    /// True at most once in each `period`, across restarts.
    pub(super) fn first_time_in(&mut self, period: Millis, name: CounterName) -> bool {
        let is_first = self.counter(&name) == 0;
        if is_first {
            self.set_counter(name, 1, period);
        }
        is_first
    }
}
