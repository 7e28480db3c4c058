//! A default run may call the km tools of the latest release, and sees an image through them.

use serde_json::{Value, json};

use crate::harness::later_app;
use crate::stage::Stage;

fn writes_to_tomorrows_note(runner: Value) {
    let stage = Stage::start(runner);
    let input = json!({ "target": "tomorrow", "markdown": "- [ ] Buy oolong" });
    stage.ask("remind me tomorrow", json!([{ "tool": "mcp__km__append_markdown", "input": input }]));

    let notes = &stage.world.notes;
    let day = notes.graph.run(&json!({ "type": "daily-note", "date": "tomorrow" })).unwrap();
    let blocks = notes.subtree(day["blockId"].as_str().unwrap());
    assert_eq!(blocks[1]["content"], "Buy oolong");
    assert_eq!(blocks[1]["properties"]["types"], json!(["todo"]));
}

/// `image` is how the CLI's API takes a picture, as opposed to a text that holds its bytes.
fn sees_an_image(runner: Value, image: &str) {
    let stage = Stage::start(runner);
    let notes = &stage.world.notes;
    notes.graph.extend(Some(later_app::answer));
    let id = notes.add_with(&notes.page, "red.png", json!({ "media:mime": "image/png" }));
    let step = json!({ "tool": "mcp__km__read_media", "input": { "ref": id } });
    let sent = stage.ask(&format!("what colour is !(({id}))?"), json!([step])).sent;
    let is_sent = |request: Option<&str>| request.unwrap().contains(&format!("{image}{}\"", later_app::PNG));
    assert!(!is_sent(sent.lines().next()) && is_sent(sent.lines().last()), "{sent}");
}

#[test]
#[ignore = "use tests/real_cli/run"]
fn claude_writes_to_tomorrows_note() {
    writes_to_tomorrows_note(json!({}));
}

#[test]
#[ignore = "use tests/real_cli/run"]
fn codex_writes_to_tomorrows_note() {
    writes_to_tomorrows_note(json!({ "executor": "codex" }));
}

#[test]
#[ignore = "use tests/real_cli/run"]
fn claude_sees_an_image() {
    sees_an_image(json!({}), r#""data":""#);
}

#[test]
#[ignore = "use tests/real_cli/run"]
fn codex_sees_an_image() {
    sees_an_image(json!({ "executor": "codex" }), r#""image_url":"data:image/png;base64,"#);
}
