//! A new row waits while its block is being typed, so that no run gets half of it. A row whose id is no block's
//! is ready at once.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::json;

use super::Query;
use crate::core::{Millis, SECOND, Wall, duration, wall_clock};
use crate::km::bridge::{BridgeError, Client};

const SQL: &str = include_str!("readiness.sql");
/// A sweep sits out a wait this short, so that rows which were added together still share a batch.
const SHORT_WAIT: Millis = SECOND;

#[derive(Deserialize)]
struct Block {
    id: String,
    edited_at: Wall,
    /// Of an editor that is open in it, or under it.
    editor_moved_at: Option<Wall>,
}

/// One watcher's new rows that are not ready.
#[derive(Clone, Default)]
pub struct Unready {
    /// When each will be, unless it is touched again.
    pub until: BTreeMap<String, Wall>,
    /// When we first saw each time. One from a device whose clock is ahead counts from then.
    first_seen: BTreeMap<Wall, Wall>,
}

impl Unready {
    /// Finds out which of these ids have to wait.
    pub async fn update(
        &mut self,
        client: &Client,
        query: &Query,
        ids: &[String],
    ) -> Result<(), BridgeError> {
        self.look(client, query, ids).await?;
        let now = wall_clock();
        if let Some(wait) =
            self.until.values().map(|&until| until - now).filter(|&wait| wait <= SHORT_WAIT).max()
        {
            tokio::time::sleep(duration(wait + 1)).await;
            self.look(client, query, ids).await?;
        }
        Ok(())
    }

    async fn look(&mut self, client: &Client, query: &Query, ids: &[String]) -> Result<(), BridgeError> {
        let mut blocks: Vec<Block> = Vec::new();
        for ids in ids.chunks(super::ROWS_PER_READ) {
            blocks
                .extend(client.sql(SQL, &[json!(client.workspace()), json!(ids).to_string().into()]).await?);
        }
        let (now, before) = (wall_clock(), std::mem::take(&mut self.first_seen));
        let mut by_our_clock = |time: Wall| {
            let seen_at = before.get(&time).map_or(now, |seen| now.min(*seen));
            time.min(*self.first_seen.entry(time).or_insert(seen_at))
        };
        let ready_at = |block: Block| {
            let released_at = block.editor_moved_at.map(|at| by_our_clock(at) + query.edit_hold_ms);
            (block.id, (by_our_clock(block.edited_at) + query.settle_ms).max(released_at.unwrap_or_default()))
        };
        self.until = blocks.into_iter().map(ready_at).filter(|(_, ready_at)| *ready_at > now).collect();
        Ok(())
    }
}
