//! Many requests that wait behind one run.

use std::collections::BTreeSet;
use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::harness::traffic::{begins_sweep, blocks_read, bytes, is_write};
use crate::harness::{Script, World};
use crate::measure::{Column, ms, scaled, size, table};
use crate::usage;

const SECOND: Duration = Duration::from_secs(1);
const SWEEPS: usize = 2;

pub fn run() {
    table(&[1000, 10_000].map(scaled).map(backlog));
}

fn backlog(requests: usize) -> Column {
    let world = World::with_older_workspace();
    let notes = &world.notes;
    // The embedded tab would run its watches again after every write.
    world.configure(json!({ "maxConcurrent": 1, "push": false }));
    world.agents.plan([Script::start().gate("never")]);
    world.start().kill();
    let mut unread: BTreeSet<String> = notes.add_requests(requests).into_iter().collect();
    notes.graph.take_exchanges();

    let began = Instant::now();
    let daemon = world.spawn(&mut world.command(&[]));
    world.agents.run(0);
    let first_start = began.elapsed();
    let mut traffic = Vec::new();
    while !unread.is_empty() {
        let new = notes.traffic_until(1, |_| true);
        new.iter().flat_map(blocks_read).for_each(|id| _ = unread.remove(&id));
        traffic.extend(new);
        assert!(began.elapsed() < 300 * SECOND, "{} requests were never read", unread.len());
    }
    let (all_read, cpu_to_read) = (began.elapsed(), usage::cpu(daemon.pid()));
    traffic.extend(notes.traffic_until(2, begins_sweep));

    let settled = notes.next_sweeps(SWEEPS, begins_sweep);
    let per_sweep = |total: usize| total / SWEEPS;
    let writes: Vec<Instant> = traffic.iter().chain(&settled).filter(|e| is_write(e)).map(|e| e.at).collect();
    let in_a_second = |from: usize| writes[from..].partition_point(|at| *at < writes[from] + SECOND);

    // A tab that stops answering writes shows how many the daemon will have in flight.
    let held = notes.graph.hold(|command| command["type"] == "update-block");
    sleep(2 * SECOND);
    vec![
        ("waiting requests", requests.to_string()),
        ("launch to the first agent's start", ms(first_start)),
        ("launch until all have been read", ms(all_read)),
        ("daemon's CPU until then", ms(cpu_to_read)),
        ("then, commands a sweep, with the labels meanwhile", per_sweep(settled.len()).to_string()),
        ("of which writes", per_sweep(settled.iter().filter(|e| is_write(e)).count()).to_string()),
        ("bytes a sweep", size(per_sweep(bytes(&settled)))),
        ("most writes in a second", (0..writes.len()).map(in_a_second).max().unwrap_or(0).to_string()),
        ("writes in flight to a stalled tab", held.len().to_string()),
        ("daemon's memory", size(usage::resident(daemon.pid()))),
        ("the most that it has had", size(usage::peak_resident(daemon.pid()))),
    ]
}
