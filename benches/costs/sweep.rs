//! What a sweep costs the tab.

use std::slice;
use std::thread::{self, sleep};
use std::time::Duration;

use km_agent_dispatch::testing::Exchange;
use serde_json::json;

use crate::harness::World;
use crate::harness::traffic::{begins_sweep, blocks_read, bytes};
use crate::measure::{Column, median, ms, scaled, size, spread_order_keys, table, timed};

const SETTLES_IN: Duration = Duration::from_secs(60);
const IDLE_TIME: Duration = Duration::from_secs(165);

pub fn run() {
    let (worlds, mut columns): (Vec<World>, Vec<Column>) =
        [1000, 10_000, 100_000].map(scaled).map(mentions).into_iter().unzip();
    // Side by side, since they mostly wait.
    thread::scope(|scope| {
        for (world, column) in worlds.into_iter().zip(&mut columns) {
            scope.spawn(move || column.extend(idle_with_push(&world)));
        }
    });
    table(&columns);
}

/// The statements are the daemon's own, run again around the bridge.
fn mentions(answered: usize) -> (World, Column) {
    let world = World::with_older_workspace();
    let notes = &world.notes;
    world.configure(json!({ "claudeBin": crate::QUICK_AGENT, "push": false }));
    notes.add_answered(answered);
    spread_order_keys(notes);
    let journal = notes.graph.add_page("Journal").unwrap();
    notes.add_many(&journal, 4 * answered, "An ordinary line of notes, with nothing to ask.", json!({}));
    let mut daemon = world.start();
    let idle = notes.next_sweeps(1, begins_sweep);
    let asked = notes.add_requests(1);
    let reads = |exchange: &Exchange| !blocks_read(exchange).is_empty();
    let request = notes.traffic_until(1, reads).into_iter().find(reads).unwrap();
    notes.reach(&asked[0], "done");
    daemon.kill();

    let time = |exchange: &Exchange| ms(time_in_tab(&world, exchange));
    let column = vec![
        ("blocks", (5 * answered).to_string()),
        ("answered mentions", answered.to_string()),
        ("idle sweep: commands", idle.len().to_string()),
        ("idle sweep: time in SQLite", time(&idle[0])),
        ("idle sweep: bytes", size(bytes(&idle))),
        ("a request's surroundings: time in SQLite", time(&request)),
        ("a request's surroundings: bytes", size(bytes(slice::from_ref(&request)))),
    ];
    (world, column)
}

fn time_in_tab(world: &World, exchange: &Exchange) -> Duration {
    median(5, || timed(|| world.notes.graph.run(&exchange.command).unwrap()))
}

/// With the default config, from the second minute on.
fn idle_with_push(world: &World) -> Column {
    world.configure(json!({ "pollIntervalMs": null }));
    let mut daemon = world.start();
    sleep(SETTLES_IN);
    world.notes.graph.take_exchanges();
    sleep(IDLE_TIME);
    let sweeps = Vec::from_iter(world.notes.graph.take_exchanges().into_iter().filter(begins_sweep));
    daemon.kill();
    let busy: Duration = sweeps.iter().map(|sweep| time_in_tab(world, sweep)).sum();
    vec![
        ("idle with push: sweeps in 165 s", sweeps.len().to_string()),
        (
            "idle with push: their share of the time",
            format!("{:.3}%", 100.0 * busy.div_duration_f64(IDLE_TIME)),
        ),
    ]
}
