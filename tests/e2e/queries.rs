//! Query watchers: each new row is in exactly one batch.

use serde_json::{Value, json};

use crate::harness::{Panel, Script, World, mentions, merged, now_ms, wait_until};

const ITEMS: &str =
    "SELECT id, content FROM blocks WHERE content LIKE 'item-%' AND deleted = 0 ORDER BY content";

fn query(sql: &str) -> Value {
    json!({ "kind": "query", "name": "items", "sql": sql, "maxRowsPerFire": 2 })
}

fn world_with(sql: &str) -> World {
    let world = World::new();
    world.configure(json!({ "watchers": [query(sql), mentions(json!({}))] }));
    world
}

fn add_item(world: &World, number: usize) {
    world.notes.add(&world.notes.page, &format!("item-{number}"));
}

/// The numbers of the items in a run's prompt.
fn batch(world: &World, run: usize) -> Vec<usize> {
    let prompt = world.agents.run(run).prompt;
    (0..10).filter(|number| prompt.contains(&format!("item-{number}"))).collect()
}

#[test]
fn rows_past_the_limit_go_into_later_batches() {
    let world = world_with(ITEMS);
    add_item(&world, 0);
    world.start().kill();
    (1..=5).for_each(|number| add_item(&world, number));
    let _daemon = world.start();

    let mut batches: Vec<_> = (0..3).map(|run| batch(&world, run)).collect();
    batches.sort();
    assert_eq!(batches, [vec![1, 2], vec![3, 4], vec![5]]);
    assert_eq!(world.runs_after_a_sweep(), 3);
}

#[test]
fn a_failed_batch_is_recorded_and_not_retried() {
    let world = world_with(ITEMS);
    world.agents.plan([Script::start().crash("the model fell over")]);
    let mut daemon = world.start();
    add_item(&world, 1);
    wait_until("the failure's record", || {
        world.inspect()["tasks"].to_string().contains("the model fell over")
    });
    daemon.kill();

    let _daemon = world.start();
    add_item(&world, 2);
    assert_eq!([batch(&world, 0), batch(&world, 1)], [[1], [2]]);
    assert_eq!(world.runs_after_a_sweep(), 2);
}

#[test]
fn a_row_that_leaves_and_returns_is_not_new() {
    let world = world_with(ITEMS);
    let item = world.notes.add(&world.notes.page, "item-1");
    let _daemon = world.start();
    world.notes.retype(&item, "gone");
    add_item(&world, 2);
    assert_eq!(batch(&world, 0), [2]);
    world.notes.retype(&item, "item-1");
    add_item(&world, 3);
    assert_eq!(batch(&world, 1), [3]);
}

#[test]
fn a_bad_id_column_says_how_to_fix_it_and_stops_no_other_watcher() {
    for sql in ["SELECT content FROM blocks", "SELECT created_at AS id FROM blocks"] {
        let world = world_with(sql);
        let mut daemon = world.start();
        daemon.wait_for_log("AS id");
        assert_eq!(world.runs_after_a_sweep(), 0);
        let log = daemon.stderr();
        let complaints: Vec<_> = log.lines().filter(|line| line.contains("AS id")).collect();
        assert!(matches!(complaints[..], [line] if line.contains("items")), "{complaints:?}");
    }
}

#[test]
fn a_row_waits_for_an_editor_in_or_under_its_block_and_holds_no_other() {
    let world = World::new();
    // Only the editor's leaving can bring the sweep that finds the row ready.
    world.configure(json!({ "pollIntervalMs": 600_000, "watchers": [query(ITEMS), mentions(json!({}))] }));
    let _daemon = world.start();
    let panel = Panel::open(&world.notes);
    let row = panel.type_new("item-1 hal");
    assert!(world.wait_at_gate(&row, "typing").contains("still being written"));
    world.status_when("the row", |status| status["waiting"][0]["id"] == row);
    panel.edit(&world.notes.add(&row, "details"));
    add_item(&world, 2);
    assert_eq!(batch(&world, 0), [2]);

    world.notes.retype(&row, "item-1 half and whole");
    panel.leave();
    assert!(world.agents.run(1).prompt.contains("item-1 half and whole"));
}

#[test]
fn settle_ms_and_edit_hold_ms_each_end_the_wait_even_by_a_clock_that_is_ahead() {
    for key in ["settleMs", "editHoldMs"] {
        let world = World::new();
        let no_waits = merged(query(ITEMS), json!({ "settleMs": 0, "editHoldMs": 0 }));
        world.configure(
            json!({ "pollIntervalMs": 600_000, "watchers": [merged(no_waits, json!({ key: 2000 }))] }),
        );
        world.start().kill();
        let began = now_ms();
        Panel::open(&world.notes).type_new("item-1");
        world
            .notes
            .sync("UPDATE blocks SET updated_at = ?1, user_updated_at = ?1", json!([began + 3_600_000]));
        let _daemon = world.start();
        assert_eq!(batch(&world, 0), [1]);
        assert!(now_ms() - began >= 2000, "{key}");
    }
}

#[test]
fn once_says_that_it_has_left_a_row_that_is_being_typed() {
    let world = world_with(ITEMS);
    world.start().kill();
    let row = Panel::open(&world.notes).type_new("item-1 hal");
    let log = world.cli(&["--once"]).stderr();
    assert!(log.contains(&format!("{row} is left waiting: it is still being written")), "{log}");
}
