//! Three clocks, because a laptop sleeps and its wall clock jumps.

use serde::{Deserialize, Serialize};

pub use crate::util::time::*;

const ROUNDING: Millis = 3;

/// The wall clock, for code outside the machine.
pub fn wall_clock() -> Millis {
    jiff::Timestamp::now().as_millisecond()
}

/// A moment on the wall clock, as RFC 3339.
pub fn timestamp(wall: Millis) -> Option<String> {
    jiff::Timestamp::from_millisecond(wall).ok().map(|time| format!("{time:.3}"))
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Now {
    /// Since the Unix epoch. For people, and for comparing with the times of other programs.
    pub wall: Millis,
    /// Counts sleep, and never jumps. Every budget and deadline is on this clock unless it says otherwise.
    pub steady: Millis,
    /// Stands still during sleep.
    pub awake: Millis,
}

impl Now {
    pub fn to_wall(self, steady: Millis) -> Millis {
        self.wall.saturating_add(steady.saturating_sub(self.steady))
    }

    pub fn to_steady(self, wall: Millis) -> Millis {
        self.steady.saturating_add(wall.saturating_sub(self.wall))
    }
}

/// The operating system's clocks. Its `steady` and `awake` start again at each boot.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SystemClocks {
    pub boot: Option<String>,
    pub time: Now,
}

/// Saved with every commit, so that our clocks carry on across restarts and reboots.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Anchor {
    pub system: SystemClocks,
    pub now: Now,
}

impl Anchor {
    pub fn first(system: SystemClocks) -> Self {
        let wall = system.time.wall;
        Self { system, now: Now { wall, steady: wall, awake: 0 } }
    }

    /// Only across a reboot is the wall clock believed, and then only forwards.
    pub fn advanced_to(&self, system: SystemClocks) -> Self {
        let (before, after) = (self.system.time, system.time);
        let (steady, awake) = if system.boot == self.system.boot && after.steady >= before.steady {
            (after.steady - before.steady, after.awake - before.awake)
        } else {
            (after.wall - before.wall, 0)
        };
        // Two clocks read in turn and rounded apart would make one moment show as two.
        let expected = self.now.wall + steady;
        let now = Now {
            wall: if (after.wall - expected).abs() <= ROUNDING { expected } else { after.wall },
            steady: self.now.steady + steady.max(0),
            awake: self.now.awake + awake.max(0),
        };
        Self { system, now }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn system(boot: &str, wall: Millis, steady: Millis, awake: Millis) -> SystemClocks {
        SystemClocks { boot: Some(boot.into()), time: Now { wall, steady, awake } }
    }

    #[test]
    fn steady_time_counts_sleep_and_reboots_but_not_jumps() {
        let start = Anchor::first(system("a", DAY, 50, 50));
        let since_start = |later| {
            let now = start.advanced_to(later).now;
            (now.steady - start.now.steady, now.awake)
        };
        assert_eq!(since_start(system("a", 9 * DAY, 60, 60)), (10, 10), "a jump");
        assert_eq!(since_start(system("a", DAY + HOUR, 50 + HOUR, 60)), (HOUR, 10), "a sleep");
        assert_eq!(since_start(system("b", DAY + HOUR, 70, 70)), (HOUR, 0), "a reboot");
        assert_eq!(since_start(system("b", 0, 70, 70)), (0, 0), "a reboot into the past");
    }
}
