//! Whose fault a failure is, with both CLIs' real words for it.

use std::fs;

use serde_json::{Value, json};

use crate::harness::{Process, Script, World, mentions, merged, wait_until};

const EXECUTORS: [&str; 2] = ["claude", "codex"];

/// Until [`recover`], a run whose arguments or prompt hold `needle` replays the recording and fails.
fn refusing(executor: &str, needle: &str, recording: &str, keys: Value) -> (World, Process) {
    let world = World::new();
    let recording =
        format!("{}/tests/fixtures/transcripts/{executor}-{recording}.jsonl", env!("CARGO_MANIFEST_DIR"));
    let script = format!(
        r#"prompt=$(cat)
        case "$* $prompt" in *'{needle}'*) [ -e "$HOME/recovered" ] || {{ cat '{recording}'; exit 1; }} ;; esac
        printf %s "$prompt" | '{}' "$@""#,
        world.agents.program(executor).display()
    );
    world.agents.install_script("refusing", &script);
    let config = json!({
        format!("{executor}Bin"): world.agents.program("refusing"),
        "watchers": [mentions(json!({ "runner": { "executor": executor }, "contextChars": 0 }))],
    });
    world.configure(merged(config, keys));
    let daemon = world.start();
    (world, daemon)
}

fn recover(world: &World, request: &str) {
    fs::write(world.path("recovered"), "").unwrap();
    // Spares the wait for the next probe, which may also come first.
    world.cli(&["retry", request]);
}

fn notices(world: &World) -> Vec<String> {
    let log = fs::read_to_string(world.path("km/agent-dispatch-notices.log")).unwrap_or_default();
    log.lines().map(String::from).collect()
}

#[test]
fn a_request_that_is_too_long_fails_and_others_go_on() {
    for (executor, cause) in EXECUTORS.into_iter().zip(["too long", "context window"]) {
        let (world, _daemon) = refusing(executor, "enormous", "400-too-long", json!({ "maxConcurrent": 1 }));
        let [odd, harmless] = ["an enormous thread", "what day is it?"].map(|text| world.notes.mention(text));
        let error = world.notes.reach(&odd, "error")["agent:error"].to_string();
        assert!(error.contains(cause), "{error}");
        world.notes.reach(&harmless, "done");
        assert_eq!((world.json(&["runs"]).as_array().unwrap().len(), notices(&world).len()), (2, 0));
    }
}

#[test]
fn a_session_whose_history_is_rejected_is_left_for_the_thread_so_far() {
    for executor in EXECUTORS {
        let (world, _daemon) = refusing(executor, "resume 0", "400-history", json!({}));
        let first = world.notes.mention("which tea?");
        let session = world.notes.reach(&first, "done")["agent:session"].clone();
        let follow_up = world.notes.reach(&world.notes.add(&first, "[[claude]] why?"), "done");

        assert_ne!(follow_up["agent:session"], session);
        assert!(world.agents.run(1).prompt.contains("answer 0"), "{}", world.agents.run(1).prompt);
        assert_eq!((&follow_up["agent:attempts"], world.charged()), (&json!(1), 2));
    }
}

#[test]
fn a_models_limit_rests_only_the_runs_of_that_model() {
    for (executor, name) in EXECUTORS.into_iter().zip(["Opus", "Codex-Spark"]) {
        let watcher = |name: &str, target: &str| {
            mentions(
                json!({ "name": name, "target": target, "runner": { "executor": executor, "model": name } }),
            )
        };
        let watchers = [watcher("large", "claude"), watcher("small", "quick")];
        let (world, _daemon) =
            refusing(executor, " large", "429-model-limit", json!({ "watchers": watchers }));
        world.notes.graph.add_page("quick").unwrap();
        let limited = world.notes.mention("think hard");
        assert!(world.wait_at_gate(&limited, "runner-cooldown").contains(name));

        world.notes.reach(&world.notes.add(&world.notes.page, "[[quick]] be brief"), "done");
        assert_eq!(world.json(&["status"])["cooldowns"][0]["model"], "large");
        recover(&world, &limited);
        assert_eq!(world.notes.reach(&limited, "done")["agent:attempts"], 1);
    }
}

fn the_queue_waits_with_one_notice(executor: &str, recording: &str) {
    let (world, _daemon) = refusing(executor, "", recording, json!({ "maxConcurrent": 3 }));
    world.order(&["pause", "--all"]);
    let queue = ["one", "two", "three", "four"].map(|text| world.notes.mention(text));
    queue.iter().for_each(|request| world.wait_for_state(request, "held"));
    world.order(&["resume", "--all"]);

    wait_until("the notice", || !notices(&world).is_empty());
    queue.iter().for_each(|request| _ = world.wait_at_gate(request, "runner-cooldown"));
    recover(&world, &queue[3]);
    for request in &queue {
        assert_eq!(world.notes.reach(request, "done")["agent:attempts"], 1);
    }
    assert_eq!(notices(&world).len(), 1, "{:?}", notices(&world));
}

#[test]
fn a_spending_cap_holds_the_queue() {
    EXECUTORS.into_iter().for_each(|executor| the_queue_waits_with_one_notice(executor, "400-spend-cap"));
}

#[test]
fn an_unknown_refusal_of_every_request_holds_the_queue() {
    EXECUTORS.into_iter().for_each(|executor| the_queue_waits_with_one_notice(executor, "403-unknown"));
}

#[test]
fn a_crash_before_the_first_line_costs_no_attempt() {
    for executor in EXECUTORS {
        let world = World::new();
        world.configure(json!({ "watchers": [mentions(json!({ "runner": { "executor": executor } }))] }));
        world.agents.plan([Script::silent().crash("Segmentation fault")]);
        let _daemon = world.start();
        assert_eq!(world.notes.reach(&world.notes.mention("hello"), "done")["agent:attempts"], 1);
        let crashed = &world.json(&["runs"])[1];
        assert_eq!((&crashed["outcome"], world.charged()), (&json!("unavailable"), 1));
        assert!(crashed["error"].to_string().contains("Segmentation fault"), "{crashed}");
    }
}

#[test]
fn a_run_that_a_limit_cuts_off_resumes_its_session_and_is_told_so() {
    let limits = [
        json!({ "type": "result", "is_error": true, "api_error_status": 429, "result": "limit" }),
        json!({ "type": "turn.failed", "error": { "message": "You've hit your usage limit." } }),
    ];
    for (executor, limit) in EXECUTORS.into_iter().zip(limits) {
        let world = World::new();
        let sql = "SELECT id, content FROM blocks WHERE content = 'an invoice'";
        let runner = json!({ "executor": executor });
        // A query's batch has one attempt otherwise.
        world.configure(
            json!({ "watchers": [{ "kind": "query", "name": "items", "sql": sql, "runner": runner }] }),
        );
        world.agents.plan([Script::start().call_km("create_block").emit(&limit).crash("")]);
        let _daemon = world.start();
        world.notes.add(&world.notes.page, "an invoice");

        let (first, second) = (world.agents.run(0), world.agents.run(1));
        assert!(second.resumed && second.session == first.session);
        let note = second.prompt.strip_suffix(&first.prompt).unwrap();
        assert!(note.contains("do not do it again"), "{note}");
    }
}

#[test]
fn a_denied_tool_is_in_the_replys_last_line_and_in_runs() {
    let world = World::new();
    world.agents.plan([Script::replay("claude-denied", 0)]);
    let _daemon = world.start();
    let request = world.notes.mention("make the file");
    world.notes.reach(&request, "done");

    let reply = world.notes.replies(&request).join("\n");
    let last_line = reply.lines().last().unwrap();
    assert!(last_line.contains("Bash") && last_line.contains("`runner.allowedTools`"), "{reply}");
    let denied = world.json(&["runs"])[0]["denied"].clone();
    assert!(
        denied.as_array().unwrap().contains(&json!({ "tool": "Bash", "key": "allowedTools" })),
        "{denied}"
    );
    assert!(world.order(&["runs"]).contains("Bash was denied"));
}
