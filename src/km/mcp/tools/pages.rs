//! Finding a page by its name or its date, and creating one that is missing.

use serde::Deserialize;
use serde_json::json;

use super::{ToolError, Tools, if_supported};
use crate::km::bridge::{Author, BridgeError, Client, parse_value};
use crate::km::links::trim;
use crate::km::mcp::guard::Change;

pub enum Place {
    Block(String),
    Missing(NewPage),
}

pub struct NewPage {
    pub title: String,
    workspace_id: String,
    day: Option<Day>,
}

struct Day {
    iso: String,
    /// The app derives it from the date, and looks for the day's note under no other.
    id: String,
}

impl Place {
    pub fn id(&self) -> Option<&str> {
        match self {
            Self::Block(id) => Some(id),
            Self::Missing(_) => None,
        }
    }
}

impl NewPage {
    fn names(&self) -> Vec<&str> {
        std::iter::once(self.title.as_str()).chain(self.day.as_ref().map(|day| day.iso.as_str())).collect()
    }
}

/// `2026-06-18` and `June 18th, 2026` name a day's note, but `May` and `Friday` are pages like any other.
pub async fn by_name(client: &Client, name: &str) -> Result<Place, ToolError> {
    let name = trim(name);
    let bare =
        name.strip_prefix("[[").and_then(|rest| rest.strip_suffix("]]")).filter(|bare| !bare.contains("]]"));
    let name = bare.map_or(name, trim);
    if name.is_empty() || name.contains(['\n', '\r']) {
        return Err(ToolError::BadCall("a page's name must be one line, and not empty".into()));
    }
    let place = with_alias(client, name).await?;
    if place.id().is_some() {
        return Ok(place);
    }
    match daily_note(client, name).await {
        Ok(note) if note.iso == name || note.title == name => Ok(note.place(client).await?),
        Ok(_) | Err(BridgeError::Refused { .. }) => Ok(place),
        Err(error) => Err(error.into()),
    }
}

pub async fn by_date(client: &Client, date: &str) -> Result<Place, BridgeError> {
    daily_note(client, date).await?.place(client).await
}

async fn with_alias(client: &Client, name: &str) -> Result<Place, BridgeError> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Found {
        workspace_id: String,
        r#match: Option<Page>,
    }
    #[derive(Deserialize)]
    struct Page {
        id: String,
    }
    let Found { workspace_id, r#match } =
        parse_value(&client.read_json(json!({"type": "page", "name": name, "limit": 1})).await?)?;
    Ok(match r#match {
        Some(page) => Place::Block(page.id),
        None => Place::Missing(NewPage { title: name.into(), workspace_id, day: None }),
    })
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct DailyNote {
    iso: String,
    title: String,
    workspace_id: String,
    block_id: String,
    exists: bool,
}

async fn daily_note(client: &Client, date: &str) -> Result<DailyNote, BridgeError> {
    parse_value(&client.read_json(json!({"type": "daily-note", "date": date})).await?)
}

impl DailyNote {
    async fn place(self, client: &Client) -> Result<Place, BridgeError> {
        let Self { iso, title, workspace_id, block_id: id, exists } = self;
        if exists {
            return Ok(Place::Block(id));
        }
        // An imported page can hold the day's name, and no second page may take that.
        Ok(match tokio::try_join!(with_alias(client, &iso), with_alias(client, &title))? {
            (found @ Place::Block(_), _) | (_, found @ Place::Block(_)) => found,
            _ => Place::Missing(NewPage { title, workspace_id, day: Some(Day { iso, id }) }),
        })
    }
}

impl Tools {
    /// The place's id, once the page is there. Check the rest of a write first, so that a refusal leaves no page.
    pub(super) async fn ensure(&self, place: Place) -> Result<String, ToolError> {
        let page = match place {
            Place::Block(id) => return Ok(id),
            Place::Missing(page) => page,
        };
        self.check(&Vec::from_iter(page.names().into_iter().map(Change::Name))).await?;
        let command = match &page.day {
            Some(day) => json!({"type": "create-page", "date": day.iso}),
            None => json!({"type": "create-page", "name": page.title}),
        };
        if if_supported(self.client.write(command, Author::Tool).await)?.is_none() {
            return self.create_as_block(&page).await;
        }
        let found = match &page.day {
            Some(day) => by_date(&self.client, &day.iso).await?,
            None => with_alias(&self.client, &page.title).await?,
        };
        found.id().map(str::to_owned).ok_or(ToolError::NoSuchPage(page.title))
    }

    async fn create_as_block(&self, page: &NewPage) -> Result<String, ToolError> {
        let id = page.day.as_ref().map_or_else(|| uuid::Uuid::new_v4().to_string(), |day| day.id.clone());
        let types = if page.day.is_some() { json!(["page", "daily-note"]) } else { json!(["page"]) };
        let command = json!({
            "type": "create-block",
            "content": page.title,
            "properties": {"alias": page.names(), "types": types},
            "data": {"id": id, "workspaceId": page.workspace_id},
        });
        match self.client.write(command, Author::Tool).await {
            // The day's note was deleted. It comes back empty, as when the user opens that day.
            Err(error) if error.is_duplicate_id() => {
                self.check(&[Change::Restore { id: &id }]).await?;
                self.client.write(json!({"type": "restore-block", "id": id}), Author::Tool).await?
            }
            outcome => outcome?,
        };
        Ok(id)
    }
}
