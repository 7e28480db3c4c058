//! What the queries return.

use std::fmt;

use serde::{Deserialize, Deserializer};

use super::Error;
use crate::core::Wall;

/// `OWNER/REPO#NUMBER`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct IssueName<'a> {
    pub owner: &'a str,
    pub repo: &'a str,
    pub number: u32,
}

impl<'a> IssueName<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let (path, number) = text.split_once('#')?;
        let (owner, repo) = path.split_once('/')?;
        let is_name = |name: &str| {
            !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        (is_name(owner) && is_name(repo)).then_some(Self { owner, repo, number: number.parse().ok()? })
    }

    pub fn repository(&self) -> String {
        format!("{}/{}", self.owner, self.repo)
    }
}

#[derive(Clone, Debug, Deserialize)]
pub struct Reference {
    number: u32,
    state: String,
    repository: Repository,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Repository {
    name_with_owner: String,
}

impl Reference {
    pub fn is_open(&self) -> bool {
        self.state != "CLOSED"
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}#{}", self.repository.name_with_owner, self.number)
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    #[serde(flatten)]
    pub reference: Reference,
    pub id: String,
    pub title: String,
    pub url: String,
    #[serde(deserialize_with = "moment")]
    pub created_at: Wall,
}

/// An issue, and its place on one board.
#[derive(Clone, Debug)]
pub struct Item {
    pub issue: Summary,
    /// `None` if it is not on the board, or is archived.
    pub fields: Result<Option<Fields>, Error>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Fields {
    is_archived: bool,
    #[serde(deserialize_with = "choice")]
    pub status: Option<String>,
    #[serde(deserialize_with = "choice")]
    pub lane: Option<String>,
}

impl Fields {
    pub(super) fn unless_archived(self) -> Option<Self> {
        (!self.is_archived).then_some(self)
    }
}

/// One of a project's fields.
#[derive(Deserialize)]
pub struct Field {
    pub name: String,
    /// `None` unless it is a single select.
    pub options: Option<Vec<Named>>,
}

#[derive(Deserialize)]
pub(super) struct Placement {
    #[serde(flatten)]
    pub fields: Fields,
    pub project: Project,
}

#[derive(Deserialize)]
pub(super) struct Project {
    /// It ends in `/OWNER/projects/NUMBER`. An organization's `login` would need the `read:org` scope.
    pub url: String,
}

/// Every list in it is whole.
#[derive(Clone, Debug)]
pub struct Details {
    pub parent: Option<Reference>,
    pub assignees: Vec<String>,
    pub labels: Vec<String>,
    pub blockers: Vec<Reference>,
    pub sub_issues: Vec<Reference>,
    /// Oldest first.
    pub comments: Vec<Comment>,
    pub reopened_at: Option<Wall>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct FirstPages {
    pub parent: Option<Reference>,
    pub assignees: Page<Named>,
    pub labels: Page<Named>,
    pub blocked_by: Page<Reference>,
    pub sub_issues: Page<Reference>,
    pub comments: Page<Comment>,
    pub timeline_items: Events,
}

#[derive(Deserialize)]
pub(super) struct Events {
    pub nodes: Vec<Event>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Event {
    #[serde(deserialize_with = "moment")]
    pub created_at: Wall,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Comment {
    pub body: String,
    #[serde(deserialize_with = "moment")]
    pub created_at: Wall,
    pub viewer_did_author: bool,
    /// `None` for a deleted account.
    #[serde(deserialize_with = "author")]
    pub author: Option<String>,
}

#[derive(Deserialize)]
pub struct Named {
    #[serde(default, alias = "login")]
    pub name: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Page<T> {
    pub page_info: Cursor,
    pub nodes: Vec<T>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Cursor {
    pub has_next_page: bool,
    pub end_cursor: Option<String>,
}

fn moment<'de, D: Deserializer<'de>>(from: D) -> Result<Wall, D::Error> {
    let moment: jiff::Timestamp = String::deserialize(from)?.parse().map_err(serde::de::Error::custom)?;
    Ok(Wall(moment.as_millisecond()))
}

fn choice<'de, D: Deserializer<'de>>(from: D) -> Result<Option<String>, D::Error> {
    #[derive(Deserialize)]
    struct Choice {
        #[serde(alias = "text")]
        name: Option<String>,
    }
    Ok(Option::<Choice>::deserialize(from)?.and_then(|choice| choice.name))
}

/// An app may have the same login as a person, so it gets the suffix that GitHub shows.
fn author<'de, D: Deserializer<'de>>(from: D) -> Result<Option<String>, D::Error> {
    #[derive(Deserialize)]
    struct Actor {
        #[serde(rename = "__typename")]
        kind: String,
        login: String,
    }
    let name = |actor: Actor| if actor.kind == "Bot" { actor.login + "[bot]" } else { actor.login };
    Ok(Option::<Actor>::deserialize(from)?.map(name))
}
