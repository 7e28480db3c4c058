//! A daemon, started on a fixture.

use std::fs;

use serde_json::json;

use super::archive::unpack;
use super::{AGED, FRESH};
use crate::busy_day::{self, id};
use crate::harness::{Process, Script, World, wait_until};

#[track_caller]
fn assert_answer(world: &World, name: &str, answer: &str) {
    world.notes.reach(&id(name), "done");
    assert_eq!(world.notes.replies(&id(name)), [answer], "{name}");
}

/// Lets a daemon finish what needs nobody. `unpaid` are the requests that must run, once each.
fn finish(world: &World, unpaid: &[&str]) -> Process {
    let before = world.inspect();
    let daemon = world.start();
    assert_answer(world, "finished", "An answer that no daemon saw");
    assert_answer(world, "delivering", "An answer on its way");
    assert_answer(world, "marking", "An answer that has arrived");
    assert_eq!(world.notes.reach(&id("stopping"), "error")["agent:error"], "cancelled");
    world.notes.restore(&id("parked"));
    assert_answer(world, "parked", "An answer with no home");
    for name in ["handed", "handing"] {
        world.notes.set(&id(name), json!({"agent:status": "done"}));
    }
    for name in [unpaid, &["riding", "handed", "handing"]].concat() {
        world.notes.reach(&id(name), "done");
        world.wait_for_state(&id(name), "closed");
    }

    let prompts = Vec::from_iter((0..world.agents.count()).map(|run| world.agents.run(run).prompt));
    assert_eq!(prompts.len(), unpaid.len(), "{prompts:#?}");
    for name in unpaid {
        assert!(prompts.iter().any(|prompt| prompt.contains(&id(name))), "{name} has not run");
    }
    let after = world.inspect();
    assert_eq!((&after["cursors"], &after["baselines"]), (&before["cursors"], &before["baselines"]));

    resume_one_by_one(world, unpaid.len());
    daemon
}

/// Each paused request runs with what the store kept for it: a session, a batch's rows, a peer's message.
fn resume_one_by_one(world: &World, first: usize) {
    let session = world.notes.properties(&id("follow-up"))["agent:session"].take();
    world.order(&["resume", &id("answered")]);
    assert_eq!(world.agents.run(first).session, session);
    world.notes.reach(&id("held"), "done");

    world.order(&["resume", "--watcher", "invoices"]);
    let batch = world.agents.run(first + 1).prompt;
    assert!(batch.contains("Invoice 3") && !batch.contains("Invoice 2"), "{batch}");

    let trip = busy_day::thread(world, "The trip");
    let tasks = world.inspect()["held"].take();
    let message = tasks.as_array().unwrap().iter().find(|task| task["thread"] == trip).unwrap();
    world.order(&["resume", message["id"].as_str().unwrap()]);
    let wake = world.agents.run(first + 2);
    assert!(wake.resumed && wake.prompt.contains("Any news?"), "{}", wake.prompt);
    let answer = format!("answer {}", first + 2);
    wait_until("the answer to Bob", || world.order(&["mail", "read", &trip]).contains(&answer));
    assert_eq!(world.agents.count(), first + 3);
    let log = fs::read_to_string(world.path("km/agent-dispatch-notices.log")).unwrap_or_default();
    assert!(!log.contains("damaged"), "{log}");
}

#[test]
fn aged_work_is_finished_and_nothing_runs_twice() {
    let world = unpack(AGED);
    let _daemon = finish(&world, &["running", "claiming", "starting", "limited"]);
    wait_until("the outbox's pause note", || world.notes.replies(&id("coded")).concat().contains('⏸'));
}

#[test]
fn fresh_work_is_finished_and_its_cooldown_and_session_totals_hold() {
    let world = unpack(FRESH);
    let session_total = Script::start().emit(&json!({
        "type": "result", "subtype": "success", "result": "ok", "total_cost_usd": 0.0026,
        "modelUsage": {"model": {"inputTokens": 250, "outputTokens": 45}},
    }));
    world.agents.plan([(); 3].map(|()| Script::start().answer("ok")).into_iter().chain([session_total]));
    let _daemon = finish(&world, &["running", "claiming", "starting"]);
    world.wait_at_gate(&id("limited"), "runner-cooldown");

    let runs = world.json(&["runs", "-n", "100"]);
    let resumed = runs.as_array().unwrap().iter().find(|run| run["task"] == id("held")).unwrap();
    assert_eq!((&resumed["costUsd"], &resumed["includesEarlierRuns"]), (&json!(0.001), &json!(false)));
}
