use std::collections::HashMap;

use proptest::prelude::*;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::command::envelope;
use super::execute::App;
use super::*;
use crate::core::Millis;
use crate::util::json::parse_lossy;

macro_rules! recorded {
    ($name:literal) => {
        serde_json::from_str(include_str!(concat!("../../../tests/fixtures/bridge/", $name))).unwrap()
    };
}

fn result_at(app: &mut App, now_ms: Millis, command: Value) -> Value {
    parse_lossy(envelope(app.execute(command.to_string().as_bytes(), now_ms)).as_bytes()).unwrap()
}

fn run_at(app: &mut App, now_ms: Millis, command: Value) -> Value {
    let mut result = result_at(app, now_ms, command);
    assert_eq!(result["ok"], true, "{result}");
    result["value"].take()
}

fn add(app: &mut App, id: &str, parent_id: Option<&str>, content: &str, properties: Value) {
    let command = json!({
        "type": "create-block", "data": { "id": id }, "parentId": parent_id, "content": content,
        "properties": properties,
    });
    run_at(app, 0, command);
}

fn app_with_page() -> App {
    let mut app = App::new().unwrap();
    add(&mut app, "page", None, "claude", json!({ "alias": ["claude"] }));
    app
}

fn outline_of(app: &mut App, root_id: &str) -> Vec<(usize, String)> {
    let blocks = run_at(app, 0, json!({ "type": "get-subtree", "rootId": root_id }));
    let line = |block: &Value| Deserialize::deserialize(json!([block["depth"], block["content"]])).unwrap();
    blocks.as_array().unwrap().iter().skip(1).map(line).collect()
}

/// Blanks clocks and order keys, and drops the lint warnings that the embedded graph does not give.
fn stable(value: Value) -> Value {
    let varies = |key: &str| key.ends_with("At") || key.ends_with("_at") || key.starts_with("order");
    match value {
        Value::Object(map) => map
            .into_iter()
            .filter(|(key, _)| key != "agentWarnings")
            .map(
                |(key, value)| {
                    if varies(&key) { (key, value.is_number().into()) } else { (key, stable(value)) }
                },
            )
            .collect(),
        Value::Array(items) => items.into_iter().map(stable).collect(),
        other => other,
    }
}

/// Learns which of our ids stands for each recorded one.
fn pair_ids(real: &Value, ours: &Value, ids: &mut HashMap<String, String>) {
    match (real, ours) {
        (Value::String(real), Value::String(ours))
            if uuid::Uuid::try_parse(real).is_ok() && !ids.values().any(|taken| taken == ours) =>
        {
            ids.entry(real.clone()).or_insert_with(|| ours.clone());
        }
        (Value::Array(real), _) => {
            real.iter().enumerate().for_each(|(i, item)| pair_ids(item, &ours[i], ids))
        }
        (Value::Object(real), _) => real.iter().for_each(|(key, item)| pair_ids(item, &ours[key], ids)),
        _ => {}
    }
}

#[test]
fn every_recorded_command_gets_the_real_apps_answer() {
    #[derive(Deserialize)]
    struct Exchange {
        note: String,
        command: Box<RawValue>,
        result: Box<RawValue>,
    }
    let exchanges: Vec<Exchange> = recorded!("commands.json");
    let (mut app, mut ids) = (App::new().unwrap(), HashMap::new());
    let translate = |json: &RawValue, ids: &HashMap<String, String>| {
        ids.iter().fold(json.get().to_owned(), |json, (real, ours)| json.replace(real, ours))
    };
    for Exchange { note, command, result } in exchanges {
        if note == "text with half a surrogate pair" {
            // The recording reads this block back without showing how it was made.
            let create = r#"{"type":"create-block","parentId":"0d01a1de-f98e-40a0-b26c-f430a1b98140",
                "data":{"id":"188bec58-4209-485d-a522-8838d71972a3"},
                "content":"half \ud83d pair","properties":{"p":"half \ud83d pair"}}"#;
            let create = translate(serde_json::from_str(create).unwrap(), &ids);
            assert!(app.execute(create.as_bytes(), 0).unwrap().get().contains(r#""p":"half \ud83d pair""#));
        }
        let ours = envelope(app.execute(translate(&command, &ids).as_bytes(), 0));
        let mut ours: Value = parse_lossy(ours.as_bytes()).unwrap();
        pair_ids(&parse_lossy(result.get().as_bytes()).unwrap(), &ours, &mut ids);
        let mut real: Value = parse_lossy(translate(&result, &ids).as_bytes()).unwrap();
        match note.as_str() {
            // The app fills references in a moment after the write; we do it with the write.
            "a mention" => ours["value"]["references"] = json!([]),
            "unknown command" => {
                let message = real["error"]["message"].as_str().unwrap();
                real["error"]["message"] = message.split(" Expected").next().into();
            }
            _ => {}
        }
        assert_eq!(stable(ours), stable(real), "{note}");
    }
}

#[test]
fn markdown_splits_as_recorded() {
    let cases: Vec<Value> = recorded!("outlines.json");
    for case in cases {
        assert_eq!(json!(outline::split(case["markdown"].as_str().unwrap())), case["blocks"]);
    }
}

#[test]
fn links_count_as_recorded() {
    let recorded: Value = recorded!("references.json");
    let page = recorded["page"]["id"].as_str().unwrap();
    for form in recorded["forms"].as_array().unwrap() {
        let mut app = App::new().unwrap();
        add(&mut app, page, None, "claude", json!({ "alias": recorded["page"]["aliases"] }));
        add(&mut app, "source", None, form["content"].as_str().unwrap(), json!({}));
        let found = run_at(&mut app, 0, json!({ "type": "backlinks", "id": page }));
        assert_eq!(found["total"] == 1, form["isBacklink"], "{form}");
    }
}

#[test]
fn only_a_change_moves_the_edit_time() {
    let mut app = app_with_page();
    for (now_ms, value, edited_at) in [(1, "a", 1), (2, "a", 1), (3, "b", 3)] {
        let command = json!({ "type": "update-block", "id": "page", "properties": { "key": value } });
        assert_eq!(run_at(&mut app, now_ms, command)["userUpdatedAt"], edited_at);
    }
}

#[test]
fn blocks_move_to_each_position_but_not_under_themselves() {
    let mut app = app_with_page();
    for id in ["a", "b", "c"] {
        add(&mut app, id, Some("page"), id, json!({}));
    }
    for (id, kind, order) in
        [("c", "first", "cab"), ("c", "after", "acb"), ("b", "before", "bac"), ("b", "last", "acb")]
    {
        let position = json!({ "kind": kind, "siblingId": "a" });
        run_at(
            &mut app,
            0,
            json!({ "type": "move-block", "id": id, "parentId": "page", "position": position }),
        );
        assert_eq!(outline_of(&mut app, "page").into_iter().map(|(_, text)| text).collect::<String>(), order);
    }
    let looped =
        json!({ "type": "move-block", "id": "page", "parentId": "a", "position": { "kind": "last" } });
    assert_eq!(result_at(&mut app, 0, looped)["error"]["name"], "CycleError");
}

fn watch_page(app: &mut App, now_ms: Millis) -> Value {
    let watcher = json!({ "kind": "backlinks", "name": "w", "targetId": "page", "settleMs": 100 });
    run_at(
        app,
        now_ms,
        json!({ "type": "watch-events", "consumer": "c", "ttlMs": 1000, "watchers": [watcher] }),
    )
}

fn retype(app: &mut App, now_ms: Millis) {
    run_at(
        app,
        now_ms,
        json!({ "type": "update-block", "id": "m", "content": format!("[[claude]] {now_ms}") }),
    );
}

#[test]
fn a_watcher_reports_once_after_the_last_change_until_it_expires() {
    let mut app = app_with_page();
    assert_eq!(watch_page(&mut app, 0)["unchanged"], false);
    add(&mut app, "m", None, "no link yet", json!({}));
    assert_eq!(app.watches.next_due(), None);
    retype(&mut app, 10);
    retype(&mut app, 50);
    assert_eq!(watch_page(&mut app, 60)["unchanged"], true);
    assert!(app.watches.take_settled(149).is_empty());
    let event = json!({ "type": "watcher-settled", "consumer": "c", "watcher": "w", "settledBlocks": ["m"] });
    assert_eq!(app.watches.take_settled(150), [event]);
    assert!(app.watches.take_settled(151).is_empty());
    for (now_ms, events) in [(950, 1), (1055, 0)] {
        retype(&mut app, now_ms);
        assert_eq!(app.watches.take_settled(now_ms + 100).len(), events);
    }
}

#[test]
fn leaving_a_changed_block_settles_it_at_once() {
    let mut app = app_with_page();
    watch_page(&mut app, 0);
    let editor = json!({ "types": ["panel"], "isEditing": true, "focusedBlockLocation": { "blockId": "m" } });
    add(&mut app, "panel", None, "", editor);
    add(&mut app, "m", None, "[[claude]]", json!({}));
    assert_eq!(app.watches.next_due(), Some(100));
    run_at(
        &mut app,
        7,
        json!({ "type": "update-block", "id": "panel", "properties": { "isEditing": false } }),
    );
    assert_eq!(app.watches.next_due(), Some(7));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, ..crate::util::seeded::config() })]

    #[test]
    fn a_final_reconcile_leaves_its_markdown_whatever_came_before(
        drafts in prop::collection::vec("((  ){0,2}(- |# |```)?[aé]\n){0,7}", 1..4),
    ) {
        let mut app = app_with_page();
        for (number, markdown) in drafts.iter().enumerate() {
            run_at(&mut app, 0, json!({
                "type": "reconcile-markdown-subtree", "parentId": "page", "key": "k", "markdown": markdown,
                "final": number + 1 == drafts.len(),
            }));
        }
        prop_assert_eq!(outline_of(&mut app, "page"), outline::split(drafts.last().unwrap()));
    }
}

/// The status and body of a program's request.
async fn call(graph: &EmbeddedGraph, token: &str, path: &str, body: Option<&Value>) -> (u16, Value) {
    let client = crate::util::https::local().build().unwrap();
    let url = format!("{}/runtime/{path}", graph.url());
    let request = body.map_or_else(|| client.get(&url), |body| client.post(&url).body(body.to_string()));
    let response = request.bearer_auth(token).send().await.unwrap();
    (response.status().as_u16(), parse_lossy(&response.bytes().await.unwrap()).unwrap())
}

async fn send(graph: &EmbeddedGraph, command: &Value) -> Value {
    let (_, accepted) = call(graph, graph.token(), "commands", Some(command)).await;
    let path = format!("commands/{}?waitMs=30000", accepted["id"].as_str().unwrap());
    call(graph, graph.token(), &path, None).await.1["result"].take()
}

#[tokio::test]
async fn a_program_reaches_the_graph_through_the_bridge() {
    let mut graph = EmbeddedGraph::start().unwrap();
    graph.record();
    let page = graph.add_page("claude").unwrap();
    let watcher = json!({ "kind": "backlinks", "name": "w", "targetId": page, "settleMs": 5 });
    let watch = json!({ "type": "watch-events", "consumer": "c", "watchers": [watcher] });
    assert_eq!(send(&graph, &watch).await["value"]["registered"], json!(["w"]));
    let mention = graph.add_block(&page, "[[claude]] hello").unwrap();
    let (_, news) = call(&graph, graph.token(), "events/next?afterSeq=0", None).await;
    assert_eq!(news["events"][0]["event"]["settledBlocks"], json!([mention]));
    assert_eq!(call(&graph, graph.read_only_token(), "commands", Some(&watch)).await.0, 403);

    graph.close_tab().unwrap();
    assert_eq!(call(&graph, graph.token(), "whoami", None).await.0, 401);
    graph.open_tab().unwrap();
    assert_eq!(send(&graph, &watch).await["value"]["unchanged"], false);

    graph.switch_off("watch-events");
    let refusal = send(&graph, &watch).await;
    assert!(refusal["error"]["message"].as_str().unwrap().starts_with("Invalid command body"));
    assert_eq!(graph.received().len(), 3);
}

#[test]
fn where_properties_are_blocks_each_declared_one_has_a_field_row_and_its_type() {
    let mut app = app_with_page();
    add(&mut app, "b", Some("page"), "task", json!({ "agent:attempts": 1, "undeclared": 2 }));
    let values = |app: &mut App| {
        let sql = "SELECT v.content FROM blocks f JOIN blocks v ON v.parent_id = f.id \
                   WHERE f.parent_id = 'b' AND f.is_field_form AND v.deleted = 0 ORDER BY 1";
        run_at(app, 0, json!({ "type": "sql", "sql": sql }))
    };
    let set = |properties| json!({ "type": "update-block", "id": "b", "properties": properties });
    assert_eq!(values(&mut app), json!([]));
    app.keep_properties_as_blocks(0).unwrap();
    assert_eq!(values(&mut app), json!([{ "content": "1" }]));

    run_at(&mut app, 0, set(json!({ "agent:attempts": 2, "agent:status": "done" })));
    assert_eq!(result_at(&mut app, 0, set(json!({ "agent:attempts": "" })))["ok"], false);
    assert_eq!(values(&mut app), json!([{ "content": "2" }, { "content": "done" }]));
    assert_eq!(outline_of(&mut app, "page"), [(1, "task".to_owned())]);
}
