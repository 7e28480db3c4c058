//! What a claim in etcd adds to one answer, and how many answers a fleet gives. It needs `etcd`.

use std::time::Instant;

use serde_json::{Value, json};

use crate::harness::traffic::status_written;
use crate::harness::{Etcd, Process, World};
use crate::measure::{Column, ms, row, scaled, table};
use crate::requests::{SLOTS, one_request, world_with_quick_agent};

pub fn run() {
    if std::process::Command::new("etcd").arg("--version").output().is_err() {
        return println!("  skipped, because etcd is not on PATH");
    }
    let (one, three) = (Etcd::start(1), Etcd::start(3));
    row("members of etcd", ["no fleet", "1", "3"].map(String::from));
    let fleets = [Value::Null, one.fleet("laptop", json!({})), three.fleet("laptop", json!({}))];
    let times = fleets.map(|fleet| ms(one_request(&world_with_quick_agent(json!({ "fleet": fleet })))));
    row("mention written to `done` sent, with push", times);
    drop((one, three));
    for (seconds, requests) in [(0, 400), (2, 96)] {
        table(&[1, 2, 8].map(|daemons| burst(daemons, seconds, scaled(requests))));
    }
}

/// All daemons read one copy of the notes, and so see each request at the same moment.
fn burst(daemons: usize, seconds_a_run: u32, requests: usize) -> Column {
    let (etcd, shared) = (Etcd::start(1), World::with_older_workspace());
    let start = |number: usize| -> (Process, World) {
        let fleet = etcd.fleet(&format!("m{number}"), json!({ "leaseMs": 15_000 }));
        let world = world_with_quick_agent(json!({ "fleet": fleet, "instance": format!("m{number}") }));
        world.pair(shared.notes.graph.token());
        std::fs::write(world.path("seconds"), seconds_a_run.to_string()).unwrap();
        let mut daemon =
            world.start_as(world.command(&[]).env("AGENT_RUNTIME_URL", shared.notes.graph.url()));
        daemon.wait_for_log("joined the fleet");
        (daemon, world)
    };
    let machines = Vec::from_iter((0..daemons).map(start));
    let revision = || {
        let answer: Value = serde_json::from_str(&etcd.ctl(0, &["get", "none", "-w", "json"])).unwrap();
        answer["header"]["revision"].as_f64().unwrap()
    };

    let (before, began) = (revision(), Instant::now());
    shared.notes.add_requests(requests);
    let mut last = began;
    // In parts, since the harness waits only so long for each.
    let mut done = 0;
    while done < requests {
        let traffic = shared.notes.traffic_until(1, |exchange| status_written(exchange) == Some("done"));
        let finals =
            Vec::from_iter(traffic.iter().filter(|exchange| status_written(exchange) == Some("done")));
        (done, last) = (done + finals.len(), finals[finals.len() - 1].at);
    }
    let runs: usize =
        machines.iter().map(|(daemon, _)| daemon.stderr().matches(" starts (attempt ").count()).sum();
    vec![
        ("daemons", daemons.to_string()),
        ("slots in all; seconds a run", format!("{}; {seconds_a_run}", daemons * SLOTS)),
        ("requests; runs", format!("{requests}; {runs}")),
        ("answers a second", format!("{:.1}", requests as f64 / (last - began).as_secs_f64())),
        ("writes to etcd a request", format!("{:.1}", (revision() - before) / requests as f64)),
    ]
}
