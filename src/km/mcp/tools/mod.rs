//! Carrying out a tool call as bridge commands.
//!
//! Nothing about the tab is remembered: a call tries the later app's command, and does without it if the tab lacks
//! it. So a tab that is reloaded or replaced during a run needs no new server.

mod append;
mod names;
mod offer;
mod pages;
mod reads;
#[cfg(test)]
mod tests;
mod views;
mod writes;

use std::time::Duration;

use serde_json::Value;

use super::call::Call;
use super::guard::{Guard, Refusal};
use crate::core::{Millis, wall_clock};
use crate::km::bridge::{BridgeError, Client};
use crate::km::journal::{Journal, JournalError};
use crate::km::sql_check::SqlError;

#[derive(Debug, thiserror::Error)]
pub enum ToolError {
    #[error("bad call: {0}")]
    BadCall(String),
    #[error(transparent)]
    Sql(#[from] SqlError),
    #[error("nothing was written: {0}")]
    Guard(#[from] Refusal),
    #[error(transparent)]
    Bridge(#[from] BridgeError),
    #[error("nothing was written: {0}")]
    Journal(JournalError),
    #[error("there is no block {0}; it may have been deleted")]
    NoSuchBlock(String),
    #[error(
        "{0:?} names no block, page or day; find it with `page` or `search`. A write to [[{0}]] creates that page"
    )]
    NoSuchName(String),
    #[error("there is no page {0:?} yet")]
    NoSuchPage(String),
    #[error("nothing was written: the block's text is not `expectedContent`; read it again")]
    Stale,
    #[error(
        "this build of the app cannot take `{0}`; leave it out, or have the user reload the tab to update it"
    )]
    LaterArgument(&'static str),
    #[error(
        "this build of the app cannot hand out attachments; tell the user that you could not see it, and that \
         reloading the tab updates the app"
    )]
    NoMedia,
    #[error(
        "only the first {written} of {count} blocks were added, so read before you add the rest: {cause}"
    )]
    Partial { written: usize, count: usize, cause: String },
}

impl From<JournalError> for ToolError {
    fn from(error: JournalError) -> Self {
        match error {
            JournalError::Bridge(error) => Self::Bridge(error),
            error => Self::Journal(error),
        }
    }
}

/// What the model gets.
#[derive(Debug)]
pub struct Reply {
    pub text: String,
    pub image: Option<Image>,
}

#[derive(Debug)]
pub struct Image {
    pub mime: String,
    pub base64: String,
}

impl From<String> for Reply {
    fn from(text: String) -> Self {
        Self { text, image: None }
    }
}

impl From<Value> for Reply {
    fn from(value: Value) -> Self {
        match value {
            Value::String(text) => text.into(),
            value => value.to_string().into(),
        }
    }
}

pub struct Tools {
    client: Client,
    guard: Option<Guard>,
    journal: Option<Journal>,
    started_ms: Millis,
    max_append_duration: Duration,
    /// Models call tools side by side. Two edits of one block would lose one, or add up to a link that neither had.
    writing: tokio::sync::Mutex<()>,
}

impl Tools {
    pub fn new(client: Client, guard: Option<Guard>, journal: Option<Journal>) -> Self {
        Self {
            client,
            guard,
            journal,
            started_ms: wall_clock().0,
            max_append_duration: append::MAX_DURATION,
            writing: Default::default(),
        }
    }

    pub async fn call(&self, name: &str, arguments: Value) -> Result<Reply, ToolError> {
        match Call::parse(name, arguments).map_err(ToolError::BadCall)? {
            Call::Read(call) => self.read(call).await,
            Call::Write(call) => {
                let _turn = self.writing.lock().await;
                Ok(self.write(call).await?.into())
            }
        }
    }
}

/// Sends a read that only a later app has. An older bridge takes it for a write, and refuses a read-only token.
async fn read_later(client: &Client, command: Value) -> Result<Value, BridgeError> {
    let kind = command["type"].as_str().unwrap_or_default().to_owned();
    match client.read(command).await {
        Err(BridgeError::ReadOnly) => Err(BridgeError::Unsupported { command: kind }),
        outcome => outcome,
    }
}

/// `None` if the tab lacks the command, which then has changed nothing.
fn if_supported(outcome: Result<Value, impl Into<ToolError>>) -> Result<Option<Value>, ToolError> {
    match outcome.map_err(Into::into) {
        Err(ToolError::Bridge(BridgeError::Unsupported { .. })) => Ok(None),
        outcome => outcome.map(Some),
    }
}
