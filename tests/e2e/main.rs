//! The built binary, end to end: real daemons in scratch folders, on the embedded graph, with fake agents.

// A harness that cannot do its job should fail the test on the spot.
#![allow(clippy::unwrap_used)]

mod busy_day;
mod harness;

mod backup;
mod bridge;
mod comments;
mod connect;
mod connection;
mod context;
mod costs;
mod damage;
mod dashboard;
mod demo;
mod docs;
mod doctor;
mod explain;
mod fleet;
mod history;
mod init;
mod inspect;
mod instances;
mod kills;
mod km_tools;
mod large_amounts;
mod live_config;
mod mail;
mod markdown;
mod memory;
mod mentions;
mod migrate;
mod notices;
mod once;
mod outages;
mod oversight;
mod pauses;
mod property_rows;
mod queries;
mod readiness;
mod released;
mod reminders;
mod renames;
mod replies;
mod retry;
mod row_tasks;
mod runners;
mod schedules;
mod scopes;
mod search;
mod servers;
mod service;
mod sizes;
mod snapshots;
mod soak;
mod status;
mod steering;
mod tidy;
mod undo;
mod vanishing;
mod worktrees;

fn binary() -> std::path::PathBuf {
    env!("CARGO_BIN_EXE_km-agent-dispatch").into()
}
