//! The kill switch's page.

use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::Watch;
use crate::core::KILL_SWITCH_PAGE;
use crate::km::bridge::{BridgeError, Client};

const PAGES: &str = "SELECT block_id || alias AS id FROM block_aliases \
    WHERE workspace_id = ? AND alias IN (SELECT value FROM json_each(?))";

pub fn reason() -> String {
    format!("the kill switch is on: a page is named \"{KILL_SWITCH_PAGE}\"")
}

/// For a source whose own reads do not list pages.
pub async fn halt(client: &Client) -> Result<Option<String>, BridgeError> {
    let found: Vec<IgnoredAny> = client.sql(PAGES, &params(client, &[])).await?;
    Ok((!found.is_empty()).then(reason))
}

/// Fires when the switch's page, or one of `others`, comes or goes.
pub fn watch(client: &Client, source: &str, others: &[&str]) -> Watch {
    Watch::always(json!({
        "kind": "sql", "name": format!("dispatch: {source} pages"), "sql": PAGES, "params": params(client, others),
        "tables": ["block_aliases"], "settleMs": 0,
    }))
}

fn params(client: &Client, others: &[&str]) -> [Value; 2] {
    [json!(client.workspace()), json!([&[KILL_SWITCH_PAGE], others].concat()).to_string().into()]
}
