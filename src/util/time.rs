//! Lengths of time.

use std::time::Duration;

/// A length of time in milliseconds.
pub type Millis = i64;

pub const SECOND: Millis = 1000;
pub const MINUTE: Millis = 60 * SECOND;
pub const HOUR: Millis = 60 * MINUTE;
pub const DAY: Millis = 24 * HOUR;

/// A negative span is no time at all.
pub fn duration(span: Millis) -> Duration {
    Duration::from_millis(span.max(0).unsigned_abs())
}

/// `first`, doubled for each failure after the first, up to `max`.
pub fn backoff(failures: u32, first: Millis, max: Millis) -> Millis {
    first.saturating_mul(1 << failures.saturating_sub(1).min(30)).min(max)
}
