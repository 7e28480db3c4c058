//! What blocks say now.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result};
use serde::Deserialize;

use super::Api;
use crate::util::text;

const MAX_TITLE_CHARS: usize = 200;
const TITLES_SQL: &str = "SELECT id, substr(content, 1, 1000) AS content FROM blocks
                          WHERE deleted = 0 AND is_field_form IS NOT 1 AND id IN (SELECT value FROM json_each(?))";
const TITLES_TIMEOUT: Duration = Duration::from_secs(5);

impl Api {
    /// The store has only the start of a request, and not of older ones, so the tab is asked what they say.
    pub(super) async fn titles(&self, body: &[u8]) -> Result<BTreeMap<String, String>> {
        #[derive(Deserialize)]
        struct Block {
            id: String,
            content: String,
        }
        let ids = [serde_json::to_string(&serde_json::from_slice::<Vec<String>>(body)?)?.into()];
        let blocks = tokio::time::timeout(TITLES_TIMEOUT, self.notes.sql::<Block>(TITLES_SQL, &ids)).await;
        let blocks = blocks.context("the tab did not answer")??;
        Ok(blocks
            .into_iter()
            .map(|block| (block.id, text::clean_line(&block.content, MAX_TITLE_CHARS)))
            .collect())
    }
}
