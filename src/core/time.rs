//! The present on all three clocks, and how it carries on across restarts.

pub use crate::util::time::*;

const ROUNDING: Millis = 3;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Now {
    pub wall: Wall,
    pub steady: Steady,
    pub awake: Awake,
}

impl Now {
    pub fn to_wall(self, steady: Steady) -> Wall {
        self.wall + (steady - self.steady)
    }

    pub fn to_steady(self, wall: Wall) -> Steady {
        self.steady + (wall - self.wall)
    }
}

/// The operating system's clocks. Its `steady` and `awake` start again at each boot.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SystemClocks {
    pub boot: Option<String>,
    pub time: Now,
}

/// Saved with every commit, so that our clocks carry on across restarts and reboots.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Anchor {
    pub system: SystemClocks,
    pub now: Now,
}

impl Anchor {
    pub fn first(system: SystemClocks) -> Self {
        let wall = system.time.wall;
        Self { system, now: Now { wall, steady: Steady(wall.0), awake: Awake(0) } }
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
        SystemClocks {
            boot: Some(boot.into()),
            time: Now { wall: Wall(wall), steady: Steady(steady), awake: Awake(awake) },
        }
    }

    #[test]
    fn steady_time_counts_sleep_and_reboots_but_not_jumps() {
        let start = Anchor::first(system("a", DAY, 50, 50));
        let since_start = |later| {
            let now = start.advanced_to(later).now;
            (now.steady - start.now.steady, now.awake.0)
        };
        assert_eq!(since_start(system("a", 9 * DAY, 60, 60)), (10, 10), "a jump");
        assert_eq!(since_start(system("a", DAY + HOUR, 50 + HOUR, 60)), (HOUR, 10), "a sleep");
        assert_eq!(since_start(system("b", DAY + HOUR, 70, 70)), (HOUR, 0), "a reboot");
        assert_eq!(since_start(system("b", 0, 70, 70)), (0, 0), "a reboot into the past");
    }
}
