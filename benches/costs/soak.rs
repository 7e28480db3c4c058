//! One daemon and thousands of tasks.
//!
//! Rows and run folders are kept for 30 days, the folders up to 1 GiB, so until then the store and the spool grow with
//! each task. Memory is the median of a column's waves. The last column is the growth over the second half.
//!
//! sled's cache keeps a page in each of its 256 shards, whatever its capacity. An empty store takes thousands of tasks to
//! fill that, and one with a history has it full from the start. So the soak runs on both.

use std::time::Instant;

use serde_json::json;

use crate::harness::World;
use crate::harness::traffic::status_written;
use crate::measure::{Column, scaled, size, spread_order_keys, table};
use crate::rows::{STORE, add_history};
use crate::usage;

const SAMPLES: usize = 4;
const WAVE: usize = 50;
const SIZES: [&str; 5] =
    ["daemon's memory", "of which not shared", "store on disk", "spool: bytes in files", "spool on disk"];

pub fn run() {
    [0, scaled(50_000)].into_iter().for_each(soak);
}

fn soak(history: usize) {
    println!("  on a store with {history} finished tasks");
    let waves = scaled(5000).div_ceil(SAMPLES * WAVE);
    let per_sample = waves * WAVE;
    let world = World::with_older_workspace();
    // The embedded tab would run its watches again after every write.
    world.configure(
        json!({ "claudeBin": crate::QUICK_AGENT, "maxConcurrent": 4, "runsPerHour": 100_000, "push": false }),
    );
    add_history(&world, history);
    // This start may compact the store, and the memory that it has to spare would hide growth.
    world.start().kill();
    let daemon = world.start();
    let pid = daemon.pid();

    let (mut columns, mut samples) = (Vec::new(), Vec::new());
    for sample in 1..=SAMPLES {
        let (began, mut memory) = (Instant::now(), Vec::new());
        for _ in 0..waves {
            world.notes.add_requests(WAVE);
            spread_order_keys(&world.notes);
            world.notes.traffic_until(WAVE, |exchange| status_written(exchange) == Some("done"));
            memory.push([usage::resident(pid), usage::unshared(pid)]);
        }
        memory.sort();
        let [resident, unshared] = memory[waves / 2];
        let rate = format!("{:.1}", per_sample as f64 / began.elapsed().as_secs_f64());
        let [store, spool] = [STORE, "km/runs"].map(|name| usage::space(&world.path(name)));
        let sizes = [resident, unshared, store.on_disk, spool.bytes, spool.on_disk];
        let counts = [(sample * per_sample).to_string(), rate, usage::open_files(pid).to_string()];
        columns.push(column(counts, sizes.map(size)));
        samples.push(sizes);
    }
    let (half, last) = (samples[SAMPLES / 2 - 1], samples[SAMPLES - 1]);
    let growth =
        std::array::from_fn(|at| size(last[at].saturating_sub(half[at]) / (per_sample * SAMPLES / 2)));
    columns.push(column(["each".into(), String::new(), String::new()], growth));
    table(&columns);
}

fn column(counts: [String; 3], sizes: [String; 5]) -> Column {
    ["tasks", "tasks a second", "open files"]
        .into_iter()
        .zip(counts)
        .chain(SIZES.into_iter().zip(sizes))
        .collect()
}
