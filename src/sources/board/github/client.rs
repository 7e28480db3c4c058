//! One endpoint: its connection, its token and its rate limit.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use reqwest::header::{CONTENT_TYPE, HeaderMap};
use reqwest::{Response, StatusCode, Url};
use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::answer::Answer;
use super::{Error, document, token};
use crate::util::{https, json, text};

/// GitHub gives up on a query after ten seconds.
const PATIENCE: Duration = Duration::from_secs(30);
const MAX_ANSWER_BYTES: usize = 256 << 20;
const MAX_MESSAGE_CHARS: usize = 400;
const MAX_LOGIN_CHARS: usize = 100;
const TOO_HEAVY: &str = "RESOURCE_LIMITS_EXCEEDED";
const USUAL_REST_SECONDS: i64 = 60;
const MAX_REST_SECONDS: i64 = 3600;

pub struct Endpoint {
    url: String,
    state: Mutex<State>,
    /// The id of each item that a listing has shown, by its board's owner and number and its issue's id.
    pub(super) item_ids: Mutex<BTreeMap<(String, u32, String), String>>,
}

#[derive(Default)]
struct State {
    http: Option<reqwest::Client>,
    token: Option<String>,
    /// The last token that GitHub was asked about, and whose it is.
    identified: Option<(String, Option<String>)>,
    limited_until: Option<Timestamp>,
}

/// It keeps to one token, so all that it reads and writes is as the account that it names.
pub struct Client {
    pub(super) endpoint: Arc<Endpoint>,
    http: reqwest::Client,
    url: Url,
    token: String,
    /// `None` at a server that names no account.
    pub login: Option<String>,
}

impl Endpoint {
    pub fn new(url: &str) -> Arc<Self> {
        Arc::new(Self { url: url.to_owned(), state: Mutex::default(), item_ids: Mutex::default() })
    }

    /// Costs a request only for a new token.
    pub async fn sign_in(self: Arc<Self>) -> Result<Client, Error> {
        let is_safe = |url: &Url| url.scheme() == "https" || https::is_loopback(url);
        let url = Url::parse(&self.url).ok().filter(is_safe).ok_or(Error::UnsafeUrl)?;
        let mut state = self.state.lock().await;
        let http = match state.http.clone() {
            Some(http) => http,
            None => state.http.insert(connect(&url).await?).clone(),
        };
        let token = match state.token.clone() {
            Some(token) => token,
            None => state.token.insert(token::find(&url).await?).clone(),
        };
        let known = state.identified.clone().filter(|(of, _)| *of == token);
        drop(state);

        let mut client = Client { endpoint: self.clone(), http, url, token, login: None };
        if let Some((_, login)) = known {
            return Ok(Client { login, ..client });
        }
        let answer = client.send(include_str!("viewer.graphql"), json!({})).await?;
        let login: Option<String> = answer.whole("/viewer/login")?;
        client.login = login.map(|login| text::clean_line(&login, MAX_LOGIN_CHARS));
        self.state.lock().await.identified = Some((client.token.clone(), client.login.clone()));
        Ok(client)
    }
}

impl Client {
    /// An answer that has data, though perhaps not all of it.
    pub(super) async fn send(&self, operation: &str, variables: Value) -> Result<Answer, Error> {
        let state = &self.endpoint.state;
        if let Some(until) = state.lock().await.limited_until.filter(|until| *until > Timestamp::now()) {
            return Err(Error::RateLimited(until));
        }
        let body = json!({"query": document::with_fragments(operation), "variables": variables}).to_string();
        let request = self.http.post(self.url.clone()).bearer_auth(&self.token);
        let response =
            request.header(CONTENT_TYPE, "application/json").body(body).send().await.map_err(failure)?;
        let (status, headers) = (response.status(), response.headers().clone());
        let answer = interpret(status, &headers, &read(response).await?, &self.token, Timestamp::now());
        match answer {
            Err(Error::Unauthorized) => self.sign_out().await,
            Err(Error::RateLimited(until)) => state.lock().await.limited_until = Some(until),
            _ => {}
        }
        answer
    }

    /// The next client looks for a token anew.
    pub async fn sign_out(&self) {
        self.endpoint.state.lock().await.token = None;
    }

    /// A run inherits the token, and could be talked into repeating it.
    pub(super) fn without_token(&self, text: &str) -> String {
        text.replace(&self.token, "[token]")
    }
}

async fn connect(url: &Url) -> Result<reqwest::Client, Error> {
    https::check_ca_file(url).await.map_err(|cause| Error::Unreachable(cause.to_string()))?;
    let builder = https::outbound(url).timeout(PATIENCE);
    let built = tokio::task::spawn_blocking(|| builder.build()).await;
    built.map_err(|cause| Error::Unreachable(cause.to_string()))?.map_err(failure)
}

async fn read(mut response: Response) -> Result<Vec<u8>, Error> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(failure)? {
        body.extend_from_slice(&chunk);
        if body.len() > MAX_ANSWER_BYTES {
            return Err(Error::NoAnswer("it is over the limit of 256 MiB".into()));
        }
    }
    Ok(body)
}

fn failure(error: reqwest::Error) -> Error {
    let kind = if error.is_connect() || error.is_builder() { Error::Unreachable } else { Error::NoAnswer };
    kind(anyhow::Error::from(error.without_url()).root_cause().to_string())
}

fn interpret(
    status: StatusCode,
    headers: &HeaderMap,
    body: &[u8],
    token: &str,
    now: Timestamp,
) -> Result<Answer, Error> {
    let clean = |message: &str| text::clean_line(&message.replace(token, "[token]"), MAX_MESSAGE_CHARS);
    let number = |name: &str| headers.get(name)?.to_str().ok()?.trim().parse::<i64>().ok();
    let reset = number("x-ratelimit-reset").filter(|_| number("x-ratelimit-remaining") == Some(0));
    let rest = number("retry-after").or(reset.map(|at| at.saturating_sub(now.as_second())));
    let limited = || {
        let rest = rest.unwrap_or(USUAL_REST_SECONDS).clamp(1, MAX_REST_SECONDS);
        Error::RateLimited(now.checked_add(Duration::from_secs(rest.unsigned_abs())).unwrap_or(now))
    };
    if !status.is_success() {
        let body: Value = json::parse_lossy(body).unwrap_or_default();
        let message = clean(&format!("{status} {}", body["message"].as_str().unwrap_or_default()));
        return Err(match status {
            StatusCode::UNAUTHORIZED => Error::Unauthorized,
            StatusCode::TOO_MANY_REQUESTS => limited(),
            StatusCode::FORBIDDEN if rest.is_some() || message.contains("rate limit") => limited(),
            _ if status.is_server_error() => Error::NoAnswer(status.to_string()),
            _ => Error::Refused(message),
        });
    }
    let mut answer: Answer = json::parse_lossy(body)
        .map_err(|_| Error::NoAnswer("it is not GraphQL; check the watcher's `apiUrl`".into()))?;
    answer.errors.iter_mut().for_each(|fault| fault.message = clean(&fault.message));
    if answer.errors.iter().any(|fault| matches!(fault.kind.as_deref(), Some("RATE_LIMITED" | "RATE_LIMIT")))
    {
        return Err(limited());
    }
    // What it spoils is whatever came last, so it is about the whole request.
    if let Some(fault) = answer.errors.iter().find(|fault| fault.kind.as_deref() == Some(TOO_HEAVY)) {
        return Err(Error::NoAnswer(fault.message.clone()));
    }
    match answer.errors.iter().find(|fault| answer.data.is_null() || fault.place().is_empty()) {
        Some(fault) if fault.kind.is_some() => Err(Error::Refused(fault.message.clone())),
        // This is how a query that ran out of time ends.
        Some(fault) => Err(Error::NoAnswer(fault.message.clone())),
        None => Ok(answer),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn error(status: u16, headers: &[(&'static str, &str)], body: &str) -> Error {
        let headers =
            headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
        let now = Timestamp::from_second(1000).unwrap();
        interpret(StatusCode::from_u16(status).unwrap(), &headers, body.as_bytes(), "s3cret", now)
            .unwrap_err()
    }

    #[test]
    fn a_rate_limit_is_known_in_each_form() {
        let until = |second| Error::RateLimited(Timestamp::from_second(second).unwrap());
        let spent = [("x-ratelimit-remaining", "0"), ("x-ratelimit-reset", "1500")];
        assert_eq!(error(200, &spent, r#"{"errors": [{"type": "RATE_LIMITED"}]}"#), until(1500));
        assert_eq!(error(403, &spent, ""), until(1500));
        assert_eq!(error(403, &[], r#"{"message": "a secondary rate limit"}"#), until(1060));
        assert_eq!(error(429, &[("retry-after", "7")], ""), until(1007));
        assert_eq!(error(429, &[("retry-after", "9223372036854775807")], ""), until(4600));
    }

    #[test]
    fn a_message_never_repeats_the_token() {
        let refused = error(403, &[], r#"{"message": "s3cret is barred"}"#);
        assert_eq!(refused, Error::Refused("403 Forbidden [token] is barred".into()));
        let failed = error(200, &[], r#"{"errors": [{"message": "s3cret"}]}"#);
        assert_eq!(failed, Error::NoAnswer("[token]".into()));
    }
}
