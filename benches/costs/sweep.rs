//! What a sweep costs the tab.

use std::slice;

use km_agent_dispatch::testing::Exchange;
use serde_json::json;

use crate::harness::World;
use crate::harness::traffic::{begins_sweep, blocks_read, bytes, lists_ids};
use crate::measure::{Column, median, ms, row, scaled, size, table, timed};

pub fn run() {
    table(&[1000, 10_000, 100_000].map(scaled).map(mentions));
    query(scaled(20_000));
}

/// The statements are the daemon's own, run again around the bridge.
fn mentions(answered: usize) -> Column {
    let world = World::with_older_workspace();
    let notes = &world.notes;
    world.configure(json!({ "push": false }));
    notes.add_answered(answered);
    let journal = notes.graph.add_page("Journal").unwrap();
    notes.add_many(&journal, 4 * answered, "An ordinary line of notes, with nothing to ask.", json!({}));
    let mut daemon = world.start();
    let idle = notes.next_sweeps(1, begins_sweep);
    notes.add_requests(1);
    let reads = |exchange: &Exchange| !blocks_read(exchange).is_empty();
    let request = notes.traffic_until(1, reads).into_iter().find(reads).unwrap();
    daemon.kill();

    let time = |exchange: &Exchange| ms(median(5, || timed(|| notes.graph.run(&exchange.command).unwrap())));
    vec![
        ("blocks", (5 * answered).to_string()),
        ("answered mentions", answered.to_string()),
        ("idle sweep: commands", idle.len().to_string()),
        ("idle sweep: time in SQLite", time(&idle[0])),
        ("idle sweep: bytes", size(bytes(&idle))),
        ("a request's surroundings: time in SQLite", time(&request)),
        ("a request's surroundings: bytes", size(bytes(slice::from_ref(&request)))),
    ]
}

fn query(rows: usize) {
    const SWEEPS: usize = 3;
    let world = World::with_older_workspace();
    let notes = &world.notes;
    notes.add_many(&notes.page, rows, &"item ".repeat(100), json!({}));
    let sql = "SELECT id, content FROM blocks WHERE content LIKE 'item %'";
    world.configure(json!({ "push": false, "watchers": [{ "kind": "query", "name": "items", "sql": sql }] }));
    let _daemon = world.start();
    let commits = world.commits();
    let sweep_bytes = bytes(&notes.next_sweeps(SWEEPS, lists_ids)) / SWEEPS;
    row("unchanged query: rows of 500 B", [rows.to_string()]);
    row("unchanged query: bytes a sweep", [size(sweep_bytes)]);
    row("unchanged query: bytes a row", [size(sweep_bytes / rows)]);
    row("unchanged query: commits", [(world.commits() - commits).to_string()]);
}
