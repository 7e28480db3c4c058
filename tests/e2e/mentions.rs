//! A mention becomes a run and a reply.

use serde_json::json;

use crate::harness::traffic::blocks_read;
use crate::harness::{Script, World, is_alive, mentions, wait_until};

#[test]
fn a_mention_gets_a_threaded_reply() {
    let world = World::new();
    let notes = &world.notes;
    world.agents.plan([Script::start().answer("- risks\n  - it's $late\n- next steps")]);
    let _daemon = world.start();
    let request = notes.add(&notes.add(&notes.page, "Monday meeting"), "");
    notes.add(&request, "ship on Friday");
    notes.retype(&request, "[[claude]] summarize “this” 日本語");

    let properties = notes.reach(&request, "done");
    assert_eq!(notes.replies(&request), ["risks", "  it's $late", "next steps"]);
    let run = world.agents.run(0);
    assert_eq!(properties["agent:session"], run.session);
    assert_eq!(properties["agent:watcher"], "mentions");
    assert_eq!(properties["agent:attempts"], 1);
    for part in ["summarize “this” 日本語", "ship on Friday", "Monday meeting", &request] {
        assert!(run.prompt.contains(part), "the prompt lacks {part:?}:\n{}", run.prompt);
    }
    assert!(!run.argv.concat().contains("summarize"), "a note is in argv: {:?}", run.argv);
    assert_eq!(run.cwd, world.path("").canonicalize().unwrap());
    assert_eq!(world.runs_after_a_sweep(), 1);
}

#[test]
fn a_run_gets_no_billing_key_and_no_bridge_secret() {
    let world = World::new();
    let variables = ["ANTHROPIC_API_KEY", "AGENT_RUNTIME_BRIDGE_SECRET", "CLAUDE_CODE_OAUTH_TOKEN"];
    let mut daemon = world.spawn(world.command(&[]).envs(variables.map(|name| (name, "dummy-value"))));
    daemon.wait_for_log("watching: ");
    world.notes.reach(&world.notes.mention("go"), "done");
    let env = world.agents.run(0).env;
    assert_eq!(variables.map(|name| env.contains_key(name)), [false, false, true]);
    assert!(daemon.stderr().contains("ANTHROPIC_API_KEY") && !daemon.stderr().contains("dummy-value"));
}

#[test]
fn a_follow_up_resumes_the_session_with_either_executor() {
    for executor in ["claude", "codex"] {
        let world = World::new();
        let notes = &world.notes;
        world.configure(json!({ "watchers": [mentions(json!({ "runner": { "executor": executor } }))] }));
        let _daemon = world.start();
        let request = notes.mention("first");
        notes.reach(&request, "done");
        let follow_up =
            notes.add(notes.reply_blocks(&request)[0]["id"].as_str().unwrap(), "[[claude]] and then?");
        notes.reach(&follow_up, "done");

        let (first, second) = (world.agents.run(0), world.agents.run(1));
        assert_eq!((first.resumed, second.resumed), (false, true));
        assert_eq!((second.session, second.executor.as_str()), (first.session, executor));
        assert_eq!(notes.replies(&follow_up), ["answer 1"]);
    }
}

#[test]
fn a_forgotten_session_is_replaced_by_one_that_is_told_the_thread() {
    let world = World::new();
    let notes = &world.notes;
    world.agents.plan([Script::start().answer("use oolong"), Script::replay("claude-resume-unknown", 1)]);
    let _daemon = world.start();
    let request = notes.mention("which tea?");
    notes.reach(&request, "done");
    let follow_up = notes.add(&request, "[[claude]] why?");
    notes.reach(&follow_up, "done");

    let afresh = world.agents.run(2);
    assert!(!afresh.resumed && afresh.prompt.contains("use oolong"), "{}", afresh.prompt);
    assert_eq!(notes.replies(&follow_up), ["answer 2"]);
}

#[test]
fn a_mention_from_before_the_first_start_is_history_until_edited() {
    let world = World::new();
    let old = world.notes.mention("from last year");
    let _daemon = world.start();
    assert_eq!(world.runs_after_a_sweep(), 0);
    assert_eq!(world.notes.properties(&old), json!({}));
    world.notes.retype(&old, "[[claude]] from last year, again");
    world.notes.reach(&old, "done");
}

#[test]
fn a_mention_typed_while_the_daemon_was_down_is_answered() {
    let world = World::new();
    world.start().kill();
    let request = world.notes.mention("while you were out");
    let _daemon = world.start();
    world.notes.reach(&request, "done");
}

#[test]
fn a_run_outlives_its_daemon() {
    let world = World::new();
    world.agents.plan([Script::start().gate("go").answer("still here")]);
    let mut daemon = world.start();
    let request = world.notes.mention("take your time");
    world.agents.run(0);
    daemon.kill();
    let _daemon = world.start();
    world.agents.open("go");
    world.notes.reach(&request, "done");
    assert_eq!(world.notes.replies(&request), ["still here"]);
    assert_eq!(world.runs_after_a_sweep(), 1);
}

#[test]
fn stop_ends_the_run() {
    let world = World::new();
    world.agents.plan([Script::start().gate("never")]);
    let _daemon = world.start();
    let request = world.notes.mention("a long job");
    let pid = world.agents.run(0).pid;
    assert!(is_alive(pid));
    world.notes.set(&request, json!({ "agent:cancel": jiff::Timestamp::now().as_millisecond() }));

    let properties = world.notes.reach(&request, "error");
    assert_eq!((&properties["agent:error"], &properties["agent:cancel"]), (&json!("cancelled"), &json!("")));
    assert!(!is_alive(pid));
    assert_eq!(world.runs_after_a_sweep(), 1);
}

#[test]
fn a_failed_run_says_why_under_what_it_had_written() {
    let world = World::new();
    world.agents.plan([Script::start().stream("half an answer").crash("the model fell over")]);
    let _daemon = world.start();
    let request = world.notes.mention("try");

    assert_eq!(world.notes.reach(&request, "error")["agent:error"], "exit 3: the model fell over");
    let reply = world.notes.replies(&request).join("\n");
    let (above, note) = reply.split_once('⚠').unwrap();
    assert!(above.contains("half an answer") && note.contains("the model fell over"), "{reply}");
    assert_eq!(world.runs_after_a_sweep(), 1);
}

#[test]
fn a_streamed_reply_grows_in_place() {
    let world = World::new();
    let notes = &world.notes;
    world.configure(json!({ "watchers": [mentions(json!({ "streamReply": true }))] }));
    let script = Script::start().call_km("search").gate("write").stream("- so far").gate("finish");
    world.agents.plan([script.answer("- so far\n- and the rest")]);
    let _daemon = world.start();
    let request = notes.mention("stream");

    wait_until("the activity label", || notes.properties(&request)["agent:activity"] == "km: search");
    world.agents.open("write");
    wait_until("the partial reply", || notes.replies(&request) == ["so far"]);
    let first_block = notes.reply_blocks(&request)[0]["id"].clone();
    world.agents.open("finish");

    assert_eq!(notes.reach(&request, "done")["agent:activity"], "");
    assert_eq!(notes.replies(&request), ["so far", "and the rest"]);
    assert_eq!(notes.reply_blocks(&request)[0]["id"], first_block);
}

#[test]
fn half_a_surrogate_pair_in_a_property_blocks_nothing() {
    let world = World::new();
    let _daemon = world.start();
    let request = world.notes.add(&world.notes.page, "");
    let edit = r#""content":"[[claude]] cut emoji","properties":{"title":"cut \ud83d"}"#;
    world.notes.graph.run_json(&format!(r#"{{"type":"update-block","id":"{request}",{edit}}}"#)).unwrap();
    world.notes.reach(&request, "done");
}

#[test]
fn a_mention_whose_own_text_is_too_large_to_read_fails_with_a_note() {
    let world = World::new();
    let mut daemon = world.start();
    // Each quote takes four bytes in a read's result.
    let request = world.notes.mention(&"\"".repeat(3 << 20));
    // Each step takes seconds, and polling a block of this size would keep the app busy.
    world.notes.traffic_until(1, |exchange| !blocks_read(exchange).is_empty());
    daemon.wait_for_log("over the limit");
    world.wait_for_state(&request, "closed");
    assert!(world.notes.reach(&request, "error")["agent:error"].as_str().unwrap().contains("10 MiB"));
    assert_eq!(world.agents.count(), 0);
}
