//! Whether the watched page exists.

use serde_json::json;

use crate::km::bridge::{BridgeError, Client};
use crate::sources::WAKE_TAB;
use crate::util::check::Check;

pub async fn examine(name: &str, page: &str, client: &Client) -> Check {
    match has_page(client, page).await {
        Ok(true) => Check::ok(name, format!("the page [[{page}]] exists")),
        Ok(false) => Check::warn(
            name,
            format!("no page is named [[{page}]]"),
            "link to it in the app, or run `km-agent-dispatch init`; capitals matter",
        ),
        Err(error) => Check::error(name, error, WAKE_TAB),
    }
}

pub async fn has_page(client: &Client, name: &str) -> Result<bool, BridgeError> {
    Ok(!client.read(json!({"type": "page", "name": name})).await?["match"].is_null())
}
