//! What every test stands on.

mod agents;
mod bulk;
mod dashboard;
mod etcd;
pub mod later_app;
mod notes;
mod owner;
mod panel;
mod ports;
mod process;
mod repository;
mod tools;
pub mod traffic;
mod world;

use std::thread;
use std::time::{Duration, Instant};

pub use agents::Script;
pub use dashboard::Dashboard;
pub use etcd::Etcd;
pub use notes::Notes;
pub use panel::Panel;
pub use ports::vacant_port;
pub use process::{Process, is_alive};
pub use tools::{PendingCall, ask_server, tool_call};
pub use world::{World, mentions, merged};

/// Only a failing test waits this long. It is well over the default `quietMs`, which some tests sit out, and
/// under the 30 seconds after which several of the daemon's fallbacks would hide a fault.
const PATIENCE: Duration = Duration::from_secs(25);
const SHORTEST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);

#[track_caller]
pub fn wait_for<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(began.elapsed() < PATIENCE, "gave up waiting for {what}");
        // Many probes start a process, so a long wait probes less often, and leaves the CPU to other tests.
        thread::sleep((began.elapsed() / 5).clamp(SHORTEST_PAUSE, LONGEST_PAUSE));
    }
}

pub fn now_ms() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

/// The day's budgets start over at UTC midnight, which must not fall between a charge and its check.
fn stay_clear_of_midnight() {
    const DAY_MS: u64 = 86_400_000;
    let left = Duration::from_millis(DAY_MS - now_ms().unsigned_abs() % DAY_MS);
    if left < PATIENCE {
        thread::sleep(left);
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || holds().then_some(()));
}
