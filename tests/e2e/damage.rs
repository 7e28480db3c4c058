//! A damaged store, or a full disk, loses no answer and pays for nothing twice.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;

use crate::harness::{Script, World, wait_until};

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

#[test]
fn a_full_disk_is_named_and_no_run_goes_unrecorded() {
    let world = World::new();
    fs::create_dir(world.path("state")).unwrap();
    let unshare = |script: &str| {
        let ours = world.command(&[]);
        let mut command = Command::new("unshare");
        command.args(["-Urm", "sh", "-c", script]).arg(ours.get_program()).current_dir(world.path(""));
        command.env_clear().envs(ours.get_envs().filter_map(|(name, value)| Some((name, value?))));
        command.stdin(Stdio::null());
        command
    };
    if !unshare("mount -t tmpfs small state").output().is_ok_and(|output| output.status.success()) {
        return eprintln!("skipped: no user namespace to mount a small disk in");
    }
    world.configure(serde_json::json!({ "statePath": world.path("state/state.json") }));
    let mut daemon = world.spawn(&mut unshare(ON_A_SMALL_DISK));
    daemon.wait_for_log("watching: ");
    let before = world.notes.mention("while there is room");
    world.notes.reach(&before, "done");
    fs::write(world.path("fill"), "").unwrap();
    wait_until("a full disk", || world.path("full").exists());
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
