//! `backup` and `restore` carry a whole store, and an old backup pays for nothing again.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::damage::{STORE, delete, flip_bytes, is_hour_spent, set_aside, strand_an_answer, task};
use crate::harness::{World, mentions, wait_until};

#[track_caller]
fn succeed(world: &World, args: &[&str]) {
    assert!(world.cli(args).wait().success());
}

#[track_caller]
fn refusal(world: &World, args: &[&str]) -> String {
    let mut command = world.cli(args);
    assert!(!command.wait().success());
    command.stderr()
}

fn with_a_query(runs_per_hour: u32) -> World {
    let world = World::new();
    configure(&world, runs_per_hour);
    world
}

fn configure(world: &World, runs_per_hour: u32) {
    let sql = "SELECT id, content FROM blocks WHERE content LIKE 'item-%'";
    let query = json!({ "kind": "query", "name": "items", "sql": sql });
    world.configure(json!({ "watchers": [query, mentions(json!({}))], "runsPerHour": runs_per_hour }));
}

fn wait_for_tasks(world: &World, states: &[&str]) {
    wait_until("the tasks", || {
        world.inspect()["tasks"].as_array().unwrap().iter().map(|task| &task["state"]).eq(states)
    });
}

#[test]
fn a_backup_of_a_running_daemon_is_restored_over_a_damaged_store() {
    let world = with_a_query(10);
    let mut daemon = world.start();
    world.notes.add(&world.notes.page, "item-1");
    wait_for_tasks(&world, &["closed"]);
    succeed(&world, &["backup", "saved"]);
    assert_eq!(fs::metadata(world.path("saved")).unwrap().permissions().mode() & 0o777, 0o600);
    assert!(refusal(&world, &["restore", "saved"]).contains("stop the daemon"));
    let before = world.inspect();
    world.notes.add(&world.notes.page, "item-2");
    wait_for_tasks(&world, &["closed", "closed"]);
    daemon.kill();

    flip_bytes(&world.path(STORE));
    succeed(&world, &["restore", "saved"]);
    assert_eq!(set_aside(&world, "replaced").len(), 1);
    for table in ["cursors", "baselines"] {
        assert_eq!(world.inspect()[table], before[table]);
    }
    assert!(is_hour_spent(&world));
    let _daemon = world.start();
    assert_eq!(world.inspect()["cursors"].as_array().unwrap().len(), 2);
    wait_for_tasks(&world, &["closed", "closed"]);
}

#[test]
fn an_old_backup_repeats_no_run_and_refills_no_budget() {
    let world = with_a_query(1);
    let mut daemon = world.start();
    world.notes.add(&world.notes.page, "item-1");
    wait_for_tasks(&world, &["closed"]);
    world.notes.add(&world.notes.page, "item-2");
    wait_for_tasks(&world, &["closed", "waiting"]);
    daemon.kill();
    succeed(&world, &["backup", "saved"]);
    configure(&world, 10);
    let mut daemon = world.start();
    wait_for_tasks(&world, &["closed"; 2]);
    world.notes.add(&world.notes.page, "item-3");
    wait_for_tasks(&world, &["closed"; 3]);
    daemon.kill();

    delete(&world.path("km/runs"));
    succeed(&world, &["restore", "saved"]);
    assert_eq!(world.inspect()["budgets"].to_string().matches("hourly").count(), 3);
    let mut daemon = world.start();
    assert_eq!(world.runs_after_a_sweep(), 3);
    daemon.kill();

    // Now nothing can say whether the waiting batch ran.
    delete(&world.path(STORE));
    succeed(&world, &["restore", "saved"]);
    wait_for_tasks(&world, &["closed"; 2]);
    assert!(world.inspect()["tasks"].to_string().contains("may have run since"));
}

#[test]
fn a_backup_carries_an_undelivered_answer() {
    let mut world = World::new();
    let request = strand_an_answer(&mut world);
    succeed(&world, &["backup", "saved"]);
    delete(&world.path(STORE));
    delete(&world.path("km/runs"));
    succeed(&world, &["restore", "saved"]);
    assert_eq!(task(&world, &request)["state"], "delivering");
    let _daemon = world.start();
    world.notes.reach(&request, "done");
    assert_eq!(world.notes.replies(&request), ["kept"]);
    assert_eq!(world.agents.count(), 1);
}

#[test]
fn bad_files_are_refused_and_change_nothing() {
    let world = World::new();
    assert!(refusal(&world, &["backup", "saved"]).contains("the store is empty"));
    world.start().kill();
    let before = world.inspect();
    succeed(&world, &["backup", "saved"]);
    succeed(&world, &["backup", "saved"]);
    let saved = fs::read(world.path("saved")).unwrap();
    for (bytes, cause) in [(&saved[..saved.len() - 1], "cut short"), (b"my notes", "not a backup")] {
        fs::write(world.path("bad"), bytes).unwrap();
        assert!(refusal(&world, &["restore", "bad"]).contains(cause));
    }
    assert!(refusal(&world, &["restore", "missing"]).contains("cannot restore missing"));
    assert!(refusal(&world, &["backup", "bad"]).contains("is not a backup"));
    assert!(refusal(&world, &["backup", "no/folder"]).contains("cannot back up"));
    assert_eq!(fs::read(world.path("bad")).unwrap(), b"my notes");
    assert_eq!((world.inspect(), set_aside(&world, "replaced").len()), (before, 0));
}
