//! Watchers that are renamed or disabled while they have work.

use serde_json::{Value, json};

use crate::damage::{STORE, delete};
use crate::harness::{Script, World, mentions, now_ms, wait_until};

fn named(name: &str) -> Value {
    mentions(json!({ "name": name }))
}

fn query(name: &str, prefix: &str) -> Value {
    let sql = format!("SELECT id, content FROM blocks WHERE content LIKE '{prefix}-%'");
    json!({ "kind": "query", "name": name, "sql": sql, "prompt": format!("{prefix}: {{{{newRows}}}}") })
}

fn watch(world: &World, watchers: impl IntoIterator<Item = Value>) {
    world.configure(json!({ "watchers": Vec::from_iter(watchers) }));
}

#[test]
fn a_renamed_watcher_keeps_its_pause_and_what_was_written_while_no_daemon_ran() {
    let world = World::new();
    let mut daemon = world.start();
    world.order(&["pause", "--watcher", "mentions"]);
    let held = world.notes.mention("held");
    world.notes.reach(&held, "queued");
    watch(&world, [named("second")]);
    daemon.wait_for_log("the watcher mentions is now named second");
    assert_eq!(world.wait_at_gate(&held, "paused"), "the watcher second is paused");

    daemon.kill();
    let unseen = world.notes.mention("unseen");
    watch(&world, [named("third")]);
    assert_eq!(world.explanation(&held)["reason"], "the watcher third is paused");
    world.order(&["resume", "--watcher", "third"]);
    let _daemon = world.start();
    for request in [held, unseen] {
        assert_eq!(world.notes.reach(&request, "done")["agent:watcher"], "third");
    }
    assert_eq!(world.runs_after_a_sweep(), 2);
}

#[test]
fn retry_in_the_app_reaches_a_watcher_that_was_renamed_since_it_failed() {
    let world = World::new();
    world.agents.plan([Script::start().stream("working").crash("fell over")]);
    let mut daemon = world.start();
    let request = world.notes.mention("try");
    world.notes.reach(&request, "error");
    watch(&world, [named("renamed")]);
    daemon.wait_for_log("is now named renamed");
    world.wait_at_gate(&request, "failed");
    world.notes.set(&request, json!({ "agent:retry-at": now_ms() }));
    assert_eq!(world.notes.reach(&request, "done")["agent:watcher"], "renamed");
}

#[test]
fn queries_that_swap_names_keep_their_own_rows_and_pauses() {
    let world = World::new();
    watch(&world, [query("one", "bill"), query("two", "todo")]);
    let mut daemon = world.start();
    world.order(&["pause", "--watcher", "one"]);
    world.notes.add(&world.notes.page, "bill-1");
    world.status_when("the held batch", |status| status["heldCount"] == 1);
    daemon.kill();

    world.notes.add(&world.notes.page, "todo-1");
    watch(&world, [query("two", "bill"), query("one", "todo")]);
    let _daemon = world.start();
    assert!(world.agents.run(0).prompt.starts_with("todo: "));
    assert_eq!(world.json(&["explain"])[0]["reason"], "the watcher two is paused");
    world.order(&["resume", "--watcher", "two"]);
    let prompt = world.agents.run(1).prompt;
    assert!(prompt.starts_with("bill: ") && prompt.contains("bill-1"), "{prompt}");
}

#[test]
fn a_backup_from_before_a_rename_brings_its_pause_back_under_the_new_name() {
    let world = World::new();
    world.start().kill();
    world.order(&["pause", "--watcher", "mentions"]);
    world.order(&["backup", "backup"]);
    delete(&world.path(STORE));
    watch(&world, [named("renamed")]);
    world.start().kill();
    world.order(&["restore", "backup"]);
    let _daemon = world.start();
    let request = world.notes.mention("held?");
    assert_eq!(world.wait_at_gate(&request, "paused"), "the watcher renamed is paused");
}

#[test]
fn a_disabled_watchers_requests_say_so_and_wait_for_it() {
    let world = World::new();
    let other = || mentions(json!({ "name": "other", "target": "codex" }));
    watch(&world, [mentions(json!({ "notifyOnly": true })), other()]);
    let _daemon = world.start();
    let waiting = world.notes.mention("waiting");
    world.notes.reach(&waiting, "queued");
    watch(&world, [mentions(json!({ "disabled": true })), other()]);
    wait_until("the reason", || {
        world.notes.properties(&waiting)["agent:activity"] == "its watcher is disabled"
    });
    let later = world.notes.mention("later");
    for request in [&waiting, &later] {
        assert_eq!(world.wait_at_gate(request, "disabled"), "its watcher is disabled");
    }
    watch(&world, [named("mentions"), other()]);
    for request in [&waiting, &later] {
        world.notes.reach(request, "done");
    }
}

#[test]
fn a_copy_of_a_disabled_watcher_is_a_new_one() {
    let world = World::new();
    world.start().kill();
    world.order(&["pause", "--watcher", "mentions"]);
    watch(&world, [mentions(json!({ "disabled": true })), named("copy")]);
    let _daemon = world.start();
    assert_eq!(world.runs_after_a_sweep(), 0);
    assert_eq!(world.inspect()["pauses"].as_array().unwrap().len(), 1);
}

#[test]
fn a_removed_watcher_leaves_nothing_to_one_that_looks_at_the_same_thing() {
    let world = World::new();
    watch(&world, [query("abandoned", "bill"), query("invoices", "bill")]);
    world.start().kill();
    world.order(&["pause", "--watcher", "invoices"]);
    watch(&world, [query("invoices", "bill")]);
    world.start().kill();
    watch(&world, [query("bills", "bill")]);
    let mut daemon = world.start();
    world.notes.add(&world.notes.page, "bill-1");
    world.status_when("the held batch", |status| status["heldCount"] == 1);
    assert_eq!(world.json(&["explain"])[0]["reason"], "the watcher bills is paused");
    daemon.kill();

    watch(&world, [named("mentions")]);
    world.start().kill();
    world.notes.add(&world.notes.page, "bill-2");
    watch(&world, [query("fresh", "bill")]);
    assert!(!world.start().stderr().contains("is now named"));
    assert_eq!(world.agents.count(), 0);
}
