//! Driving the released build until it has a task in every state, and killing it there.

use std::collections::BTreeSet;
use std::fs::{self, File};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use serde_json::Value;

use super::archive;
use crate::busy_day::{self, LIVE_RUN, ask, id, wait_for_output};
use crate::harness::{Script, World, is_alive, wait_for, wait_until};

/// The supervisor of a block's run, and its agent's process group.
fn processes(world: &World, name: &str) -> [Pid; 2] {
    let group = fs::read(world.run_folder(&id(name)).join("group.json")).unwrap();
    let group: Value = serde_json::from_slice(&group).unwrap();
    ["supervisor", "id"].map(|key| Pid::from_raw(group[key].as_i64().unwrap() as i32).unwrap())
}

#[test]
#[ignore = "tests/fixtures/released/make runs it, with the released build"]
fn a_fixture() {
    let Some(released) = std::env::var_os("KM_RELEASED") else {
        return eprintln!("skipped, because KM_RELEASED is not set");
    };
    let (parent, name) = archive::HOME.rsplit_once('/').unwrap();
    let home = tempfile::Builder::new().prefix(name).rand_bytes(0).tempdir_in(parent).unwrap();
    // Run folders name the binary.
    let binary = home.path().join("km-agent-dispatch");
    fs::copy(released, &binary).unwrap();
    let world = World::with_build(home, binary);
    let later = [
        Script::start().gate("daemon-gone").answer("An answer that no daemon saw"),
        Script::start().stream("Cut short").gate("never"),
        Script::start().answer("An answer on its way"),
        Script::start().answer("An answer that has arrived"),
    ];
    let mut daemon = busy_day::build(&world, later);

    ask(&world, "finished", None, "claude");
    wait_for_output(&world, "finished", "init");
    ask(&world, "stopping", None, "claude");
    wait_for_output(&world, "stopping", "Cut short");
    let doomed = ["running", "stopping"].map(|name| processes(&world, name));
    kill_process(doomed[1][0], Signal::STOP).unwrap();
    world.order(&["cancel", &id("stopping")]);

    // The tab never answers these. The daemon waits 15 seconds for each, and 10 for the ambient session.
    let sets = |command: &Value, name, status| {
        command["id"] == id(name) && command["properties"]["agent:status"] == status
    };
    let unanswered = world.notes.graph.hold(move |command| {
        command["parentId"] == id("delivering") && command["final"] == true
            || sets(command, "marking", "done")
            || sets(command, "claiming", "running")
            || command["parentId"] == id("coded")
    });
    for (name, target) in [("delivering", "claude"), ("marking", "claude"), ("claiming", "claude")] {
        ask(&world, name, None, target);
        wait_for(name, || unanswered.try_recv().ok());
    }
    ask(&world, "over-budget", Some("coded"), "codex");
    wait_for("the pause note", || unanswered.try_recv().ok());
    world.wait_for_state(&ask(&world, "handing", None, "session"), "handing");
    world.order(&["backup", "backup"]);

    // The lock keeps the supervisor waiting. The daemon looks at a new run after 200 ms, and must die sooner.
    let claims = world.notes.graph.hold(move |command| sets(command, "starting", "running"));
    ask(&world, "starting", None, "claude");
    let claim = wait_for("the claim", || claims.try_recv().ok());
    let lock = File::open(world.run_folder(&id("starting")).join("lock")).unwrap();
    lock.lock_shared().unwrap();
    claim.release().unwrap();
    world.wait_for_state(&id("starting"), "starting");
    daemon.kill();

    for [supervisor, group] in doomed {
        kill_process(supervisor, Signal::KILL).unwrap();
        kill_process_group(group, Signal::KILL).unwrap();
        wait_until("its end", || !is_alive(supervisor.as_raw_pid().unsigned_abs()));
    }
    world.agents.open("daemon-gone");
    wait_until("the run's end", || {
        let finished = |folder: &std::path::Path| {
            folder.join("exit.json").exists()
                && fs::read_to_string(folder.join("stdout.jsonl")).unwrap().contains("no daemon saw")
        };
        fs::read_dir(world.path("km/runs")).unwrap().any(|folder| finished(&folder.unwrap().path()))
    });
    // Before any command opens the store, so that it is as the kill left it.
    archive::pack(&world, &jiff::Timestamp::now().to_string()[..4]);

    let tasks = world.inspect()["tasks"].take();
    let states = BTreeSet::from_iter(tasks.as_array().unwrap().iter().map(|task| task["state"].to_string()));
    assert_eq!((states.len(), world.agents.count()), (13, LIVE_RUN + 5), "try again: {states:?}");
}
