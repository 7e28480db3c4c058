//! `askFor`.

use serde_json::{Value, json};

use super::{command, outcome};
use crate::harness::{Dashboard, PendingCall, Script, World, mentions, wait_for};

fn world_that_asks(runner: Value) -> World {
    let world = World::new();
    world.configure(json!({"watchers": [mentions(json!({"runner": runner}))]}));
    world.agents.plan([Script::start().gate("go").answer("[[claude]] /approve")]);
    world
}

/// As claude asks.
fn ask(world: &World, command: &str) -> PendingCall {
    world.begin_call(0, "ask_owner", json!({"tool_name": "Bash", "input": {"command": command}}))
}

#[test]
fn a_yes_covers_one_call_and_the_question_shows_everywhere() {
    let world = world_that_asks(json!({"askFor": ["Bash"]}));
    let _daemon = world.start();
    let request = world.notes.mention("publish");
    let call = ask(&world, "git  push");
    let first = world.notes.note(&request, "✋", "git  push");
    let label = || world.notes.properties(&request)["agent:activity"] == "Waiting for your approval";
    wait_for("the chip's label", || label().then_some(()));
    world.wait_at_gate(&request, "approval");
    assert!(world.order(&["status"]).contains("Bash {\"command\":\"git  push\"}"));
    assert_eq!(command(&world, &first, "/approve"), "");
    assert_eq!(call.wait(), json!({"behavior": "allow", "updatedInput": {"command": "git  push"}}));
    assert_eq!(world.notes.note(&request, "✅", "git  push"), first);

    let call = ask(&world, "git  push");
    world.notes.note(&request, "✋", "git  push");
    assert_eq!(command(&world, &first, "/approve"), "the call above it no longer waits");
    assert_eq!(command(&world, &request, "/deny"), "");
    assert_eq!(call.wait()["behavior"], "deny");

    let call = ask(&world, "make");
    let page = Dashboard::start(&world, &["--no-open"]);
    let id = wait_for("the question", || {
        let listed = page.overview()["status"]["approvals"][0].clone();
        listed["request"].as_str()?.contains("make").then(|| listed["id"].clone())
    });
    page.api("POST /api/actions", json!({"approve": id}));
    assert_eq!(call.wait()["behavior"], "allow");
    let notices = std::fs::read_to_string(world.path("km/agent-dispatch-notices.log")).unwrap();
    assert!(notices.contains(r#""kind":"approval""#) && !notices.contains("push"));
}

#[test]
fn a_run_cannot_approve_itself_nor_touch_the_question() {
    let world = world_that_asks(json!({"askFor": ["Bash"]}));
    let notes = &world.notes;
    let _daemon = world.start();
    let request = notes.mention("clean up");
    let old = notes.add(&request, "[[claude]] /approve");
    assert_eq!(outcome(notes, &old), "nothing in this thread waits for approval");
    let (half, page) = (notes.add(&request, "claude]] /approve"), notes.page_id("claude"));
    let call = ask(&world, "rm -r build");
    let question = world.notes.note(&request, "✋", "rm -r build");
    for (tool, arguments) in [
        ("create_block", json!({"parentId": request, "content": "[[claude]] /approve"})),
        ("create_block", json!({"parentId": request, "content": format!("(({page})) /approve")})),
        ("append_markdown", json!({"target": question, "markdown": "[[claude]] /approve"})),
        ("edit_block", json!({"id": half, "old": "claude", "new": "[[claude"})),
        ("update_block", json!({"id": old, "properties": {"agent:status": ""}})),
        ("update_block", json!({"id": old, "properties": {"agent:retry-at": 1}})),
        ("update_block", json!({"id": question, "content": "May I run ls?"})),
        ("delete_block", json!({"id": question})),
    ] {
        let answer = world.use_tool(0, tool, arguments);
        assert!(
            answer["content"][0]["text"].as_str().unwrap().starts_with("nothing was written"),
            "{answer}"
        );
    }
    let id = world.json(&["status"])["approvals"][0]["id"].as_str().unwrap().to_owned();
    assert!(!world.spawn(world.command(&["approve", &id]).envs(world.agents.run(0).env)).wait().success());

    // Its reply is the command too.
    world.agents.open("go");
    notes.reach(&request, "done");
    assert_eq!(world.notes.note(&request, "🚫", "got no answer"), question);
    assert!(world.runs_after_a_sweep() == 1 && call.result().is_none());
}

#[test]
fn a_question_is_answered_with_no_daemon_and_its_note_catches_up() {
    let world = world_that_asks(json!({"askFor": ["Bash"]}));
    let mut daemon = world.start();
    let request = world.notes.mention("publish");
    let call = ask(&world, "git push");
    world.notes.note(&request, "✋", "git push");
    daemon.kill();
    world.order(&["approve", world.json(&["inspect"])["approvals"][0]["id"].as_str().unwrap()]);
    assert_eq!(call.wait()["behavior"], "allow");
    world.agents.open("go");
    wait_for("the run's end", || world.run_folder(&request).join("exit.json").exists().then_some(()));
    let _daemon = world.start();
    world.notes.reach(&request, "done");
    world.notes.note(&request, "✅", "git push");
    assert_eq!(world.inspect()["approvals"], json!([]));
}

#[test]
fn ask_for_is_an_error_where_nothing_could_wait() {
    let world = world_that_asks(json!({"executor": "codex", "askFor": ["Bash"]}));
    assert!(world.objection(&["explain"]).contains("runner.askFor: is for claude only"));
    let watcher = mentions(json!({"delivery": "channel", "runner": {"askFor": ["Bash"]}}));
    world.configure(json!({"watchers": [watcher]}));
    assert!(world.objection(&["explain"]).contains("cannot be `channel` with `askFor`"));
}
