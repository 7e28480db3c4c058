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
    Answer, CLIENT_HEADER, MAX_BODY_BYTES, Refusal, fields, header_text, poll_time, query, read_json, reply,
    reply_text, require_secret,
};

/// Shorter than the silence after which a tab is forgotten.
const MAX_POLL_MS: u64 = 55_000;
const MAX_REGISTRATION_BYTES: usize = 1 << 20;
const MAX_EVENT_BYTES: usize = 256 << 10;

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
    let command = bridge
        .wait_for(poll_time(timeout_ms, MAX_POLL_MS), |hub, now_ms| match hub.tabs.hear(&client_id, now_ms) {
            Some(_) => hub.commands.deliver(&client_id, now_ms).map(Some),
            // A forgotten tab is sent back at once, to register again.
            None => Some(None),
        })
        .await;
    Ok(reply_text(StatusCode::OK, command.flatten().unwrap_or_else(|| "null".into())))
}

async fn finish(
    State(bridge): State<Bridge>,
    Path(id): Path<String>,
    headers: HeaderMap,
    body: Body,
) -> Answer {
    require_secret(&bridge, &headers)?;
    let client_id = header_text(&headers, CLIENT_HEADER).unwrap_or_default();
    // The command ran even if its result cannot be kept, so it completes without one.
    let (result, answer) = match read_json(body, MAX_BODY_BYTES).await {
        Ok(result) => (Some(result), Ok(reply(StatusCode::OK, &json!({ "ok": true })))),
        Err(refusal @ Refusal::TooLarge(_)) => (None, Err(refusal)),
        Err(refusal) => return Err(refusal),
    };
    bridge.change(|hub, now_ms| {
        hub.tabs.hear(client_id, now_ms);
        hub.commands.complete(&id, client_id, result, now_ms)
    })?;
    answer
}

async fn publish(State(bridge): State<Bridge>, headers: HeaderMap, body: Body) -> Answer {
    require_secret(&bridge, &headers)?;
    let client_id = header_text(&headers, CLIENT_HEADER).unwrap_or_default();
    let event = read_json(body, MAX_EVENT_BYTES).await?;
    let seq = bridge.change(|hub, now_ms| hub.publish(client_id, event, now_ms))?;
    Ok(reply(StatusCode::ACCEPTED, &json!({ "ok": true, "seq": seq })))
}
