//! Which web pages may reach the bridge, and what a read-only token may send.

use std::net::IpAddr;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderName, HeaderValue, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use serde_json::Value;

use super::http::{Refusal, header_text};
use super::{Bridge, Options};

const APP_ORIGIN: &str = "https://stvad.github.io";

const CORS_HEADERS: [(&str, &str); 5] = [
    ("access-control-allow-methods", "GET,POST,OPTIONS"),
    (
        "access-control-allow-headers",
        "authorization,content-type,x-agent-runtime-secret,x-agent-runtime-client-id",
    ),
    // Chromium asks for this before it lets a public page call loopback.
    ("access-control-allow-private-network", "true"),
    ("access-control-max-age", "600"),
    ("vary", "origin"),
];

const READING_COMMANDS: [&str; 20] = [
    "ping",
    "health",
    "runtime-summary",
    "describe-runtime",
    "data-model",
    "audit-properties",
    "get-block",
    "get-subtree",
    "backlinks",
    "grouped-backlinks",
    "page",
    "daily-note",
    "search",
    "comments",
    "recent-changes",
    "block-history",
    "resolve-block-id",
    "list-contributors",
    "audit-extension",
    "read-media",
];

/// Stands before every route.
pub async fn guard(State(bridge): State<Bridge>, request: Request, next: Next) -> Response {
    let options = &bridge.0.options;
    // A page whose name was rebound to 127.0.0.1 sends no Origin, but it cannot hide its Host.
    if !options.allow_network && !header_text(request.headers(), "host").is_some_and(is_loopback) {
        return Refusal::ForeignHost.into_response();
    }
    let origin = request.headers().get(header::ORIGIN).cloned();
    if origin.as_ref().is_some_and(|origin| !origin.to_str().is_ok_and(|text| is_allowed(text, options))) {
        return Refusal::ForeignOrigin.into_response();
    }
    let mut response = match *request.method() {
        Method::OPTIONS => StatusCode::NO_CONTENT.into_response(),
        _ => next.run(request).await,
    };
    if let Some(origin) = origin {
        let headers = response.headers_mut();
        headers.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
        headers.extend(
            CORS_HEADERS
                .map(|(name, value)| (HeaderName::from_static(name), HeaderValue::from_static(value))),
        );
    }
    response
}

pub fn only_reads(command: &Value) -> bool {
    match command["type"].as_str() {
        Some("sql") => {
            command["mode"] != "execute"
                && command["sql"].as_str().is_some_and(|sql| crate::km::sql_check::read_only(sql).is_ok())
        }
        Some(kind) => kind.starts_with("view-") || READING_COMMANDS.contains(&kind),
        None => false,
    }
}

fn is_allowed(origin: &str, options: &Options) -> bool {
    let Some(authority) = origin.strip_prefix("http://").or_else(|| origin.strip_prefix("https://")) else {
        return origin != "null" && options.allowed_origins.iter().any(|allowed| allowed == origin);
    };
    origin == APP_ORIGIN
        || is_loopback(authority)
        || options.allowed_origins.iter().any(|allowed| allowed.trim_end_matches('/') == origin)
}

fn is_loopback(authority: &str) -> bool {
    authority.parse::<Authority>().is_ok_and(|authority| {
        let host = authority.host().trim_matches(['[', ']']);
        host.eq_ignore_ascii_case("localhost") || host.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback())
    })
}
