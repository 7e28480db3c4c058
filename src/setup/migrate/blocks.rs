//! Going through the notes, a page at a time.

use std::io::Write;
use std::time::Duration;

use anyhow::Context;
use serde_json::json;

use super::patch::{self, Baselines, Block, Patch};
use crate::config::{Config, Paths};
use crate::core::Rows;
use crate::km::bridge::{Author, BridgeError, Client, Endpoint, launch};
use crate::util::text::{clean_line, escaped};

const PAGE_SIZE: usize = 200;
/// Leaves out field rows and all that is under them, which are properties and no requests.
const PAGE: &str = "SELECT b.id, b.properties_json properties, \
    CAST(coalesce(b.user_updated_at, b.updated_at, 0) AS INTEGER) edited_at, \
    (SELECT count(*) FROM block_references r WHERE r.source_id = b.id) links \
    FROM blocks b WHERE b.workspace_id = ? AND b.id > ? AND b.deleted = 0 \
    AND b.properties_json LIKE '%\"claude:%' \
    AND NOT EXISTS (WITH RECURSIVE up(id) AS (SELECT b.id UNION SELECT parent_id FROM up JOIN blocks USING (id)) \
        SELECT 1 FROM up JOIN blocks USING (id) WHERE is_field_form) \
    ORDER BY b.id LIMIT ?";

/// A client for the workspace that the daemon will serve.
pub async fn connect(config: &Config, paths: &Paths, rows: &Rows) -> anyhow::Result<Client> {
    let endpoint = Endpoint::from_env(paths, &config.profile)?;
    let is_new = launch::start_if_absent(&endpoint, &std::env::current_exe()?).await?;
    let bridge = Client::new(endpoint)?;
    let identity =
        bridge.wait_for_tab(if is_new { launch::TAB_RETURNS_WITHIN } else { Duration::ZERO }).await?;
    if identity.read_only {
        return Err(BridgeError::ReadOnly.into());
    }
    let remembered = rows.workspace();
    let workspace = bridge.choose_workspace(config.workspace_id.as_deref(), remembered, &identity).await?;
    Ok(bridge.in_workspace(&workspace))
}

pub async fn copy(
    client: &Client,
    baselines: &Baselines,
    dry_run: bool,
    out: &mut impl Write,
) -> anyhow::Result<()> {
    let (mut read, mut updated, mut withheld, mut after) = (0, 0, 0, String::new());
    let (update, close) = if dry_run { ("to update", "would be closed") } else { ("updated", "is closed") };
    loop {
        let params = [json!(client.workspace()), json!(after), json!(PAGE_SIZE)];
        let page: Vec<Block> = client.sql(PAGE, &params).await?;
        for block in &page {
            let id = escaped(&clean_line(&block.id, 80));
            let (properties, closes) = match patch::of(block, baselines) {
                Patch::Nothing => continue,
                Patch::Withheld => {
                    withheld += 1;
                    continue;
                }
                Patch::Copy(properties) => (properties, false),
                Patch::Close(properties) => (properties, true),
            };
            if !dry_run {
                let command = json!({"type": "update-block", "id": block.id, "properties": properties});
                match client.write(command, Author::Bookkeeping).await {
                    Err(error) if error.is_missing_block() => continue,
                    written => written.with_context(|| format!("cannot update the block {id}"))?,
                };
            }
            updated += 1;
            if closes {
                writeln!(out, "Notes: {id} was stopped or left unfinished, and {close}; `retry` runs it.")?;
            }
        }
        read += page.len();
        writeln!(out, "Notes: {read} read, {updated} {update}, {withheld} left so as not to look new.")?;
        match page.last() {
            Some(last) if page.len() == PAGE_SIZE => after.clone_from(&last.id),
            _ => return Ok(()),
        }
    }
}
