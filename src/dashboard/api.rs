//! The few requests that the page needs. Nothing else of the control interface is within the page's reach.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::Router;
use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use serde::{Deserialize, Serialize};

use crate::core::RunId;
use crate::daemon::api;
use crate::daemon::api::wire::*;
use crate::km::bridge::Client;
use crate::run::log::{self, RunLog};
use crate::run::spool::RunFolder;
use crate::util::time::{DAY, Millis, wall_clock};
use crate::util::{private_file, text};

const MAX_RUNS_LISTED: usize = 100;
const DAYS_CHARTED: i64 = 14;
const MAX_TITLE_CHARS: usize = 200;
const TITLES_SQL: &str = "SELECT id, substr(content, 1, 1000) AS content FROM blocks
                          WHERE deleted = 0 AND is_field_form IS NOT 1 AND id IN (SELECT value FROM json_each(?))";
const TITLES_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Api {
    pub daemon: api::Client,
    pub kill_switch_file: PathBuf,
    pub notes: Client,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Action {
    Cancel(String),
    Retry(String),
    Pause(Target),
    Resume(Target),
    Approve(String),
    Deny(String),
    KillSwitch(bool),
}

#[derive(Serialize)]
struct Overview {
    status: Status,
    runs: Vec<Run>,
    usage: Vec<UsageGroup>,
    /// When each charted day begins.
    days: Vec<Millis>,
}

#[derive(Serialize)]
struct RunPage {
    run: RunWithFolder,
    #[serde(flatten)]
    log: Log,
}

#[derive(Serialize)]
enum Log {
    #[serde(rename = "log")]
    Read(RunLog),
    #[serde(rename = "logError")]
    Unreadable(String),
}

impl Api {
    pub fn routes(self) -> Router {
        let run = |State(api), Path(id): Path<RunId>| blocking(api, move |api| api.run(id));
        let act = |State(api), body: Bytes| blocking(api, move |api| api.act(serde_json::from_slice(&body)?));
        let titles = async |State(api): State<Arc<Self>>, body: Bytes| respond(api.titles(&body).await);
        Router::new()
            .route("/api/overview", get(|State(api)| blocking(api, Self::overview)))
            .route("/api/runs/{id}", get(run))
            .route("/api/actions", post(act))
            .route("/api/titles", post(titles))
            .with_state(Arc::new(self))
    }

    fn overview(&self) -> Result<Overview> {
        let today = wall_clock().0 / DAY;
        let days: Vec<_> = (0..DAYS_CHARTED).rev().map(|ago| (today - ago) * DAY).collect();
        Ok(Overview {
            status: self.daemon.status()?,
            runs: self.daemon.runs(Filter { limit: Some(MAX_RUNS_LISTED), ..Filter::default() })?,
            usage: self
                .daemon
                .usage(Filter { since: days.first().copied(), ..Filter::default() }, Grouping::Day)?,
            days,
        })
    }

    fn run(&self, id: RunId) -> Result<RunPage> {
        let run = self.daemon.run(id.into())?;
        let log = match log::read(&RunFolder::at(run.folder.clone().into())) {
            Ok(log) => Log::Read(log),
            Err(error) if error.kind() == ErrorKind::NotFound => {
                Log::Unreadable("its folder has been tidied away".into())
            }
            Err(error) => Log::Unreadable(error.to_string()),
        };
        Ok(RunPage { run, log })
    }

    fn act(&self, action: Action) -> Result<Steered> {
        let steering = match action {
            Action::Cancel(id) => Steering::Cancel(id),
            Action::Retry(id) => Steering::Retry(id),
            Action::Pause(target) => Steering::Pause(target),
            Action::Resume(target) => Steering::Resume(target),
            Action::Approve(id) => Steering::Decide(id, Decision::Approved),
            Action::Deny(id) => Steering::Decide(id, Decision::Denied),
            Action::KillSwitch(on) => return self.set_kill_switch(on),
        };
        self.daemon.steer(steering)
    }

    /// The file is the interface here, and works even when the store does not.
    fn set_kill_switch(&self, on: bool) -> Result<Steered> {
        let file = &self.kill_switch_file;
        let (moved, already, message) = if on {
            (private_file::create(file, b""), ErrorKind::AlreadyExists, "the kill switch is on")
        } else {
            (std::fs::remove_file(file), ErrorKind::NotFound, "the kill switch's file is removed")
        };
        moved
            .or_else(|error| if error.kind() == already { Ok(()) } else { Err(error) })
            .with_context(|| format!("cannot change {}", file.display()))?;
        Ok(Steered { message: message.into() })
    }

    /// The store has only the start of a request, and not of older ones, so the tab is asked what they say.
    async fn titles(&self, body: &[u8]) -> Result<BTreeMap<String, String>> {
        #[derive(Deserialize)]
        struct Block {
            id: String,
            content: String,
        }
        let ids = [serde_json::to_string(&serde_json::from_slice::<Vec<String>>(body)?)?.into()];
        let blocks = tokio::time::timeout(TITLES_TIMEOUT, self.notes.sql::<Block>(TITLES_SQL, &ids)).await;
        let blocks = blocks.context("the tab did not answer")??;
        Ok(blocks
            .into_iter()
            .map(|block| (block.id, text::clean_line(&block.content, MAX_TITLE_CHARS)))
            .collect())
    }
}

async fn blocking<T: Serialize + Send + 'static>(
    api: Arc<Api>,
    call: impl FnOnce(&Api) -> Result<T> + Send + 'static,
) -> Response {
    respond(tokio::task::spawn_blocking(move || call(&api)).await.unwrap_or_else(|error| Err(error.into())))
}

/// A refusal is a sentence in plain text.
fn respond(answer: Result<impl Serialize>) -> Response {
    match answer.and_then(|answer| Ok(serde_json::to_string(&answer)?)) {
        Ok(json) => ([(CONTENT_TYPE, "application/json")], json).into_response(),
        Err(error) => (StatusCode::UNPROCESSABLE_ENTITY, format!("{error:#}")).into_response(),
    }
}
