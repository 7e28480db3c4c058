//! One busy day, with a task in most states. The snapshots show it, and the released fixtures hold it.
//! Nothing changes once it is built: its live run waits for good.

mod blocks;
mod channel_session;
mod mail;

use std::fs;

use serde_json::{Value, json};

pub use blocks::{BLOCKS, ask, id};
pub use mail::thread;

use crate::harness::{Process, Script, World, mentions, wait_until};

/// The number of the run that is still going when [`build`] returns. It is the last.
pub const LIVE_RUN: usize = 9;

/// The fixtures' baselines belong to these watchers, so what they look at must not change.
pub fn configure(world: &World) {
    let sql = "SELECT id, content FROM blocks WHERE workspace_id = ? AND content LIKE 'Invoice%'";
    let workspace = km_agent_dispatch::testing::WORKSPACE_ID;
    world.configure(json!({
        "maxConcurrent": 16,
        "settleMs": 0,
        "maxCostPerDayUsd": 5,
        "channelPort": channel_session::listen(),
        "runners": {"spare": {"model": "small"}},
        "watchers": [
            mentions(json!({"wakeBudget": 2})),
            mentions(json!({"name": "coding", "target": "codex", "wakeBudget": 1, "runner": {"executor": "codex"}})),
            mentions(json!({"name": "pooled", "target": "pool", "runners": ["spare"]})),
            mentions(json!({"name": "ambient", "target": "session", "delivery": "channel"})),
            {"kind": "query", "name": "invoices", "sql": sql, "params": [workspace]},
            mail::watcher("alice", "bob"),
        ],
    }));
}

/// Plays the day, and returns its daemon. `later` has the scripts for runs that the caller starts.
pub fn build(world: &World, later: impl IntoIterator<Item = Script>) -> Process {
    let scripts: [Script; LIVE_RUN + 1] = [
        Script::replay("claude-plain", 0),
        Script::replay("claude-resume-ok", 0),
        Script::start().stream("Half of an answer").crash("the agent fell over"),
        Script::replay("codex-plain", 0),
        Script::start().hit_usage_limit(6 * 3600),
        Script::replay("claude-overage", 0),
        Script::start().call_km("request_approval").gate("asked").answer("I will ask Alice."),
        Script::start().answer("Alice will not rent a car."),
        Script::start().answer("An answer with no home").gate("never"),
        Script::start().stream("Thinking of both").call_km("search").gate("never"),
    ];
    world.agents.plan(scripts.into_iter().chain(later));
    for page in ["codex", "pool", "session"] {
        world.notes.graph.add_page(page).unwrap();
    }
    for folder in ["sync/alice", "sync/bob"] {
        fs::create_dir_all(world.path(folder)).unwrap();
    }
    blocks::add(world, "invoice-old", None, "Invoice 1");
    configure(world);
    let daemon = world.start();

    finish_requests(world);
    fire_query(world);
    mail::exchange(world);
    leave_requests_open(world);
    wait_until("the notices to be sent", || world.inspect()["outbox"] == json!([]));
    world.status_when("the daemon to have nothing left to do", |status| {
        status["push"]["on"] == true
            && status["running"][0]["activity"].to_string().contains("earch")
            && status["sweeps"].as_array().unwrap().len() == 3
    });
    daemon
}

/// Waits until a run has printed this, as the fake agents do before their gates.
pub fn wait_for_output(world: &World, name: &str, text: &str) {
    world.wait_for_state(&id(name), "running");
    let output = world.run_folder(&id(name)).join("stdout.jsonl");
    wait_until(text, || fs::read_to_string(&output).unwrap().contains(text));
}

fn finish_requests(world: &World) {
    world.wait_for_state(&ask(world, "answered", None, "claude"), "closed");
    world.wait_for_state(&ask(world, "follow-up", Some("answered"), "claude"), "closed");
    world.wait_for_state(&ask(world, "failed", None, "claude"), "closed");
    world.wait_for_state(&ask(world, "coded", None, "codex"), "closed");
    world.wait_at_gate(&ask(world, "limited", None, "pool"), "runner-cooldown");
}

fn fire_query(world: &World) {
    wait_until("the query's baseline", || world.inspect()["cursors"] != json!([]));
    blocks::add(world, "invoice-done", None, "Invoice 2");
    wait_for_tasks(world, "invoices", &["closed"]);
    world.order(&["pause", "--watcher", "invoices"]);
    blocks::add(world, "invoice-new", None, "Invoice 3");
    wait_for_tasks(world, "invoices", &["closed", "held"]);
}

fn leave_requests_open(world: &World) {
    world.wait_for_state(&ask(world, "held", Some("answered"), "claude"), "held");
    world.wait_for_state(&ask(world, "handed", None, "session"), "handed");

    ask(world, "parked", None, "claude");
    wait_for_output(world, "parked", "success");
    world.notes.delete(&id("parked"));
    world.wait_for_state(&id("parked"), "parked");

    world.order(&["pause", &id("failed")]);
    for name in ["riding", "running"] {
        world.wait_for_state(&ask(world, name, Some("failed"), "claude"), "held");
    }
    world.order(&["resume", &id("failed")]);
    wait_for_output(world, "running", "search");
}

#[track_caller]
fn wait_for_tasks(world: &World, watcher: &str, states: &[&str]) {
    wait_until(&format!("the tasks of {watcher} to be {states:?}"), || {
        let tasks: Vec<Value> = serde_json::from_value(world.inspect()["tasks"].take()).unwrap();
        tasks.iter().filter(|task| task["watcher"] == watcher).map(|task| &task["state"]).eq(states)
    });
}
