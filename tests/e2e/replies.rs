//! An answer survives a bridge that is too small, a block that is gone and a tab that is slow.

use std::fs;

use serde_json::json;

use crate::harness::{Script, World, is_alive, mentions, now_ms, wait_for, wait_until};

#[test]
fn a_reply_too_big_for_the_bridge_is_cut_and_whole_on_disk() {
    let world = World::new();
    let answer = "0123456789".repeat(1_100_000);
    world.agents.plan([Script::start().answer(&answer)]);
    let _daemon = world.start();
    let request = world.notes.mention("say a lot");
    world.notes.reach(&request, "done");

    let reply = world.notes.replies(&request).concat();
    let (kept, note) = reply.split_once("⚠️").unwrap();
    assert!(kept.trim_end().len() == 8 << 20 && answer.starts_with(kept.trim_end()), "kept {}", kept.len());
    let (_, path) = note.split_once("All of it is in ").unwrap();
    assert!(fs::read_to_string(world.path("km").join(path.split(',').next().unwrap())).unwrap() == answer);
}

#[test]
fn a_deleted_block_stops_its_run_and_gets_the_answer_when_restored() {
    let world = World::new();
    let notes = &world.notes;
    world.agents.plan([Script::start().answer("paid for").gate("never")]);
    let mut daemon = world.start();
    let request = notes.mention("never mind");
    let pid = world.agents.run(0).pid;
    let folder = world.run_folder(&request);
    wait_until("the answer", || fs::read_to_string(folder.join("stdout.jsonl")).unwrap().contains("success"));
    notes.delete(&request);

    world.wait_for_state(&request, "parked");
    assert!(!is_alive(pid));
    assert!(fs::read_to_string(folder.join("exit.json")).unwrap().contains("stopped"));
    daemon.kill();
    assert!(world.cli(&["inspect", "tasks"]).stdout().contains("parked"));

    let _daemon = world.start();
    notes.restore(&request);
    notes.reach(&request, "done");
    assert_eq!(notes.replies(&request), ["paid for"]);
    assert_eq!(world.runs_after_a_sweep(), 1);
}

#[test]
fn stop_does_not_wait_for_a_slow_tab_to_take_the_stream() {
    let world = World::new();
    let notes = &world.notes;
    world.configure(json!({ "watchers": [mentions(json!({ "streamReply": true }))] }));
    world.agents.plan([Script::start().stream("so far").gate("never")]);
    let _daemon = world.start();
    let drafts = notes.graph.hold(|command| command["final"] == false);
    let request = notes.mention("stream");
    let draft = wait_for("a draft", || drafts.try_recv().ok());
    drop(drafts);

    notes.set(&request, json!({ "agent:cancel": now_ms() }));
    let pid = world.agents.run(0).pid;
    wait_until("the run's end", || !is_alive(pid));
    draft.release().unwrap();
    assert_eq!(notes.reach(&request, "error")["agent:error"], "cancelled");
    assert_eq!(notes.replies(&request), ["so far\n\n⚠️ cancelled"]);
    assert_eq!(world.runs_after_a_sweep(), 1);
}

#[test]
fn a_prompt_never_starts_with_a_note() {
    let world = World::new();
    world.configure(json!({ "watchers": [mentions(json!({ "prompt": "{{content}}" }))] }));
    let _daemon = world.start();
    world.notes.add(&world.notes.page, "/logout [[claude]]");
    let prompt = world.agents.run(0).prompt;
    assert!(prompt.contains("/logout [[claude]]") && !prompt.trim_start().starts_with('/'), "{prompt}");
}

#[test]
fn a_parked_answer_that_is_discarded_stays_so_without_the_store() {
    let world = World::new();
    world.agents.plan([Script::start().answer("unwanted").gate("never")]);
    let mut daemon = world.start();
    let request = world.notes.mention("never mind");
    world.agents.run(0);
    let output = world.run_folder(&request).join("stdout.jsonl");
    wait_until("the answer", || fs::read_to_string(&output).unwrap().contains("success"));
    daemon.kill();
    assert_eq!(world.explanation(&request)["gate"], "no-daemon");
    world.notes.delete(&request);
    daemon = world.start();
    world.wait_for_state(&request, "parked");
    daemon.kill();
    world.order(&["cancel", &request]);

    fs::write(world.path("km/agent-dispatch.db/db"), "damage").unwrap();
    world.notes.restore(&request);
    let _daemon = world.start();
    world.notes.set(&request, json!({ "touched": true }));
    assert_eq!(world.notes.reach(&request, "error")["agent:error"], "cancelled");
    assert!(world.notes.replies(&request).is_empty());
}
