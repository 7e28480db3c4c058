//! The upgrade from claude-tasks.

use std::fs;

use serde_json::{Value, json};

use crate::harness::{World, mentions, now_ms};

const BASELINE: i64 = 5000;

fn old_state(world: &World, name: &str) {
    world.write(name, json!({ "backlinkBaselines": { "mentions": BASELINE }, "launchTimes": [now_ms()] }));
}

fn old_mention(world: &World, edited_at: i64, properties: Value) -> String {
    let id = world.notes.mention("from the old days");
    let sql = "UPDATE blocks SET properties_json = ?, user_updated_at = ? WHERE id = ?";
    world.notes.sync(sql, json!([properties.to_string(), edited_at, id]));
    id
}

#[track_caller]
fn succeed(world: &World, args: &[&str]) -> String {
    let mut process = world.cli(args);
    assert!(process.wait().success());
    process.stdout()
}

#[track_caller]
fn refusal(world: &World, args: &[&str]) -> String {
    let mut process = world.cli(args);
    assert!(!process.wait().success());
    process.stderr()
}

#[test]
fn the_config_is_converted_and_a_dry_run_writes_nothing() {
    let world = World::new();
    let config = world.path("km/agent-dispatch.json");
    fs::remove_file(&config).unwrap();
    world.write(
        "agent-token.json",
        json!({"profiles": {"claude-tasks": {"token": world.notes.graph.token()}}}),
    );
    let watcher = mentions(json!({ "model": "opus" }));
    world.write("claude-tasks.json", json!({ "statePath": "~/km/elsewhere.json", "watchers": [watcher] }));
    old_state(&world, "elsewhere.json");
    old_mention(&world, BASELINE, json!({ "claude:status": "done" }));
    assert!(refusal(&world, &["--once"]).contains("km-agent-dispatch migrate"));

    let files = || fs::read_dir(world.path("km")).unwrap().count();
    let before = files();
    assert!(succeed(&world, &["migrate", "--dry-run"]).contains("1 to update"));
    assert_eq!((files(), world.notes.received("update-block").len()), (before, 0));

    for _ in 0..2 {
        succeed(&world, &["migrate"]);
    }
    assert_eq!((world.charged(), world.notes.received("update-block").len()), (1, 1));
    let watcher = mentions(json!({ "splitReply": false, "runner": { "model": "opus" } }));
    let written: Value = serde_json::from_slice(&fs::read(config).unwrap()).unwrap();
    assert_eq!(written, json!({ "profile": "claude-tasks", "watchers": [watcher] }));
}

#[test]
fn history_stays_history_and_pending_requests_are_answered() {
    let world = World::new();
    old_state(&world, "claude-tasks-state.json");
    let (before, after) = (BASELINE - 1, BASELINE + 1);
    let cases = [
        (before, json!({ "claude:session": "abc" }), json!(null), 0),
        (before, json!({ "claude:status": "", "claude:asked-at": 1, "claude:cancel": 2 }), json!(null), 0),
        (before, json!({ "claude:status": "queued" }), json!("error"), 0),
        (before, json!({ "claude:status": "running" }), json!("error"), 0),
        (after, json!({ "claude:status": "running", "claude:cancel": 2 }), json!("error"), 0),
        (after, json!({ "claude:status": "done", "claude:asked-at": after }), json!("done"), 0),
        (after, json!({ "claude:status": "done", "agent:status": "error" }), json!("error"), 0),
        (after, json!({ "claude:reply": true }), json!(null), 0),
        (after, json!({ "claude:status": "queued" }), json!("done"), 1),
        (after, json!({ "claude:status": "running", "claude:updated-at": after }), json!("done"), 1),
        (after, json!({ "claude:asked-at": after, "claude:cancel": 2 }), json!("done"), 1),
        (after, json!({ "claude:status": "error", "agent:asked-at": after }), json!("done"), 1),
    ];
    let ids = cases.each_ref().map(|(at, properties, ..)| old_mention(&world, *at, properties.clone()));
    for command in ["migrate", "migrate", "--once", "migrate", "--once"] {
        succeed(&world, &[command]);
    }
    for (id, (_, old, status, replies)) in ids.iter().zip(&cases) {
        let found = (&world.notes.properties(id)["agent:status"], world.notes.subtree(id).len() - 1);
        assert_eq!(found, (status, *replies), "{old}");
    }
    assert_eq!((world.agents.count(), world.charged()), (4, 5));
}

#[test]
fn an_interrupted_run_carries_on_through_every_page() {
    let world = World::new();
    old_state(&world, "claude-tasks-state.json");
    fs::copy(world.path("km/claude-tasks-state.json"), world.path("km/agent-dispatch-state.json")).unwrap();
    let ids: Vec<_> = (0..201).map(|_| old_mention(&world, 1, json!({ "claude:status": "done" }))).collect();
    world.pair("revoked");
    assert!(refusal(&world, &["migrate", "--dry-run"]).contains("cannot read the notes"));
    assert!(refusal(&world, &["migrate"]).contains("run `migrate` again"));
    world.pair(world.notes.graph.token());
    assert!(succeed(&world, &["migrate"]).contains("201 updated"));
    let wanted = json!({ "claude:status": "done", "agent:status": "done", "agent:executor": "claude" });
    assert!(ids.iter().all(|id| world.notes.properties(id) == wanted));
    assert_eq!(world.charged(), 1);
}

#[test]
fn a_disagreement_needs_a_choice_and_no_cursor_moves_back() {
    for (prefer, runs) in [("new", 0), ("old", 1)] {
        let world = World::new();
        let query = json!({ "kind": "query", "name": "rows", "sql": "SELECT 'seen' AS id" });
        world.configure(json!({ "watchers": [mentions(json!({})), query] }));
        let state = json!({ "backlinkBaselines": { "mentions": BASELINE }, "queryCursors": { "rows": [] } });
        world.write("claude-tasks-state.json", state);
        old_mention(&world, BASELINE, json!({}));
        assert!(world.cli(&["--once"]).stderr().contains("km-agent-dispatch migrate"));

        let said = refusal(&world, &["migrate"]);
        assert!(said.contains("1970-01-01T00:00:05Z") && said.contains("such as seen"), "{said}");
        succeed(&world, &["migrate", "--prefer", prefer]);
        succeed(&world, &["migrate"]);
        assert!(!world.cli(&["--once"]).stderr().contains("km-agent-dispatch migrate"));
        assert_eq!(world.agents.count(), runs);
    }
}

#[test]
fn nothing_runs_beside_another_daemon() {
    let world = World::new();
    for (file, advice) in
        [("claude-tasks.pid", "launchctl bootout"), ("agent-dispatch.pid", "already running")]
    {
        let pid_file = world.write(file, std::process::id());
        for args in [&["migrate"][..], &["migrate", "--dry-run"], &["--once"]] {
            assert!(refusal(&world, args).contains(advice));
        }
        fs::remove_file(pid_file).unwrap();
    }
    let _daemon = world.start();
    assert!(refusal(&world, &["migrate"]).contains("already running"));
}

#[test]
fn a_daemon_passes_over_unmigrated_blocks_and_says_so_once() {
    let world = World::new();
    old_state(&world, "agent-dispatch-state.json");
    for old in [json!({ "claude:status": "done" }), json!({ "claude:reply": true })] {
        old_mention(&world, BASELINE, old);
    }
    let daemon = world.start();
    old_mention(&world, BASELINE, json!({ "claude:status": "queued" }));
    assert_eq!(world.runs_after_a_sweep(), 0);
    assert_eq!(daemon.stderr().matches("km-agent-dispatch migrate").count(), 1);
}

#[test]
fn a_config_can_go_into_a_new_folder() {
    let world = World::new();
    world.write(
        "claude-tasks.json",
        json!({ "profile": "agent-dispatch", "watchers": [mentions(json!({}))] }),
    );
    let config = world.path("new/config.json");
    succeed(&world, &["migrate", "--config", config.to_str().unwrap()]);
    assert!(config.exists());
}

#[test]
fn values_get_their_declared_types_and_property_values_are_left_alone() {
    let world = World::new();
    old_state(&world, "claude-tasks-state.json");
    let odd =
        json!({ "claude:status": "done", "claude:attempts": "", "claude:error": null, "claude:reply": 1 });
    let id = old_mention(&world, BASELINE, odd);
    let to_do = world.notes.add_with(&world.notes.page, "a to-do", json!({ "status": "open" }));
    let in_value = world.notes.add(&world.notes.value_row(&to_do, "status"), "[[claude]] in a value");
    world.notes.set(&in_value, json!({ "claude:status": "done" }));

    succeed(&world, &["migrate"]);
    let [written] = &world.notes.received("update-block")[..] else { panic!("not one write") };
    let wanted = json!({ "agent:reply": true, "agent:status": "done", "agent:executor": "claude" });
    assert_eq!((&written["id"], &written["properties"]), (&json!(id), &wanted));
}
