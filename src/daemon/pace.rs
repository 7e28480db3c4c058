//! How long a source may go without a sweep while nothing happens. A sweep of the notes runs in the user's own tab.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::core::{Millis, SECOND, Wall, duration, millis, wall_clock};

/// Idle sweeps then take half a percent of the time, as far as the longest wait allows.
const WAIT_PER_SWEEP_TIME: Millis = 200;

/// Why a sweep was made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    Request,
    /// Its time had come, after a wait in which something may have gone unannounced.
    Doubt,
    /// Its time had come, after this long with nothing happening.
    Idle(Millis),
}

/// From the start of one sweep to the next.
pub struct Wait {
    pub began: Instant,
    began_at: Wall,
}

/// The longest that the wait after a sweep may get, if nothing happens. 0 leaves it at the source's interval.
pub fn idle_wait(cause: Cause, took: Duration, longest: Millis) -> Millis {
    let Cause::Idle(waited) = cause else { return 0 };
    (2 * waited).max(WAIT_PER_SWEEP_TIME * millis(took)).min(longest)
}

impl Wait {
    pub fn begin() -> Self {
        Self { began: Instant::now(), began_at: wall_clock() }
    }

    /// Lasts for `interval`, and on to `idle_wait` for as long as `is_idle` says so. That is asked at each interval, since
    /// no event tells of a reloaded tab or a wake.
    pub async fn run<Answer: Future<Output = bool>>(
        &self,
        interval: Millis,
        idle_wait: Millis,
        is_idle: impl Fn() -> Answer,
    ) -> Cause {
        sleep(duration(interval)).await;
        loop {
            let waited = millis(self.began.elapsed());
            if waited >= idle_wait {
                return Cause::Idle(waited);
            }
            // `Instant` stands still while the machine sleeps. Setting the clock counts as sleep too.
            let has_slept = (wall_clock() - self.began_at - waited).abs() > SECOND;
            if has_slept || !is_idle().await {
                return Cause::Doubt;
            }
            sleep(duration(interval.min(idle_wait - waited))).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::core::HOUR;

    #[test]
    fn waits_double_and_a_dear_sweep_goes_straight_to_the_longest() {
        let waits = |took| {
            let next = |&waited: &Millis| Some(idle_wait(Cause::Idle(waited), duration(took), 55_000));
            Vec::from_iter(std::iter::successors(Some(5000), next).skip(1).take(5))
        };
        assert_eq!(waits(3), [10_000, 20_000, 40_000, 55_000, 55_000]);
        assert_eq!(waits(131), [26_200, 52_400, 55_000, 55_000, 55_000]);
        assert_eq!(waits(369), [55_000; 5]);
        assert_eq!(
            [Cause::Request, Cause::Doubt].map(|cause| idle_wait(cause, duration(369), 55_000)),
            [0, 0]
        );
    }

    #[tokio::test]
    async fn a_wake_or_a_doubt_ends_a_long_wait() {
        assert_eq!(Wait::begin().run(1, HOUR, async || false).await, Cause::Doubt);
        let slept = Wait { began_at: wall_clock() - HOUR, ..Wait::begin() };
        assert_eq!(slept.run(1, HOUR, async || true).await, Cause::Doubt);
        assert!(matches!(Wait::begin().run(1, 20, async || true).await, Cause::Idle(20..)));
    }
}
