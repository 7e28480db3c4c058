//! Handing a task to an ambient session, through the listener in its `km` server.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::Duration;

use reqwest::header::CONTENT_TYPE;
use serde_json::{Map, Value, json};

use super::http::{self, Failure};
use crate::limits::MAX_SMALL_FILE_BYTES;
use crate::util::input_file;
use crate::util::{private_file, secret};

pub const SECRET_HEADER: &str = "x-km-channel-secret";
pub const MAX_EVENT_BYTES: usize = 10 << 20;
const TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
pub enum ChannelError {
    #[error("cannot use the channel's secret {}: {cause}", .file.display())]
    Secret { file: PathBuf, cause: io::Error },
    #[error(
        "no session listens on port {port}; start one whose km server has KM_AGENT_DISPATCH_CHANNEL_PORT={port}"
    )]
    NoListener { port: u16 },
    #[error("the listener on port {port} has another secret; give it the daemon's AGENT_RUNTIME_CONFIG_DIR")]
    WrongSecret { port: u16 },
    #[error("the event is over the channel's limit of 10 MiB; shorten the request")]
    TooLarge,
    #[error("the listener on port {port} refused the event with HTTP {status}; restart its session")]
    Refused { port: u16, status: u16 },
    #[error("the listener on port {port} did not confirm the event; check that its session is running")]
    Unconfirmed { port: u16 },
}

impl ChannelError {
    pub fn may_have_arrived(&self) -> bool {
        matches!(self, Self::Unconfirmed { .. })
    }
}

/// The daemon and the listener may both find no file: the first to create it wins, and both use that.
pub fn load_or_create_secret(path: &Path) -> io::Result<String> {
    if let Some(secret) = private_file::if_found(load_secret(path))? {
        return Ok(secret);
    }
    private_file::create_parent(path)?;
    match private_file::create(path, format!("{}\n", secret::new()?).as_bytes()) {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error),
        _ => load_secret(path),
    }
}

fn load_secret(path: &Path) -> io::Result<String> {
    let secret = input_file::string(path, MAX_SMALL_FILE_BYTES)?.trim().to_owned();
    if secret.is_empty() || !secret.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(io::Error::new(ErrorKind::InvalidData, "it is damaged; delete it to get a new one"));
    }
    Ok(secret)
}

/// Finds out, without sending anything, whether a session listens.
pub async fn check(port: u16) -> Result<(), ChannelError> {
    tokio::net::TcpStream::connect(("127.0.0.1", port))
        .await
        .map(drop)
        .map_err(|_| ChannelError::NoListener { port })
}

/// Sends one event. The values of the object `meta` go as strings, which is all that a channel takes.
pub async fn post(port: u16, secret_file: &Path, content: &str, meta: Value) -> Result<(), ChannelError> {
    let secret = load_or_create_secret(secret_file)
        .map_err(|cause| ChannelError::Secret { file: secret_file.to_owned(), cause })?;
    let meta = meta.as_object().map(meta_as_text).unwrap_or_default();
    let body = json!({"content": content, "meta": meta}).to_string();
    if body.len() > MAX_EVENT_BYTES {
        return Err(ChannelError::TooLarge);
    }
    let request = http::client()
        .map_err(|_| ChannelError::NoListener { port })?
        .post(format!("http://127.0.0.1:{port}/"))
        .header(CONTENT_TYPE, "application/json")
        .header(SECRET_HEADER, secret)
        .body(body);
    match http::exchange(request, TIMEOUT).await.map(|answer| answer.status.as_u16()) {
        Ok(200..300) => Ok(()),
        Ok(401) => Err(ChannelError::WrongSecret { port }),
        Ok(status) => Err(ChannelError::Refused { port, status }),
        Err(Failure::NotSent) => Err(ChannelError::NoListener { port }),
        Err(Failure::Dropped | Failure::Oversized) => Err(ChannelError::Unconfirmed { port }),
    }
}

/// Turns each value into a string, and leaves nulls out.
pub fn meta_as_text(meta: &Map<String, Value>) -> Map<String, Value> {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    meta.iter()
        .filter(|(_, value)| !value.is_null())
        .map(|(key, value)| (key.clone(), text(value).into()))
        .collect()
}
