//! sled starts seven threads that each wake once a second to find nothing to do, which would be half of an idle daemon's
//! CPU time. On Linux they inherit the timer slack of the thread that starts them. Work wakes them at once all the same.

/// For the calls in which sled may start its threads.
pub fn with_late_timers<T>(call: impl FnOnce() -> T) -> T {
    #[cfg(target_os = "linux")]
    let _ = rustix::thread::set_current_timer_slack(std::num::NonZero::new(60_000_000_000));
    let outcome = call();
    #[cfg(target_os = "linux")]
    let _ = rustix::thread::set_current_timer_slack(None);
    outcome
}
