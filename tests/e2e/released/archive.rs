//! A world's files and notes, to and from a fixture.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::SystemTime;

use serde_json::{Map, Value, json};

use crate::busy_day;
use crate::harness::World;

/// The home folder in which the fixtures are made.
pub const HOME: &str = "/tmp/km-fixture";
const TABLES: [&str; 4] = ["blocks", "block_aliases", "block_references", "block_types"];
const FILES: [&str; 7] = [
    "km/agent-dispatch.db",
    "km/agent-dispatch.db.witness",
    "km/agent-dispatch-mail",
    "km/runs",
    "sync",
    "backup",
    "notes.json",
];

fn tar(world: &World, action: &str, year: &str, more: &[&str]) {
    let file = PathBuf::from(format!("{}/tests/fixtures/released/{year}.tar.gz", env!("CARGO_MANIFEST_DIR")));
    let args = [OsStr::new(action), file.as_os_str()];
    let output = Command::new("tar").args(args).args(more).current_dir(world.path("")).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

pub fn pack(world: &World, year: &str) {
    let rows =
        |table| world.notes.graph.run(&json!({"type": "sql", "sql": format!("SELECT * FROM {table}")}));
    let tables: Value = TABLES.iter().map(|table| (*table, rows(table).unwrap())).collect();
    fs::write(world.path("notes.json"), json!({"page": world.notes.page, "tables": tables}).to_string())
        .unwrap();
    tar(world, "-czf", year, &[&["--numeric-owner", "--sort=name"], &FILES[..]].concat());
}

pub fn unpack(year: &str) -> World {
    let mut world = World::with_older_workspace();
    tar(&world, "-xmzf", year, &["--no-same-owner"]);
    busy_day::configure(&world);
    // Mail whose id is from the future is ordered by its file's time, and then by its id.
    set_file_times(&world.path("km/agent-dispatch-mail"), SystemTime::now());

    // The run that has yet to start must find its agent.
    for folder in fs::read_dir(world.path("km/runs")).unwrap() {
        let spec = folder.unwrap().path().join("spec.json");
        if let Ok(text) = fs::read_to_string(&spec) {
            fs::write(spec, text.replace(HOME, world.path("").to_str().unwrap().trim_end_matches('/')))
                .unwrap();
        }
    }

    let notes: Value = serde_json::from_slice(&fs::read(world.path("notes.json")).unwrap()).unwrap();
    world.notes.page = notes["page"].as_str().unwrap().to_owned();
    for table in TABLES {
        world.notes.sync(&format!("DELETE FROM {table}"), json!([]));
        for row in notes["tables"][table].as_array().unwrap() {
            insert(&world, table, row.as_object().unwrap());
        }
    }
    world
}

fn set_file_times(path: &Path, time: SystemTime) {
    match fs::read_dir(path) {
        Ok(entries) => entries.for_each(|entry| set_file_times(&entry.unwrap().path(), time)),
        Err(_) => fs::File::open(path).unwrap().set_modified(time).unwrap(),
    }
}

fn insert(world: &World, table: &str, row: &Map<String, Value>) {
    let (columns, marks) = (Vec::from_iter(row.keys().cloned()).join(", "), vec!["?"; row.len()].join(", "));
    let sql = format!("INSERT INTO {table} ({columns}) VALUES ({marks})");
    world.notes.sync(&sql, row.values().cloned().collect());
}
