//! What stands in for the later commands on a tab that lacks them.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use serde_json::{Value, json};

use super::{assert_refused, call, day, outcome, outline, short, text};
use crate::harness::World;

#[test]
fn a_run_writes_to_a_day_that_has_no_note_yet() {
    let world = World::new();
    let markdown = "# Trip\n- [ ] Pack\n  - socks\n\n| a | b |\n|---|---|\n| 1 | 2 |";
    let added = call(&world, "append_markdown", json!({ "target": "tomorrow", "markdown": markdown }));

    let note = day(&world, "tomorrow");
    let id = note["blockId"].as_str().unwrap();
    assert_eq!(world.notes.properties(id)["alias"], json!([note["title"], note["iso"]]));
    assert_eq!(note["block"]["types"], json!(["page", "daily-note"]));
    assert_eq!(outline(&world, id), ["# Trip", "  Pack", "    socks", "  | a | b |\n|---|---|\n| 1 | 2 |"]);
    let todo = world.notes.properties(added["ids"][1].as_str().unwrap());
    assert_eq!(todo, json!({ "status": "open", "types": ["todo"] }));

    for parent in [note["iso"].clone(), format!("[[{}]]", note["title"].as_str().unwrap()).into()] {
        assert_eq!(
            call(&world, "create_block", json!({ "parentId": parent, "content": "x" }))["parentId"],
            id
        );
    }
}

#[test]
fn a_page_is_created_once_and_a_days_name_makes_that_days_note() {
    let world = World::new();
    let create = |arguments: Value| call(&world, "create_page", arguments);
    let made = create(json!({ "name": " Recipes " }));
    assert_eq!(made["created"], true);
    assert_eq!(create(json!({ "name": "[[Recipes]]" })), json!({ "id": made["id"], "created": false }));
    assert_eq!(create(json!({ "name": "2031-05-04" }))["id"], day(&world, "2031-05-04")["blockId"]);
    assert_ne!(create(json!({ "name": "today" }))["id"], day(&world, "today")["blockId"]);

    let imported = world.notes.graph.add_page("May 5th, 2031").unwrap();
    assert_eq!(create(json!({ "date": "2031-05-05" })), json!({ "id": imported, "created": false }));

    let deleted = create(json!({ "date": "2031-05-06" }));
    world.notes.delete(deleted["id"].as_str().unwrap());
    assert_eq!(create(json!({ "date": "2031-05-06" })), deleted);
    assert_eq!(day(&world, "2031-05-06")["exists"], true);
}

#[test]
fn markdown_goes_to_each_position_in_its_order() {
    let world = World::new();
    let (page, middle) = (&world.notes.page, world.notes.add(&world.notes.page, "middle"));
    for (target, position) in
        [("Project notes", "last"), (page, "first"), (&middle, "after"), (&short(&middle), "before")]
    {
        let markdown = format!("- {position} 1\n  - below\n- {position} 2");
        call(
            &world,
            "append_markdown",
            json!({ "target": target, "markdown": markdown, "position": position }),
        );
    }
    call(&world, "append_markdown", json!({ "target": page, "markdown": "- a\n- b", "shape": "block" }));
    assert_eq!(
        outline(&world, page).join("|"),
        "first 1|  below|first 2|before 1|  below|before 2|middle|after 1|  below|after 2|last 1|  below|last 2|- a\n- b"
    );
}

#[test]
fn an_append_that_breaks_off_says_how_far_it_came() {
    let world = World::new();
    world.notes.graph.extend(Some(|command, _| (command["content"] == "c").then(|| Err("disk full".into()))));
    let arguments = json!({ "target": world.notes.page, "markdown": "a\nb\nc\nd" });
    let error = outcome(&world, "append_markdown", arguments, true);
    assert!(error.contains("first 2 of 4") && error.contains("disk full"), "{error}");
}

#[test]
fn a_passage_is_replaced_only_if_it_is_the_one() {
    let world = World::new();
    let id = world.notes.add(&world.notes.page, "tea at 555, cake");
    let edit = |old: &str| json!({ "id": format!("(({id}))"), "old": old, "new": "茶" });
    assert_refused(&world, "edit_block", edit("55"), "more than once");
    assert_refused(&world, "edit_block", edit("coffee"), "not in the block");
    assert_eq!(call(&world, "edit_block", edit("tea"))["content"], "茶 at 555, cake");

    let update = |expected: &str| json!({ "id": id, "content": "new", "expectedContent": expected });
    assert_refused(&world, "update_block", update("tea at 555, cake"), "read it again");
    assert_eq!(call(&world, "update_block", update("茶 at 555, cake"))["content"], "new");
}

#[test]
fn edits_that_are_called_side_by_side_all_stay() {
    let world = World::new();
    let id = world.notes.add(&world.notes.page, "a b c d");
    let mut server = world.command(&["mcp"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (mut input, mut output) =
        (server.stdin.take().unwrap(), BufReader::new(server.stdout.take().unwrap()).lines());
    let mut send = |id: &str, method: &str, params: Value| {
        writeln!(input, "{}", json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params }))
            .unwrap();
    };
    let client = json!({ "name": "test", "version": "1" });
    send(
        "0",
        "initialize",
        json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client }),
    );
    output.next();
    for old in ["a", "b", "c", "d"] {
        let arguments = json!({ "id": id, "old": old, "new": old.to_uppercase() });
        send(old, "tools/call", json!({ "name": "edit_block", "arguments": arguments }));
    }
    assert_eq!(output.by_ref().take(4).count(), 4);
    drop(input);
    server.wait().unwrap();
    assert_eq!(outline(&world, &world.notes.page), ["A B C D"]);
}

#[test]
fn a_ref_is_an_id_its_start_a_name_or_a_date() {
    let world = World::new();
    let page = &world.notes.page;
    for name in [page, &page.to_uppercase(), &short(page), &page[..8], "Project notes", "[[Project notes]]"] {
        assert_eq!(call(&world, "get_block", json!({ "ref": name }))["id"], *page, "{name}");
    }
    assert_refused(&world, "get_block", json!({ "ref": "2031-05-04" }), "no page \"May 4th, 2031\" yet");
    let note = call(&world, "create_page", json!({ "date": "2031-05-04" }));
    assert_eq!(call(&world, "get_block", json!({ "ref": "2031-05-04" }))["id"], note["id"]);

    call(&world, "delete_block", json!({ "id": short(page) }));
    assert_refused(&world, "get_block", json!({ "id": short(page) }), "there is no block");
    assert_eq!(call(&world, "restore_block", json!({ "id": short(page) }))["id"], *page);
}

#[test]
fn a_long_list_comes_a_window_at_a_time() {
    let world = World::new();
    let (notes, page) = (&world.notes, &world.notes.page);
    let ids = ["a", "b", "c"].map(|name| notes.add(page, &format!("kumquat {name} [[Project notes]]")));
    notes.add(&ids[1], "deep");

    let part = json!({ "ref": "Project notes", "depth": 1, "offset": 2, "limit": 1, "properties": "none" });
    assert_eq!(
        text(&world, "subtree", part),
        format!(
            "  - [{}] kumquat b [[Project notes]]\n[Blocks left out below depth 1: 1.]\n[More follows at offset 3.]",
            ids[1]
        )
    );
    for (tool, mut arguments, list) in [
        ("backlinks", json!({ "ref": "Project notes" }), "backlinks"),
        ("search", json!({ "query": "kumquat" }), "results"),
    ] {
        arguments["limit"] = 1.into();
        arguments["offset"] = 1.into();
        let found = call(&world, tool, arguments.clone());
        assert_eq!(found[list].as_array().unwrap().len(), 1);
        assert_eq!((&found[list][0]["id"], &found["nextOffset"]), (&json!(ids[1]), &json!(2)));
        arguments["offset"] = 2.into();
        assert_eq!(call(&world, tool, arguments).get("nextOffset"), None);
    }
    let rows = call(&world, "sql_query", json!({ "sql": "SELECT 1 n UNION SELECT 2", "maxRows": 1 }));
    assert_eq!((&rows["rows"], &rows["truncated"]), (&json!([{ "n": 1 }]), &json!(true)));
}

#[test]
fn groups_and_the_guide_come_from_the_older_commands() {
    let world = World::new();
    world.notes.graph.extend(Some(|command, _| match command["type"].as_str()? {
        "grouped-backlinks" => Some(Ok(json!({ "groups": [{ "members": [1, 2, 3] }, { "members": [4] }] }))),
        "data-model" => Some(Ok("# Blocks\nA tree.".into())),
        _ => None,
    }));
    let arguments = json!({ "ref": "Project notes", "limit": 1, "memberOffset": 1, "membersPerGroup": 1, "grouping": "none" });
    assert_eq!(
        call(&world, "grouped_backlinks", arguments),
        json!({ "groups": [{ "members": [2], "nextOffset": 2 }], "nextOffset": 1 })
    );
    let sent = world.notes.received("grouped-backlinks").remove(0);
    assert_eq!((&sent["id"], &sent["grouping"]), (&json!(world.notes.page), &json!("none")));
    assert_eq!(text(&world, "guide", json!({})), "# Blocks\nA tree.");
}

#[test]
fn what_cannot_be_done_is_refused_with_its_fix() {
    let world = World::new();
    let page = &world.notes.page;
    for end in ["1", "2"] {
        let id = format!("abcdef00-0000-4000-8000-00000000000{end}");
        world
            .notes
            .graph
            .run(&json!({ "type": "create-block", "parentId": page, "data": { "id": id } }))
            .unwrap();
    }
    for (tool, arguments, fix) in [
        ("search", json!({ "query": "x", "under": page }), "`under`; leave it out"),
        ("read_media", json!({ "ref": page }), "could not see it"),
        ("comments", json!({ "block": page }), "reload the tab"),
        ("memory_index", json!({ "ref": page }), "reload the tab"),
        ("comments", json!({}), "one of `scope`"),
        ("block_history", json!({ "id": page, "limit": 101 }), "at most 100"),
        ("get_block", json!({ "id": page, "ref": page }), "either `id` or `ref`"),
        ("delete_block", json!({ "id": "^abcdef" }), "give more of it"),
        ("create_page", json!({}), "either `name` or `date`"),
        ("create_page", json!({ "name": " " }), "not empty"),
        ("create_page", json!({ "date": "soonish" }), "as a date"),
        ("create_block", json!({ "parentId": "Recipes", "content": "x" }), "[[Recipes]]"),
        ("append_markdown", json!({ "target": "[[New]]", "markdown": "x\n".repeat(301) }), "at most 300"),
        (
            "append_markdown",
            json!({ "target": page, "markdown": "x", "position": "after" }),
            "`first` or `last`",
        ),
    ] {
        assert_refused(&world, tool, arguments, fix);
    }
}
