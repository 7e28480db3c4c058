//! `allowFrom`.

use serde_json::{Value, json};

use super::{add_as, command, edit_as};
use crate::harness::{Script, World, mentions, wait_until};

fn allow(world: &World, users: Value) {
    world.configure(json!({"watchers": [mentions(json!({"allowFrom": users}))]}));
}

/// With the daemon stopped, since the stand-in takes two steps for another person's block.
fn request_of(world: &World, user: &str) -> String {
    let id = add_as(&world.notes, user, &world.notes.page, "[[claude]] do it");
    edit_as(&world.notes, user, &id, "[[claude]] do it");
    id
}

#[test]
fn a_refused_request_gets_no_write_until_the_owner_retries_it() {
    let world = World::new();
    let notes = &world.notes;
    allow(&world, json!(["me", "bob"]));
    world.start().kill();
    let [of_eve, of_bob, other, edited] = ["eve", "bob", "eve", "ada"].map(|user| request_of(&world, user));
    edit_as(notes, "eve", &edited, "[[claude]] something dear");
    let with_child = notes.mention("do as below");
    add_as(notes, "mallory", &with_child, "something dear");

    let _daemon = world.start();
    notes.reach(&of_bob, "done");
    for (id, user) in [(&of_eve, "eve"), (&edited, "eve"), (&with_child, "mallory")] {
        assert!(world.wait_at_gate(id, "not-allowed").contains(&format!("the user {user} ")));
    }
    assert_eq!(world.runs_after_a_sweep(), 1);
    assert!([&of_eve, &edited, &with_child].iter().all(|id| notes.properties(id) == json!({})));

    world.order(&["retry", &of_eve]);
    notes.reach(&of_eve, "done");
    assert_eq!(command(&world, &other, "/retry"), "");
    notes.reach(&other, "done");
    allow(&world, json!(["me", "mallory"]));
    notes.reach(&with_child, "done");
    world.wait_at_gate(&edited, "not-allowed");
}

#[test]
fn our_own_write_does_not_hide_who_edited_a_running_request() {
    let world = World::new();
    let notes = &world.notes;
    allow(&world, json!(["me"]));
    world.agents.plan([Script::start().gate("go").answer("Done.")]);
    let _daemon = world.start();
    let above = notes.add_with(&notes.page, "[[claude]] earlier", json!({"agent:status": "done"}));
    let request = notes.add(&above, "[[claude]] something cheap");
    world.agents.run(0);
    edit_as(notes, "eve", &request, "[[claude]] something dear");
    world.agents.open("go");
    notes.reach(&request, "done");
    assert_eq!(notes.subtree(&request)[0]["updatedBy"], "ada");

    for id in [&above, &request] {
        notes.set(id, json!({"agent:status": ""}));
        assert!(world.wait_at_gate(id, "not-allowed").contains("eve"));
    }
    assert_eq!(world.runs_after_a_sweep(), 1);
}

#[test]
fn a_row_task_is_checked_and_a_batch_cannot_be() {
    let world = World::new();
    let sql = "SELECT id FROM blocks WHERE content = 'file this' AND workspace_id IS NOT NULL";
    let watcher = |row_tasks| json!({"kind": "query", "name": "inbox", "sql": sql, "rowTasks": row_tasks, "allowFrom": ["me"]});
    world.configure(json!({"watchers": [watcher(false)]}));
    assert!(world.objection(&["explain"]).contains(r#"allowFrom: needs "rowTasks": true"#));
    world.configure(json!({"watchers": [watcher(true)]}));
    let _daemon = crate::row_tasks::start(&world);
    let of_eve = add_as(&world.notes, "eve", &world.notes.page, "file this");
    world.notes.reach(&world.notes.add(&world.notes.page, "file this"), "done");
    world.wait_at_gate(&of_eve, "not-allowed");
    assert_eq!((world.agents.count(), world.notes.properties(&of_eve)), (1, json!({})));
    world.configure(json!({"watchers": [watcher(true), mentions(json!({}))]}));
    world.status_when("both watchers", |status| status["watchers"][1].is_object());
    assert_eq!(command(&world, &of_eve, "/retry"), "");
    world.notes.reach(&of_eve, "done");
}

#[test]
fn a_list_without_the_owner_still_lets_the_others_ask() {
    let world = World::new();
    allow(&world, json!(["bob"]));
    world.start().kill();
    let [of_bob, own] = ["bob", "ada"].map(|user| request_of(&world, user));
    let _daemon = world.start();
    world.notes.reach(&of_bob, "done");
    world.wait_at_gate(&own, "not-allowed");
    world.notes.set(&of_bob, json!({"agent:status": ""}));
    world.agents.run(1);
}

#[test]
fn a_strangers_block_holds_a_request_while_it_is_there_however_it_is_dressed() {
    let world = World::new();
    let notes = &world.notes;
    allow(&world, json!(["me"]));
    let _daemon = world.start();
    world.order(&["pause", "--all"]);
    let request = notes.mention("something cheap");
    for (text, properties) in
        [("also this [[claude]] /stop", json!({})), ("and this", json!({"agent:reply": true}))]
    {
        world.wait_at_gate(&request, "paused");
        notes.reach(&request, "queued");
        let of_eve = add_as(notes, "eve", &request, text);
        notes.set(&of_eve, properties);
        wait_until("the true reason", || {
            notes.properties(&request)["agent:activity"].as_str().unwrap().contains("eve")
        });
        notes.delete(&of_eve);
    }
    world.order(&["resume", "--all"]);
    notes.reach(&request, "done");

    add_as(notes, "eve", &request, "thanks!");
    assert_eq!(command(&world, &request, "/retry"), "");
    world.agents.run(1);
}
