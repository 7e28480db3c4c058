//! Alice's two threads with Bob, who uses the same program with a config of his own.

use std::fs;

use serde_json::{Value, json};

use super::wait_for_tasks;
use crate::harness::{World, tool_call, wait_until};

const WAKE: usize = 6;

pub fn watcher(handle: &str, peer: &str) -> Value {
    json!({
        "kind": "mailbox", "name": "mail", "handle": handle, "dir": format!("~/sync/{handle}"), "debounceMs": 0,
        "peers": [{"handle": peer, "dir": format!("~/sync/{peer}")}], "pollIntervalMs": 100,
    })
}

/// The id of Alice's thread with this subject.
pub fn thread(world: &World, subject: &str) -> String {
    let inbox = world.json(&["mail", "inbox"]);
    let found = inbox["threads"].as_array().unwrap().iter().find(|thread| thread["subject"] == subject);
    found.unwrap()["thread"].as_str().unwrap().to_owned()
}

pub fn exchange(world: &World) {
    world.write("bob.json", json!({"statePath": "~/bob/state.json", "watchers": [watcher("bob", "alice")]}));
    let as_bob = |args: &[&str]| world.order(&[&["--config", "km/bob.json", "mail"], args].concat());
    let last_part = |thread: String| thread.trim_end().rsplit('/').next().unwrap().to_owned();

    let trip = last_part(as_bob(&["send", "alice", "--new", "The trip", "Shall we book it?"]));
    for (count, summary) in (1..).zip(["Rent a car", "Pay 200 EUR", "Book the ferry"]) {
        world.use_tools(WAKE, &[tool_call("request_approval", json!({"summary": summary}))]);
        world.status_when(summary, |status| status["approvals"].as_array().unwrap().len() == count);
    }
    world.agents.open("asked");
    wait_for_tasks(world, "mail", &["closed"]);
    world.order(&["deny", world.inspect()["approvals"][0]["id"].as_str().unwrap()]);
    wait_for_tasks(world, "mail", &["closed", "closed"]);
    world.order(&["pause", &trip]);
    wait_until("the pause to be sent", || world.inspect()["outbox"] == json!([]));
    as_bob(&["send", "alice", "--thread", &trip, "Any news?"]);
    wait_for_tasks(world, "mail", &["closed", "closed", "held"]);

    let dinner = last_part(world.order(&["mail", "send", "bob", "--new", "Dinner", "Which evening?"]));
    pause_as_bob(world, &dinner);
    world.status_when("Bob's pause", |status| status["pausedByPeers"] != json!([]));
}

/// Only a running daemon sends this notice, and Bob has none.
fn pause_as_bob(world: &World, thread: &str) {
    let id = ulid::Ulid::from_parts(crate::harness::now_ms().unsigned_abs() + 1, 0).to_string();
    let message = json!({
        "messageId": id, "contextId": thread, "role": "ROLE_AGENT", "parts": [{"text": "Paused."}],
        "metadata": {"intent": "inform", "notice": "thread-paused"},
    });
    let folder = world.path(&format!("sync/bob/to/alice/threads/{thread}/msg"));
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join(".new"), message.to_string()).unwrap();
    fs::rename(folder.join(".new"), folder.join(format!("{id}.json"))).unwrap();
}
