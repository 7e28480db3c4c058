//! Finding blocks by alias, by link and by text.

use rusqlite::{Connection, Result, params};
use serde_json::{Value, json};

use super::blocks::{self, Block, WORKSPACE_ID, deep_link, property};

const DEFAULT_SEARCH_LIMIT: u32 = 50;

pub fn page(db: &Connection, name: &str) -> Result<Value> {
    let exact =
        blocks::select(db, "WHERE id IN (SELECT block_id FROM block_aliases WHERE alias = ?)", [name])?;
    let candidates: Vec<Value> = db
        .prepare(
            "SELECT id, alias, content FROM block_aliases JOIN blocks ON id = block_id
             WHERE instr(alias_lower, ?) ORDER BY length(alias), alias",
        )?
        .query_map([name.to_lowercase()], |row| {
            let (id, alias, content): (String, String, String) = row.try_into()?;
            Ok(json!({ "id": id, "alias": alias, "content": content, "deepLink": deep_link(&id) }))
        })?
        .collect::<Result<_>>()?;
    let found = exact.first().map(|page| summary(&page.id, Some(page)));
    Ok(json!({ "query": name, "workspaceId": WORKSPACE_ID, "match": found, "candidates": candidates }))
}

pub fn backlinks(db: &Connection, id: &str) -> Result<Value> {
    const SOURCES: &str = "WHERE id IN (SELECT source_id FROM block_references WHERE target_id = ?1)
                           AND id != ?1 AND deleted = 0 ORDER BY created_at DESC, rowid DESC";
    let mut sources = summaries(&blocks::select(db, SOURCES, [id])?);
    for source in &mut sources {
        source["sourceFields"] = json!([""]);
    }
    Ok(json!({
        "target": summary(id, blocks::live(db, id)?.as_ref()),
        "workspaceId": WORKSPACE_ID,
        "total": sources.len(),
        "filter": null,
        "backlinks": sources,
    }))
}

pub fn search(db: &Connection, query: &str, limit: Option<u32>) -> Result<Value> {
    const HITS: &str = "WHERE deleted = 0 AND instr(lower(content), lower(?)) ORDER BY rowid LIMIT ?";
    let results =
        summaries(&blocks::select(db, HITS, params![query, limit.unwrap_or(DEFAULT_SEARCH_LIMIT)])?);
    Ok(json!({ "query": query, "workspaceId": WORKSPACE_ID, "total": results.len(), "results": results }))
}

pub fn summary(id: &str, block: Option<&Block>) -> Value {
    let types: Vec<String> = block.and_then(|block| property(&block.properties, "types")).unwrap_or_default();
    let content = block.map_or("", |block| &block.content);
    json!({ "id": id, "content": content, "types": types, "deepLink": deep_link(id) })
}

fn summaries(blocks: &[Block]) -> Vec<Value> {
    blocks.iter().map(|block| summary(&block.id, Some(block))).collect()
}
