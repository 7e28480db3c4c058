//! What has done its work goes, and nothing else does.

use std::fs::{self, File};
use std::path::PathBuf;

use crate::damage::{STORE, set_aside, strand_an_answer, task};
use crate::harness::{World, wait_until};

const ANSWER: &str = r#"{"type":"result","subtype":"success","is_error":false,"result":"paid for"}"#;

fn folder(world: &World, days_old: i64, files: &[&str]) -> PathBuf {
    let at = jiff::Timestamp::now().as_millisecond() - days_old * 86_400_000;
    let path = world.path("km/runs").join(ulid::Ulid::from_parts(at as u64, 0).to_string());
    fs::create_dir_all(&path).unwrap();
    for name in files.iter().chain(&["lock"]) {
        fs::write(
            path.join(name),
            if *name == "stdout.jsonl" { format!("{ANSWER}\n") } else { String::new() },
        )
        .unwrap();
    }
    path
}

/// Stores are pruned last, so this returns when the folders have been dealt with too.
fn tidy(world: &World) {
    for at in 8..13 {
        fs::create_dir(world.path(&format!("{STORE}.damaged-{at}"))).unwrap();
    }
    let _daemon = world.spawn(&mut world.command(&[]));
    wait_until("three stores to be left", || set_aside(world, "damaged").len() == 3);
    assert!((10..13).all(|at| world.path(&format!("{STORE}.damaged-{at}")).exists()));
}

#[test]
fn old_and_unstarted_folders_go_but_no_live_run_or_undelivered_answer() {
    let world = World::new();
    let gone = [
        folder(&world, 31, &["started", "stdout.jsonl", "delivered"]),
        folder(&world, 32, &["started"]),
        folder(&world, 0, &["ready"]),
    ];
    let kept = [
        folder(&world, 33, &["started"]),
        folder(&world, 34, &["started", "stdout.jsonl"]),
        folder(&world, 29, &["started", "stdout.jsonl", "delivered"]),
    ];
    let supervisor = File::open(kept[0].join("lock")).unwrap();
    supervisor.lock().unwrap();
    tidy(&world);
    assert_eq!((gone.map(|path| path.exists()), kept.map(|path| path.exists())), ([false; 3], [true; 3]));
}

#[test]
fn past_the_size_limit_the_oldest_go_first() {
    let world = World::new();
    let folders = [3, 2, 1].map(|days_old| folder(&world, days_old, &["started", "delivered"]));
    for path in &folders {
        File::create(path.join("stderr.log")).unwrap().set_len(400 << 20).unwrap();
    }
    tidy(&world);
    assert_eq!(folders.map(|path| path.exists()), [false, true, true]);
}

#[test]
fn the_folder_of_an_open_task_stays_whatever_its_size() {
    let mut world = World::new();
    let request = strand_an_answer(&mut world);
    world.notes.graph.close_tab().unwrap();
    let path = world.path("km/runs").join(task(&world, &request)["run"].as_str().unwrap());
    File::create(path.join("delivered")).unwrap().set_len(2 << 30).unwrap();
    tidy(&world);
    assert!(path.exists());
}
