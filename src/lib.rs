//! Turns mentions in Knowledge Medium notes into local agent runs and threaded replies.
//!
//! The product is the binary; `docs/architecture.md` maps the modules. They are listed here from the
//! bottom layer up, and each imports only from its own group and those before it.

mod config;
mod https;
mod json;
mod links;
mod model;
mod outline;
mod private_file;
#[cfg(test)]
mod seeded;
mod short_id;
mod sql_check;
mod template;
mod text;

mod bridge;
mod executors;
mod github;
mod machine;
mod mail;
mod spool;
mod store;

mod bridge_server;
mod graph;
mod mcp;
mod run_log;
mod supervisor;

mod notices;
mod pairing;
mod sources;
mod state_file;

mod daemon;
#[cfg(test)]
mod simulation;

mod dashboard;
mod demo;
mod doctor;
mod migrate;
mod service;

mod cli;

pub use cli::main;

/// What the integration tests need from inside the crate.
#[cfg(feature = "testing")]
#[doc(hidden)]
pub mod testing {
    pub use crate::demo::stop_runs;
    pub use crate::graph::{EmbeddedGraph, Exchange, HeldCommand, WORKSPACE_ID};
    pub use crate::store::add_finished_tasks;
}
