//! Reading the operating system's clocks.

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

use crate::core::{Anchor, Awake, Millis, Now, Steady, SystemClocks, wall_clock};
use crate::util::host::boot_id;

pub struct Clock {
    anchor: Anchor,
}

impl Clock {
    /// Carries on from the store's last commit.
    pub fn resume(last: Option<&Anchor>) -> Self {
        let system = SystemClocks { boot: boot_id(), time: system_time() };
        Self {
            anchor: last
                .map_or_else(|| Anchor::first(system.clone()), |last| last.advanced_to(system.clone())),
        }
    }

    pub fn anchor(&self) -> Anchor {
        self.anchor.advanced_to(SystemClocks { boot: self.anchor.system.boot.clone(), time: system_time() })
    }

    pub fn now(&self) -> Now {
        self.anchor().now
    }
}

/// How long ago the machine booted.
pub fn uptime() -> Duration {
    crate::core::duration(system_time().steady.0)
}

fn read(clock: ClockId) -> Millis {
    let time = clock_gettime(clock);
    time.tv_sec * 1000 + time.tv_nsec / 1_000_000
}

#[cfg(target_os = "linux")]
fn system_time() -> Now {
    Now {
        wall: wall_clock(),
        steady: Steady(read(ClockId::Boottime)),
        awake: Awake(read(ClockId::Monotonic)),
    }
}

/// Here the monotonic clock counts sleep, and `Instant` does not. `Instant` has no origin that outlives a
/// process, so the time between two daemons counts as awake.
#[cfg(not(target_os = "linux"))]
fn system_time() -> Now {
    use std::sync::LazyLock;
    use std::time::Instant;

    static START: LazyLock<(Millis, Instant)> = LazyLock::new(|| (read(ClockId::Monotonic), Instant::now()));
    let awake = START.0 + crate::core::millis(START.1.elapsed());
    Now { wall: wall_clock(), steady: Steady(read(ClockId::Monotonic)), awake: Awake(awake) }
}
