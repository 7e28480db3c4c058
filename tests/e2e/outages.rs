//! What cannot work waits, says why once, and costs nothing.

use std::fs;

use serde_json::json;

use crate::harness::{Script, World, is_alive, mentions, now_ms, wait_for, wait_until};

#[test]
fn a_silent_run_is_ended_by_the_stall_watchdog() {
    let world = World::new();
    world.configure(json!({ "watchers": [mentions(json!({ "runner": { "stallMs": 5000 } }))] }));
    world.agents.plan([Script::start().stream("so far").gate("never")]);
    let _daemon = world.start();
    let request = world.notes.mention("hang");

    let error = "stalled: no output for 5s (runner.stallMs)";
    assert_eq!(world.notes.reach(&request, "error")["agent:error"], error);
    assert_eq!(world.notes.replies(&request), [format!("so far\n\n⚠️ {error}")]);
    assert!(!is_alive(world.agents.run(0).pid));
    assert_eq!(world.runs_after_a_sweep(), 1);
}

#[test]
fn a_read_only_token_is_named_once_and_uses_no_budget() {
    let world = World::new();
    world.start().kill();
    world.pair(world.notes.graph.read_only_token());
    let request = world.notes.mention("can you write?");
    let mut daemon = world.spawn(&mut world.command(&[]));
    daemon.wait_for_log("read-only");
    assert_eq!((world.charged(), world.agents.count()), (0, 0));

    world.pair(world.notes.graph.token());
    assert_eq!(world.notes.reach(&request, "done")["agent:attempts"], 1);
    assert_eq!(daemon.stderr().matches("the token is read-only").count(), 1);
    assert_eq!(world.charged(), 1);
}

#[test]
fn a_tab_too_old_to_reply_is_named_once_and_still_serves_queries() {
    let world = World::new();
    let notes = &world.notes;
    let sql = "SELECT id, content FROM blocks WHERE content = 'an item'";
    let query = json!({ "kind": "query", "name": "items", "sql": sql });
    world.configure(json!({ "watchers": [mentions(json!({})), query] }));
    notes.graph.switch_off("reconcile-markdown-subtree");
    let daemon = world.start();
    let request = notes.mention("can you reply?");

    let label = notes.reach(&request, "queued")["agent:activity"].to_string();
    assert!(label.contains("reload the tab"), "{label}");
    assert_eq!((world.charged(), world.agents.count()), (0, 0));
    notes.add(&notes.page, "an item");
    assert!(world.agents.run(0).prompt.contains("an item"));
    assert_eq!(world.charged(), 1);
    assert_eq!(daemon.stderr().matches("reconcile-markdown-subtree").count(), 1);
}

#[test]
fn a_usage_limit_is_refunded_and_gives_one_notice() {
    let world = World::new();
    world.agents.plan([(); 2].map(|()| Script::start().gate("both").hit_usage_limit(3600)));
    let _daemon = world.start();
    let requests = ["one", "two"].map(|text| world.notes.mention(text));
    world.agents.run(1);
    world.agents.open("both");

    for request in requests.iter().chain([&world.notes.mention("three")]) {
        let names_the_limit =
            || world.notes.properties(request)["agent:activity"].to_string().contains("limit");
        wait_until("the limit to be named", names_the_limit);
        let properties = world.notes.reach(request, "queued");
        assert_eq!(properties["agent:attempts"], 0);
        assert!(world.notes.replies(request).is_empty());
    }
    assert_eq!((world.charged(), world.agents.count()), (0, 2));
    let notices = || fs::read_to_string(world.path("km/agent-dispatch-notices.log")).unwrap_or_default();
    wait_until("the notice", || !notices().is_empty());
    assert_eq!(notices().lines().count(), 1, "{}", notices());
}

#[test]
fn a_request_runs_when_the_usage_limit_resets() {
    let world = World::new();
    world.agents.plan([Script::start().hit_usage_limit(3)]);
    let _daemon = world.start();
    let request = world.notes.mention("soon");
    assert_eq!(world.notes.reach(&request, "done")["agent:attempts"], 1);
    assert_eq!(world.notes.replies(&request), ["answer 1"]);
    assert_eq!(world.charged(), 1);
}

#[test]
fn a_run_whose_km_server_failed_is_not_done() {
    let world = World::new();
    world.agents.plan([Script::replay("claude-mcp-failed", 0)]);
    let _daemon = world.start();
    let error = world.notes.reach(&world.notes.mention("read my notes"), "error")["agent:error"].to_string();
    assert!(error.contains("km"), "{error}");
    assert_eq!(world.runs_after_a_sweep(), 1);
}

#[test]
fn a_rivals_claim_just_after_ours_is_respected() {
    let world = World::new();
    let notes = &world.notes;
    let _daemon = world.start();
    let claims = notes.graph.hold(|command| command["properties"]["agent:status"] == "running");
    let request = notes.mention("who answers?");
    let mut claim = wait_for("the claim", || claims.try_recv().ok());
    drop(claims);
    claim.apply();
    notes.set(&request, json!({ "agent:watcher": "rival", "agent:updated-at": now_ms() }));
    let rivals = notes.properties(&request);
    claim.release().unwrap();

    world.wait_for_state(&request, "waiting");
    assert_eq!(world.charged(), 0);
    assert_eq!(world.runs_after_a_sweep(), 0);
    assert_eq!(notes.properties(&request), rivals);
}

#[test]
fn another_workspace_fires_no_history() {
    let world = World::new();
    world.configure(json!({ "workspaceId": "11111111-1111-4111-8111-111111111111" }));
    world.start().kill();
    let old = world.notes.mention("newer than the first baseline");
    world.configure(json!({ "workspaceId": km_agent_dispatch::testing::WORKSPACE_ID }));
    let _daemon = world.start();
    assert_eq!(world.runs_after_a_sweep(), 0);
    assert_eq!(world.notes.properties(&old), json!({}));
}
