//! What the daemon costs at scale: `cargo bench -- [TOPIC...]`.
//!
//! `BENCH_SCALE` multiplies every size, and `BENCH_BINARY` names another build to measure. The tab and its
//! bridge are the embedded graph, in this process. Times are medians.

// A benchmark that cannot do its job should stop on the spot.
#![allow(clippy::unwrap_used)]

#[path = "../../tests/e2e/harness/mod.rs"]
#[expect(dead_code, unused_imports, reason = "the end-to-end tests use the rest")]
mod harness;

mod backlog;
mod bridge;
mod fleet;
mod floor;
mod idle;
mod measure;
mod process;
mod query;
mod requests;
mod rows;
mod search;
mod soak;
mod sweep;
mod usage;

use std::env;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

const TOPICS: [(&str, fn()); 12] = [
    ("floor", floor::run),
    ("requests", requests::run),
    ("idle", idle::run),
    ("bridge", bridge::run),
    ("sweep", sweep::run),
    ("query", query::run),
    ("rows", rows::run),
    ("search", search::run),
    ("backlog", backlog::run),
    ("process", process::run),
    ("fleet", fleet::run),
    ("soak", soak::run),
];

const QUICK_AGENT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/costs/agent.sh");

fn binary() -> PathBuf {
    let path = env::var_os("BENCH_BINARY").unwrap_or_else(|| env!("CARGO_BIN_EXE_km-agent-dispatch").into());
    std::path::absolute(path).unwrap()
}

fn main() -> ExitCode {
    // Cargo adds `--bench`, except when it runs all targets as tests.
    let (flags, wanted): (Vec<String>, Vec<String>) =
        env::args().skip(1).partition(|word| word.starts_with('-'));
    if !flags.iter().any(|flag| flag == "--bench") {
        return ExitCode::SUCCESS;
    }
    let names = TOPICS.map(|(name, _)| name);
    if let Some(unknown) = wanted.iter().find(|word| !names.contains(&word.as_str())) {
        eprintln!("there is no topic {unknown:?}; choose from {}", names.join(", "));
        return ExitCode::FAILURE;
    }
    println!("measuring {}", binary().display());
    if cfg!(debug_assertions) {
        println!("the tab and its bridge are a debug build, so times that include them are too long");
    }
    for (name, run) in TOPICS {
        if wanted.is_empty() || wanted.iter().any(|word| word == name) {
            println!("\n{name}");
            let began = Instant::now();
            run();
            println!("  (took {:.0?})", began.elapsed());
        }
    }
    ExitCode::SUCCESS
}
