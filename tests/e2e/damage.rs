//! A damaged store, or a full disk, loses no answer and pays for nothing twice.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::harness::{Process, Script, World, is_alive, wait_until};

pub const STORE: &str = "km/agent-dispatch.db";

pub fn flip_bytes(store: &Path) {
    let mut bytes = fs::read(store.join("db")).unwrap();
    bytes.iter_mut().step_by(61).for_each(|byte| *byte ^= 0x55);
    fs::write(store.join("db"), bytes).unwrap();
}

fn truncate(store: &Path) {
    fs::File::options().write(true).open(store.join("db")).unwrap().set_len(100).unwrap();
}

pub fn delete(store: &Path) {
    fs::remove_dir_all(store).unwrap();
}

pub fn set_aside(world: &World, reason: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(world.path("km")).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.to_string_lossy().contains(&format!(".db.{reason}-"))).collect()
}

pub fn task(world: &World, id: &str) -> Value {
    let tables = world.inspect();
    tables["tasks"].as_array().unwrap().iter().find(|task| task["id"] == id).cloned().unwrap_or_default()
}

pub fn is_hour_spent(world: &World) -> bool {
    world.inspect()["budgets"].as_array().unwrap().iter().any(|charge| charge["runs"] == "all")
}

/// Leaves a stopped daemon, and a request whose answer, "kept", is only in its run's folder.
pub fn strand_an_answer(world: &mut World) -> String {
    let run = world.agents.count();
    world.agents.plan((0..=run).map(|_| Script::start().gate("go").answer("kept")));
    let _daemon = world.start();
    let request = world.notes.mention("answer me later");
    world.agents.run(run);
    world.notes.graph.close_tab().unwrap();
    world.agents.open("go");
    wait_until("the answer to be held", || task(world, &request)["state"] == "delivering");
    drop(_daemon);
    world.notes.graph.open_tab().unwrap();
    request
}

fn recovers_from(damage: fn(&Path), kept_aside: usize) {
    let mut world = World::new();
    let mut daemon = world.start();
    let delivered = world.notes.mention("answer me now");
    wait_until("the first task's end", || task(&world, &delivered)["state"] == "closed");
    daemon.kill();
    let stranded = strand_an_answer(&mut world);
    let history = world.notes.mention("written before the damage");
    damage(&world.path(STORE));

    for _ in 0..2 {
        let mut inspect = world.cli(&["inspect"]);
        assert!(!inspect.wait().success());
        assert!(inspect.stderr().contains("is damaged") && inspect.stderr().contains("start the daemon"));
        assert_eq!(set_aside(&world, "damaged").len(), 0);
    }

    let daemon = world.start();
    assert!(daemon.stderr().contains("is damaged"));
    assert_eq!(set_aside(&world, "damaged").len(), kept_aside);
    world.notes.reach(&stranded, "done");
    world.notes.reach(&world.notes.mention("written after it"), "queued");
    assert!(is_hour_spent(&world));
    assert_eq!(world.notes.replies(&stranded), ["kept"]);
    assert_eq!(world.notes.replies(&delivered), ["answer 0"]);
    assert_eq!(task(&world, &history), Value::Null);
    assert_eq!(world.agents.count(), 2);
}

#[test]
fn flipped_bytes_are_recovered_from() {
    recovers_from(flip_bytes, 1);
}

#[test]
fn a_truncated_store_is_recovered_from() {
    recovers_from(truncate, 1);
}

#[test]
fn a_deleted_store_is_recovered_from() {
    recovers_from(delete, 0);
}

/// Runs the daemon on a small tmpfs that is filled on `fill`, then copies what it left to `state`.
const ON_A_SMALL_DISK: &str = r#"
    mount -t tmpfs -o size=8m small state || exit
    (until [ -e fill ]; do sleep 0.02; done; cat /dev/zero >state/filler 2>/dev/null; : >full) &
    "$0"; code=$?
    wait; rm state/filler; cp -a state left; exit $code"#;

/// Runs a script that mounts a small disk at `folder` and starts the daemon, whose store is in `state`.
fn on_a_small_disk(world: &World, folder: &str, script: &str) -> Option<Process> {
    fs::create_dir_all(world.path(folder)).unwrap();
    let unshare = |script| world.in_shell(&["unshare", "-Urm"], script);
    if !unshare("mount -t tmpfs small state").output().is_ok_and(|output| output.status.success()) {
        eprintln!("skipped: no user namespace to mount a small disk in");
        return None;
    }
    world.configure(serde_json::json!({ "statePath": world.path("state/state.json") }));
    let mut daemon = world.spawn(&mut unshare(script));
    daemon.wait_for_log("watching: ");
    Some(daemon)
}

fn fill_the_disk(world: &World) {
    fs::write(world.path("fill"), "").unwrap();
    wait_until("a full disk", || world.path("full").exists());
}

#[test]
fn a_full_disk_is_named_and_no_run_goes_unrecorded() {
    let world = World::new();
    let Some(mut daemon) = on_a_small_disk(&world, "state", ON_A_SMALL_DISK) else { return };
    let before = world.notes.mention("while there is room");
    world.notes.reach(&before, "done");
    fill_the_disk(&world);
    let requests: Vec<_> = (0..20).map(|number| world.notes.mention(&format!("request {number}"))).collect();
    assert!(!daemon.wait().success());
    assert!(daemon.stderr().contains("the disk is full"));
    assert_eq!(world.agents.count(), 1);

    fs::rename(world.path("left"), world.path("state")).unwrap();
    let daemon = world.start();
    assert!(!daemon.stderr().contains("damaged"));
    for request in &requests {
        world.notes.reach(request, "done");
    }
    assert_eq!(world.agents.count(), 1 + requests.len());
}

/// Only the run folders are on the small disk, so the daemon goes on.
const WITH_LITTLE_ROOM_FOR_RUNS: &str = r#"
    mount -t tmpfs -o size=8m,nr_inodes=100 small state/runs || exit
    (until [ -e fill ]; do sleep 0.02; done; cat /dev/zero >state/runs/filler; eval "$(cat also)"; : >full
     until [ -e free ]; do sleep 0.02; done; rm state/runs/filler*) 2>/dev/null &
    exec "$0""#;

#[test]
fn a_run_whose_answer_finds_the_disk_full_waits_for_a_retry() {
    // With no room for even an empty file, the supervisor has to wait.
    for use_up_names in ["", "for n in $(seq 100); do touch state/runs/filler$n; done"] {
        let world = World::new();
        world.agents.plan([Script::start().gate("go").answer(&"long ".repeat(4000))]);
        let Some(_daemon) = on_a_small_disk(&world, "state/runs", WITH_LITTLE_ROOM_FOR_RUNS) else { return };
        let request = world.notes.mention("question");
        let agent = world.agents.run(0).pid;
        fs::write(world.path("also"), use_up_names).unwrap();
        fill_the_disk(&world);
        world.agents.open("go");
        wait_until("the agent's end", || !is_alive(agent));
        if !use_up_names.is_empty() {
            fs::write(world.path("free"), "").unwrap();
        }
        let error = world.notes.reach(&request, "error")["agent:error"].to_string();
        assert!(error.contains("disk") && error.contains("it may have answered"), "{error}");
        assert_eq!(world.agents.count(), 1);
    }
}

#[test]
fn a_run_can_be_cancelled_while_the_store_cannot_be_used() {
    let world = World::new();
    world.agents.plan([Script::start().gate("never")]);
    let mut daemon = world.start();
    let request = world.notes.mention("question");
    let agent = world.agents.run(0).pid;
    daemon.kill();
    truncate(&world.path(STORE));
    assert!(world.order(&["cancel", &request[..8]]).contains("stopped the run"));
    wait_until("the agent's end", || !is_alive(agent));

    let _daemon = world.start();
    assert_eq!(world.notes.reach(&request, "error")["agent:error"], "cancelled");
}
