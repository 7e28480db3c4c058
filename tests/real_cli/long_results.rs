//! All of a long km result reaches the model.

use serde_json::{Value, json};

use crate::stage::Stage;

/// Each stretch is longer than a part, and costs the most by one way of counting.
fn long_text() -> String {
    ["a".repeat(60_000), "茶".repeat(20_000), "😀".repeat(15_000), "\"\\".repeat(15_000)].concat()
}

fn direct(tool: &str, input: Value) -> Value {
    json!({ "tool": format!("mcp__km__{tool}"), "input": input })
}

/// codex's code mode, in which the model sees a result as JSON.
fn scripted(tool: &str, input: Value) -> Value {
    json!({ "tool": "exec", "input": format!("text(await tools.mcp__km__{tool}({input}))") })
}

/// The km server's text, without what codex puts around it.
fn unwrapped(result: &str) -> String {
    let text = result.split_once("Output:").map_or(result, |(_, text)| text.trim_start());
    let json: Value = text.parse().unwrap_or_default();
    json["content"][0]["text"].as_str().unwrap_or(text).to_owned()
}

fn reads_it_all(runner: Value, step: fn(&str, Value) -> Value) {
    let stage = Stage::start(runner);
    let notes = &stage.world.notes;
    let id = notes.add(&notes.graph.add_page("Long").unwrap(), &long_text());
    let mut steps = vec![step("get_block", json!({ "id": id }))];

    // The mock cannot follow a note, so a first run learns the cursors, which depend on the text alone.
    let first = unwrapped(&stage.ask("peek", json!(steps)).results()[0]);
    let (_, note) = first.rsplit_once("[Part 1 of ").expect("the result has no note");
    let count: usize = note.split(' ').next().unwrap().parse().unwrap();
    let cursor = note.split('"').nth(3).unwrap().strip_suffix('2').unwrap();
    steps.extend((2..=count).map(|part| step("read_more", json!({ "cursor": format!("{cursor}{part}") }))));

    let parts = stage.ask("read it all", json!(steps)).results();
    let text = |part: &String| unwrapped(part).rsplit_once("\n\n[Part ").unwrap().0.to_owned();
    let block: Value = parts.iter().map(text).collect::<String>().parse().unwrap();
    assert!(block["content"] == long_text(), "a part was cut");
}

#[test]
#[ignore = "use tests/real_cli/run"]
fn claude_gets_all_of_a_long_result() {
    reads_it_all(json!({}), direct);
}

#[test]
#[ignore = "use tests/real_cli/run"]
fn codex_gets_all_of_a_long_result() {
    reads_it_all(json!({ "executor": "codex" }), direct);
}

#[test]
#[ignore = "use tests/real_cli/run"]
fn codex_gets_all_of_a_long_result_in_a_script() {
    reads_it_all(json!({ "executor": "codex" }), scripted);
}

#[test]
#[ignore = "use tests/real_cli/run"]
fn codex_gets_all_of_a_long_result_with_a_model_that_it_does_not_know() {
    reads_it_all(json!({ "executor": "codex", "model": "newer-than-codex" }), direct);
}
