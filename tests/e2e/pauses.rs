//! The kill switch, wake budgets and held requests.

use std::fs;

use serde_json::{Value, json};

use crate::harness::{Process, Script, World, mentions, now_ms, wait_for, wait_until};

const SWITCH_PAGE: &str = "DISPATCH: OFF";

/// Turns the kill switch on, and returns what turns it off.
fn switch_on(world: &World, by_page: bool) -> Box<dyn FnOnce() + '_> {
    if by_page {
        let page = world.notes.graph.add_page(SWITCH_PAGE).unwrap();
        Box::new(move || world.notes.delete(&page))
    } else {
        let file = world.write("DISPATCH-OFF", "");
        Box::new(|| fs::remove_file(file).unwrap())
    }
}

fn pause_notes(world: &World, thread: &str) -> Vec<String> {
    let blocks = world.notes.subtree(thread);
    let notes = blocks.iter().filter(|block| block["content"].as_str().unwrap().starts_with('⏸'));
    notes.map(|note| note["id"].as_str().unwrap().to_owned()).collect()
}

/// A thread that has had its one run, with its held requests and its note.
fn paused_thread(world: &World) -> (Process, String, [String; 3], String) {
    world.configure(json!({ "watchers": [mentions(json!({ "wakeBudget": 1 }))] }));
    let daemon = world.start();
    let thread = world.notes.mention("first");
    world.notes.reach(&thread, "done");
    let held = ["apples", "pears", "plums"].map(|fruit| {
        let request = world.notes.add(&thread, &format!("[[claude]] {fruit}?"));
        world.wait_for_state(&request, "held");
        request
    });
    let note = wait_for("the pause note", || pause_notes(world, &thread).pop());
    wait_until("its receipt to be committed", || world.inspect()["outbox"] == json!([]));
    (daemon, thread, held, note)
}

fn thread_paused_by_owner(world: &World) -> (Process, String) {
    let daemon = world.start();
    let thread = world.notes.mention("first");
    world.notes.reach(&thread, "done");
    world.order(&["pause", &thread]);
    (daemon, thread)
}

/// The run of three held requests has its answer, and goes on until it is stopped.
fn shared_run_that_has_answered(world: &World) -> (Process, [String; 3]) {
    world.agents.plan([Script::start().answer("first"), Script::start().answer("paid for").gate("never")]);
    let (daemon, thread, held, _) = paused_thread(world);
    held.iter().for_each(|request| drop(world.notes.reach(request, "queued")));
    world.order(&["resume", &thread]);
    world.agents.run(1);
    let output = world.run_folder(&held[2]).join("stdout.jsonl");
    wait_until("the answer", || fs::read_to_string(&output).unwrap().contains("success"));
    (daemon, held)
}

fn parked_shared_answer(world: &World) -> (Process, [String; 3]) {
    let (daemon, held) = shared_run_that_has_answered(world);
    held.iter().for_each(|request| world.notes.delete(request));
    world.wait_for_state(&held[0], "parked");
    (daemon, held)
}

#[test]
fn the_kill_switch_lets_a_run_finish_and_starts_no_other() {
    for by_page in [false, true] {
        let world = World::new();
        world.agents.plan([Script::start().gate("finish").answer("finished")]);
        let _daemon = world.start();
        let running = world.notes.mention("first");
        world.agents.run(0);
        let switch_off = switch_on(&world, by_page);
        let waiting = world.notes.mention("second");
        world.notes.reach(&waiting, "queued");
        world.order(&["retry", &waiting]);
        world.agents.open("finish");
        world.notes.reach(&running, "done");
        assert_eq!(world.notes.replies(&running), ["finished"]);
        assert!(world.wait_at_gate(&waiting, "kill-switch").contains("DISPATCH"));
        assert_eq!(world.agents.count(), 1);

        switch_off();
        world.notes.reach(&waiting, "done");
    }
}

#[test]
fn the_kill_switch_holds_a_query_watcher_whose_runs_cannot_touch_it() {
    for by_page in [false, true] {
        let world = World::new();
        let sql = "SELECT id FROM blocks WHERE content = 'item'";
        world.configure(json!({ "watchers": [{ "kind": "query", "name": "items", "sql": sql }] }));
        let _daemon = world.start();
        let switch_off = switch_on(&world, by_page);
        world.notes.add(&world.notes.page, "item");
        wait_until("the batch to wait", || world.order(&["explain"]).contains("kill-switch"));
        assert_eq!(world.agents.count(), 0);
        switch_off();

        let link = json!({ "parentId": world.notes.page, "content": format!("[[{SWITCH_PAGE}]]") });
        assert_eq!(world.use_tool(0, "create_block", link)["isError"], true);
    }
}

#[test]
fn a_switch_file_that_leads_nowhere_holds() {
    let world = World::new();
    std::os::unix::fs::symlink("missing", world.path("km/DISPATCH-OFF")).unwrap();
    let _daemon = world.start();
    world.wait_at_gate(&world.notes.mention("go"), "kill-switch");
    assert_eq!(world.agents.count(), 0);
}

#[test]
fn nothing_starts_while_the_switch_page_cannot_be_read() {
    let mut world = World::new();
    let mut daemon = world.start();
    let file = world.write("DISPATCH-OFF", "");
    let request = world.notes.mention("go");
    world.notes.reach(&request, "queued");
    daemon.kill();
    world.notes.graph.close_tab().unwrap();
    fs::remove_file(file).unwrap();
    let _daemon = world.spawn(&mut world.command(&[]));
    world.wait_at_gate(&request, "no-tab");
    assert_eq!(world.agents.count(), 0);
}

#[test]
fn a_run_can_touch_neither_the_switch_page_nor_the_pause_note() {
    let world = World::new();
    let (_daemon, thread, _, note) = paused_thread(&world);
    let parent = &world.notes.page;
    let refused = |tool, arguments: Value| {
        let result = world.use_tool(0, tool, arguments.clone()).to_string();
        assert!(result.contains("nothing was written"), "{tool} {arguments}: {result}");
    };
    refused("create_block", json!({ "parentId": parent, "content": format!("[[{SWITCH_PAGE}]]") }));
    refused("update_block", json!({ "id": parent, "properties": { "alias": [SWITCH_PAGE] } }));
    let page = world.notes.graph.add_page(SWITCH_PAGE).unwrap();
    for id in [&page, &note] {
        refused("delete_block", json!({ "id": id }));
        refused("update_block", json!({ "id": id, "content": "something else" }));
    }
    refused("delete_block", json!({ "id": thread }));
    world.notes.delete(&page);
    refused("restore_block", json!({ "id": page }));

    let allowed = world.use_tool(0, "create_block", json!({ "parentId": parent, "content": "hello" }));
    assert_ne!(allowed["isError"], true, "{allowed}");
    assert_eq!(pause_notes(&world, &thread), [note]);
}

#[test]
fn held_requests_get_one_run_under_the_newest_however_the_pause_ends() {
    for (deletes_note, is_stopped) in [(true, false), (true, true), (false, false), (false, true)] {
        let world = World::new();
        let (mut daemon, thread, held, note) = paused_thread(&world);
        daemon.kill();
        let mut daemon = Some(world.start());
        assert_eq!(world.runs_after_a_sweep(), 1);
        assert_eq!(pause_notes(&world, &thread), [note.as_str()]);

        daemon.take_if(|_| is_stopped);
        if deletes_note {
            world.notes.delete(&note);
        } else {
            world.order(&["resume", &thread]);
        }
        daemon.get_or_insert_with(|| world.start());
        held.iter().for_each(|request| drop(world.notes.reach(request, "done")));
        wait_until("the note to go", || pause_notes(&world, &thread).is_empty());
        assert_eq!(held.each_ref().map(|id| world.notes.replies(id).concat()), ["", "", "answer 2"]);
        let prompt = world.agents.run(2).prompt;
        assert!(prompt.find("apples").unwrap() < prompt.find("pears").unwrap(), "{prompt}");
        assert!(prompt.contains("plums"), "{prompt}");
        assert_eq!(world.runs_after_a_sweep(), 3);
    }
}

#[test]
fn the_owners_ask_passes_a_pause_and_leaves_it_in_place() {
    let world = World::new();
    let (_daemon, thread, [asked, retried, left], note) = paused_thread(&world);
    world.notes.set(&asked, json!({ "agent:status": "", "agent:asked-at": now_ms() }));
    world.notes.reach(&asked, "done");
    world.order(&["retry", &retried]);
    world.notes.reach(&retried, "done");
    assert_eq!(world.runs_after_a_sweep(), 3);
    assert_eq!(world.explanation(&left)["gate"], "paused");
    assert_eq!(pause_notes(&world, &thread), [note]);
}

#[test]
fn two_agents_that_keep_calling_each_other_end_in_one_pause_and_one_notice() {
    let world = World::new();
    let notes = &world.notes;
    notes.graph.add_page("codex").unwrap();
    let other = mentions(json!({ "name": "other", "target": "codex", "runner": { "executor": "codex" } }));
    world.configure(json!({ "watchers": [mentions(json!({})), other] }));
    let _daemon = world.start();
    let thread = notes.mention("discuss");
    let mut request = thread.clone();
    for name in ["codex", "claude"].iter().cycle().take(12) {
        notes.reach(&request, "done");
        request = notes.add(&request, &format!("[[{name}]] your turn"));
    }
    world.wait_for_state(&request, "held");
    world.wait_for_state(&notes.add(&request, "[[codex]] anyone?"), "held");

    wait_until("the outbox to empty", || world.inspect()["outbox"] == json!([]));
    assert_eq!(world.runs_after_a_sweep(), 12);
    assert_eq!(pause_notes(&world, &thread).len(), 1);
    let notices = fs::read_to_string(world.path("km/agent-dispatch-notices.log")).unwrap();
    assert!(notices.lines().count() == 1 && notices.contains("paused"), "{notices}");
}

#[test]
fn requests_first_seen_after_the_pause_has_ended_join_the_same_run() {
    for deletes_note in [true, false] {
        let world = World::new();
        let (mut daemon, thread, _, note) = paused_thread(&world);
        daemon.kill();
        let unseen = ["figs", "dates"].map(|fruit| world.notes.add(&thread, &format!("[[claude]] {fruit}?")));
        let written_at = now_ms();
        wait_until("the clock to move on", || now_ms() > written_at);
        if deletes_note {
            world.notes.delete(&note)
        } else {
            drop(world.order(&["resume", &thread]))
        }
        let _daemon = world.start();
        unseen.iter().for_each(|request| drop(world.notes.reach(request, "done")));
        assert!(["apples", "figs", "dates"].iter().all(|fruit| world.agents.run(1).prompt.contains(fruit)));
        assert_eq!(world.agents.count(), 2);
    }
}

#[test]
fn a_shared_answer_goes_under_the_newest_request_that_is_left() {
    let world = World::new();
    let (_daemon, [oldest, middle, newest]) = shared_run_that_has_answered(&world);
    world.notes.delete(&newest);
    world.notes.reach(&oldest, "done");
    assert_eq!(world.notes.replies(&middle), ["paid for"]);

    world.notes.restore(&newest);
    world.notes.reach(&newest, "done");
    assert_eq!(world.runs_after_a_sweep(), 2);
}

#[test]
fn a_parked_shared_answer_goes_under_the_first_request_to_be_restored() {
    for first in 0..3 {
        let world = World::new();
        let (_daemon, held) = parked_shared_answer(&world);
        world.notes.restore(&held[first]);
        world.notes.reach(&held[first], "done");
        assert_eq!(world.notes.replies(&held[first]), ["paid for"]);

        for other in held.iter().filter(|other| **other != held[first]) {
            world.notes.restore(other);
            world.notes.reach(other, "done");
            assert_eq!(world.notes.replies(other), [""; 0]);
        }
        assert_eq!(world.runs_after_a_sweep(), 2);
    }
}

#[test]
fn a_note_under_the_request_that_passed_an_answer_on_is_not_taken_for_that_answer() {
    let world = World::new();
    let (mut daemon, [oldest, _, newest]) = parked_shared_answer(&world);
    daemon.kill();
    world.notes.restore(&newest);
    world.order(&["retry", &newest]);
    world.order(&["cancel", &newest]);
    let _daemon = world.start();
    world.notes.reach(&newest, "error");
    world.notes.restore(&oldest);
    world.notes.reach(&oldest, "done");
    assert_eq!(world.notes.replies(&oldest), ["paid for"]);
}

#[test]
fn held_requests_that_are_too_much_for_one_prompt_get_smaller_runs() {
    let world = World::new();
    let (_daemon, thread) = thread_paused_by_owner(&world);
    let held = ["a", "b", "c", "d"].map(|letter| {
        let request = world.notes.add(&thread, "[[claude]] read this");
        world.notes.add(&request, &letter.repeat(600_000));
        request
    });
    world.status_when("all to be held", |status| status["heldCount"] == 4);
    world.order(&["resume", &thread]);
    held.iter().for_each(|request| drop(world.notes.reach(request, "done")));
    assert_eq!(world.agents.count(), 3);
}

#[test]
fn a_held_request_that_is_too_large_by_itself_fails_alone_and_says_why() {
    let world = World::new();
    let (_daemon, thread) = thread_paused_by_owner(&world);
    let [small, large] = [1, 3_000_000].map(|bytes| {
        let request = world.notes.add(&thread, "[[claude]] read this");
        world.notes.add(&request, &"a".repeat(bytes));
        world.wait_for_state(&request, "held");
        request
    });
    world.order(&["resume", &thread]);
    world.notes.reach(&small, "done");
    let cause = world.notes.reach(&large, "error")["agent:error"].as_str().unwrap().to_owned();
    assert!(cause.contains("MiB") && world.notes.replies(&large).concat().contains(&cause), "{cause}");
    assert_eq!(world.agents.count(), 2);
}
