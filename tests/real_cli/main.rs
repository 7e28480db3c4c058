//! The daemon with the real `claude` and `codex`, against a mock model. `tests/real_cli/run` runs these.

// A harness that cannot do its job should fail the test on the spot.
#![allow(clippy::unwrap_used)]

// Public, because these tests use only a part of it.
#[path = "../e2e/harness/mod.rs"]
#[allow(clippy::new_without_default)]
pub mod harness;
mod stage;

mod approvals;
mod conversation;
mod endings;
#[cfg(target_os = "linux")]
mod keyring;
mod km_tools;
mod leftovers;
mod long_results;
mod mail;
mod path_rules;
mod plugins;
mod privacy;
mod servers;
mod worktrees;

fn binary() -> std::path::PathBuf {
    env!("CARGO_BIN_EXE_km-agent-dispatch").into()
}
