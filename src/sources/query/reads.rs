//! Running a watcher's query in the tab.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::Query;
use crate::core::{Baseline, Millis};
use crate::km::bridge::{BridgeError, Client};
use crate::sources::tab::Watch;
use crate::util::json;

const MAX_ROWS: usize = 20_000;
const MAX_ID_BYTES: usize = 1024;
const MAX_ROW_BYTES: usize = 256 << 10;
/// Rows that are added together then share a batch.
const SETTLE: Millis = 1000;

pub enum Unreadable {
    Bridge(BridgeError),
    /// This one query is at fault.
    Query(String),
}

impl From<BridgeError> for Unreadable {
    fn from(error: BridgeError) -> Self {
        match &error {
            BridgeError::Refused { message, .. } if message.ends_with("no such column: id") => {
                Self::Query("the query returns no `id` column; add one, as in `SELECT b.id AS id, …`".into())
            }
            BridgeError::Refused { .. } => Self::Query(format!("{error}; fix the watcher's `sql`")),
            _ if error.is_disconnected() => Self::Bridge(error),
            _ => Self::Query(error.to_string()),
        }
    }
}

fn ids_sql(query: &Query) -> String {
    format!("SELECT id FROM (\n{}\n) LIMIT {}", query.sql, MAX_ROWS + 1)
}

pub fn watch(name: &str, query: &Query) -> Watch {
    let mut spec = json!({"kind": "sql", "name": name, "sql": ids_sql(query), "params": query.params, "settleMs": SETTLE});
    if !query.tables.is_empty() {
        spec["tables"] = json!(query.tables);
    }
    Watch::always(spec)
}

pub async fn ids(client: &Client, query: &Query) -> Result<Vec<String>, Unreadable> {
    #[derive(Deserialize)]
    struct Found {
        ids: String,
    }
    let sql = format!(
        "SELECT json_group_array(iif(typeof(id) = 'text', id, NULL)) AS ids FROM ({})",
        ids_sql(query)
    );
    let found: Vec<Found> = client.sql(&sql, &query.params).await?;
    let ids: Vec<Option<String>> = json::parse_lossy(found.first().map_or("", |found| &found.ids).as_bytes())
        .map_err(|error| BridgeError::BadAnswer(error.to_string()))?;
    if ids.len() > MAX_ROWS {
        return Err(Unreadable::Query(format!("the query is over the limit of {MAX_ROWS} rows; narrow it")));
    }
    let mut seen = BTreeSet::new();
    let checked = ids.into_iter().filter(|id| seen.insert(id.clone())).map(|id| match id {
        Some(id) if id.len() <= MAX_ID_BYTES => Ok(id),
        Some(_) => {
            Err(format!("a row's `id` is over the limit of {MAX_ID_BYTES} bytes; select a shorter one"))
        }
        None => {
            Err("a row's `id` is NULL or not text; select `CAST(… AS TEXT) AS id`, and leave out NULLs"
                .into())
        }
    });
    checked.collect::<Result<_, String>>().map_err(Unreadable::Query)
}

pub async fn rows(
    client: &Client,
    query: &Query,
    ids: &[String],
) -> Result<Vec<(String, String)>, BridgeError> {
    let place = query.params.len() + 1;
    let sql =
        format!("SELECT * FROM (\n{}\n) WHERE id IN (SELECT value FROM json_each(?{place}))", query.sql);
    let params = [query.params.as_slice(), &[json!(ids).to_string().into()]].concat();
    let rows: Vec<Map<String, Value>> = client.sql(&sql, &params).await?;
    // A join can give several rows for one id. They are one item.
    let mut texts: BTreeMap<String, Vec<String>> = BTreeMap::new();
    for row in rows {
        let id = row.iter().find(|(name, _)| name.eq_ignore_ascii_case("id")).and_then(|(_, id)| id.as_str());
        if let Some(id) = id.map(str::to_owned) {
            texts.entry(id).or_default().push(Value::Object(row).to_string());
        }
    }
    let item = |id: &String| {
        let text = Some(texts.get(id)?.join(",\n")).filter(|text| text.len() <= MAX_ROW_BYTES);
        Some((id.clone(), text.unwrap_or_else(|| too_large(id))))
    };
    Ok(ids.iter().filter_map(item).collect())
}

/// Those of the ids that name a new block which nobody has claimed, or one that this watcher has.
pub async fn fit_for_tasks(
    client: &Client,
    baseline: &Baseline,
    ids: &[String],
) -> Result<BTreeSet<String>, BridgeError> {
    #[derive(Deserialize)]
    struct Block {
        id: String,
    }
    let mut fit = BTreeSet::new();
    for ids in ids.chunks(super::ROWS_PER_READ) {
        let params = [
            json!(client.workspace()),
            json!(ids).to_string().into(),
            json!(baseline.since),
            json!(baseline.watcher),
        ];
        let blocks: Vec<Block> = client.sql(include_str!("row_tasks.sql"), &params).await?;
        fit.extend(blocks.into_iter().map(|block| block.id));
    }
    Ok(fit)
}

pub fn too_large(id: &str) -> String {
    let note = "this row is over the limit of 256 KiB; read it with the km tools";
    json!({"id": id, "note": note}).to_string()
}
