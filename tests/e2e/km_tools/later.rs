//! What a later tab is sent.

use serde_json::{Value, json};

use super::{ask, call, day, later_world, outline, short, text};
use crate::harness::{World, later_app, merged, now_ms, tool_call};

/// The last command of this type, without what every command or every write has.
fn sent(world: &World, kind: &str) -> Value {
    let mut command = world.notes.received(kind).pop().unwrap_or_else(|| panic!("no {kind} was sent"));
    let common = ["type", "commandId", "contributorId"];
    command.as_object_mut().unwrap().retain(|key, _| !common.contains(&key.as_str()));
    command
}

#[test]
fn a_read_is_sent_with_its_arguments_as_they_are() {
    let world = later_world();
    for (tool, kind, arguments) in [
        (
            "get_block",
            "view-block",
            json!({ "ref": "today", "maxChars": 9, "contentOffset": 2, "format": "text" }),
        ),
        (
            "subtree",
            "view-outline",
            json!({ "ref": "^3f2a9c", "depth": 0, "properties": "full", "expandCollapsed": true }),
        ),
        (
            "backlinks",
            "view-backlinks",
            json!({ "ref": "[[a]]", "filter": { "include": [] }, "workspaceId": "w" }),
        ),
        ("grouped_backlinks", "view-grouped-backlinks", json!({ "ref": "a", "membersPerGroup": 1 })),
        ("search", "view-search", json!({ "query": "q", "limit": 2, "types": ["todo"], "under": "a" })),
        ("memory_index", "view-memory-index", json!({ "ref": "a" })),
        ("comments", "comments", json!({ "scope": "a", "includeClosed": true })),
        ("recent_changes", "recent-changes", json!({ "since": "2026-06-18T00:00:00Z", "includeUser": true })),
        ("block_history", "block-history", json!({ "id": world.notes.page, "limit": 100 })),
        ("list_contributors", "list-contributors", json!({})),
    ] {
        let answer = text(&world, tool, arguments.clone());
        assert!(
            answer == format!("shown by\n{kind}") || answer == format!(r#"{{"answered":"{kind}"}}"#),
            "{answer}"
        );
        assert_eq!(sent(&world, kind), arguments);
    }
    text(&world, "subtree", json!({ "rootId": "a", "includeProperties": false, "depth": 1 }));
    assert_eq!(sent(&world, "view-outline"), json!({ "ref": "a", "properties": "none", "depth": 1 }));

    let before = now_ms();
    text(&world, "recent_changes", json!({}));
    assert!((before..=now_ms()).contains(&sent(&world, "recent-changes")["since"].as_i64().unwrap()));
}

#[test]
fn the_first_releases_arguments_keep_their_results() {
    let world = later_world();
    let (page, id) = (&world.notes.page, world.notes.add(&world.notes.page, "kumquat [[Project notes]]"));
    assert_eq!(call(&world, "get_block", json!({ "id": id }))["parentId"], *page);
    assert_eq!(
        text(&world, "subtree", json!({ "rootId": id })),
        format!("- [{id}] kumquat [[Project notes]]")
    );
    assert_eq!(call(&world, "backlinks", json!({ "id": page }))[0]["id"], id);
    assert_eq!(call(&world, "search", json!({ "query": "kumquat", "limit": 1 }))["results"][0]["id"], id);
    assert_eq!(call(&world, "sql_query", json!({ "sql": "SELECT 1 n" })), json!([{ "n": 1 }]));
}

#[test]
fn a_write_is_sent_with_full_ids_that_are_to_be_taken_as_they_are() {
    let world = later_world();
    let id = world.notes.add(&world.notes.page, "tea and cake");
    let check = |tool: &str, arguments: Value, wanted: Value| {
        let kind = tool.replace('_', "-");
        assert_eq!(call(&world, tool, arguments), json!({ "answered": kind }));
        assert_eq!(sent(&world, &kind), merged(wanted, json!({ "exactIds": true })));
    };
    for (tool, key, rest) in [
        ("edit_block", "id", json!({ "old": "tea", "new": "coffee" })),
        (
            "add_comment",
            "target",
            json!({ "quote": "tea", "occurrence": 1, "content": "why", "replacement": "x" }),
        ),
        ("append_markdown", "target", json!({ "markdown": "- a", "position": "after", "shape": "block" })),
    ] {
        check(tool, merged(rest.clone(), json!({ key: short(&id) })), merged(rest, json!({ key: id })));
    }
    let file = json!({ "filename": "a.png", "mime": "image/png" });
    check(
        "add_media",
        merged(file.clone(), json!({ "content": "AAAA" })),
        merged(file, json!({ "base64": "AAAA" })),
    );
    let contributor = json!({ "name": "Scout", "kind": "agent", "role": "reads" });
    check("create_contributor", contributor.clone(), contributor);
    assert_eq!(outline(&world, &world.notes.page), ["tea and cake"], "a write was made twice");
}

#[test]
fn the_app_creates_a_missing_page_itself() {
    let world = later_world();
    let made = call(&world, "create_block", json!({ "parentId": "2031-05-04", "content": "x" }));
    assert_eq!(made["parentId"], day(&world, "2031-05-04")["blockId"]);
    assert_eq!(sent(&world, "create-page"), json!({ "date": "2031-05-04" }));

    let page = call(&world, "create_page", json!({ "name": "Recipes" }));
    assert_eq!(world.notes.properties(page["id"].as_str().unwrap())["alias"], json!(["Recipes"]));
    assert_eq!(world.notes.received("create-block").len(), 1);
}

#[test]
fn an_image_comes_inline_and_no_file_comes_as_text() {
    let world = later_world();
    let read = |mime: &str| {
        let id = world.notes.add_with(&world.notes.page, "file", json!({ "media:mime": mime }));
        ask(&world, &[tool_call("read_media", json!({ "ref": format!("!(({id}))") }))]).remove(0)["content"]
            .take()
    };
    let image = read("image/png");
    assert_eq!(image[1], json!({ "type": "image", "data": later_app::PNG, "mimeType": "image/png" }));
    assert!(!image[0].to_string().contains(later_app::PNG));
    for mime in ["image/svg+xml", "application/pdf"] {
        let other = read(mime);
        let text = other[0]["text"].as_str().unwrap();
        assert!(
            text.contains(mime) && text.contains("only PNG") && !other.to_string().contains(later_app::PNG)
        );
    }
}
