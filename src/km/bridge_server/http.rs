//! What the routes share: credentials, bodies, answers and refusals.

use std::time::Duration;

use axum::body::Body;
use axum::extract::Query;
use axum::http::{HeaderMap, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use serde_json::value::RawValue;

use super::Bridge;
pub use crate::km::bridge::SECRET_HEADER;
use crate::limits::MAX_JSON_VALUES_IN_A_BODY;
use crate::util::json::{has_more_values, parse_lossy};
use crate::util::secret;

pub const CLIENT_HEADER: &str = "x-agent-runtime-client-id";

const DEFAULT_POLL_MS: u64 = 25_000;

pub type Answer = Result<Response, Refusal>;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error("{0}")]
    Malformed(String),
    #[error("No open tab has registered this token. Open the app, or pair again if the token was revoked.")]
    UnknownToken,
    #[error("The bridge secret is missing or wrong. Pair the app with this bridge again.")]
    WrongSecret,
    #[error("This origin may not use the bridge. To allow it, add it to AGENT_RUNTIME_ALLOWED_ORIGINS.")]
    ForeignOrigin,
    #[error("The bridge answers only to loopback host names, such as 127.0.0.1.")]
    ForeignHost,
    #[error("This token is read-only, and the command may write. Pair a read-write token.")]
    ReadOnly,
    #[error("This command belongs to another token or tab.")]
    NotYours,
    #[error("Unknown command: {0}")]
    UnknownCommand(String),
    #[error("Not found")]
    NoRoute,
    #[error("This tab is not registered with the bridge.")]
    UnknownTab,
    #[error("The body is over the limit of {0} bytes.")]
    TooLarge(usize),
    #[error("The bridge holds too many {0}. Try again shortly.")]
    Full(&'static str),
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let status = match self {
            Self::Malformed(_) => StatusCode::BAD_REQUEST,
            Self::UnknownToken | Self::WrongSecret => StatusCode::UNAUTHORIZED,
            Self::ForeignOrigin | Self::ForeignHost | Self::ReadOnly | Self::NotYours => {
                StatusCode::FORBIDDEN
            }
            Self::UnknownCommand(_) | Self::NoRoute => StatusCode::NOT_FOUND,
            Self::UnknownTab => StatusCode::CONFLICT,
            Self::TooLarge(_) => StatusCode::PAYLOAD_TOO_LARGE,
            Self::Full(_) => StatusCode::SERVICE_UNAVAILABLE,
        };
        reply(status, &json!({ "error": self.to_string() }))
    }
}

pub fn reply(status: StatusCode, body: &impl Serialize) -> Response {
    match serde_json::to_string(body) {
        Ok(text) => reply_text(status, text),
        Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}

pub fn reply_text(status: StatusCode, json: String) -> Response {
    (status, [(header::CONTENT_TYPE, "application/json")], json).into_response()
}

pub fn header_text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

pub fn bearer(headers: &HeaderMap) -> Result<&str, Refusal> {
    match header_text(headers, "authorization").and_then(|value| value.split_once(' ')) {
        Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") => Ok(token.trim()),
        _ => Err(Refusal::UnknownToken),
    }
}

pub fn require_secret(bridge: &Bridge, headers: &HeaderMap) -> Result<(), Refusal> {
    match header_text(headers, SECRET_HEADER) {
        Some(shown) if secret::matches(shown, &bridge.0.options.secret) => Ok(()),
        _ => Err(Refusal::WrongSecret),
    }
}

pub fn query<T: DeserializeOwned>(uri: &Uri) -> Result<T, Refusal> {
    Query::try_from_uri(uri).map(|Query(query)| query).map_err(|error| Refusal::Malformed(error.body_text()))
}

pub fn poll_time(asked_ms: Option<u64>, max_ms: u64) -> Duration {
    Duration::from_millis(asked_ms.unwrap_or(DEFAULT_POLL_MS).min(max_ms))
}

/// Checks that the body is JSON, and keeps it as it was written.
pub async fn read_json(body: Body, max_bytes: usize) -> Result<Box<RawValue>, Refusal> {
    let bytes = axum::body::to_bytes(body, max_bytes).await.map_err(|error| {
        let error = error.into_inner();
        if error.is::<http_body_util::LengthLimitError>() {
            Refusal::TooLarge(max_bytes)
        } else {
            Refusal::Malformed(format!("The body could not be read: {error}"))
        }
    })?;
    serde_json::from_str(&String::from_utf8_lossy(&bytes))
        .map_err(|error| Refusal::Malformed(format!("The body is not JSON: {error}")))
}

/// The body's fields, for the bridge's own decisions. Of two equal keys the last wins, as in the tab.
pub fn fields(json: &RawValue) -> Result<serde_json::Value, Refusal> {
    if has_more_values(json.get().as_bytes(), MAX_JSON_VALUES_IN_A_BODY) {
        let limit =
            format!("The body is over the limit of {MAX_JSON_VALUES_IN_A_BODY} JSON values. Send less.");
        return Err(Refusal::Malformed(limit));
    }
    parse_lossy(json.get().as_bytes())
        .map(serde_json::Value::Object)
        .map_err(|error| Refusal::Malformed(format!("The body must be a JSON object: {error}")))
}
