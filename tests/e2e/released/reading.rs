//! The commands, on a fixture with no daemon.

use std::collections::BTreeSet;
use std::fs;

use super::archive::unpack;
use super::{AGED, FRESH};
use crate::busy_day::{self, id};
use crate::harness::World;
use crate::snapshots::{Redactor, pin};

fn show(world: &World, year: &str, name: &str, commands: &[&[&str]]) {
    pin(&format!("released_{year}_{name}"), &Redactor::for_fixture(world, year).transcript(commands));
}

fn opens_whole(year: &str) {
    let world = unpack(year);
    let rows = world.inspect();
    let states = BTreeSet::from_iter(rows["tasks"].as_array().unwrap().iter().map(|t| t["state"].as_str()));
    assert_eq!(states.len(), 13, "{states:?}");
    for (topic, _) in rows.as_object().unwrap() {
        let count = |rows: &serde_json::Value| rows[topic].as_array().unwrap().len();
        assert_eq!(count(&world.json(&["inspect", topic])), count(&rows), "{topic}");
    }

    show(&world, year, "inspect", &[&["inspect", "--json"]]);
    show(&world, year, "status", &[&["status", "--json"], &["explain", "--json"]]);
    show(&world, year, "runs", &[&["runs", "--json"], &["usage", "--by", "runner", "--json"]]);
    let old_stores = || {
        let names = fs::read_dir(world.path("km")).unwrap().map(|entry| entry.unwrap().file_name());
        names.filter(|name| name.to_string_lossy().contains(".replaced-")).count()
    };
    world.order(&["backup", "new-backup"]);
    assert_eq!(old_stores(), 0, "a command that only reads has upgraded the store");
    let [trip, dinner] = ["The trip", "Dinner"].map(|subject| busy_day::thread(&world, subject));
    let read = |thread| ["mail", "read", thread, "--json"];
    show(&world, year, "mail", &[&["mail", "inbox", "--json"], &read(&trip), &read(&dinner)]);
    world.order(&["mail", "send", "bob", "--thread", &dinner, "Friday?"]);
    assert!(world.order(&["mail", "read", &dinner]).contains("Friday?"));
    assert_eq!(old_stores(), 1);

    for (name, text) in [
        ("failed", "the agent fell over"),
        ("running", "km: search"),
        ("parked", "An answer with no home"),
        ("delivering", "An answer on its way"),
        ("marking", "An answer that has arrived"),
    ] {
        let log = world.order(&["logs", &id(name)]);
        assert!(log.contains(&format!("the {name} request")) && log.contains(text), "{log}");
    }
    // `logs` takes the answer from a file that a daemon writes, and no daemon has seen this run end.
    assert!(world.order(&["logs", "--raw", &id("finished")]).contains("An answer that no daemon saw"));
    assert_eq!(world.agents.count(), 0);
}

#[test]
fn an_aged_store_opens_whole() {
    opens_whole(AGED);
}

#[test]
fn a_fresh_store_opens_whole() {
    opens_whole(FRESH);
}

#[test]
fn a_backup_restores_on_a_new_machine() {
    for year in [AGED, FRESH] {
        let world = unpack(year);
        fs::remove_file(world.path("km/agent-dispatch.db.witness")).unwrap();
        for folder in ["km/agent-dispatch.db", "km/runs"] {
            fs::remove_dir_all(world.path(folder)).unwrap();
        }
        world.order(&["restore", "backup"]);
        let topics = ["tasks", "cursors", "baselines", "outbox", "pauses", "cooldowns", "approvals"];
        let commands = topics.map(|topic| ["inspect", topic, "--json"]);
        let mut commands = Vec::from_iter(commands.iter().map(|command| &command[..]));
        commands.push(&["usage", "--by", "watcher", "--json"]);
        show(&world, year, "restored", &commands);

        let _daemon = world.start();
        world.notes.reach(&id("delivering"), "done");
        assert_eq!(world.notes.replies(&id("delivering")), ["An answer on its way"]);
        // The hour's budget is spent, so only the request that the backup shows as charged for runs.
        world.notes.reach(&id("claiming"), "done");
        assert_eq!(world.agents.count(), 1);
    }
}
