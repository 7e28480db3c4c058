//! Whether the watched page exists, and whether links have just missed it.

use serde_json::json;

use super::near_misses;
use crate::km::bridge::{BridgeError, Client};
use crate::sources::WAKE_TAB;
use crate::util::check::Check;

pub async fn examine(name: &str, page: &str, client: &Client) -> Check {
    let found = async {
        Ok::<_, BridgeError>((has_page(client, page).await?, near_misses::find(client, &[page]).await?))
    };
    match found.await {
        Ok((true, misses)) => match misses.first() {
            None => Check::ok(name, format!("the page [[{page}]] exists")),
            Some((_, latest)) => {
                let ids = Vec::from_iter(misses.iter().map(|(id, _)| id.as_str())).join(", ");
                let detail = format!("{}. These blocks start no run: {ids}", latest.reason);
                Check::warn(
                    name,
                    detail,
                    &format!("write [[{page}]] there, or add that spelling to the page's aliases"),
                )
            }
        },
        Ok((false, _)) => Check::warn(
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
