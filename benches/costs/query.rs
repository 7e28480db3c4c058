//! A query watcher with as many rows as it may have: while they stay the same, and while all of them keep changing.

use serde_json::json;

use crate::harness::World;
use crate::harness::traffic::{bytes, lists_ids};
use crate::measure::{ms, row, scaled, size};
use crate::usage;

const SWEEPS: usize = 3;
const CHANGES: usize = 5;

pub fn run() {
    let (rows, world) = (scaled(20_000), World::with_older_workspace());
    let notes = &world.notes;
    notes.add_many(&notes.page, rows, &"item ".repeat(100), json!({}));
    // Each edit of a row gives it a new id.
    let sql = "SELECT id || updated_at AS id, content FROM blocks WHERE content LIKE 'item %'";
    let watcher = json!({ "kind": "query", "name": "items", "sql": sql, "editHoldMs": 0, "settleMs": 0 });
    // The budget runs out, so that most batches wait.
    world.configure(
        json!({ "claudeBin": crate::QUICK_AGENT, "runsPerHour": 200, "push": false, "watchers": [watcher] }),
    );
    let daemon = world.start();
    let (commits, cpu) = (world.commits(), usage::cpu(daemon.pid()));
    let sweep_bytes = bytes(&notes.next_sweeps(SWEEPS, lists_ids)) / SWEEPS;
    row("rows of 500 B", [rows.to_string()]);
    row("unchanged: bytes a sweep", [size(sweep_bytes)]);
    row("unchanged: bytes a row", [size(sweep_bytes / rows)]);
    row("unchanged: daemon's CPU a sweep", [ms((usage::cpu(daemon.pid()) - cpu) / (SWEEPS as u32 + 1))]);
    row("unchanged: commits", [(world.commits() - commits).to_string()]);
    row("unchanged: daemon's memory", [size(usage::resident(daemon.pid()))]);

    let memory = Vec::from_iter((0..CHANGES).map(|_| {
        notes.sync("UPDATE blocks SET updated_at = updated_at + 1 WHERE content LIKE 'item %'", json!([]));
        notes.graph.take_exchanges();
        // One command at a time, since the sweep that reads them all is long.
        let mut sweeps = 0;
        while sweeps < 2 {
            sweeps += notes.traffic_until(1, |_| true).iter().filter(|exchange| lists_ids(exchange)).count();
        }
        size(usage::resident(daemon.pid()))
    }));
    row("daemon's memory, each time that all have changed", memory);
    row("the most that it has had", [size(usage::peak_resident(daemon.pid()))]);
    row("ids in the cursor", [world.inspect()["cursors"].as_array().unwrap().len().to_string()]);
}
