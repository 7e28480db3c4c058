//! What is too large to be in memory at once, or for long, and so goes in parts or stays on disk.

use std::fs;

use km_agent_dispatch::testing::{SampleTask, add_finished_tasks};
use serde_json::{Value, json};

use crate::harness::traffic::CANDIDATES;
use crate::harness::{Script, World, wait_for, wait_until};

#[test]
fn a_long_history_is_listed_whole_and_in_order_with_or_without_a_daemon() {
    const RUNS: usize = 2100;
    let world = World::new();
    world.configure(json!({}));
    let has_failed = |n: usize| !n.is_multiple_of(3);
    let sample =
        |n| SampleTask { failure: has_failed(n).then(|| "it fell over".into()), ..SampleTask::default() };
    let samples = Vec::from_iter((0..RUNS).map(sample));
    let mut ids =
        add_finished_tasks(&world.path("km/agent-dispatch.db"), "backlinks", "mentions", &samples).unwrap();
    let mut failed = Vec::from_iter((0..RUNS).filter(|&n| has_failed(n)).map(|n| ids[n].clone()));
    [&mut ids, &mut failed].into_iter().for_each(|ids| ids.sort_by(|a, b| b.cmp(a)));
    let check = || {
        let json = |args: &[&str]| -> Vec<Value> {
            serde_json::from_slice(&world.command(args).output().unwrap().stdout).unwrap()
        };
        for count in [RUNS + 1, 1999, 1000] {
            let runs = json(&["runs", "--json", "-n", &count.to_string()]);
            assert!(runs.iter().map(|run| run["id"].as_str().unwrap()).eq(ids.iter().take(count)), "{count}");
        }
        for filter in [["--outcome", "error"], ["--search", "fell"]] {
            let runs = json(&[&["runs", "--json", "-n", "2000"][..], &filter].concat());
            assert!(runs.iter().map(|run| run["id"].as_str().unwrap()).eq(&failed), "{filter:?}");
        }
        assert_eq!(json(&["usage", "--json", "--by", "watcher"])[0]["runs"], RUNS);
    };
    check();
    let _daemon = world.start();
    check();
}

#[test]
fn a_large_result_arrives_in_full_batches_whose_text_moves_to_their_runs_folders() {
    const ROWS: usize = 1300;
    let world = World::new();
    let notes = &world.notes;
    let sql = "SELECT id, content FROM blocks WHERE content LIKE 'item %'";
    let watcher =
        json!({ "kind": "query", "name": "items", "sql": sql, "maxRowsPerFire": 450, "settleMs": 0 });
    world.configure(json!({ "push": false, "maxConcurrent": 4, "watchers": [watcher] }));
    world.start().kill();
    notes.add_many(&notes.page, ROWS, "item to look at", json!({}));
    let _daemon = world.start();
    let batches = wait_for("three finished batches", || {
        let tasks = world.inspect()["tasks"].as_array()?.clone();
        (tasks.len() == 3 && tasks.iter().all(|task| task["state"] == "closed")).then_some(tasks)
    });
    let mut sizes = [0, 1, 2].map(|run| world.agents.run(run).prompt.matches("item to look at").count());
    sizes.sort();
    assert_eq!(sizes, [400, 450, 450]);

    let backup = world.path("backup");
    world.cli(&["backup", backup.to_str().unwrap()]);
    assert!(!String::from_utf8_lossy(&fs::read(backup).unwrap()).contains("item to look at"));

    let id = batches[0]["id"].as_str().unwrap();
    world.cli(&["retry", id]);
    let again = world.agents.run(3).prompt;
    assert!((0..3).any(|run| world.agents.run(run).prompt == again));

    let id = batches[1]["id"].as_str().unwrap();
    fs::remove_dir_all(world.run_folder(id)).unwrap();
    world.cli(&["retry", id]);
    wait_until("the refusal", || {
        world.inspect()["tasks"].to_string().contains("its rows were kept in the folder")
    });
    assert_eq!(world.agents.count(), 4);
}

#[test]
fn a_batch_that_has_failed_keeps_its_text_in_the_store() {
    let world = World::new();
    let sql = "SELECT id, content FROM blocks WHERE content LIKE 'item %'";
    world.configure(json!({ "watchers": [{ "kind": "query", "name": "items", "sql": sql, "settleMs": 0 }] }));
    world.agents.plan([Script::start().gate("never")]);
    let _daemon = world.start();
    world.notes.add(&world.notes.page, "item to look at");
    world.agents.run(0);
    let id = world.inspect()["tasks"][0]["id"].as_str().unwrap().to_owned();
    world.cli(&["cancel", &id]);
    world.wait_for_state(&id, "closed");
    fs::remove_dir_all(world.run_folder(&id)).unwrap();
    world.cli(&["retry", &id]);
    assert!(world.agents.run(1).prompt.contains("item to look at"));
}

#[test]
fn a_command_stops_a_request_that_an_earlier_part_of_its_sweep_has_handed_on() {
    let world = World::new();
    world.configure(json!({ "maxConcurrent": 1, "push": false }));
    world.agents.plan([Script::start().gate("never")]);
    let _daemon = world.start();
    // The next sweep waits until all are there.
    let next_sweep = world.notes.graph.hold(|command| command["sql"] == CANDIDATES).recv().unwrap();
    let stopped = world.notes.add_requests(1).remove(0);
    world.notes.add(&stopped, "[[claude]] /stop");
    world.notes.add_requests(1100);
    next_sweep.release().unwrap();
    world.notes.reach(&stopped, "error");
    let task =
        world.inspect()["tasks"].as_array().unwrap().iter().find(|task| task["id"] == stopped).cloned();
    assert_eq!(task.unwrap()["run"], Value::Null);
}
