//! Lengths of time, and moments on three clocks, because a laptop sleeps and its wall clock jumps.

use std::ops::{Add, Sub};
use std::thread;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

/// A length of time in milliseconds.
pub type Millis = i64;

pub const SECOND: Millis = 1000;
pub const MINUTE: Millis = 60 * SECOND;
pub const HOUR: Millis = 60 * MINUTE;
pub const DAY: Millis = 24 * HOUR;

/// A moment on one clock. Its arithmetic saturates, since other programs can give us any time at all.
macro_rules! moment {
    ($(#[$attribute:meta])* $name:ident) => {
        $(#[$attribute])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub Millis);

        impl Add<Millis> for $name {
            type Output = Self;
            fn add(self, span: Millis) -> Self {
                Self(self.0.saturating_add(span))
            }
        }

        impl Sub<Millis> for $name {
            type Output = Self;
            fn sub(self, span: Millis) -> Self {
                Self(self.0.saturating_sub(span))
            }
        }

        impl Sub for $name {
            type Output = Millis;
            fn sub(self, earlier: Self) -> Millis {
                self.0.saturating_sub(earlier.0)
            }
        }
    };
}

moment! {
    /// Since the Unix epoch. For people, and for comparing with the times of other programs.
    #[derive(Serialize, Deserialize)]
    Wall
}

moment! {
    /// Counts sleep, and never jumps. For budgets and deadlines.
    Steady
}

moment! {
    /// Stands still during sleep. For timeouts.
    Awake
}

impl Steady {
    /// Before every other moment: what is due then is due now.
    pub const MIN: Self = Self(Millis::MIN);
    pub const MAX: Self = Self(Millis::MAX);
}

/// Only for code outside the core, which is given the time.
pub fn wall_clock() -> Wall {
    Wall(jiff::Timestamp::now().as_millisecond())
}

/// Polls, for what no event tells of, such as the end of a process that is not a child. False if `patience` runs out.
pub fn wait_until(patience: Duration, mut is_over: impl FnMut() -> bool) -> bool {
    let since = Instant::now();
    while since.elapsed() < patience {
        thread::sleep((since.elapsed() / 4).clamp(Duration::from_micros(500), Duration::from_millis(20)));
        if is_over() {
            return true;
        }
    }
    false
}

/// A negative span is no time at all.
pub fn duration(span: Millis) -> Duration {
    Duration::from_millis(span.max(0).unsigned_abs())
}

pub fn millis(span: Duration) -> Millis {
    span.as_millis().try_into().unwrap_or(Millis::MAX)
}

/// `first`, doubled for each failure after the first, up to `max`.
pub fn backoff(failures: u32, first: Millis, max: Millis) -> Millis {
    first.saturating_mul(1 << failures.saturating_sub(1).min(30)).min(max)
}
