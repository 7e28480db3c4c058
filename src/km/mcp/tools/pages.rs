//! Pages as a model names them, and creating one behind the guard.

use serde_json::json;

use super::{ToolError, Tools};
use crate::km::bridge::{Author, BridgeError, Client};
use crate::km::links::trim;
use crate::km::mcp::guard::Change;
use crate::km::pages::{self, Creation};
pub use crate::km::pages::{Place, by_date};

/// With or without its brackets.
pub async fn by_name(client: &Client, name: &str) -> Result<Place, ToolError> {
    let name = trim(name);
    let bare =
        name.strip_prefix("[[").and_then(|rest| rest.strip_suffix("]]")).filter(|bare| !bare.contains("]]"));
    let name = bare.map_or(name, trim);
    if name.is_empty() || name.contains(['\n', '\r']) {
        return Err(ToolError::BadCall("a page's name must be one line, and not empty".into()));
    }
    Ok(pages::by_name(client, name).await?)
}

impl Tools {
    /// The place's id, once the page is there. Check the rest of a write first, so that a refusal leaves no page.
    pub(super) async fn ensure(&self, place: Place) -> Result<String, ToolError> {
        let page = match place {
            Place::Block(id) => return Ok(id),
            Place::Missing(page) => page,
        };
        self.check(&Vec::from_iter(page.names().into_iter().map(Change::Name))).await?;
        let mut deleted = None;
        let create = async {
            match page.create(&self.client, Author::Tool).await? {
                Creation::Created(id) => Ok(id.into()),
                Creation::Deleted(id) => {
                    deleted = Some(id);
                    Err(BridgeError::Refused { name: "Error".into(), message: "the page is deleted".into() })
                }
            }
        };
        let created = self.record(&json!({"type": "create-page", "name": page.title}), create).await;
        let Some(id) = deleted else { return Ok(created?.as_str().unwrap_or_default().to_owned()) };
        self.check(&[Change::Restore { id: &id }]).await?;
        self.send(json!({"type": "restore-block", "id": id})).await?;
        Ok(id)
    }
}
