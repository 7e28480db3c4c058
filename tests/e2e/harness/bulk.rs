//! Many blocks at once, as a first sync brings them.

use km_agent_dispatch::testing::WORKSPACE_ID;
use serde_json::{Value, json};

use super::{Notes, now_ms};

impl Notes {
    /// Their ids, in order. They share one time, so requests among them queue in this order.
    pub fn add_many(&self, parent: &str, count: usize, content: &str, properties: Value) -> Vec<String> {
        let mut ids: Vec<String> = (0..count).map(|_| uuid::Uuid::new_v4().to_string()).collect();
        ids.sort();
        self.sync(
            "INSERT INTO blocks (id, workspace_id, parent_id, order_key, content, properties_json, created_at, \
             updated_at, user_updated_at, created_by, updated_by) \
             SELECT value, ?2, ?3, 'a0', ?4, ?5, ?6, ?6, ?6, 'ada', 'ada' FROM json_each(?1)",
            json!([ids, WORKSPACE_ID, parent, content, properties, now_ms()]),
        );
        ids
    }

    /// Puts each block under the one before it.
    pub fn nest(&self, ids: &[String]) {
        let pairs: serde_json::Map<String, Value> =
            ids.windows(2).map(|pair| (pair[1].clone(), json!(pair[0]))).collect();
        self.sync(
            "UPDATE blocks SET parent_id = j.value FROM json_each(?) j WHERE blocks.id = j.key",
            json!([pairs]),
        );
    }

    pub fn add_requests(&self, count: usize) -> Vec<String> {
        self.add_mentions(count, json!({}))
    }

    pub fn add_answered(&self, count: usize) -> Vec<String> {
        let properties = json!({
            "agent:status": "done", "agent:activity": "", "agent:updated-at": now_ms(), "agent:watcher": "mentions",
            "agent:attempts": 1, "agent:executor": "claude", "agent:error": "", "agent:cancel": "",
            "agent:session": uuid::Uuid::nil().to_string(),
            "agent:resume-options": { "version": 1, "executor": "claude" },
        });
        self.add_mentions(count, properties)
    }

    fn add_mentions(&self, count: usize, properties: Value) -> Vec<String> {
        let ids = self.add_many(&self.page, count, "[[claude]] what is left to do here?", properties);
        self.sync(
            "INSERT INTO block_references (source_id, target_id, workspace_id, alias) \
             SELECT j.value, a.block_id, a.workspace_id, a.alias FROM block_aliases a CROSS JOIN json_each(?) j \
             WHERE a.alias = 'claude'",
            json!([ids]),
        );
        ids
    }
}
