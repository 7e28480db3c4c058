//! What a user feels: the wait for one answer, and a burst of requests.

use std::thread::sleep;
use std::time::{Duration, Instant};

use km_agent_dispatch::testing::Exchange;
use serde_json::{Value, json};

use crate::harness::traffic::status_written;
use crate::harness::{World, merged};
use crate::measure::{Column, median, ms, row, table};

const SAMPLES: usize = 15;
const BURST: usize = 40;
pub const SLOTS: usize = 4;

pub fn run() {
    row("mention written to `done` sent, with push", [ms(one_request(&world_with_quick_agent(json!({}))))]);
    table(&[burst()]);
}

pub fn world_with_quick_agent(keys: Value) -> World {
    let world = World::with_older_workspace();
    let quick = json!({ "claudeBin": crate::QUICK_AGENT, "pollIntervalMs": 5000, "maxConcurrent": SLOTS });
    world.configure(merged(quick, keys));
    world
}

fn is_done(exchange: &Exchange) -> bool {
    status_written(exchange) == Some("done")
}

fn last_done(traffic: &[Exchange]) -> Instant {
    traffic.iter().rfind(|exchange| is_done(exchange)).unwrap().at
}

pub fn one_request(world: &World) -> Duration {
    let _daemon = world.start();
    median(SAMPLES, || {
        // Each request meets a daemon at rest.
        sleep(Duration::from_millis(800));
        world.notes.mention("be quick");
        let written = Instant::now();
        last_done(&world.notes.traffic_until(1, is_done)) - written
    })
}

fn burst() -> Column {
    let world = world_with_quick_agent(json!({}));
    world.start().kill();
    world.notes.add_requests(BURST);
    world.notes.graph.take_exchanges();

    let launched = Instant::now();
    let _daemon = world.spawn(&mut world.command(&[]));
    let traffic = world.notes.traffic_until(BURST, is_done);
    vec![
        ("40 waiting mentions, 4 slots: launch to last `done`", ms(last_done(&traffic) - launched)),
        ("commands a task, in that burst", format!("{:.1}", traffic.len() as f64 / BURST as f64)),
    ]
}
