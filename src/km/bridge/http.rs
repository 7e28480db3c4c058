//! One HTTP exchange, bounded in time and size.

use std::time::Duration;

use reqwest::{ClientBuilder, RequestBuilder, StatusCode};

use crate::limits::MAX_BODY_BYTES;

pub const SECRET_HEADER: &str = "x-agent-runtime-secret";

/// Leaves room for the record that the bridge puts around a result.
const MAX_ANSWER_BYTES: usize = 2 * MAX_BODY_BYTES;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Node closes a connection after 5 idle seconds, and a POST that raced the close has no known outcome.
const IDLE_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_KEPT_CONNECTIONS: usize = 8;

pub struct Answer {
    pub status: StatusCode,
    pub body: Vec<u8>,
}

pub enum Failure {
    NotSent,
    /// The request may have been received.
    Dropped,
    Oversized,
}

/// Follows no proxy and no redirect: either would hand a secret to another host.
fn builder() -> ClientBuilder {
    crate::util::https::local().retry(reqwest::retry::never()).connect_timeout(CONNECT_TIMEOUT)
}

pub fn client() -> reqwest::Result<reqwest::Client> {
    builder().pool_idle_timeout(IDLE_TIMEOUT).build()
}

/// For requests that are safe to send again. It keeps its connections, since opening and closing them would be much of an
/// idle daemon's work.
pub fn lasting_client() -> reqwest::Result<reqwest::Client> {
    builder().pool_idle_timeout(None).pool_max_idle_per_host(MAX_KEPT_CONNECTIONS).build()
}

pub async fn exchange(request: RequestBuilder, timeout: Duration) -> Result<Answer, Failure> {
    let mut response = request.timeout(timeout).send().await.map_err(|error| {
        if error.is_connect() || error.is_builder() { Failure::NotSent } else { Failure::Dropped }
    })?;
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(|_| Failure::Dropped)? {
        if body.len() + chunk.len() > MAX_ANSWER_BYTES {
            return Err(Failure::Oversized);
        }
        body.extend_from_slice(&chunk);
    }
    Ok(Answer { status: response.status(), body })
}
