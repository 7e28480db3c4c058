//! Turns mentions in Knowledge Medium notes into local agent runs and threaded replies.
//!
//! The product is the binary; `docs/architecture.md` maps the modules. They are listed here from the
//! bottom layer up, and each imports only from its own group and those before it.

mod util;

mod config;

mod core;

mod store;

mod fleet;
mod km;
mod limits;

mod agents;
mod worktrees;

mod run;

mod sources;

mod daemon;
#[cfg(test)]
mod simulation;

mod dashboard;
mod setup;

mod demo;

mod cli;

pub use cli::main;

/// What the integration tests need from inside the crate. Not a stable interface.
///
/// A Cargo feature would hide it, but would make `cargo run` and `cargo test` each build the crate.
#[doc(hidden)]
pub mod testing {
    pub use crate::demo::app::{EmbeddedGraph, Exchange, HeldCommand, WORKSPACE_ID};
    pub use crate::demo::stop_runs;
    pub use crate::store::{SampleTask, add_finished_tasks};
}
