//! The commands that the app takes, and its refusals.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::blocks::Properties;
use super::watches::Registration;
use crate::util::json::parse_lossy;

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "kebab-case", rename_all_fields = "camelCase")]
pub enum Command {
    Ping,
    Sql {
        sql: String,
        #[serde(default)]
        params: Vec<Value>,
        #[serde(default)]
        mode: SqlMode,
    },
    Page {
        name: String,
    },
    Backlinks {
        #[serde(alias = "blockId")]
        id: String,
    },
    GetBlock {
        #[serde(alias = "blockId")]
        id: String,
    },
    GetSubtree {
        root_id: String,
    },
    Search {
        query: String,
        limit: Option<u32>,
    },
    DailyNote {
        date: String,
    },
    CreateBlock {
        parent_id: Option<String>,
        #[serde(default)]
        content: String,
        #[serde(default)]
        data: NewBlockData,
    },
    UpdateBlock {
        #[serde(alias = "blockId")]
        id: String,
        content: Option<String>,
        #[serde(default)]
        replace_properties: bool,
    },
    MoveBlock {
        id: String,
        parent_id: Option<String>,
        position: Position,
    },
    DeleteBlock {
        id: String,
    },
    RestoreBlock {
        id: String,
    },
    ReconcileMarkdownSubtree(Reconcile),
    WatchEvents(Registration),
    #[serde(other)]
    Unknown,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SqlMode {
    #[default]
    All,
    Get,
    Optional,
    Execute,
}

#[derive(Default, Deserialize)]
pub struct NewBlockData {
    pub id: Option<String>,
}

#[derive(Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase", rename_all_fields = "camelCase")]
pub enum Position {
    First,
    Last,
    Before { sibling_id: String },
    After { sibling_id: String },
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Reconcile {
    pub parent_id: String,
    pub markdown: String,
    pub key: String,
    #[serde(default)]
    pub shape: Shape,
    #[serde(default, rename = "final")]
    pub is_final: bool,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Shape {
    #[default]
    Outline,
    Block,
}

/// Properties are read apart from the rest: the app keeps half a surrogate pair there, but not in text.
pub fn parse(json: &[u8]) -> Result<(Command, Properties), Failure> {
    #[derive(Deserialize)]
    struct Fields {
        properties: Option<Properties>,
    }
    let command = parse_lossy(json).map_err(Failure::invalid)?;
    let fields: Fields = parse_lossy(json).map_err(Failure::invalid)?;
    Ok((command, fields.properties.unwrap_or_default()))
}

/// A command's result as the bridge carries it.
pub fn envelope(outcome: Result<Box<RawValue>, Failure>) -> String {
    match outcome {
        Ok(value) => format!(r#"{{"ok":true,"value":{value}}}"#),
        Err(error) => json!({ "ok": false, "error": error }).to_string(),
    }
}

/// A JavaScript error. Programs match on some names and messages, so those are the app's own.
#[derive(Debug, Serialize, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    name: &'static str,
    message: String,
}

impl Failure {
    pub fn new(message: impl Into<String>) -> Self {
        Self::named("Error", message)
    }

    pub fn named(name: &'static str, message: impl Into<String>) -> Self {
        Self { name, message: message.into() }
    }

    pub fn invalid(reason: impl std::fmt::Display) -> Self {
        Self::new(format!("Invalid command body: {reason}"))
    }

    pub fn unknown_command() -> Self {
        Self::invalid("Invalid discriminator value.")
    }
}

impl From<rusqlite::Error> for Failure {
    fn from(error: rusqlite::Error) -> Self {
        match error {
            rusqlite::Error::SqlInputError { msg, .. } => Self::new(msg),
            other => Self::new(other.to_string()),
        }
    }
}

impl From<serde_json::Error> for Failure {
    fn from(error: serde_json::Error) -> Self {
        Self::new(error.to_string())
    }
}
