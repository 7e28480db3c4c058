//! Ctrl-Z, in a build of the app that puts our writes on the user's undo stack. It brings back a block's whole row.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::harness::{Panel, Process, Script, World, now_ms, wait_until};

/// An answered request, its daemon, and its properties while it ran.
fn answered(world: &World) -> (String, Process, Value) {
    world.agents.plan([Script::start().gate("go").answer("forty-two")]);
    let daemon = world.start();
    let id = world.notes.mention("what is it?");
    let claimed = world.notes.reach(&id, "running");
    world.agents.open("go");
    world.wait_for_state(&id, "closed");
    (id, daemon, claimed)
}

fn undo_reply(world: &World, id: &str) {
    world.notes.reply_blocks(id).iter().for_each(|reply| world.notes.delete(reply["id"].as_str().unwrap()));
}

fn pretend_it_was_long_ago(world: &World, id: &str) {
    world.notes.sync("UPDATE blocks SET user_updated_at = ? WHERE id = ?", json!([now_ms() - 3_600_000, id]));
}

/// How long `explain` says that the block will be left alone, in seconds.
fn time_left(world: &World, id: &str) -> i64 {
    world.wait_at_gate(id, "undone");
    let until: jiff::Timestamp = world.explanation(id)["clearsAt"].as_str().unwrap().parse().unwrap();
    until.as_second() - jiff::Timestamp::now().as_second()
}

#[test]
fn an_undone_done_comes_back_once_and_then_gives_way() {
    let world = World::new();
    let (id, _daemon, claimed) = answered(&world);
    world.notes.replace_properties(&id, claimed.clone());
    world.notes.reach(&id, "done");

    world.notes.replace_properties(&id, claimed.clone());
    assert!(time_left(&world, &id) > 120);
    assert_eq!(world.runs_after_a_sweep(), 1);
    assert_eq!(world.notes.properties(&id), claimed);

    world.notes.set(&id, json!({ "agent:cancel": now_ms() }));
    world.notes.reach(&id, "done");
    assert_eq!(world.notes.replies(&id), ["forty-two"]);
}

#[test]
fn an_undone_reply_or_claim_ends_as_an_error_that_says_where_the_answer_is() {
    for undoes_claim in [false, true] {
        let world = World::new();
        world.write("agent-dispatch-state.json", json!({ "backlinkBaselines": { "mentions": 1 } }));
        let (id, mut daemon, claimed) = answered(&world);
        daemon.kill();
        undo_reply(&world, &id);
        world.notes.replace_properties(&id, if undoes_claim { json!({}) } else { claimed });
        pretend_it_was_long_ago(&world, &id);

        world.order(&["--once"]);
        let error = world.notes.reach(&id, "error")["agent:error"].take();
        let run = error.as_str().unwrap().split(['`', ' ']).skip_while(|word| *word != "logs").nth(1);
        assert!(world.order(&["logs", run.unwrap()]).contains("forty-two"), "{error}");
        assert_eq!((world.agents.count(), world.notes.replies(&id).len()), (1, 0));
    }
}

#[test]
fn redo_can_still_bring_the_answer_back() {
    let world = World::new();
    let (id, _daemon, claimed) = answered(&world);
    let (done, reply) = (world.notes.properties(&id), world.notes.reply_blocks(&id).remove(0));
    let writes = world.notes.received("update-block").len();
    world.notes.replace_properties(&id, claimed.clone());
    undo_reply(&world, &id);
    world.notes.replace_properties(&id, json!({}));
    wait_until("the longer wait", || time_left(&world, &id) > 10);

    world.notes.replace_properties(&id, claimed);
    world.notes.restore(reply["id"].as_str().unwrap());
    world.notes.replace_properties(&id, done);
    world.wait_at_gate(&id, "answered");
    assert_eq!((world.agents.count(), world.notes.received("update-block").len()), (1, writes));
}

#[test]
fn undoing_between_the_two_reads_of_a_sweep_runs_nothing() {
    let world = World::new();
    let (id, _daemon, claimed) = answered(&world);
    let held =
        world.notes.graph.hold(|command| command["sql"].as_str().is_some_and(|sql| sql.contains("down(")));
    world.notes.replace_properties(&id, claimed);
    let second_read = held.recv().unwrap();
    drop(held);
    undo_reply(&world, &id);
    world.notes.replace_properties(&id, json!({}));
    second_read.release().unwrap();
    assert_eq!(world.runs_after_a_sweep(), 1);
    assert!(time_left(&world, &id) > 10);
}

#[test]
fn a_done_that_lands_just_after_its_reply_was_undone_is_taken_back() {
    let world = World::new();
    let held = world.notes.graph.hold(|command| command["properties"]["agent:status"] == "done");
    let _daemon = world.start();
    let id = world.notes.mention("what is it?");
    let done = held.recv().unwrap();
    undo_reply(&world, &id);
    done.release().unwrap();
    assert!(world.notes.reach(&id, "error")["agent:error"].as_str().unwrap().contains("undone"));
}

#[test]
fn a_reply_that_is_deleted_on_purpose_later_changes_nothing() {
    let world = World::new();
    let (id, _daemon, _) = answered(&world);
    world.runs_after_a_sweep();
    undo_reply(&world, &id);
    assert_eq!(world.runs_after_a_sweep(), 2);
    assert_eq!(world.notes.properties(&id)["agent:status"], "done");
}

/// Presses Ask Agent under the kill switch, and gives the switch's file.
fn ask_and_be_queued(world: &World, id: &str) -> PathBuf {
    let switch = world.write("DISPATCH-OFF", "");
    world.status_when("the kill switch", |status| status["killSwitch"]["on"] == true);
    world.notes.replace_properties(id, json!({ "agent:asked-at": now_ms() }));
    world.notes.reach(id, "queued");
    switch
}

#[test]
fn undoing_a_waiting_ask_and_then_the_answer_before_it_runs_nothing() {
    // Quick presses skip the stages in between.
    for stages_seen in 0..3 {
        let world = World::new();
        let (id, _daemon, claimed) = answered(&world);
        let done = world.notes.properties(&id);
        let switch = ask_and_be_queued(&world, &id);
        for stage in [done, claimed].into_iter().take(stages_seen) {
            world.notes.replace_properties(&id, stage.clone());
            if stage["agent:status"] == "done" {
                world.wait_for_state(&id, "closed")
            } else {
                _ = time_left(&world, &id)
            }
        }
        undo_reply(&world, &id);
        world.notes.replace_properties(&id, json!({}));
        wait_until("the longer wait", || time_left(&world, &id) > 10);
        std::fs::remove_file(switch).unwrap();
        assert_eq!(world.runs_after_a_sweep(), 1, "{stages_seen}");
    }
}

#[test]
fn an_undo_too_many_runs_nothing_while_it_can_be_redone_and_then_asks_for_the_new_text() {
    let world = World::new();
    world.write("agent-dispatch-state.json", json!({ "backlinkBaselines": { "mentions": 1 } }));
    let (id, mut daemon, _) = answered(&world);
    undo_reply(&world, &id);
    world.notes.replace_properties(&id, json!({}));
    for (probes, text) in
        ["[[claude]] what", "[[claude]] what is it?", "[[claude]] why?"].into_iter().enumerate()
    {
        world.notes.retype(&id, text);
        assert_eq!(world.runs_after_a_sweep(), 1 + probes);
        assert!(time_left(&world, &id) > 10);
    }

    daemon.kill();
    pretend_it_was_long_ago(&world, &id);
    world.order(&["--once"]);
    assert!(world.agents.run(4).prompt.contains("why?"));
}

#[test]
fn the_note_that_stands_for_an_empty_answer_counts_as_its_reply() {
    let world = World::new();
    world.agents.plan([Script::start().answer("")]);
    let _daemon = world.start();
    let id = world.notes.mention("what is it?");
    world.notes.reach(&id, "done");
    world.wait_for_state(&id, "closed");
    undo_reply(&world, &id);
    world.notes.set(&id, json!({ "agent:status": "running" }));
    wait_until("the longer wait", || time_left(&world, &id) > 10);
}

#[test]
fn an_ask_that_is_undone_while_it_waits_is_withdrawn() {
    let world = World::new();
    let (id, _daemon, _) = answered(&world);
    let done = world.notes.properties(&id);
    let switch = ask_and_be_queued(&world, &id);
    world.notes.replace_properties(&id, done.clone());
    world.wait_for_state(&id, "closed");
    std::fs::remove_file(switch).unwrap();
    assert_eq!((world.runs_after_a_sweep(), world.notes.properties(&id)), (1, done));
}

#[test]
fn a_run_whose_claim_is_undone_is_delivered_and_spares_the_text_being_typed() {
    let world = World::new();
    world.agents.plan([Script::start().gate("go").answer("forty-two")]);
    let _daemon = world.start();
    let id = world.notes.mention("what is it?");
    world.agents.run(0);
    // The first undo is corrected after a while, and the second is given way to.
    world.notes.replace_properties(&id, json!({}));
    world.notes.reach(&id, "running");
    world.runs_after_a_sweep();
    world.notes.replace_properties(&id, json!({}));
    world.runs_after_a_sweep();
    let panel = Panel::open(&world.notes);
    panel.edit(&id);

    world.agents.open("go");
    assert!(world.wait_at_gate(&id, "backoff").contains("open in an editor"));
    assert_eq!(
        (world.notes.replies(&id), world.notes.properties(&id)),
        (vec!["forty-two".into()], json!({}))
    );
    panel.leave();
    world.notes.reach(&id, "done");
}

#[test]
fn undoing_the_claim_during_the_run_and_then_done_runs_nothing() {
    let world = World::new();
    world.agents.plan([Script::start().gate("go").answer("forty-two")]);
    let _daemon = world.start();
    let id = world.notes.mention("what is it?");
    world.agents.run(0);
    world.notes.replace_properties(&id, json!({}));
    world.runs_after_a_sweep();
    world.agents.open("go");
    world.wait_for_state(&id, "closed");

    // A reply and no properties, which is also how a block looks that was cleared to ask again.
    world.notes.replace_properties(&id, json!({}));
    world.notes.reach(&id, "done");
    assert_eq!(world.notes.replies(&id), ["forty-two"]);
}
