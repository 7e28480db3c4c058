//! When a run has gone on long enough. Times are spans of awake time since its start, less its waits for approval.

use std::time::Duration;

use crate::agents::{Ending, Transcript};
use crate::core::{Millis, duration};
use crate::limits::{MAX_OUTPUT_BYTES, MAX_WAIT_FOR_FIRST_LINE};

/// codex takes 2.1 s from its last line to an orderly exit.
const SILENCE_AFTER_RESULT: Duration = Duration::from_millis(2_250);
/// No portable event tells that a file has grown, so the output's size is sampled.
pub const SAMPLE_EVERY: Duration = Duration::from_millis(250);

/// Why a run prints nothing, as far as its output tells.
pub enum Silence {
    Settled,
    InToolCall,
    Unexplained,
}

impl Silence {
    pub fn after(transcript: &Transcript) -> Self {
        if transcript.is_settled() {
            Self::Settled
        } else if transcript.is_in_tool_call() {
            Self::InToolCall
        } else {
            Self::Unexplained
        }
    }
}

pub struct Watchdog {
    timeout_ms: Millis,
    stall_ms: Millis,
    first_line_ms: Millis,
    stdout_bytes: u64,
    last_output: Duration,
}

impl Watchdog {
    pub fn new(timeout_ms: Millis, stall_ms: Millis, is_cli: bool) -> Self {
        // A plain program may print nothing until it has its answer.
        let first_line_ms = if is_cli { stall_ms.min(MAX_WAIT_FOR_FIRST_LINE) } else { stall_ms };
        Self { timeout_ms, stall_ms, first_line_ms, stdout_bytes: 0, last_output: Duration::ZERO }
    }

    /// Why the run must end now, if it must. Only stdout is a sign of life: a stuck CLI can go on
    /// logging. `explain` is asked only after a silence, so a run that keeps printing is never parsed here.
    pub fn check(
        &mut self,
        now: Duration,
        [stdout_bytes, stderr_bytes]: [u64; 2],
        explain: impl FnOnce() -> Silence,
    ) -> Option<Ending> {
        if stdout_bytes != self.stdout_bytes {
            (self.stdout_bytes, self.last_output) = (stdout_bytes, now);
        }
        let silence = now.saturating_sub(self.last_output);
        let stall_ms = if stdout_bytes == 0 { self.first_line_ms } else { self.stall_ms };
        let is_stall = silence >= duration(stall_ms);
        if stdout_bytes.saturating_add(stderr_bytes) > MAX_OUTPUT_BYTES {
            Some(Ending::Overflowed { limit_bytes: MAX_OUTPUT_BYTES })
        } else if now >= duration(self.timeout_ms) {
            Some(Ending::TimedOut { after_ms: self.timeout_ms })
        } else if is_stall || silence >= SILENCE_AFTER_RESULT {
            match explain() {
                Silence::Settled => Some(Ending::Lingered),
                Silence::InToolCall => None,
                Silence::Unexplained => is_stall.then_some(Ending::Stalled { after_ms: stall_ms }),
            }
        } else {
            None
        }
    }

    /// Never zero, which a socket's timeout cannot be.
    pub fn next_check(&self, now: Duration) -> Duration {
        duration(self.timeout_ms).saturating_sub(now).clamp(Duration::from_millis(1), SAMPLE_EVERY)
    }
}

#[cfg(test)]
mod tests {
    use super::Silence::*;
    use super::*;

    fn at(seconds: u64) -> Duration {
        Duration::from_secs(seconds)
    }

    #[test]
    fn stdout_puts_off_a_stall_but_not_the_timeout() {
        let mut watchdog = Watchdog::new(100_000, 60_000, false);
        assert_eq!(watchdog.check(at(59), [1, 0], || Unexplained), None);
        assert_eq!(watchdog.check(at(99), [1, 0], || Unexplained), None);
        assert_eq!(
            watchdog.check(at(100), [2, 0], || Unexplained),
            Some(Ending::TimedOut { after_ms: 100_000 })
        );
    }

    #[test]
    fn stderr_is_no_sign_of_life_but_counts_towards_the_cap() {
        let mut watchdog = Watchdog::new(100_000, 60_000, false);
        assert_eq!(
            watchdog.check(at(60), [0, 9], || Unexplained),
            Some(Ending::Stalled { after_ms: 60_000 })
        );
        let overflowed = Some(Ending::Overflowed { limit_bytes: MAX_OUTPUT_BYTES });
        assert_eq!(watchdog.check(at(61), [1, MAX_OUTPUT_BYTES], || Unexplained), overflowed);
    }

    #[test]
    fn a_settled_run_gets_a_short_silence_and_is_not_parsed_before() {
        let mut watchdog = Watchdog::new(100_000, 60_000, true);
        assert_eq!(watchdog.check(at(5), [1, 0], || panic!("parsed")), None);
        assert_eq!(watchdog.check(at(7), [1, 0], || panic!("parsed")), None);
        assert_eq!(watchdog.check(at(8), [1, 0], || Unexplained), None);
        assert_eq!(watchdog.check(at(8), [1, 0], || Settled), Some(Ending::Lingered));
    }

    #[test]
    fn only_the_timeout_bounds_a_tool_call() {
        let mut watchdog = Watchdog::new(100_000, 60_000, true);
        assert_eq!(watchdog.check(at(1), [1, 0], || InToolCall), None);
        assert_eq!(watchdog.check(at(99), [1, 0], || InToolCall), None);
        assert_eq!(
            watchdog.check(at(100), [1, 0], || InToolCall),
            Some(Ending::TimedOut { after_ms: 100_000 })
        );
    }

    #[test]
    fn only_a_cli_must_print_its_first_line_soon() {
        let after = |seconds, stall_ms, is_cli| {
            Watchdog::new(900_000, stall_ms, is_cli).check(at(seconds), [0, 9], || Unexplained)
        };
        assert_eq!(after(44, 360_000, true), None);
        assert_eq!(after(45, 360_000, true), Some(Ending::Stalled { after_ms: 45_000 }));
        assert_eq!(after(5, 5_000, true), Some(Ending::Stalled { after_ms: 5_000 }));
        assert_eq!(after(359, 360_000, false), None);

        let mut started = Watchdog::new(900_000, 360_000, true);
        assert_eq!([1, 360].map(|seconds| started.check(at(seconds), [1, 0], || Unexplained)), [None, None]);
    }
}
