//! The routes for programs, which show a token.

use axum::Router;
use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::routing::{get, post};
use serde::Deserialize;
use serde_json::json;

use super::http::{Answer, Refusal, bearer, fields, poll_time, query, read_json, reply, require_secret};
use super::hub::{Reader, Submission};
use super::{Bridge, access};
use crate::limits::MAX_BODY_BYTES;

const MAX_WAIT_MS: u64 = 60_000;

pub fn routes() -> Router<Bridge> {
    Router::new()
        .route("/health", get(health))
        .route("/runtime/whoami", get(whoami))
        .route("/runtime/commands", post(submit))
        .route("/runtime/commands/{id}", get(record))
        .route("/runtime/events/next", get(next_events))
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Parameters {
    detail: Option<String>,
    wait_ms: Option<u64>,
    after_seq: Option<u64>,
    timeout_ms: Option<u64>,
}

async fn health(State(bridge): State<Bridge>, headers: HeaderMap, uri: Uri) -> Answer {
    if query::<Parameters>(&uri)?.detail.as_deref() != Some("1") {
        return Ok(reply(StatusCode::OK, &json!({ "ok": true })));
    }
    require_secret(&bridge, &headers)?;
    Ok(reply(StatusCode::OK, &bridge.with_hub(|hub, _| hub.overview())))
}

async fn whoami(State(bridge): State<Bridge>, headers: HeaderMap) -> Answer {
    let token = bearer(&headers)?;
    bridge.with_hub(|hub, now_ms| Ok(reply(StatusCode::OK, &hub.tabs.route(token, None, now_ms)?)))
}

async fn submit(State(bridge): State<Bridge>, headers: HeaderMap, body: Body) -> Answer {
    let token = bearer(&headers)?;
    // A stranger is refused before the bridge spends memory on its body.
    let read_only = bridge
        .with_hub(|hub, now_ms| hub.tabs.route(token, None, now_ms).map(|route| route.is_read_only()))?;
    let body = read_json(body, MAX_BODY_BYTES).await?;
    let command = fields(&body)?;
    let kind = command["type"]
        .as_str()
        .ok_or_else(|| Refusal::Malformed("A command needs a string `type`.".into()))?;
    let submission = Submission {
        token,
        kind,
        workspace_id: command["workspaceId"].as_str().or(command["data"]["workspaceId"].as_str()),
        known_to_only_read: read_only && access::only_reads(&command),
        body: &body,
    };
    let (id, audience) = bridge.change(|hub, now_ms| hub.submit(submission, now_ms))?;
    Ok(reply(StatusCode::ACCEPTED, &json!({ "id": id, "audience": audience })))
}

/// Answers at once, or with `waitMs` as soon as the command has ended.
async fn record(
    State(bridge): State<Bridge>,
    Path(id): Path<String>,
    headers: HeaderMap,
    uri: Uri,
) -> Answer {
    let reader = match require_secret(&bridge, &headers) {
        Ok(()) => Reader::Owner,
        Err(_) => Reader::Token(bearer(&headers)?),
    };
    let max_wait = poll_time(query::<Parameters>(&uri)?.wait_ms.or(Some(0)), MAX_WAIT_MS);
    bridge
        .wait_for(max_wait, |hub, now_ms| {
            (!hub.record(&id, reader, now_ms).is_ok_and(|r| r.is_open())).then_some(())
        })
        .await;
    bridge.with_hub(|hub, now_ms| Ok(reply(StatusCode::OK, hub.record(&id, reader, now_ms)?)))
}

async fn next_events(State(bridge): State<Bridge>, headers: HeaderMap, uri: Uri) -> Answer {
    let token = bearer(&headers)?;
    let Parameters { after_seq, timeout_ms, .. } = query(&uri)?;
    if after_seq.is_some() {
        let max_wait = poll_time(timeout_ms, MAX_WAIT_MS);
        bridge
            .wait_for(max_wait, |hub, now_ms| {
                (!hub.events_after(token, after_seq, now_ms).is_ok_and(|page| page.is_empty())).then_some(())
            })
            .await;
    }
    bridge.with_hub(|hub, now_ms| Ok(reply(StatusCode::OK, &hub.events_after(token, after_seq, now_ms)?)))
}
