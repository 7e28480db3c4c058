//! `--once`, its exit codes, and the state file of the TypeScript daemon.

use std::fs;

use serde_json::json;

use crate::harness::{World, mentions};

#[test]
fn once_waits_for_its_runs_and_their_replies() {
    let world = World::new();
    assert!(world.cli(&["--once"]).wait().success());
    let request = world.notes.mention("between two sweeps");
    assert!(world.cli(&["--once"]).wait().success());
    assert_eq!(world.notes.properties(&request)["agent:status"], "done");
    assert_eq!(world.notes.replies(&request), ["answer 0"]);
    assert!(world.objection(&["--once", "status"]).contains("cannot go with a command"));
}

#[test]
fn once_fails_if_a_watcher_cannot_be_read_but_serves_the_others() {
    let world = World::new();
    assert!(world.cli(&["--once"]).wait().success());
    let broken = json!({ "kind": "query", "name": "broken", "sql": "SELECT id FROM nowhere" });
    world.configure(json!({ "watchers": [broken, mentions(json!({}))] }));
    let request = world.notes.mention("still works");

    let mut once = world.cli(&["--once"]);
    assert!(!once.wait().success());
    assert!(once.stderr().contains("broken") && once.stderr().contains("no such table"));
    assert_eq!(world.notes.properties(&request)["agent:status"], "done");
}

#[test]
fn once_fails_with_no_tab() {
    let mut world = World::new();
    world.notes.graph.close_tab().unwrap();
    let mut once = world.cli(&["--once"]);
    assert!(!once.wait().success());
    assert!(once.stderr().contains("tab"));
}

#[test]
fn once_is_refused_beside_a_daemon() {
    let world = World::new();
    let _daemon = world.start();
    let mut once = world.cli(&["--once"]);
    assert!(!once.wait().success());
    assert!(once.stderr().contains("already running"));
}

#[test]
fn a_bad_config_exits_zero_only_for_launchd() {
    let world = World::new();
    world.configure(json!({ "watchers": [mentions(json!({ "qiuetMs": 1 }))] }));
    for (args, success) in [(&[][..], true), (&["--once"], false)] {
        let mut process = world.cli(args);
        assert_eq!(process.wait().success(), success);
        assert!(process.stderr().contains("qiuetMs") && process.stderr().contains("quietMs"));
    }
    assert!(world.notes.graph.received().is_empty());
}

#[test]
fn a_state_file_is_imported_once_and_left_as_it_is() {
    let world = World::new();
    let notes = &world.notes;
    let sql = "SELECT id, content FROM blocks WHERE content LIKE 'item-%'";
    world.configure(
        json!({ "watchers": [mentions(json!({})), { "kind": "query", "name": "items", "sql": sql }] }),
    );
    let state = json!({
        "backlinkBaselines": { "mentions": jiff::Timestamp::now().as_millisecond() - 60_000 },
        "queryCursors": { "items": [notes.add(&notes.page, "item-seen")] },
    });
    let path = world.write("agent-dispatch-state.json", &state);
    let request = notes.mention("typed during the upgrade");
    notes.add(&notes.page, "item-new");

    assert!(world.cli(&["--once"]).wait().success());
    assert_eq!(notes.properties(&request)["agent:status"], "done");
    let batch =
        (0..2).map(|run| world.agents.run(run).prompt).find(|prompt| !prompt.contains(&request)).unwrap();
    assert!(batch.contains("item-new") && !batch.contains("item-seen"), "{batch}");
    assert_eq!(fs::read_to_string(path).unwrap(), state.to_string());

    world.write("agent-dispatch-state.json", "no longer read");
    assert!(world.cli(&["--once"]).wait().success());
    assert_eq!(world.agents.count(), 2);
}

#[test]
fn a_damaged_state_file_is_named() {
    let world = World::new();
    let path = world.write("agent-dispatch-state.json", r#"{"queryCursors": {"#);
    let mut once = world.cli(&["--once"]);
    assert!(!once.wait().success());
    assert!(once.stderr().contains(path.to_str().unwrap()));
}
