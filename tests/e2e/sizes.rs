//! Threads, answers and files that are far larger than usual, or have no end.

use std::fs::{self, File};
use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::harness::traffic::{blocks_read, bytes};
use crate::harness::{World, ask_server, mentions, tool_call, wait_until};

#[test]
fn a_pause_holds_a_thread_of_any_depth_and_its_prompt_stays_short() {
    let world = World::new();
    let notes = &world.notes;
    let _daemon = world.start();
    let thread = notes.mention("first");
    notes.reach(&thread, "done");
    let mut path = vec![thread.clone()];
    path.extend(notes.add_many(&notes.page, 1500, "a step", json!({})));
    notes.nest(&path);
    world.order(&["pause", &thread]);
    let request = notes.add(&path[1500], "[[claude]] one more");
    world.wait_for_state(&request, "held");

    world.order(&["resume", &thread]);
    let prompt = world.agents.run(1).prompt;
    assert!(
        prompt.len() < 70_000 && prompt.contains(&path[1500]) && prompt.contains("more are left out"),
        "{prompt:.600}"
    );

    // Without a session, the prompt names the way down to the request.
    notes.reach(&request, "done");
    world.configure(
        json!({ "watchers": [mentions(json!({ "resume": false, "prompt": "In:\n{{ancestors}}" }))] }),
    );
    wait_until("the new prompt", || {
        world.cli(&["prompt", &request]).stdout().contains("- Project notes\n- (1001 more)\n- a step\n")
    });
}

#[test]
fn a_request_under_a_cycle_of_parents_is_answered() {
    let world = World::new();
    let notes = &world.notes;
    let _daemon = world.start();
    let mut ring = notes.add_many(&notes.page, 3, "a step", json!({}));
    let request = notes.add(&ring[1], "not yet");
    ring.push(ring[0].clone());
    notes.nest(&ring);
    notes.retype(&request, "[[claude]] where am I?");
    notes.reach(&request, "done");
}

#[test]
fn a_request_under_more_than_can_be_read_fails_with_a_note() {
    let world = World::new();
    let notes = &world.notes;
    let _daemon = world.start();
    let path = notes.add_many(&notes.page, 24, &"x".repeat(480_000), json!({}));
    notes.nest(&path);
    let failed = notes.reach(&notes.add(&path[23], "[[claude]] sum up"), "error");
    assert!(failed["agent:error"].as_str().unwrap().contains("10 MiB"), "{failed}");
    assert_eq!(world.agents.count(), 0);
}

#[test]
fn nested_requests_are_read_together_and_each_block_once() {
    const REQUESTS: usize = 500;
    let world = World::new();
    let notes = &world.notes;
    world.configure(json!({ "push": false, "pollIntervalMs": 60_000 }));
    world.start().kill();
    world.order(&["pause", "--all"]);
    notes.nest(&notes.add_requests(REQUESTS));
    notes.graph.take_exchanges();
    let _daemon = world.start();
    wait_until("all to be seen", || world.inspect()["tasks"].as_array().unwrap().len() == REQUESTS);
    // A label reads its one block.
    let mut reads = notes.graph.take_exchanges();
    reads.retain(|exchange| blocks_read(exchange).len() > 1);
    assert!(!reads.is_empty() && bytes(&reads) / reads.len() < REQUESTS * 500, "{} bytes", bytes(&reads));
}

#[test]
fn an_answer_of_too_many_values_is_refused_by_name() {
    let world = World::new();
    let count = |rows: u32| {
        let sql = format!(
            "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT {rows}) SELECT i FROM n"
        );
        tool_call("sql_query", json!({ "sql": sql }))
    };
    let mut server = world.command(&["mcp"]);
    let answers =
        ask_server(server.env("AGENT_RUNTIME_PROFILE", "agent-dispatch"), &[count(130_000), count(1)]);
    let text = |answer: &Value| answer["content"][0]["text"].as_str().unwrap().to_owned();
    assert!(
        text(&answers[1]).contains("limit of 250000 JSON values; ask for less"),
        "{:.200}",
        text(&answers[1])
    );
    assert_eq!(text(&answers[2]), r#"[{"i":1}]"#);
}

#[test]
fn a_file_that_cannot_be_the_right_one_is_refused_unread() {
    let uses: [(&str, &[&str]); 6] = [
        ("km/agent-dispatch.json", &["--once"]),
        ("km/agent-dispatch-state.json", &["--once"]),
        ("km/claude-tasks.json", &["migrate", "--dry-run"]),
        ("km/claude-tasks-state.json", &["migrate", "--dry-run"]),
        ("km/agent-token.json", &["connect", "--force"]),
        ("saved", &["restore", "saved"]),
    ];
    for (name, args) in uses {
        let world = World::new();
        let file = world.path(name);
        let is_backup = args[0] == "restore";
        let refuses = |cause: &str| {
            let mut process = world.cli(args);
            assert!(!process.wait().success() && process.stderr().contains(cause), "{name}: {cause}");
            fs::remove_file(&file).or_else(|_| fs::remove_dir(&file)).unwrap();
        };
        fs::remove_file(&file).ok();
        fs::create_dir(&file).unwrap();
        refuses("it is a folder");
        assert!(Command::new("mkfifo").arg(&file).status().unwrap().success());
        refuses("a pipe that nothing writes to");
        // Holes, which take no room.
        File::create(&file).unwrap().set_len(3 << 30).unwrap();
        refuses(if is_backup { "not a backup" } else { "not valid text" });
        fs::write(&file, "km-agent-dispatch backup\n".repeat(200)).unwrap();
        File::options().write(true).open(&file).unwrap().set_len(3 << 30).unwrap();
        refuses("limit of");
    }
}

#[test]
fn a_config_can_come_through_a_pipe() {
    let world = World::new();
    let mut once = world.spawn(world.command(&["--once", "--config", "/dev/stdin"]).stdin(Stdio::piped()));
    once.take_stdin().write_all(&fs::read(world.path("km/agent-dispatch.json")).unwrap()).unwrap();
    assert!(once.wait().success());
}
