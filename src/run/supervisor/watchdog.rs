//! When a run has gone on long enough. Times are spans of awake time since its start.

use std::time::Duration;

use crate::agents::Ending;
use crate::core::{Millis, duration};
use crate::limits::MAX_OUTPUT_BYTES;

const SILENCE_AFTER_RESULT: Duration = Duration::from_secs(10);
/// No portable event tells that a file has grown, so the output's size is sampled.
const SAMPLE_EVERY: Duration = Duration::from_millis(250);

pub struct Watchdog {
    timeout_ms: Millis,
    stall_ms: Millis,
    stdout_bytes: u64,
    last_output: Duration,
}

impl Watchdog {
    pub fn new(timeout_ms: Millis, stall_ms: Millis) -> Self {
        Self { timeout_ms, stall_ms, stdout_bytes: 0, last_output: Duration::ZERO }
    }

    /// Why the run must end now, if it must. Only stdout is a sign of life: a stuck CLI can go on
    /// logging. `is_settled` is asked only after a long silence, so most runs are never parsed here.
    pub fn check(
        &mut self,
        now: Duration,
        [stdout_bytes, stderr_bytes]: [u64; 2],
        is_settled: impl FnOnce() -> bool,
    ) -> Option<Ending> {
        if stdout_bytes != self.stdout_bytes {
            (self.stdout_bytes, self.last_output) = (stdout_bytes, now);
        }
        let silence = now.saturating_sub(self.last_output);
        if stdout_bytes.saturating_add(stderr_bytes) > MAX_OUTPUT_BYTES {
            Some(Ending::Overflowed { limit_bytes: MAX_OUTPUT_BYTES })
        } else if now >= duration(self.timeout_ms) {
            Some(Ending::TimedOut { after_ms: self.timeout_ms })
        } else if silence >= duration(self.stall_ms) {
            Some(Ending::Stalled { after_ms: self.stall_ms })
        } else {
            (silence >= SILENCE_AFTER_RESULT && is_settled()).then_some(Ending::Lingered)
        }
    }

    /// Never zero, which a socket's timeout cannot be.
    pub fn next_check(&self, now: Duration) -> Duration {
        duration(self.timeout_ms).saturating_sub(now).clamp(Duration::from_millis(1), SAMPLE_EVERY)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(seconds: u64) -> Duration {
        Duration::from_secs(seconds)
    }

    #[test]
    fn stdout_puts_off_a_stall_but_not_the_timeout() {
        let mut watchdog = Watchdog::new(100_000, 60_000);
        assert_eq!(watchdog.check(at(59), [1, 0], || false), None);
        assert_eq!(watchdog.check(at(99), [1, 0], || false), None);
        assert_eq!(watchdog.check(at(100), [2, 0], || false), Some(Ending::TimedOut { after_ms: 100_000 }));
    }

    #[test]
    fn stderr_is_no_sign_of_life_but_counts_towards_the_cap() {
        let mut watchdog = Watchdog::new(100_000, 60_000);
        assert_eq!(watchdog.check(at(60), [0, 9], || false), Some(Ending::Stalled { after_ms: 60_000 }));
        let overflowed = Some(Ending::Overflowed { limit_bytes: MAX_OUTPUT_BYTES });
        assert_eq!(watchdog.check(at(61), [1, MAX_OUTPUT_BYTES], || false), overflowed);
    }

    #[test]
    fn a_settled_run_gets_ten_silent_seconds() {
        let mut watchdog = Watchdog::new(100_000, 60_000);
        assert_eq!(watchdog.check(at(5), [1, 0], || true), None);
        assert_eq!(watchdog.check(at(14), [1, 0], || true), None);
        assert_eq!(watchdog.check(at(15), [1, 0], || false), None);
        assert_eq!(watchdog.check(at(15), [1, 0], || true), Some(Ending::Lingered));
    }
}
