//! The tools and the guard's lookups, on the embedded graph.

use serde_json::{Value, json};
use tempfile::TempDir;

use super::*;
use crate::demo::app::{EmbeddedGraph, WORKSPACE_ID};
use crate::km::bridge::Endpoint;

struct Notes {
    graph: EmbeddedGraph,
    tools: Tools,
    /// A page that is not blocked.
    page: String,
    _folder: TempDir,
}

impl Notes {
    fn open(blocked: Option<&str>, workspace: Option<&str>) -> Self {
        let (graph, folder) = (EmbeddedGraph::start().unwrap(), TempDir::new().unwrap());
        std::fs::write(folder.path().join("agent-token.json"), json!({"token": graph.token()}).to_string())
            .unwrap();
        let client = Client::new(Endpoint::new(graph.url(), folder.path(), "default").unwrap()).unwrap();
        let client = workspace.map(|id| client.in_workspace(id)).unwrap_or(client);
        let tools = Tools::new(client, blocked.map(|list| Guard::new(list.as_ref(), false)), None);
        Self { page: graph.add_page("Notes").unwrap(), graph, tools, _folder: folder }
    }

    async fn call(&self, tool: &str, arguments: Value) -> Value {
        serde_json::from_str(&self.tools.call(tool, arguments).await.unwrap().text).unwrap()
    }

    /// Also checks that the notes are as they were.
    async fn refusal(&self, tool: &str, arguments: Value) -> Refusal {
        let sql = "SELECT id, parent_id, content, properties_json, deleted FROM blocks ORDER BY id";
        let blocks = || self.graph.run(&json!({"type": "sql", "mode": "all", "sql": sql})).unwrap();
        let before = blocks();
        let outcome = self.tools.call(tool, arguments).await;
        assert_eq!(blocks(), before);
        match outcome {
            Err(ToolError::Guard(refusal)) => refusal,
            other => panic!("{tool} was not refused by the guard: {other:?}"),
        }
    }
}

fn to_top_level(id: &str) -> Value {
    json!({"id": id, "parentId": null, "position": {"kind": "last"}})
}

#[tokio::test]
async fn every_tool_works_with_and_without_the_guard() {
    for blocked in [None, Some("claude")] {
        let notes = Notes::open(blocked, None);
        let (page, first) = (&notes.page, notes.graph.add_block(&notes.page, "first").unwrap());
        let made = notes.call("create_block", json!({"parentId": page, "content": "kumquat\njam"})).await;
        let id = made["id"].as_str().unwrap();
        notes.call("update_block", json!({"id": id, "properties": {"jars": 2}})).await;
        let position = json!({"kind": "before", "siblingId": first});
        notes.call("move_block", json!({"id": id, "parentId": page, "position": position})).await;

        let outline = notes.tools.call("subtree", json!({"rootId": page})).await.unwrap().text;
        assert!(
            outline.ends_with(&format!("\n  - [{id}] kumquat\\njam {{\"jars\":2}}\n  - [{first}] first"))
        );
        let bare = notes.tools.call("subtree", json!({"rootId": id, "includeProperties": false})).await;
        assert_eq!(bare.unwrap().text, format!("- [{id}] kumquat\\njam"));
        assert_eq!(notes.call("search", json!({"query": "kumquat"})).await["results"][0]["id"], id);
        assert_eq!(notes.call("page", json!({"name": "Notes"})).await["match"]["id"], *page);
        assert_eq!(notes.call("daily_note", json!({"date": "2026-06-18"})).await["iso"], "2026-06-18");
        assert_eq!(
            notes.call("sql_query", json!({"sql": "SELECT ? AS n;", "params": [4]})).await,
            json!([{"n": 4}])
        );

        notes.call("update_block", json!({"id": first, "content": format!("see (({id}))")})).await;
        assert_eq!(notes.call("backlinks", json!({"id": id})).await[0]["id"], first);
        assert_eq!(notes.call("move_block", to_top_level(id)).await["parentId"], Value::Null);
        notes.call("delete_block", json!({"id": id})).await;
        assert_eq!(notes.call("get_block", json!({"id": id})).await, Value::Null);
        assert!(matches!(
            notes.tools.call("subtree", json!({"rootId": id})).await,
            Err(ToolError::NoSuchBlock(_))
        ));
        notes.call("restore_block", json!({"id": id})).await;
        assert_eq!(notes.call("get_block", json!({"id": id})).await["content"], "kumquat\njam");
    }
}

#[tokio::test]
async fn an_alias_added_during_a_run_is_blocked_at_once() {
    for workspace in [None, Some(WORKSPACE_ID)] {
        let notes = Notes::open(Some("claude"), workspace);
        let claude = notes.graph.add_page("claude").unwrap();
        let block = |content: &str| json!({"parentId": notes.page, "content": content});
        notes.call("create_block", block("ask the helper")).await;
        let aliases = json!({"alias": ["claude", "helper"]});
        notes.graph.run(&json!({"type": "update-block", "id": claude, "properties": aliases})).unwrap();
        for (content, page) in [("[[helper]]".to_owned(), "helper"), (format!("(({claude}))"), "claude")] {
            assert_eq!(notes.refusal("create_block", block(&content)).await, Refusal::Link(page.into()));
        }
    }
}

#[tokio::test]
async fn mentions_and_pages_are_found_below_a_block_and_among_the_deleted() {
    let notes = Notes::open(Some("claude"), Some(WORKSPACE_ID));
    let claude = notes.graph.add_page("claude").unwrap();
    let parent = notes.graph.add_block(&notes.page, "meeting").unwrap();
    let mention = notes.graph.add_block(&parent, "[[claude]] long ago").unwrap();
    let disturbed = Refusal::Mention { id: mention.clone(), page: "claude".into() };
    assert_eq!(notes.refusal("update_block", json!({"id": mention, "content": "x"})).await, disturbed);
    assert_eq!(notes.refusal("move_block", to_top_level(&notes.page)).await, disturbed);
    notes.call("delete_block", json!({"id": parent})).await;
    notes.call("restore_block", json!({"id": parent})).await;
    assert_eq!(notes.refusal("restore_block", json!({"id": mention})).await, disturbed);

    let protected = Refusal::Page("claude".into());
    let position = json!({"kind": "last"});
    notes
        .graph
        .run(&json!({"type": "move-block", "id": claude, "parentId": parent, "position": position}))
        .unwrap();
    assert_eq!(notes.refusal("delete_block", json!({"id": notes.page})).await, protected);
    notes.graph.run(&json!({"type": "delete-block", "id": claude})).unwrap();
    assert_eq!(notes.refusal("restore_block", json!({"id": claude})).await, protected);
}

#[tokio::test]
async fn a_write_that_cannot_be_checked_is_refused() {
    let mut notes = Notes::open(Some("claude"), None);
    assert_eq!(notes.refusal("delete_block", json!({"id": "x"})).await, Refusal::NoSuchBlock("x".into()));
    notes.graph.close_tab().unwrap();
    let refusal = notes.refusal("create_block", json!({"parentId": notes.page, "content": "x"})).await;
    assert_eq!(refusal, Refusal::Unchecked(BridgeError::NoTab));
}

#[tokio::test]
async fn a_task_or_a_page_name_cannot_be_changed_through_property_rows() {
    let notes = Notes::open(Some("claude"), Some(WORKSPACE_ID));
    notes.graph.keep_properties_as_blocks().unwrap();
    let (task, spare) =
        (notes.graph.add_page("task").unwrap(), notes.graph.add_block(&notes.page, "done").unwrap());
    let properties = json!({"agent:status": "running", "status": "open"});
    notes.graph.run(&json!({"type": "update-block", "id": task, "properties": properties})).unwrap();
    let rows_of = |name: &str| {
        let sql = "SELECT f.id field, f.content, v.id value FROM blocks f JOIN blocks v ON v.parent_id = f.id \
                   JOIN blocks d ON d.id = f.reference_target_id WHERE f.parent_id = ? AND d.content = ?";
        notes.graph.run(&json!({"type": "sql", "sql": sql, "params": [task, name]})).unwrap()[0].take()
    };

    for rows in [rows_of("agent:status"), rows_of("alias")] {
        let (field, first) = (rows["field"].as_str().unwrap(), json!({"kind": "first"}));
        let mut writes = vec![
            ("create_block", json!({"parentId": format!("^{}", &field[..8]), "content": "done"})),
            ("update_block", json!({"id": spare, "content": rows["content"]})),
            ("create_block", json!({"parentId": task, "content": " \u{feff}::[[agent:status]]"})),
        ];
        for id in [field, rows["value"].as_str().unwrap()] {
            writes.push(("update_block", json!({"id": id, "content": "done"})));
            writes.push(("create_block", json!({"parentId": id, "content": "done"})));
            writes.push(("move_block", json!({"id": spare, "parentId": id, "position": first})));
            writes.push(("move_block", to_top_level(id)));
            writes.extend(["delete_block", "restore_block"].map(|tool| (tool, json!({"id": id}))));
        }
        for (tool, arguments) in writes {
            assert_eq!(notes.refusal(tool, arguments).await, Refusal::PropertyRow);
        }
    }
    notes.call("update_block", json!({"id": rows_of("status")["value"], "content": "done"})).await;
    assert_eq!(notes.call("get_block", json!({"id": task})).await["properties"]["status"], "done");
}

#[tokio::test]
async fn a_note_that_credits_the_watched_page_can_be_edited_and_moved() {
    let notes = Notes::open(Some("claude"), Some(WORKSPACE_ID));
    notes.graph.keep_properties_as_blocks().unwrap();
    let credit = json!({"attribution:creators": [notes.graph.add_page("claude").unwrap()]});
    let note =
        notes.graph.run(&json!({"type": "create-block", "parentId": notes.page, "properties": credit}));
    let note = note.unwrap()["id"].take();
    notes.call("update_block", json!({"id": note, "content": "edited"})).await;
    assert_eq!(notes.call("move_block", to_top_level(note.as_str().unwrap())).await["content"], "edited");
}

#[tokio::test]
async fn an_append_that_runs_out_of_time_stops_and_says_where() {
    let mut notes = Notes::open(None, None);
    notes.tools.max_append_duration = Duration::ZERO;
    let outcome =
        notes.tools.call("append_markdown", json!({"target": notes.page, "markdown": "a\nb"})).await;
    assert!(matches!(outcome, Err(ToolError::Partial { written: 1, count: 2, .. })), "{outcome:?}");
    assert!(notes.tools.call("subtree", json!({"rootId": notes.page})).await.unwrap().text.ends_with("] a"));
}
