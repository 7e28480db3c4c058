//! One daemon and thousands of tasks.
//!
//! Rows and run folders are kept for 30 days, the folders up to 1 GiB, so until then the store and the spool grow with
//! each task. The last column is the growth over the second half.

use std::time::Instant;

use serde_json::json;

use crate::harness::World;
use crate::harness::traffic::status_written;
use crate::measure::{Column, scaled, size, spread_order_keys, table};
use crate::usage;

const SAMPLES: usize = 4;
const WAVE: usize = 50;
const SIZES: [&str; 5] =
    ["daemon's memory", "of which not shared", "store on disk", "spool: bytes in files", "spool on disk"];

pub fn run() {
    let waves = scaled(5000).div_ceil(SAMPLES * WAVE);
    let per_sample = waves * WAVE;
    let world = World::with_older_workspace();
    // The embedded tab would run its watches again after every write.
    world.configure(
        json!({ "claudeBin": crate::QUICK_AGENT, "maxConcurrent": 4, "runsPerHour": 100_000, "push": false }),
    );
    let daemon = world.start();
    let pid = daemon.pid();

    let (mut columns, mut samples) = (Vec::new(), Vec::new());
    for sample in 1..=SAMPLES {
        let began = Instant::now();
        for _ in 0..waves {
            world.notes.add_requests(WAVE);
            spread_order_keys(&world.notes);
            world.notes.traffic_until(WAVE, |exchange| status_written(exchange) == Some("done"));
        }
        let rate = format!("{:.1}", per_sample as f64 / began.elapsed().as_secs_f64());
        let [store, spool] = ["km/agent-dispatch.db", "km/runs"].map(|name| usage::space(&world.path(name)));
        let sizes = [usage::resident(pid), usage::unshared(pid), store.on_disk, spool.bytes, spool.on_disk];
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
