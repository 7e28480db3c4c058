//! Finding a page by its name or its date, and creating one that is missing.

use serde::Deserialize;
use serde_json::json;

use super::bridge::{Author, BridgeError, Client, parse_value};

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

/// Each with the page's id.
pub enum Creation {
    Created(String),
    /// The day's note was deleted. If it is restored it comes back empty, as when the user opens that day.
    Deleted(String),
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
    pub fn names(&self) -> Vec<&str> {
        std::iter::once(self.title.as_str()).chain(self.day.as_ref().map(|day| day.iso.as_str())).collect()
    }

    pub async fn create(&self, client: &Client, author: Author) -> Result<Creation, BridgeError> {
        let command = match &self.day {
            Some(day) => json!({"type": "create-page", "date": day.iso}),
            None => json!({"type": "create-page", "name": self.title}),
        };
        match client.write(command, author).await {
            Err(error) if error.is_unsupported() => return self.create_as_block(client, author).await,
            written => written?,
        };
        let found = match &self.day {
            Some(day) => by_date(client, &day.iso).await?,
            None => with_alias(client, &self.title).await?,
        };
        let gone = || BridgeError::Refused {
            name: "Error".into(),
            message: format!("there is no page {:?}, though it has just been created", self.title),
        };
        found.id().map(|id| Creation::Created(id.into())).ok_or_else(gone)
    }

    async fn create_as_block(&self, client: &Client, author: Author) -> Result<Creation, BridgeError> {
        let id = self.day.as_ref().map_or_else(|| uuid::Uuid::new_v4().to_string(), |day| day.id.clone());
        let types = if self.day.is_some() { json!(["page", "daily-note"]) } else { json!(["page"]) };
        let command = json!({
            "type": "create-block",
            "content": self.title,
            "properties": {"alias": self.names(), "types": types},
            "data": {"id": id, "workspaceId": self.workspace_id},
        });
        match client.write(command, author).await {
            Err(error) if error.is_duplicate_id() => Ok(Creation::Deleted(id)),
            written => written.map(|_| Creation::Created(id)),
        }
    }
}

/// `2026-06-18` and `June 18th, 2026` name a day's note, but `May` and `Friday` are pages like any other.
pub async fn by_name(client: &Client, name: &str) -> Result<Place, BridgeError> {
    let place = with_alias(client, name).await?;
    if place.id().is_some() {
        return Ok(place);
    }
    match daily_note(client, name).await {
        Ok(note) if note.iso == name || note.title == name => note.place(client).await,
        Ok(_) | Err(BridgeError::Refused { .. }) => Ok(place),
        Err(error) => Err(error),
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
