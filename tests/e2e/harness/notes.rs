//! The user, in the app.

use km_agent_dispatch::testing::EmbeddedGraph;
use serde_json::{Value, json};

use super::wait_for;

/// A graph with the trigger page `claude`, and a page to type on.
pub struct Notes {
    pub graph: EmbeddedGraph,
    pub page: String,
}

impl Notes {
    pub(super) fn new(properties_are_blocks: bool) -> Self {
        let graph = EmbeddedGraph::start().unwrap();
        graph.record();
        if properties_are_blocks {
            graph.keep_properties_as_blocks().unwrap();
        }
        graph.add_page("claude").unwrap();
        Self { page: graph.add_page("Project notes").unwrap(), graph }
    }

    pub fn add(&self, parent: &str, content: &str) -> String {
        self.graph.add_block(parent, content).unwrap()
    }

    pub fn mention(&self, text: &str) -> String {
        self.add(&self.page, &format!("[[claude]] {text}"))
    }

    /// A block of another copy of the notes, as it was first written.
    pub fn receive(&self, id: &str, parent: &str, content: &str) {
        let command =
            json!({ "type": "create-block", "parentId": parent, "content": content, "data": { "id": id } });
        self.graph.run(&command).unwrap();
    }

    pub fn retype(&self, id: &str, content: &str) {
        self.graph.run(&json!({ "type": "update-block", "id": id, "content": content })).unwrap();
    }

    pub fn set(&self, id: &str, properties: Value) {
        self.graph.run(&json!({ "type": "update-block", "id": id, "properties": properties })).unwrap();
    }

    /// Removes the properties that are not given, as the app's own actions can.
    pub fn replace_properties(&self, id: &str, properties: Value) {
        let command =
            json!({ "type": "update-block", "id": id, "properties": properties, "replaceProperties": true });
        self.graph.run(&command).unwrap();
    }

    pub fn delete(&self, id: &str) {
        self.graph.run(&json!({ "type": "delete-block", "id": id })).unwrap();
    }

    pub fn restore(&self, id: &str) {
        self.graph.run(&json!({ "type": "restore-block", "id": id })).unwrap();
    }

    /// Changes rows directly, as sync from another device does.
    pub fn sync(&self, sql: &str, params: Value) {
        self.graph.run(&json!({ "type": "sql", "mode": "execute", "sql": sql, "params": params })).unwrap();
    }

    pub fn properties(&self, id: &str) -> Value {
        self.graph.run(&json!({ "type": "get-block", "id": id })).unwrap()["properties"].take()
    }

    /// Waits for an `agent:status`, and returns the properties that came with it.
    #[track_caller]
    pub fn reach(&self, id: &str, status: &str) -> Value {
        wait_for(&format!("the status {status}"), || {
            Some(self.properties(id)).filter(|properties| properties["agent:status"] == status)
        })
    }

    #[track_caller]
    pub fn page_id(&self, name: &str) -> String {
        let page = self.graph.run(&json!({ "type": "page", "name": name })).unwrap();
        page["match"]["id"].as_str().unwrap().to_owned()
    }

    pub fn subtree(&self, id: &str) -> Vec<Value> {
        serde_json::from_value(self.graph.run(&json!({ "type": "get-subtree", "rootId": id })).unwrap())
            .unwrap()
    }

    pub fn reply_blocks(&self, id: &str) -> Vec<Value> {
        self.subtree(id).into_iter().filter(|block| block["properties"]["agent:reply"] == true).collect()
    }

    /// Waits for a block of ours under the request that starts with `mark` and holds `text`, and gives its id.
    #[track_caller]
    pub fn note(&self, request: &str, mark: &str, text: &str) -> String {
        let fits = |block: &Value| {
            block["content"].as_str().is_some_and(|note| note.starts_with(mark) && note.contains(text))
        };
        wait_for(text, || self.reply_blocks(request).into_iter().find(fits))["id"]
            .as_str()
            .unwrap()
            .to_owned()
    }

    /// The reply blocks' texts, indented two spaces a level.
    pub fn replies(&self, id: &str) -> Vec<String> {
        let line = |block: &Value| {
            "  ".repeat(block["depth"].as_u64().unwrap() as usize - 1) + block["content"].as_str().unwrap()
        };
        self.reply_blocks(id).iter().map(line).collect()
    }

    /// The block that holds the value of one of a block's properties.
    pub fn value_row(&self, owner: &str, property: &str) -> String {
        let sql = "SELECT v.id FROM blocks f JOIN blocks d ON d.id = f.reference_target_id \
                   JOIN blocks v ON v.parent_id = f.id WHERE f.parent_id = ? AND d.content = ? AND v.deleted = 0";
        let rows = self.graph.run(&json!({ "type": "sql", "sql": sql, "params": [owner, property] }));
        rows.unwrap()[0]["id"].as_str().unwrap().to_owned()
    }

    /// Creates a block that has properties.
    pub fn add_with(&self, parent: &str, content: &str, properties: Value) -> String {
        let command = json!({ "type": "create-block", "parentId": parent, "content": content, "properties": properties });
        self.graph.run(&command).unwrap()["id"].as_str().unwrap().to_owned()
    }

    /// The commands of this type that programs have sent.
    pub fn received(&self, kind: &str) -> Vec<Value> {
        self.graph.received().into_iter().filter(|command| command["type"] == kind).collect()
    }
}
