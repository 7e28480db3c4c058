//! No new tool, and no new way to name a block, leads around the write guard.

use serde_json::json;

use super::{assert_refused, call, later_world, short};
use crate::harness::World;

const LINK: &str = "could start another agent";
const NAME: &str = "controls agents";
const MENTION: &str = "could start or drop a request";
const PROPERTY: &str = "field row";

#[test]
fn no_write_starts_a_run_or_changes_a_task() {
    for world in [World::new(), later_world()] {
        let (notes, page) = (&world.notes, &world.notes.page);
        let claude = call(&world, "page", json!({ "name": "claude" }))["match"]["id"].take();
        let claude = claude.as_str().unwrap();
        let (half, mention) = (notes.add(page, "ask [[cla?]]"), notes.mention("long ago"));
        let task = notes.add_with(page, "task", json!({ "agent:status": "running" }));
        let status = notes.value_row(&task, "agent:status");
        let below_status = notes.add(&status, "odd");
        let append = |target: &str, markdown: &str| json!({ "target": target, "markdown": markdown });
        for (tool, arguments, reason) in [
            ("append_markdown", append("[[New]]", "- a\n  - [[claude]] go"), LINK),
            ("append_markdown", append("tomorrow", &format!("(({claude}))")), LINK),
            ("append_markdown", append(page, "`[[DISPATCH: OFF]]`"), LINK),
            ("append_markdown", append("[[not yet]]", "x"), NAME),
            ("append_markdown", append("[[DISPATCH: OFF]]", "x"), NAME),
            ("append_markdown", append(&task, "- a\n- ::[[agent:status]]"), PROPERTY),
            ("append_markdown", append(&short(&status), "done"), PROPERTY),
            (
                "append_markdown",
                json!({ "target": status, "markdown": "done", "position": "before" }),
                PROPERTY,
            ),
            (
                "append_markdown",
                json!({ "target": below_status, "markdown": "x", "position": "after" }),
                PROPERTY,
            ),
            ("edit_block", json!({ "id": half, "old": "?", "new": "ude" }), LINK),
            ("edit_block", json!({ "id": short(&mention), "old": "[[claude]]", "new": "" }), MENTION),
            ("edit_block", json!({ "id": status, "old": "running", "new": "done" }), PROPERTY),
            ("edit_block", json!({ "id": short(claude), "old": "claude", "new": "x" }), NAME),
            ("update_block", json!({ "id": format!("(({mention}))"), "content": "x" }), MENTION),
            ("delete_block", json!({ "id": claude.to_uppercase() }), NAME),
            ("create_block", json!({ "parentId": &status[..8], "content": "x" }), PROPERTY),
            (
                "move_block",
                json!({ "id": half, "parentId": "[[ not yet ]]", "position": { "kind": "last" } }),
                NAME,
            ),
            ("create_page", json!({ "name": "DISPATCH: OFF" }), NAME),
            ("create_page", json!({ "name": "about [[claude]]" }), LINK),
            ("add_comment", json!({ "target": half, "content": "[[claude]] look" }), LINK),
            ("add_comment", json!({ "target": half, "quote": "ask", "replacement": "[[claude]]" }), LINK),
            ("add_comment", json!({ "target": half, "quote": "[[DISPATCH: OFF]]" }), LINK),
            ("add_media", json!({ "content": "AAAA", "filename": "[[claude]].png" }), LINK),
            ("create_contributor", json!({ "name": "[[claude]] 2" }), LINK),
            ("create_contributor", json!({ "name": "DISPATCH: OFF" }), NAME),
        ] {
            assert_refused(&world, tool, arguments, reason);
        }
    }
}

#[test]
fn a_run_may_write_under_a_watched_page_and_quote_a_request() {
    let world = later_world();
    let mention = world.notes.mention("do it");
    assert_eq!(call(&world, "create_page", json!({ "name": "claude" }))["created"], false);
    call(&world, "append_markdown", json!({ "target": "[[claude]]", "markdown": "Memory" }));
    call(
        &world,
        "add_comment",
        json!({ "target": mention, "quote": "[[claude]] do it", "content": "Which?" }),
    );
}

#[test]
fn no_block_goes_between_siblings_whose_new_keys_would_renew_a_mention() {
    let world = World::new();
    let (notes, page) = (&world.notes, &world.notes.page);
    let (mention, sibling, spare) = (notes.mention("long ago"), notes.add(page, "b"), notes.add(page, "c"));
    let position = json!({ "kind": "before", "siblingId": short(&sibling) });
    let writes = [
        ("move_block", json!({ "id": spare, "parentId": page, "position": position })),
        ("append_markdown", json!({ "target": sibling, "markdown": "x", "position": "before" })),
    ];
    for (tool, arguments) in writes.clone() {
        call(&world, tool, arguments);
    }
    call(&world, "append_markdown", json!({ "target": mention, "markdown": "x", "position": "after" }));

    notes.sync("UPDATE blocks SET order_key = 'a0' WHERE id IN (?, ?)", json!([mention, sibling]));
    for (tool, arguments) in writes {
        assert_refused(&world, tool, arguments, MENTION);
    }
}
