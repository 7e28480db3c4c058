//! How long a source may go without a sweep while nothing happens. A sweep of the notes runs in the user's own tab.

use crate::core::Millis;

/// Idle sweeps then take half a percent of the time, as far as the longest wait allows.
const WAIT_PER_SWEEP_TIME: Millis = 200;

/// Takes the time since the sweep before, which was idle too, and how long this one took.
pub fn next_wait(waited: Millis, took: Millis, longest: Millis) -> Millis {
    (2 * waited).max(WAIT_PER_SWEEP_TIME * took).min(longest)
}

/// Takes how long a wait has lasted by the wall clock, and by a clock that stands still during sleep. A clock that was set
/// looks the same.
pub fn has_slept(by_wall_clock: Millis, awake: Millis) -> bool {
    (by_wall_clock - awake).abs() > 1000
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waits_double_and_a_dear_sweep_goes_straight_to_the_longest() {
        let waits = |took| {
            let next = |&waited: &Millis| Some(next_wait(waited, took, 55_000));
            Vec::from_iter(std::iter::successors(Some(5000), next).skip(1).take(5))
        };
        assert_eq!(waits(3), [10_000, 20_000, 40_000, 55_000, 55_000]);
        assert_eq!(waits(131), [26_200, 52_400, 55_000, 55_000, 55_000]);
        assert_eq!(waits(369), [55_000; 5]);
    }

    #[test]
    fn a_sleep_shows_as_a_gap_between_the_clocks() {
        assert!(!has_slept(5003, 5000));
        assert!(has_slept(8000, 5000) && has_slept(-3_600_000, 5000));
    }
}
