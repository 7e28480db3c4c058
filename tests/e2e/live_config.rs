//! Edits of the config while the daemon runs.

use std::fs;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::{Script, World, mentions, now_ms};

/// Half of the minute after which the file is read again with no event.
const WELL_BEFORE_THE_BACKSTOP_MS: i64 = 30_000;

fn wait_for_limit(world: &World, limit: u32) {
    let began = now_ms();
    world.status_when("the edit", |status| status["budgets"]["runsPerHour"]["limit"] == limit);
    assert!(now_ms() - began < WELL_BEFORE_THE_BACKSTOP_MS);
}

#[test]
fn an_edit_applies_without_a_sweep_whether_written_in_place_or_renamed_over() {
    let world = World::new();
    world.configure(json!({ "pollIntervalMs": 600_000 }));
    let _daemon = world.start();
    world.configure(json!({ "pollIntervalMs": 600_000, "runsPerHour": 7 }));
    wait_for_limit(&world, 7);
    let draft = world.write("draft", json!({ "runsPerHour": 8, "watchers": [mentions(json!({}))] }));
    fs::rename(draft, world.path("km/agent-dispatch.json")).unwrap();
    wait_for_limit(&world, 8);
}

#[test]
fn sighup_applies_an_edit_that_no_event_announces() {
    let world = World::new();
    // A write through a hard link in another folder raises no event in the config's.
    fs::hard_link(world.path("km/agent-dispatch.json"), world.path("tmp/link")).unwrap();
    let daemon = world.start();
    let edited = json!({ "runsPerHour": 9, "watchers": [mentions(json!({}))] });
    fs::write(world.path("tmp/link"), edited.to_string()).unwrap();
    daemon.signal(Signal::HUP);
    wait_for_limit(&world, 9);
}

#[test]
fn a_bad_edit_shows_in_status_and_every_command_still_reaches_the_daemon() {
    let world = World::new();
    world.configure(json!({ "statePath": world.path("tmp/state.json") }));
    let _daemon = world.start();
    world.write("agent-dispatch.json", r#"{"watchers": ["#);
    world.status_when("the error", |status| status["config"]["error"].is_string());
    assert!(world.order(&["status"]).contains("the last good config stays in force"));
    world.order(&["pause", "--all"]);
    let request = world.notes.mention("still there?");
    world.notes.reach(&request, "queued");
    assert!(world.order(&["explain"]).contains(&request));
    world.order(&["resume", "--all"]);
    world.notes.reach(&request, "done");
    assert!(world.order(&["logs", &request]).contains("answer 0"));

    world.configure(json!({ "statePath": world.path("tmp/state.json") }));
    world.status_when("the repair", |status| status["config"]["error"].is_null());
}

#[test]
fn a_key_that_needs_a_restart_says_so_and_the_rest_applies() {
    let world = World::new();
    let mut daemon = world.start();
    world.configure(json!({ "statePath": world.path("tmp/state.json"), "push": false, "runsPerHour": 7 }));
    wait_for_limit(&world, 7);
    assert!(world.order(&["status"]).contains("the edit of statePath, push needs a restart"));
    daemon.wait_for_log("needs a restart");
    world.configure(json!({}));
    world.status_when("the undoing", |status| status["config"]["restartFor"] == json!([]));
}

#[test]
fn a_running_task_keeps_its_settings_and_the_next_gets_the_new_ones() {
    let world = World::new();
    let configure = |limit: u32, keys: Value| {
        world.configure(json!({ "runsPerHour": limit, "watchers": [mentions(keys)] }))
    };
    configure(10, json!({ "splitReply": false }));
    let list = "- one\n- two";
    world.agents.plan([Script::start().gate("go").answer(list), Script::start().answer(list)]);
    let _daemon = world.start();
    let before = world.notes.mention("before");
    world.agents.run(0);
    configure(11, json!({ "splitReply": true, "runner": { "model": "newer" } }));
    wait_for_limit(&world, 11);
    world.agents.open("go");
    world.notes.reach(&before, "done");
    let after = world.notes.mention("after");
    world.notes.reach(&after, "done");
    assert_eq!([before, after].map(|request| world.notes.replies(&request).len()), [1, 2]);
    assert!(world.agents.run(1).argv.contains(&"newer".to_owned()));
}
