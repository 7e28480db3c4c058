//! The few requests that the page needs. Nothing else of the control interface is within its reach.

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
use serde::Deserialize;
use serde_json::{Value, json};

use crate::config::Paths;
use crate::core::{DAY, Decision, RunId, wall_clock};
use crate::daemon::api::{self, Filter, Grouping, Request, Steering, Target};
use crate::km::bridge::Client;
use crate::run::log;
use crate::run::spool::RunFolder;
use crate::util::{private_file, text};

const RUNS_LISTED: usize = 100;
const DAYS_CHARTED: i64 = 14;
const TITLE_CHARS: usize = 200;
const TITLES_SQL: &str = "SELECT id, substr(content, 1, 1000) AS content FROM blocks
                          WHERE deleted = 0 AND is_field_form IS NOT 1 AND id IN (SELECT value FROM json_each(?))";
const TITLES_PATIENCE: Duration = Duration::from_secs(5);

pub struct Api {
    pub config_file: PathBuf,
    pub paths: Paths,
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

    fn send(&self, request: Request) -> Result<Value> {
        api::send_by_file(&self.config_file, &self.paths, &request)
    }

    fn overview(&self) -> Result<Value> {
        let days: Vec<_> = (0..DAYS_CHARTED).rev().map(|ago| (wall_clock() / DAY - ago) * DAY).collect();
        let charted = Filter { since: days.first().copied(), ..Filter::default() };
        Ok(json!({
            "status": self.send(Request::Status)?,
            "runs": self.send(Request::Runs { filter: Filter { limit: Some(RUNS_LISTED), ..Filter::default() } })?,
            "usage": self.send(Request::Usage { filter: charted, by: Grouping::Day })?,
            "days": days,
        }))
    }

    fn run(&self, id: RunId) -> Result<Value> {
        let run = self.send(Request::Run { id: id.to_string() })?;
        let folder = RunFolder::at(run["folder"].as_str().context("the run has no folder")?.into());
        Ok(match log::read(&folder) {
            Ok(log) => json!({"run": run, "log": log}),
            Err(error) if error.kind() == ErrorKind::NotFound => {
                json!({"run": run, "logError": "its folder has been tidied away"})
            }
            Err(error) => json!({"run": run, "logError": error.to_string()}),
        })
    }

    fn act(&self, action: Action) -> Result<Value> {
        let steering = match action {
            Action::Cancel(id) => Steering::Cancel(id),
            Action::Retry(id) => Steering::Retry(id),
            Action::Pause(target) => Steering::Pause(target),
            Action::Resume(target) => Steering::Resume(target),
            Action::Approve(id) => Steering::Decide(id, Decision::Approved),
            Action::Deny(id) => Steering::Decide(id, Decision::Denied),
            Action::KillSwitch(on) => return self.set_kill_switch(on),
        };
        self.send(Request::Steer { steering })
    }

    /// The file is the interface here, and works even when the store does not.
    fn set_kill_switch(&self, on: bool) -> Result<Value> {
        let file = self.paths.kill_switch_file();
        let (moved, already, message) = if on {
            (private_file::create(&file, b""), ErrorKind::AlreadyExists, "the kill switch is on")
        } else {
            (std::fs::remove_file(&file), ErrorKind::NotFound, "the kill switch's file is removed")
        };
        moved
            .or_else(|error| if error.kind() == already { Ok(()) } else { Err(error) })
            .with_context(|| format!("cannot change {}", file.display()))?;
        Ok(json!({"message": message}))
    }

    /// The store keeps no note text, so the tab is asked what the requests say.
    async fn titles(&self, body: &[u8]) -> Result<Value> {
        #[derive(Deserialize)]
        struct Block {
            id: String,
            content: String,
        }
        let ids = [json!(serde_json::from_slice::<Vec<String>>(body)?).to_string().into()];
        let blocks = tokio::time::timeout(TITLES_PATIENCE, self.notes.sql::<Block>(TITLES_SQL, &ids)).await;
        let blocks = blocks.context("the tab did not answer")??;
        Ok(blocks
            .into_iter()
            .map(|block| (block.id, text::clean_line(&block.content, TITLE_CHARS)))
            .collect())
    }
}

async fn blocking(api: Arc<Api>, call: impl FnOnce(&Api) -> Result<Value> + Send + 'static) -> Response {
    respond(tokio::task::spawn_blocking(move || call(&api)).await.unwrap_or_else(|error| Err(error.into())))
}

/// A refusal is a sentence in plain text.
fn respond(answer: Result<Value>) -> Response {
    match answer {
        Ok(value) => ([(CONTENT_TYPE, "application/json")], value.to_string()).into_response(),
        Err(error) => (StatusCode::UNPROCESSABLE_ENTITY, format!("{error:#}")).into_response(),
    }
}
