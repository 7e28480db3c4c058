//! The channel's receiving end: an event posted on loopback becomes a notification to the session.
//!
//! Any local program or web page can reach the port, and an event is a prompt; hence the checks.

use std::io;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};

use anyhow::Context;
use axum::Router;
use axum::body::{Body, to_bytes};
use axum::extract::State;
use axum::http::header::{CONTENT_TYPE, ORIGIN};
use axum::http::{HeaderMap, StatusCode};
use axum::routing::post;
use rmcp::model::{CustomNotification, ServerNotification};
use rmcp::{Peer, RoleServer};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tokio::net::TcpListener;

use crate::km::bridge::channel::{MAX_EVENT_BYTES, SECRET_HEADER, load_or_create_secret, meta_as_text};
use crate::util::json::parse_lossy;
use crate::util::secret;

type Rejection = (StatusCode, &'static str);

pub struct Listener {
    socket: TcpListener,
    secret_file: PathBuf,
}

#[derive(Clone)]
struct Channel {
    secret_file: PathBuf,
    session: Peer<RoleServer>,
}

#[derive(Deserialize)]
struct Event {
    content: String,
    #[serde(default)]
    meta: Map<String, Value>,
}

impl Listener {
    pub async fn bind(port: u16, secret_file: &Path) -> anyhow::Result<Self> {
        load_or_create_secret(secret_file)
            .with_context(|| format!("cannot use {}", secret_file.display()))?;
        let socket = TcpListener::bind((Ipv4Addr::LOCALHOST, port))
            .await
            .with_context(|| format!("cannot listen on port {port}, which another session may hold"))?;
        Ok(Self { socket, secret_file: secret_file.to_owned() })
    }

    pub(super) async fn forward_to(self, session: Peer<RoleServer>) -> io::Result<()> {
        let channel = Channel { secret_file: self.secret_file, session };
        axum::serve(self.socket, Router::new().route("/", post(receive)).with_state(channel)).await
    }
}

async fn receive(State(channel): State<Channel>, headers: HeaderMap, body: Body) -> Result<(), Rejection> {
    admit(&headers, &channel.secret_file)?;
    let body = to_bytes(body, MAX_EVENT_BYTES)
        .await
        .map_err(|_| (StatusCode::PAYLOAD_TOO_LARGE, "an event is at most 10 MiB"))?;
    let event: Event = parse_lossy(&body)
        .map_err(|_| (StatusCode::BAD_REQUEST, r#"an event is {"content": TEXT, "meta": OBJECT}"#))?;
    let params = json!({"content": event.content, "meta": meta_as_text(&event.meta)});
    let notification = CustomNotification::new("notifications/claude/channel", Some(params));
    let sent = channel.session.send_notification(ServerNotification::CustomNotification(notification)).await;
    sent.map_err(|_| (StatusCode::SERVICE_UNAVAILABLE, "the session has ended"))
}

fn admit(headers: &HeaderMap, secret_file: &Path) -> Result<(), Rejection> {
    if headers.contains_key(ORIGIN) {
        return Err((StatusCode::FORBIDDEN, "web pages may not post events"));
    }
    // Read each time, so that deleting the file replaces the secret at both ends.
    let secret = load_or_create_secret(secret_file)
        .map_err(|_| (StatusCode::INTERNAL_SERVER_ERROR, "the secret's file cannot be read"))?;
    if !headers.get(SECRET_HEADER).is_some_and(|shown| secret::matches(shown, &secret)) {
        return Err((StatusCode::UNAUTHORIZED, "x-km-channel-secret is missing or wrong"));
    }
    let media_type = headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()?.split(';').next());
    if !media_type.is_some_and(|name| name.trim().eq_ignore_ascii_case("application/json")) {
        return Err((StatusCode::UNSUPPORTED_MEDIA_TYPE, "send application/json"));
    }
    Ok(())
}
