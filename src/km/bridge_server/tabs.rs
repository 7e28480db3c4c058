//! The routes for the app's tabs, which show the bridge secret.

use axum::Router;
use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::routing::{get, post};
use serde::Deserialize;
use serde_json::json;

use super::Bridge;
use super::http::{
    Answer, CLIENT_HEADER, Refusal, fields, header_text, poll_time, query, read_json, reply, reply_text,
    require_secret,
};
use super::hub::Hub;
use crate::limits::{MAX_BODY_BYTES, MAX_REGISTRATION_BYTES, MAX_TAB_EVENT_BYTES};

/// Shorter than the silence after which a tab is forgotten.
const MAX_POLL_MS: u64 = 55_000;

pub fn routes() -> Router<Bridge> {
    Router::new()
        .route("/runtime/clients/{id}", post(register))
        .route("/runtime/commands/next", get(next_command))
        .route("/runtime/commands/{id}/result", post(finish))
        .route("/runtime/events", post(publish))
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Poll {
    client_id: String,
    timeout_ms: Option<u64>,
}

/// The server drops a request whose connection has closed, which is how a closed tab is noticed at once.
/// A tab that only gave up its poll registers again before the next poll.
struct OpenPoll<'a> {
    bridge: &'a Bridge,
    client_id: &'a str,
    is_answered: bool,
}

impl<'a> OpenPoll<'a> {
    fn begin(bridge: &'a Bridge, client_id: &'a str) -> Option<Self> {
        let is_known = bridge.with_hub(|hub, now_ms| hub.tabs.open_poll(client_id, now_ms));
        is_known.then(|| Self { bridge, client_id, is_answered: false })
    }
}

impl Drop for OpenPoll<'_> {
    fn drop(&mut self) {
        self.bridge.change(|hub, now_ms| {
            if hub.tabs.close_poll(self.client_id, now_ms) && !self.is_answered {
                hub.close_tab(self.client_id, now_ms);
            }
        });
    }
}

async fn register(
    State(bridge): State<Bridge>,
    Path(client_id): Path<String>,
    headers: HeaderMap,
    body: Body,
) -> Answer {
    require_secret(&bridge, &headers)?;
    let registration = fields(&read_json(body, MAX_REGISTRATION_BYTES).await?)?;
    bridge.with_hub(|hub, now_ms| hub.tabs.register(&client_id, &registration, now_ms))?;
    Ok(reply(StatusCode::OK, &json!({ "ok": true })))
}

async fn next_command(State(bridge): State<Bridge>, headers: HeaderMap, uri: Uri) -> Answer {
    require_secret(&bridge, &headers)?;
    let Poll { client_id, timeout_ms } = query(&uri)?;
    // A forgotten tab is sent back at once, to register again.
    let mut command = None;
    if let Some(mut poll) = OpenPoll::begin(&bridge, &client_id) {
        let next = |hub: &mut Hub, now_ms| match hub.tabs.knows(&client_id) {
            true => hub.commands.deliver(&client_id, now_ms).map(Some),
            false => Some(None),
        };
        command = bridge.wait_for(poll_time(timeout_ms, MAX_POLL_MS), next).await.flatten();
        poll.is_answered = true;
    }
    Ok(reply_text(StatusCode::OK, command.unwrap_or_else(|| "null".into())))
}

async fn finish(
    State(bridge): State<Bridge>,
    Path(id): Path<String>,
    headers: HeaderMap,
    body: Body,
) -> Answer {
    require_secret(&bridge, &headers)?;
    let client_id = header_text(&headers, CLIENT_HEADER).unwrap_or_default();
    // The command ran even if its result cannot be kept, so the command completes without a result.
    let (result, answer) = match read_json(body, MAX_BODY_BYTES).await {
        Ok(result) => (Some(result), Ok(reply(StatusCode::OK, &json!({ "ok": true })))),
        Err(refusal @ Refusal::TooLarge(_)) => (None, Err(refusal)),
        Err(refusal) => return Err(refusal),
    };
    bridge.change(|hub, now_ms| {
        hub.tabs.mark_seen(client_id, now_ms);
        hub.commands.complete(&id, client_id, result, now_ms)
    })?;
    answer
}

async fn publish(State(bridge): State<Bridge>, headers: HeaderMap, body: Body) -> Answer {
    require_secret(&bridge, &headers)?;
    let client_id = header_text(&headers, CLIENT_HEADER).unwrap_or_default();
    let event = read_json(body, MAX_TAB_EVENT_BYTES).await?;
    let seq = bridge.change(|hub, now_ms| hub.publish(client_id, event, now_ms))?;
    Ok(reply(StatusCode::ACCEPTED, &json!({ "ok": true, "seq": seq })))
}
