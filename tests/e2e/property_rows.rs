//! Workspaces that keep properties as blocks. The other tests run in one too; these are about the rows.

use serde_json::json;

use crate::harness::{Panel, Script, World};

#[test]
fn field_rows_are_not_in_the_prompt_and_ask_for_nothing() {
    let world = World::new();
    let notes = &world.notes;
    let _daemon = world.start();
    let to_do = notes.add_with(&notes.page, "a to-do", json!({ "status": "open" }));
    let value = notes.value_row(&to_do, "status");
    notes.retype(&value, "[[claude]] as a value");
    let below = notes.add(&value, "[[claude]] under a value");
    notes.retype(&to_do, "[[claude]] do this");
    notes.reach(&to_do, "done");

    let prompt = world.agents.run(0).prompt;
    assert!(!prompt.contains("::((") && !prompt.contains("under a value"), "{prompt}");
    assert_eq!(world.runs_after_a_sweep(), 1);
    for id in [value, below] {
        assert_eq!(world.explanation(&id)["gate"], "property-value");
    }
}

#[test]
fn a_workspace_can_switch_while_tasks_are_open() {
    let world = World::with_older_workspace();
    let notes = &world.notes;
    world.configure(json!({ "maxConcurrent": 1 }));
    world.agents.plan([Script::start().gate("go").answer("one")]);
    let _daemon = world.start();
    let running = notes.mention("first");
    notes.reach(&running, "running");
    let queued = notes.mention("second");
    notes.reach(&queued, "queued");

    notes.graph.keep_properties_as_blocks().unwrap();
    // Asking again during a run gets a second run only if the text has changed, and field rows are no text.
    notes.set(&running, json!({ "agent:asked-at": crate::harness::now_ms() }));
    world.wait_at_gate(&queued, "max-concurrent");
    world.agents.open("go");
    notes.reach(&queued, "done");
    assert_eq!([notes.replies(&running), notes.replies(&queued)], [["one"], ["answer 1"]]);
    assert_eq!(world.runs_after_a_sweep(), 2);
}

#[test]
fn emptying_the_value_row_of_the_status_asks_again() {
    let world = World::new();
    let _daemon = world.start();
    let id = world.notes.mention("again");
    world.notes.reach(&id, "done");
    world.notes.retype(&world.notes.value_row(&id, "agent:status"), "");
    world.agents.run(1);
    world.notes.reach(&id, "done");
    assert_eq!(world.notes.replies(&id), ["answer 0", "answer 1"]);
}

#[test]
fn a_field_row_does_not_hide_the_empty_block_after_a_request() {
    let world = World::new();
    let notes = &world.notes;
    world.start().kill();
    let parent = notes.add(&notes.page, "a to-do");
    let request = notes.add(&parent, "[[claude]] with more to come");
    notes.set(&parent, json!({ "status": "open" }));
    let empty = notes.add(&parent, "");
    let panel = Panel::open(notes);
    panel.edit(&empty);
    // The hold counts from when the daemon first sees a time that is ahead of its clock.
    let later = crate::harness::now_ms() + 3_600_000;
    notes.sync(
        "UPDATE blocks SET created_at = ?1, updated_at = ?1 WHERE content IN ('', 'panel')",
        json!([later]),
    );

    let once = world.cli(&["--once"]);
    assert!(once.stderr().contains("it is still being written"), "{}", once.stderr());
    assert_eq!(notes.properties(&request), json!({}));
}
