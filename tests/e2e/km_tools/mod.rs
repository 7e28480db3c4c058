//! The km tools of the app's latest release, on an older tab and on a later one.

mod guard;
mod later;
mod offer;
mod older;

use serde_json::{Value, json};

use crate::harness::{World, ask_server, later_app, tool_call};

fn later_world() -> World {
    let world = World::new();
    world.notes.graph.extend(Some(later_app::answer));
    world
}

/// The answers of one guarded server.
fn ask(world: &World, requests: &[(&str, Value)]) -> Vec<Value> {
    let mut server = world.command(&["mcp"]);
    ask_server(server.env("KM_MCP_BLOCKED_WIKILINKS", "claude,not yet"), requests).split_off(1)
}

#[track_caller]
fn outcome(world: &World, tool: &str, arguments: Value, is_error: bool) -> String {
    let answer = ask(world, &[tool_call(tool, arguments.clone())]).remove(0);
    assert_eq!(answer["isError"] == true, is_error, "{tool} {arguments}: {answer}");
    answer["content"][0]["text"].as_str().unwrap().to_owned()
}

#[track_caller]
fn text(world: &World, tool: &str, arguments: Value) -> String {
    outcome(world, tool, arguments, false)
}

#[track_caller]
fn call(world: &World, tool: &str, arguments: Value) -> Value {
    text(world, tool, arguments).parse().unwrap()
}

/// Also checks that no write reached the tab.
#[track_caller]
fn assert_refused(world: &World, tool: &str, arguments: Value, reason: &str) {
    let writes =
        || world.notes.graph.received().iter().filter(|it| it.get("contributorId").is_some()).count();
    let before = writes();
    let refusal = outcome(world, tool, arguments.clone(), true);
    assert!(refusal.contains(reason), "{tool} {arguments}: {refusal}");
    assert_eq!(writes(), before, "{tool} {arguments}");
}

fn short(id: &str) -> String {
    format!("^{}", &id[..8])
}

fn day(world: &World, date: &str) -> Value {
    world.notes.graph.run(&json!({ "type": "daily-note", "date": date })).unwrap()
}

/// The texts under a block, each indented by its depth.
fn outline(world: &World, id: &str) -> Vec<String> {
    let line = |block: &Value| {
        let depth = usize::try_from(block["depth"].as_u64().unwrap()).unwrap();
        format!("{}{}", "  ".repeat(depth - 1), block["content"].as_str().unwrap())
    };
    world.notes.subtree(id)[1..].iter().map(line).collect()
}
