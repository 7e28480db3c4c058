//! The process that owns one run, so that the run outlives the daemon; and the daemon's view of it.

mod attend;
mod family;
mod group;
mod keeper;
mod listing;
mod output;
mod preparation;
mod process;
mod runner_env;
mod servers;
mod shells;
mod signals;
mod stop;
mod watchdog;

pub use attend::attend;
pub use output::{end_of, holds_answer, is_narration, reply_text};
pub use process::supervise;
pub use servers::failed_servers;
pub use stop::stop;

#[cfg(test)]
mod tests;
