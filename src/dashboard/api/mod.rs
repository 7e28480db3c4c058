//! The few requests that the page needs. Nothing else of the control interface is within the page's reach.

mod actions;
mod history;
mod overview;
mod run;
mod titles;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use axum::Router;
use axum::body::Bytes;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, get, post};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::Semaphore;

use crate::core::RunId;
use crate::daemon::api;
use crate::km::bridge::Client;
use crate::util::mutex::Mutex;

pub struct Api {
    daemon: api::Client,
    kill_switch_file: PathBuf,
    notes: Client,
    /// One poll at a time, so that a frozen daemon holds one thread and one connection.
    polling: Arc<Semaphore>,
    /// The poll's last chart, with the version of the history that it sums up.
    chart: Mutex<Option<(String, overview::Chart)>>,
}

impl Api {
    pub fn new(daemon: api::Client, kill_switch_file: PathBuf, notes: Client) -> Self {
        Self {
            daemon,
            kill_switch_file,
            notes,
            polling: Arc::new(Semaphore::new(1)),
            chart: Mutex::default(),
        }
    }

    pub fn routes(self) -> Router {
        let live = async |State(api): State<Arc<Self>>| respond(api.live().await);
        let history = |State(api), Query(address)| blocking(api, move |api| api.history(address));
        let run = |State(api), Path(id): Path<RunId>| blocking(api, move |api| api.run(id));
        let changes = |State(api), Path(id): Path<RunId>| blocking(api, move |api| api.changes(id));
        let titles = async |State(api): State<Arc<Self>>, body: Bytes| respond(api.titles(&body).await);
        Router::new()
            .route("/api/live", get(live))
            .route("/api/overview", reading(Self::summary))
            .route("/api/history", get(history))
            .route("/api/decisions", reading(|api| api.daemon.decisions()))
            .route("/api/worktrees", reading(|api| Ok(api.daemon.worktrees()?.list()?)))
            .route("/api/runs/{id}", get(run))
            .route("/api/runs/{id}/changes", get(changes))
            .route("/api/titles", post(titles))
            .route("/api/subjects", taking(|api, threads| api.daemon.subjects(threads)))
            .route("/api/orders", taking(|api, order| api.daemon.act(order)))
            .route("/api/undo", taking(Self::undo))
            .route("/api/actions", taking(Self::steer))
            .with_state(Arc::new(self))
    }
}

fn reading<T: Serialize + Send + 'static>(call: fn(&Api) -> Result<T>) -> MethodRouter<Arc<Api>> {
    get(move |State(api)| blocking(api, call))
}

fn taking<Body: DeserializeOwned + 'static, T: Serialize + Send + 'static>(
    call: fn(&Api, Body) -> Result<T>,
) -> MethodRouter<Arc<Api>> {
    post(move |State(api), body: Bytes| blocking(api, move |api| call(api, serde_json::from_slice(&body)?)))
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
        Err(error) if error.is::<api::NoAnswer>() => {
            (StatusCode::GATEWAY_TIMEOUT, "the daemon did not answer").into_response()
        }
        Err(error) => (StatusCode::UNPROCESSABLE_ENTITY, format!("{error:#}")).into_response(),
    }
}
