//! The tools and the guard's lookups, on the embedded graph.

use serde_json::{Value, json};
use tempfile::TempDir;

use super::*;
use crate::bridge::Endpoint;
use crate::graph::{EmbeddedGraph, WORKSPACE_ID};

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
        let tools = Tools::new(client, blocked.map(|list| Guard::new(list.as_ref(), false)));
        Self { page: graph.add_page("Notes").unwrap(), graph, tools, _folder: folder }
    }

    async fn call(&self, tool: &str, arguments: Value) -> Value {
        serde_json::from_str(&self.tools.call(tool, arguments).await.unwrap()).unwrap()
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

        let outline = notes.tools.call("subtree", json!({"rootId": page})).await.unwrap();
        assert!(
            outline.ends_with(&format!("\n  - [{id}] kumquat\\njam {{\"jars\":2}}\n  - [{first}] first"))
        );
        let bare = notes.tools.call("subtree", json!({"rootId": id, "includeProperties": false})).await;
        assert_eq!(bare.unwrap(), format!("- [{id}] kumquat\\njam"));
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
