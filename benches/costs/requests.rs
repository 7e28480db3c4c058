//! What a user feels: the wait for one answer, a burst of requests, and a daemon with nothing to do.

use std::thread::sleep;
use std::time::{Duration, Instant};

use km_agent_dispatch::testing::Exchange;
use serde_json::json;

use crate::harness::World;
use crate::harness::traffic::{bytes, status_written};
use crate::measure::{Column, median, ms, row, scaled, size, table};
use crate::usage;

const SAMPLES: usize = 15;
const BURST: usize = 40;
const SLOTS: usize = 4;
/// Four sweeps, at the default interval.
const IDLE_TIME: Duration = Duration::from_secs(20);
const IDLE_TIMES_A_MINUTE: u32 = 3;

pub fn run() {
    row("mention written to `done` sent, with push", [ms(one_request())]);
    table(&[burst()]);
    table(&[1000, 10_000].map(scaled).map(idle));
}

fn world_with_quick_agent() -> World {
    let world = World::with_older_workspace();
    world.configure(
        json!({ "claudeBin": crate::QUICK_AGENT, "pollIntervalMs": 5000, "maxConcurrent": SLOTS }),
    );
    world
}

fn is_done(exchange: &Exchange) -> bool {
    status_written(exchange) == Some("done")
}

fn last_done(traffic: &[Exchange]) -> Instant {
    traffic.iter().rfind(|exchange| is_done(exchange)).unwrap().at
}

fn one_request() -> Duration {
    let world = world_with_quick_agent();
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
    let world = world_with_quick_agent();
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

fn idle(answered: usize) -> Column {
    let world = world_with_quick_agent();
    world.notes.add_answered(answered);
    let daemon = world.start();
    // Halfway between two sweeps, so that none is counted in part.
    sleep(Duration::from_millis(2500));
    world.notes.graph.take_exchanges();
    let cpu_before = usage::cpu(daemon.pid());
    sleep(IDLE_TIME);
    let cpu = usage::cpu(daemon.pid()) - cpu_before;
    let traffic = bytes(&world.notes.graph.take_exchanges());
    vec![
        ("idle: answered mentions", answered.to_string()),
        ("idle: traffic a minute", size(traffic * IDLE_TIMES_A_MINUTE as usize)),
        ("idle: CPU a minute, in steps of 30 ms", ms(cpu * IDLE_TIMES_A_MINUTE)),
        ("idle: memory", size(usage::resident(daemon.pid()))),
    ]
}
