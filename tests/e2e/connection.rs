//! The tab comes and goes, and push is only ever a shortcut.

use serde_json::json;

use crate::harness::{Notes, Script, World, mentions, wait_for, wait_until};

/// Longer than any test's patience, so that only push can explain an answer.
const SLOW_SWEEP_MS: u32 = 600_000;

/// The latest registration that watches something.
fn pushed_watchers(notes: &Notes) -> Option<usize> {
    Some(notes.received("watch-events").last()?["watchers"].as_array()?.len()).filter(|&count| count > 0)
}

#[test]
fn no_tab_at_the_start_is_a_wait() {
    let mut world = World::new();
    world.notes.graph.close_tab().unwrap();
    let mut daemon = world.spawn(&mut world.command(&[]));
    daemon.wait_for_log("tab");
    world.notes.graph.open_tab().unwrap();
    daemon.wait_for_log("watching: ");
    world.notes.reach(&world.notes.mention("hello"), "done");
}

#[test]
fn an_answer_waits_for_the_tab_to_come_back() {
    let mut world = World::new();
    world.agents.plan([Script::start().gate("go").answer("kept")]);
    let _daemon = world.start();
    let request = world.notes.mention("I am about to leave");
    world.agents.run(0);
    world.notes.graph.close_tab().unwrap();
    world.agents.open("go");
    wait_until("the answer to be held", || world.inspect()["tasks"][0]["state"] == "delivering");

    world.notes.graph.open_tab().unwrap();
    world.notes.reach(&request, "done");
    assert_eq!(world.notes.replies(&request), ["kept"]);
    assert_eq!(world.runs_after_a_sweep(), 1);
}

#[test]
fn one_missing_page_does_not_turn_off_push_for_the_others() {
    let world = World::new();
    let missing = mentions(json!({ "name": "missing", "target": "no such page" }));
    world.configure(json!({ "pollIntervalMs": SLOW_SWEEP_MS, "watchers": [missing, mentions(json!({}))] }));
    let daemon = world.start();
    wait_for("push to be set up", || pushed_watchers(&world.notes));
    for text in ["now", "and again"] {
        world.notes.reach(&world.notes.mention(text), "done");
    }
    assert!(daemon.stderr().contains("no such page"));
}

#[test]
fn a_page_made_after_the_start_is_watched() {
    let world = World::new();
    world.configure(json!({ "watchers": [mentions(json!({ "target": "later" }))] }));
    let _daemon = world.start();
    world.notes.graph.add_page("later").unwrap();
    world.notes.reach(&world.notes.add(&world.notes.page, "[[later]] the very first"), "done");
}

#[test]
fn a_build_without_push_is_swept() {
    let world = World::new();
    world.notes.graph.switch_off("watch-events");
    let _daemon = world.start();
    wait_for("push to be tried", || pushed_watchers(&world.notes));
    world.notes.reach(&world.notes.mention("the slow way"), "done");
}

#[test]
fn every_write_suits_the_newer_builds() {
    let world = World::new();
    let _daemon = world.start();
    world.notes.reach(&world.notes.mention("hello"), "done");
    for kind in ["update-block", "reconcile-markdown-subtree"] {
        let writes = world.notes.received(kind);
        assert!(!writes.is_empty());
        for write in writes {
            assert_eq!(write["workspaceId"], km_agent_dispatch::testing::WORKSPACE_ID, "{write}");
            assert!(write["undoable"] == false && write.get("contributorId").is_some(), "{write}");
        }
    }
}
