//! SIGKILLs of a busy daemon at seeded random moments. The long one:
//!
//! `cargo test --test e2e five_hundred_kills -- --ignored --nocapture`
//!
//! `SOAK_SEED` picks other moments.

use std::thread;
use std::time::Duration;

use serde_json::json;

use crate::harness::World;

/// Long enough to claim, run an agent and deliver, so that a kill can meet any of them.
const LONGEST_LIFE_MS: u64 = 200;
/// More than the slots, and few enough that a short life is not all spent on reading the queue.
const OPEN_REQUESTS: usize = 6;

#[test]
fn twenty_kills() {
    soak(20);
}

#[test]
#[ignore = "takes a few minutes"]
fn five_hundred_kills() {
    soak(500);
}

fn soak(kills: usize) {
    let seed = std::env::var("SOAK_SEED").map_or(1, |seed| seed.parse().unwrap());
    let mut random = fastrand::Rng::with_seed(seed);
    let world = World::new();
    let notes = &world.notes;
    world.configure(json!({ "maxConcurrent": 4, "runsPerHour": 100_000 }));
    world.start().kill();

    let mut requests = Vec::new();
    let mut open = Vec::new();
    let mut mid_task = 0;
    for _ in 0..kills {
        while open.len() < OPEN_REQUESTS {
            let request = notes.mention("once, please");
            open.push(request.clone());
            requests.push(request);
        }
        let mut daemon = world.spawn(&mut world.command(&[]));
        // One life in five is counted from the launch, so that kills meet the start-up too.
        if random.u8(..5) > 0 {
            daemon.wait_for_log("watching: ");
        }
        thread::sleep(Duration::from_millis(random.u64(..LONGEST_LIFE_MS)));
        assert!(daemon.is_running(), "a daemon ended by itself: {}", daemon.stderr());
        daemon.kill();
        let shows = |id: &String, status: &str| notes.properties(id)["agent:status"] == status;
        mid_task += usize::from(open.iter().any(|id| shows(id, "running")));
        open.retain(|id| !shows(id, "done"));
    }
    let started_under_fire = world.agents.count();

    let _daemon = world.start();
    for request in &requests {
        notes.reach(request, "done");
    }
    assert_eq!(world.charged(), requests.len() as u64);
    assert_eq!(world.runs_after_a_sweep(), requests.len());
    let prompts: Vec<_> = (0..requests.len()).map(|number| world.agents.run(number).prompt).collect();
    for request in &requests {
        let runs =
            prompts.iter().enumerate().filter(|(_, prompt)| prompt.contains(&format!("(block {request}")));
        let answers: Vec<_> = runs.map(|(number, _)| format!("answer {number}")).collect();
        assert_eq!(answers.len(), 1, "starts of {request}");
        assert_eq!(notes.replies(request), answers);
    }
    println!(
        "seed {seed}: {kills} kills, {mid_task} with a task running; {} mentions, each with one start, charge and \
         reply; {started_under_fire} started before the last kill",
        requests.len()
    );
}
