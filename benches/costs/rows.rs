//! What a long history in the store costs. Half of the rows are finished tasks, and half their runs.

use std::io::{Write, read_to_string};
use std::os::unix::net::UnixStream;

use km_agent_dispatch::testing::{SampleTask, add_finished_tasks};
use serde_json::{Value, json};

use crate::harness::World;
use crate::measure::{Column, median, ms, run_time, scaled, size, table, timed, timed_start};
use crate::usage;

pub const STORE: &str = "km/agent-dispatch.db";
const ORDERS: usize = 101;

pub fn run() {
    table(&[1000, 10_000, 100_000].map(scaled).map(history));
}

/// Gives the world's store so many finished tasks, spread over the days for which they are kept.
pub fn add_history(world: &World, tasks: usize) {
    const KEPT_FOR_MS: usize = 29 * 24 * 3_600_000;
    let sample = |n: usize| {
        let title = format!("Summarize the notes of meeting {n}, and list what is still open");
        SampleTask { age_ms: (n * 49_999 % KEPT_FOR_MS) as i64, title: Some(title), failure: None }
    };
    world.start().kill();
    let samples = Vec::from_iter((0..tasks).map(sample));
    add_finished_tasks(&world.path(STORE), "backlinks", "mentions", &samples).unwrap();
}

fn history(rows: usize) -> Column {
    let world = World::with_older_workspace();
    world.configure(json!({ "claudeBin": crate::QUICK_AGENT, "pollIntervalMs": 5000 }));
    add_history(&world, rows / 2);
    let (first, first_start) = timed_start(&world);
    let first_memory = usage::resident(first.pid());
    drop(first);
    let start = median(5, || timed_start(&world).1);

    let daemon = world.start();
    let request = world.notes.mention("one more");
    world.notes.reach(&request, "done");
    let command = |args: &[&str]| ms(median(5, || run_time(&mut world.command(args))));
    let (status, explain, explain_all) =
        (command(&["status"]), command(&["explain", &request]), command(&["explain"]));

    let (runs, memory) = (command(&["runs", "-n", "20"]), usage::resident(daemon.pid()));
    let (usage, by_day) = (command(&["usage"]), command(&["usage", "--by", "day"]));

    let commits = world.commits();
    let mut orders = ["pause", "resume"].into_iter().cycle();
    let transition = median(ORDERS, || timed(|| steer(&world, json!({ orders.next().unwrap(): "all" }))));
    assert!(world.commits() >= commits + ORDERS as u64, "an order was not committed");
    vec![
        ("rows", rows.to_string()),
        ("a pause or a resume, with its commit", ms(transition)),
        ("start-up, first after the rows were written", ms(first_start)),
        ("memory after that start", size(first_memory)),
        ("start-up, after a kill", ms(start)),
        ("`status`", status),
        ("`explain ID`", explain),
        ("`explain`", explain_all),
        ("`runs -n 20`", runs),
        ("`usage --by day`, which reads every run", by_day),
        ("`usage`, which prints every run", usage),
        ("daemon's memory", size(memory)),
        ("the most that it has had, with `usage`", size(usage::peak_resident(daemon.pid()))),
        ("store on disk", size(usage::space(&world.path(STORE)).on_disk)),
    ]
}

/// Straight to the control socket, since starting a command would hide the commit.
fn steer(world: &World, steering: Value) {
    let mut socket = UnixStream::connect(world.path("km/agent-dispatch.sock")).unwrap();
    let line = format!("{}\n", json!({ "request": "steer", "steering": steering }));
    socket.write_all(line.as_bytes()).unwrap();
    let answer = read_to_string(socket).unwrap();
    assert!(answer.starts_with(r#"{"Ok""#), "{answer}");
}
