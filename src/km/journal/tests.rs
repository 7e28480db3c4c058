//! Tool writes on the embedded graph, and their undo.

use proptest::prelude::*;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::*;
use crate::demo::app::EmbeddedGraph;
use crate::km::bridge::{Client, Endpoint};
use crate::km::mcp::Tools;
use crate::util::{runtime, seeded};

struct Notes {
    graph: EmbeddedGraph,
    client: Client,
    tools: Tools,
    journal: Journal,
    /// A page, with `a`, `b` and `c`; `b` has `b1` and `b2`, and `b1` has `deep`.
    ids: Vec<String>,
    _folder: TempDir,
}

impl Notes {
    fn open(properties_are_blocks: bool) -> Self {
        let (graph, folder) = (EmbeddedGraph::start().unwrap(), TempDir::new().unwrap());
        if properties_are_blocks {
            graph.keep_properties_as_blocks().unwrap();
        }
        fs::write(folder.path().join("agent-token.json"), json!({"token": graph.token()}).to_string())
            .unwrap();
        let client = Client::new(Endpoint::new(graph.url(), folder.path(), "default").unwrap()).unwrap();
        let journal = Journal::at(folder.path().join("journal.jsonl"));
        fs::write(&journal.path, "").unwrap();
        let mut ids = vec![graph.add_page("Notes").unwrap()];
        for (parent, text) in [(0, "a"), (0, "b"), (0, "c"), (2, "b1"), (2, "b2"), (4, "deep")] {
            let properties = json!({"size": 1, "agent:reply": parent == 2});
            let command = json!({"type": "create-block", "parentId": ids[parent], "content": text, "properties": properties});
            ids.push(graph.run(&command).unwrap()["id"].as_str().unwrap().to_owned());
        }
        let tools = Tools::new(client.clone(), None, Some(journal.clone()));
        Self { graph, client, tools, journal, ids, _folder: folder }
    }

    async fn call(&self, tool: &str, arguments: Value) -> Value {
        serde_json::from_str(&self.tools.call(tool, arguments).await.unwrap().text).unwrap()
    }

    fn as_user(&self, command: Value) -> Value {
        self.graph.run(&command).unwrap()
    }

    /// Every live block, in its order among its siblings. Pages have no order.
    fn snapshot(&self) -> Vec<Value> {
        let sql = "SELECT id, parent_id, content, properties_json FROM blocks b WHERE deleted = 0 AND NOT EXISTS \
            (SELECT 1 FROM blocks WHERE id IN (b.id, b.parent_id) AND is_field_form) \
            ORDER BY parent_id, iif(parent_id IS NULL, id, order_key), id";
        let mut rows: Vec<Value> =
            serde_json::from_value(self.as_user(json!({"type": "sql", "sql": sql}))).unwrap();
        rows.iter_mut().for_each(|row| {
            row["properties_json"] = row["properties_json"].as_str().unwrap().parse().unwrap()
        });
        rows
    }

    async fn undo(&self) -> Undo {
        let mut undo = Undo::default();
        undo.take_back(&self.client, &self.journal, &self.journal.read().unwrap()).await.unwrap();
        undo
    }

    async fn left_by_undo(&self) -> Vec<(String, String)> {
        self.undo().await.left.into_iter().map(|left| (left.content, left.reason)).collect()
    }

    /// As if the last undo had been killed between its last write and the note of that.
    fn forget_last_line(&self) {
        let text = fs::read_to_string(&self.journal.path).unwrap();
        fs::write(&self.journal.path, &text[..text.len() - 9]).unwrap();
    }
}

/// Many are refused, as a model's may be: a move under itself, or a write to what is deleted.
fn tool_call(kind: u8, [id, other, parent]: [&Value; 3], n: u8) -> (&'static str, Value) {
    let side = ["first", "last", "before", "after"][usize::from(n % 4)];
    match kind {
        0 => (
            "create_block",
            json!({"parentId": id, "content": format!("new {n}"), "properties": {"size": n}}),
        ),
        1 => ("update_block", json!({"id": id, "content": format!("text {}", n % 3)})),
        2 => {
            ("update_block", json!({"id": id, "properties": {format!("key{}", n % 2): n % 3, "size": n % 2}}))
        }
        3 => ("update_block", json!({"id": id, "properties": {"agent:reply": true, "types": ["todo"]}})),
        4 => ("edit_block", json!({"id": id, "old": "t", "new": "T"})),
        5 => (
            "move_block",
            json!({"id": id, "parentId": other, "position": {"kind": if n < 128 { "first" } else { "last" }}}),
        ),
        6 | 7 => (
            "move_block",
            json!({"id": id, "parentId": parent, "position": {"kind": side, "siblingId": other}}),
        ),
        8 | 9 => ("delete_block", json!({"id": id})),
        10 | 11 => ("restore_block", json!({"id": id})),
        12 => (
            "append_markdown",
            json!({"target": id, "markdown": "- one\n  - [ ] two\n- three", "position": side}),
        ),
        13 => {
            ("create_block", json!({"parentId": format!("[[Page {}]]", n % 2), "content": "on a new page"}))
        }
        _ => ("create_page", json!({"date": "2027-01-05"})),
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, ..seeded::config() })]

    #[test]
    fn any_tool_writes_undone_give_back_the_graph(
        properties_are_blocks: bool,
        calls in prop::collection::vec((0..15u8, any::<[prop::sample::Index; 2]>(), any::<u8>()), 1..25),
        interrupted_at: prop::sample::Index,
    ) {
        runtime::new().unwrap().block_on(async {
            let notes = Notes::open(properties_are_blocks);
            let before = notes.snapshot();
            let mut known = Vec::from_iter(before.iter().filter(|row| notes.ids.iter().any(|id| row["id"] == *id)).cloned());
            known.sort_by_key(|row| row["content"].to_string());
            for (kind, [first, second], n) in calls {
                let (block, other) = (first.get(&known), second.get(&known));
                let (tool, arguments) = tool_call(kind, [&block["id"], &other["id"], &other["parent_id"]], n);
                let _ = notes.tools.call(tool, arguments).await;
                let mut now = Vec::from_iter(notes.snapshot().into_iter().filter(|row| !before.contains(row)));
                now.sort_by_key(|row| row["content"].to_string());
                for row in now {
                    match known.iter_mut().find(|old| old["id"] == row["id"]) {
                        Some(old) => *old = row,
                        None => known.push(row),
                    }
                }
            }

            let records = notes.journal.read().unwrap();
            if !records.is_empty() {
                let newest = &records[interrupted_at.index(records.len())..];
                Undo::default().take_back(&notes.client, &notes.journal, newest).await.unwrap();
                notes.forget_last_line();
            }
            assert_eq!(notes.left_by_undo().await, []);
            assert_eq!(notes.snapshot(), before);
            assert_eq!(notes.undo().await.undone, 0);
        });
    }
}

#[tokio::test]
async fn what_somebody_has_changed_since_is_left_and_named() {
    let notes = Notes::open(true);
    let [page, a, b, c, b1, ..] = &notes.ids[..] else { panic!() };
    notes.call("update_block", json!({"id": a, "content": "first"})).await;
    notes.call("update_block", json!({"id": a, "content": "second"})).await;
    notes.call("move_block", json!({"id": b1, "parentId": c, "position": {"kind": "last"}})).await;
    notes.call("update_block", json!({"id": b, "content": "collapsed"})).await;
    let made = notes.call("create_block", json!({"parentId": page, "content": "made"})).await;

    notes.as_user(json!({"type": "update-block", "id": a, "content": "my text"}));
    notes.as_user(json!({"type": "update-block", "id": b1, "properties": {"size": 2}}));
    notes.as_user(json!({"type": "update-block", "id": b, "properties": {"system:collapsed": true, "agent:status": "done"}}));
    notes.graph.add_block(made["id"].as_str().unwrap(), "mine").unwrap();

    let changed = "somebody has changed it since";
    let left = [
        ("made", "there are blocks or comments under it that have to stay"),
        ("b1", changed),
        ("second", changed),
    ];
    for _ in 0..2 {
        assert_eq!(notes.left_by_undo().await, left.map(|(text, why)| (text.into(), why.into())));
        let page = notes.as_user(json!({"type": "get-subtree", "rootId": page}));
        let texts =
            Vec::from_iter(page.as_array().unwrap().iter().map(|block| block["content"].as_str().unwrap()));
        assert_eq!(texts, ["Notes", "my text", "b", "b2", "c", "b1", "deep", "made", "mine"]);
    }
}

#[tokio::test]
async fn the_rows_of_a_deleted_blocks_properties_come_back_with_it() {
    let notes = Notes::open(true);
    let live = || {
        notes.as_user(json!({"type": "sql", "sql": "SELECT id FROM blocks WHERE deleted = 0 ORDER BY id"}))
    };
    let before = live();
    notes.call("delete_block", json!({"id": notes.ids[2]})).await;
    assert!(!notes.journal.read().unwrap()[0].change.property_rows.is_empty());
    notes.undo().await;
    assert_eq!(live(), before);
}

#[tokio::test]
async fn what_the_owner_has_deleted_or_commented_on_since_stays_so() {
    let notes = Notes::open(false);
    notes.call("delete_block", json!({"id": notes.ids[4]})).await;
    let made = notes.call("create_block", json!({"parentId": notes.ids[0], "content": "made"})).await;
    notes.as_user(json!({"type": "restore-block", "id": notes.ids[4]}));
    notes.as_user(json!({"type": "create-block", "properties": {"annotation:target": made["id"]}}));
    let before = notes.snapshot();
    assert_eq!((notes.undo().await.left.len(), notes.snapshot()), (2, before));
}

#[tokio::test]
async fn a_restore_that_was_cut_off_goes_on_and_leaves_out_a_reminder() {
    let notes = Notes::open(false);
    let before = notes.snapshot();
    let note = json!({"agent:reply": true, "agent:subtreeKey": "schedule:x"});
    let note = notes.as_user(
        json!({"type": "create-block", "parentId": notes.ids[4], "content": "⏰", "properties": note}),
    );
    notes.graph.add_block(note["id"].as_str().unwrap(), "under it").unwrap();
    notes.call("delete_block", json!({"id": notes.ids[2]})).await;

    let deep = notes.ids[6].clone();
    let held = notes.graph.hold(move |command| command["type"] == "restore-block" && command["id"] == deep);
    let _never_sent = tokio::select! {
        _ = notes.undo() => panic!("the tab has answered"),
        command = tokio::task::spawn_blocking(move || held.recv().unwrap()) => command.unwrap(),
    };
    let reason = "it is a reminder, which would start a run; ask for it again";
    assert_eq!((notes.left_by_undo().await, notes.snapshot()), (vec![("⏰".into(), reason.into())], before));
}

#[tokio::test]
async fn nothing_comes_back_under_a_block_that_is_gone() {
    let notes = Notes::open(false);
    notes.call("delete_block", json!({"id": notes.ids[4]})).await;
    notes.as_user(json!({"type": "delete-block", "id": notes.ids[2]}));
    assert_eq!(notes.left_by_undo().await, [("b1".into(), "the block that it was under is gone".into())]);
}

#[tokio::test]
async fn a_write_is_on_the_disk_before_the_tab_gets_it_and_is_undone_though_never_confirmed() {
    let notes = Notes::open(false);
    let (before, held) = (notes.snapshot(), notes.graph.hold(|command| command["type"] == "move-block"));
    let moving = json!({"id": notes.ids[1], "parentId": notes.ids[3], "position": {"kind": "last"}});
    let command = tokio::select! {
        _ = notes.tools.call("move_block", moving.clone()) => panic!("the tab has answered"),
        command = tokio::task::spawn_blocking(move || held.recv().unwrap()) => command.unwrap(),
    };
    let [record] = &notes.journal.read().unwrap()[..] else { panic!() };
    assert_eq!(
        (record.stage, record.change.before.as_ref().unwrap().parent.as_ref()),
        (Stage::Sent, Some(&notes.ids[0]))
    );

    notes.as_user(json!({"type": "move-block", "id": moving["id"], "parentId": moving["parentId"], "position": moving["position"]}));
    assert_eq!(notes.left_by_undo().await, []);
    assert_eq!(notes.snapshot(), before);
    drop(command);
}

#[tokio::test]
async fn a_write_that_cannot_be_recorded_is_not_made() {
    let notes = Notes::open(false);
    let (before, delete) =
        (notes.snapshot(), async || notes.tools.call("delete_block", json!({"id": notes.ids[1]})).await);
    fs::File::create(&notes.journal.path).unwrap().set_len(MAX_JOURNAL_BYTES).unwrap();
    assert_eq!(
        delete().await.unwrap_err().to_string(),
        "nothing was written: the run's journal is at its limit of 64 MiB"
    );
    fs::remove_dir_all(notes.journal.path.parent().unwrap()).unwrap();
    assert!(
        delete()
            .await
            .unwrap_err()
            .to_string()
            .starts_with("nothing was written: the run's journal cannot be used")
    );
    assert_eq!(notes.snapshot(), before);
}

#[tokio::test]
async fn blocks_whose_ids_the_app_chooses_are_found_in_its_answer() {
    let notes = Notes::open(false);
    let before = notes.snapshot();
    notes.as_user(json!({"type": "sql", "mode": "execute", "sql": "UPDATE blocks SET created_at = 0"}));
    notes.graph.extend(Some(|command, run| {
        let thread = (command["type"] == "add-comment")
            .then(|| run(json!({"type": "create-block", "content": ""})))?
            .unwrap();
        let comment =
            run(json!({"type": "create-block", "parentId": thread["id"], "content": command["content"]}))
                .unwrap();
        Some(Ok(json!({"comment": comment["id"], "target": command["target"], "thread": thread["id"]})))
    }));
    notes.call("add_comment", json!({"target": notes.ids[1], "content": "why?"})).await;
    assert_eq!((notes.undo().await.undone, notes.snapshot()), (2, before));
}
