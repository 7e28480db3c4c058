//! Which tools are listed.

use serde_json::{Value, json};

use super::{ask, assert_refused, later_world, text};
use crate::harness::{World, ask_server, later_app, tool_call, wait_until};

const WRITES: &str = "create_block update_block move_block delete_block restore_block append_markdown edit_block \
    create_page add_comment add_media create_contributor";
const ONLY_LATER: &str = "memory_index comments recent_changes block_history list_contributors add_comment add_media create_contributor";

fn list(world: &World) -> Vec<Value> {
    ask(world, &[("tools/list", json!({}))])[0]["tools"].as_array().unwrap().clone()
}

fn names(tools: &[Value]) -> Vec<&str> {
    tools.iter().map(|tool| tool["name"].as_str().unwrap()).collect()
}

/// On a busy machine the tab can be too slow for one listing, which then has every tool.
#[track_caller]
fn list_without(world: &World, all: &[Value], missing: &str) {
    let mut wanted = names(all);
    wanted.retain(|name| !missing.split(' ').any(|missing| missing == *name));
    assert_eq!(wanted.len() + missing.split(' ').count(), all.len());
    wait_until("the list to fit the tab", || names(&list(world)) == wanted);
}

#[test]
fn the_list_has_what_the_tab_and_the_token_can_serve() {
    let world = later_world();
    let (graph, all) = (&world.notes.graph, list(&world));
    let searches_under =
        |tools: &[Value]| tools.iter().any(|tool| tool["inputSchema"]["properties"]["under"].is_object());
    assert!(searches_under(&all));

    graph.extend(None);
    list_without(&world, &all, ONLY_LATER);
    wait_until("a later argument to go", || !searches_under(&list(&world)));

    graph.extend(Some(later_app::answer));
    world.pair(graph.read_only_token());
    list_without(&world, &all, WRITES);
    assert_eq!(text(&world, "get_block", json!({ "ref": "today" })), "shown by\nview-block");
    assert_refused(&world, "create_page", json!({ "name": "x" }), "read-only");

    world.pair(graph.token());
    graph.switch_off("view-memory-index");
    list_without(&world, &all, "memory_index");
    assert!(
        graph.received().iter().all(|command| command.get("contributorId").is_none()),
        "a write was sent"
    );
}

#[test]
fn a_tab_that_is_silent_or_closed_hides_nothing() {
    let all = list(&later_world());
    let mut world = World::new();
    let held = world.notes.graph.hold(|_| true);
    assert_eq!(list(&world), all);
    drop(held);
    world.notes.graph.close_tab().unwrap();
    assert_eq!(list(&world), all);
    assert_refused(&world, "create_page", json!({ "date": "today" }), "no app tab is connected");
}

#[test]
fn one_server_follows_a_tab_that_changes() {
    let world = World::new();
    // The tab is a later one for as long as the page `updated` exists.
    world.notes.graph.extend(Some(|command, run| {
        let page = run(json!({ "type": "page", "name": "updated" })).ok()?;
        page["match"].is_object().then(|| later_app::answer(command, run))?
    }));
    let read = || tool_call("get_block", json!({ "ref": "Project notes" }));
    let answers = ask(
        &world,
        &[("tools/list", json!({})), read(), tool_call("create_page", json!({ "name": "updated" })), read()],
    );
    assert!(answers[1]["content"][0]["text"].as_str().unwrap().contains(&world.notes.page));
    assert_eq!(answers[3]["content"][0]["text"], "shown by\nview-block");
}

#[test]
fn a_reading_run_has_no_tool_that_writes() {
    let world = later_world();
    let mut requests = vec![("tools/list", json!({}))];
    requests.extend(WRITES.split(' ').map(|tool| tool_call(tool, json!({}))));
    let answers = ask_server(&mut world.command(&["mcp", "--graph", "read"]), &requests);
    let listed = names(answers[1]["tools"].as_array().unwrap());
    assert!(listed.contains(&"comments") && WRITES.split(' ').all(|tool| !listed.contains(&tool)));
    for answer in &answers[2..] {
        assert_eq!(answer["content"][0]["text"], "this run does not have that tool");
    }
}
