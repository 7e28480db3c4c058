//! Nothing starts, and nothing is written, while the author is still at work.

use serde_json::json;

use crate::harness::{Panel, Script, World, mentions, now_ms, wait_for, wait_until};

/// Longer than any test's patience.
const NEVER_QUIET_MS: u32 = 600_000;
const INDENT_HOLD_MS: i64 = 3000;

/// `[[claude]]` is answered at once, and `[[slow]]` after this much quiet.
fn world_with(quiet_ms: u32, max_concurrent: u32) -> World {
    let world = World::new();
    world.notes.graph.add_page("slow").unwrap();
    let slow = mentions(json!({ "name": "slow", "target": "slow", "quietMs": quiet_ms }));
    world.configure(json!({ "maxConcurrent": max_concurrent, "watchers": [mentions(json!({})), slow] }));
    world
}

#[track_caller]
fn assert_untouched(world: &World, request: &str) {
    world.wait_for_state(request, "waiting");
    assert_eq!(world.runs_after_a_sweep(), 0);
    assert_eq!(world.notes.properties(request), json!({}));
}

#[test]
fn an_editor_open_under_the_mention_holds_it() {
    let world = World::new();
    let (notes, panel) = (&world.notes, Panel::open(&world.notes));
    let _daemon = world.start();
    let request = panel.type_new("");
    let detail = notes.add(&request, "half a tho");
    panel.edit(&detail);
    notes.retype(&request, "[[claude]] see below");
    assert_untouched(&world, &request);

    notes.retype(&detail, "half a thought, now whole");
    panel.leave();
    notes.reach(&request, "done");
    assert!(world.agents.run(1).prompt.contains("now whole"));
}

#[test]
fn enter_then_tab_adds_to_the_request() {
    let prompt = wait_for("a Tab within the hold", prompt_after_enter_then_tab);
    assert!(prompt.contains("the detail"), "{prompt}");
}

/// `None` if this machine was too slow to press Tab in time.
fn prompt_after_enter_then_tab() -> Option<String> {
    let world = World::new();
    let (notes, panel) = (&world.notes, Panel::open(&world.notes));
    let _daemon = world.start();
    let request = panel.type_new("[[claude]] see below");
    world.wait_for_state(&request, "waiting");

    let (entered_at, detail) = (now_ms(), panel.type_new(""));
    let reads = notes.received("sql").len();
    // A sweep is two reads, and its findings are in before the next begins.
    wait_until("a whole sweep", || notes.received("sql").len() >= reads + 4);
    let tab =
        json!({ "type": "move-block", "id": detail, "parentId": request, "position": { "kind": "last" } });
    notes.graph.run(&tab).unwrap();
    notes.retype(&detail, "the detail");
    panel.leave();
    (now_ms() < entered_at + INDENT_HOLD_MS).then(|| world.agents.run(0).prompt)
}

#[test]
fn leaving_a_block_shortens_the_wait_for_that_block_alone() {
    let world = world_with(NEVER_QUIET_MS, 2);
    let (notes, panel) = (&world.notes, Panel::open(&world.notes));
    let _daemon = world.start();
    let synced = notes.add(&notes.page, "[[slow]] typed on another device");
    let request = panel.type_new("[[slow]] typed here");
    assert_untouched(&world, &request);

    panel.leave();
    notes.reach(&request, "done");
    assert_eq!(notes.properties(&synced), json!({}));
}

#[test]
fn an_edit_time_in_the_future_waits_only_for_the_quiet() {
    let world = world_with(500, 2);
    world.start().kill();
    let request = world.notes.add(&world.notes.page, "[[slow]] from a fast clock");
    let tomorrow = now_ms() + 86_400_000;
    world.notes.sync("UPDATE blocks SET user_updated_at = ? WHERE id = ?", json!([tomorrow, request]));
    let _daemon = world.start();
    world.notes.reach(&request, "done");
}

#[test]
fn ask_agent_means_now_even_after_a_queued_label() {
    let world = world_with(NEVER_QUIET_MS, 1);
    let notes = &world.notes;
    world.agents.plan([Script::start().gate("go").answer("first")]);
    let _daemon = world.start();
    notes.mention("take the only slot");
    world.agents.run(0);
    let request = notes.add(&notes.page, "[[slow]] at once, please");
    // Stamped a little before its write, so that the label's write is too late to pass for part of the ask.
    let (now, ask) = (now_ms(), "UPDATE blocks SET properties_json = ?, user_updated_at = ? WHERE id = ?");
    notes.sync(ask, json!([{ "agent:asked-at": now - 1900 }, now, request]));

    notes.reach(&request, "queued");
    let reads = notes.received("sql").len();
    wait_until("a sweep to see the label", || notes.received("sql").len() >= reads + 4);
    world.agents.open("go");
    notes.reach(&request, "done");
}
