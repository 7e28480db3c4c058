//! Submitting a command and waiting for its result.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderValue};
use reqwest::{RequestBuilder, StatusCode};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};
use tokio::time::{Instant, sleep};

use super::endpoint::{WORKSPACE, encode_uri_component};
use super::http::{self, Answer, Failure, SECRET_HEADER};
use super::{BridgeError, Endpoint};
use crate::limits::{MAX_BODY_BYTES, MAX_JSON_VALUES_IN_A_BODY};
use crate::util::json::{has_more_values, mend, parse_lossy};
use crate::util::mutex::Mutex;
use crate::util::text::clean_line;

/// For an answer that the bridge has at hand.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(15);
/// How long the bridge is asked to hold a request for a result or for events.
const LONG_POLL: Duration = Duration::from_secs(25);
const MIN_PAUSE: Duration = Duration::from_millis(1);
const UNHURRIED_PAUSE: Duration = Duration::from_millis(100);
const MAX_PAUSE: Duration = Duration::from_millis(250);
const RETRY_PAUSES: [Duration; 2] = [Duration::from_millis(5), Duration::from_millis(100)];
const MAX_MESSAGE_CHARS: usize = 500;

/// Who a write is from, which decides its credit and whether Ctrl-Z takes it back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Author {
    /// The daemon's `agent:*` values: credited to nobody, and not undoable.
    Bookkeeping,
    /// An answer that the daemon delivers: credited as the user chose, and not undoable.
    Reply,
    /// An agent's own edit: credited as the user chose, and undoable.
    Tool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    /// New each time the tab is loaded.
    pub client_id: String,
    pub user_id: Option<String>,
    pub workspace_id: Option<String>,
    pub read_only: bool,
    pub connected: bool,
}

/// A watcher's rows have changed and settled.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Event {
    pub consumer: String,
    pub watcher: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Events {
    pub events: Vec<Event>,
    /// The `after` of the next call.
    pub next_seq: u64,
    /// The bridge has restarted, so events may have been missed.
    pub reset: bool,
}

/// What the bridge knows of a command.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Record {
    status: Option<String>,
    delivered_at: Option<IgnoredAny>,
    result: Option<Outcome>,
}

/// Kept as text until the caller says what to make of it.
#[derive(Deserialize)]
struct Outcome {
    ok: Option<bool>,
    value: Option<Box<RawValue>>,
    error: Option<Box<RawValue>>,
}

#[derive(Clone, Copy)]
pub(super) struct Timeouts {
    /// Longer than the minute after which the bridge gives up on a silent tab, to hear that verdict.
    pub result: Duration,
    /// For a finished command whose result the bridge is still reading.
    pub upload: Duration,
}

/// Clones share their connections and their token.
#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    lasting_http: reqwest::Client,
    endpoint: Arc<Endpoint>,
    authorization: Arc<Mutex<Option<HeaderValue>>>,
    workspace: Option<Arc<str>>,
    is_unhurried: bool,
    /// The bridge has been seen to answer at once, though it was asked to wait for a result.
    ignores_wait: Arc<AtomicBool>,
    pub(super) timeouts: Timeouts,
}

impl Client {
    /// Touches neither the network nor the token file.
    pub fn new(endpoint: Endpoint) -> Result<Self, BridgeError> {
        let unusable = |error| BridgeError::BadSetting(format!("no HTTP client: {error}"));
        Ok(Self {
            http: http::client().map_err(unusable)?,
            lasting_http: http::lasting_client().map_err(unusable)?,
            workspace: endpoint.workspace.as_deref().map(Arc::from),
            endpoint: Arc::new(endpoint),
            authorization: Arc::default(),
            is_unhurried: false,
            ignores_wait: Arc::default(),
            timeouts: Timeouts { result: Duration::from_secs(90), upload: Duration::from_secs(3) },
        })
    }

    /// A client whose commands go to a tab that has this workspace open.
    pub fn in_workspace(&self, id: &str) -> Self {
        Self { workspace: Some(id.into()), ..self.clone() }
    }

    /// For reads that nobody waits for, and that may be sent twice. They are made with as few wake-ups as can be.
    pub fn unhurried(&self, is_unhurried: bool) -> Self {
        Self { is_unhurried, ..self.clone() }
    }

    pub fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    pub fn workspace(&self) -> Option<&str> {
        self.workspace.as_deref()
    }

    /// [`Endpoint::child_env`], with this client's workspace.
    pub fn child_env(&self) -> Vec<(String, String)> {
        let mut variables = self.endpoint.child_env();
        variables.retain(|(name, _)| name != WORKSPACE);
        variables.extend(self.workspace().map(|id| (WORKSPACE.to_owned(), id.to_owned())));
        variables
    }

    /// Whether a bridge, and not some other program, answers. Needs no token.
    pub async fn health(&self) -> Result<(), BridgeError> {
        let answer =
            self.send(self.http.get(format!("{}/health", self.endpoint.url())), ANSWER_TIMEOUT).await;
        match glance(&answer.map_err(|_| self.no_bridge())?.body)["ok"] {
            Value::Bool(true) => Ok(()),
            _ => Err(BridgeError::BadAnswer("not the JSON of a bridge".into())),
        }
    }

    pub async fn refuses_secret(&self, secret: &str) -> bool {
        let request = self.http.get(format!("{}/health?detail=1", self.endpoint.url()));
        let answer = self.send(request.header(SECRET_HEADER, secret), ANSWER_TIMEOUT).await;
        answer.is_ok_and(|answer| answer.status == StatusCode::UNAUTHORIZED)
    }

    /// [`Self::whoami`], asked again for as long as no tab has the token.
    pub async fn wait_for_tab(&self, timeout: Duration) -> Result<Identity, BridgeError> {
        let started = Instant::now();
        loop {
            match self.whoami().await {
                Err(BridgeError::NoTab) if started.elapsed() < timeout => sleep(MAX_PAUSE).await,
                outcome => return outcome,
            }
        }
    }

    pub async fn whoami(&self) -> Result<Identity, BridgeError> {
        let answer: Value = decode(self.get("/runtime/whoami", ANSWER_TIMEOUT).await?)?;
        let (Some(client_id), Some(connected)) = (answer["clientId"].as_str(), answer["connected"].as_bool())
        else {
            return Err(BridgeError::BadAnswer("whoami names no client".into()));
        };
        let read_only = answer["scope"] == "read-only";
        if read_only {
            // The user is told to pair again, and the old token would never earn the 401 that rereads the file.
            *self.authorization.lock() = None;
        }
        Ok(Identity {
            client_id: client_id.to_owned(),
            user_id: answer["audience"]["userId"].as_str().map(str::to_owned),
            workspace_id: answer["audience"]["workspaceId"].as_str().map(str::to_owned),
            read_only,
            connected,
        })
    }

    /// The workspace to serve: the config's, the variable's, the last served, the token's, or the tab's.
    pub async fn choose_workspace(
        &self,
        configured: Option<&str>,
        remembered: Option<&str>,
        identity: &Identity,
    ) -> Result<String, BridgeError> {
        if let Some(id) = configured.or(self.workspace()).or(remembered).or(identity.workspace_id.as_deref())
        {
            return Ok(id.to_owned());
        }
        let none_open = || BridgeError::BadSetting("the tab has no workspace open; open one".into());
        let pong = self.read(json!({"type": "ping"})).await?;
        pong["activeWorkspaceId"].as_str().map(str::to_owned).ok_or_else(none_open)
    }

    pub async fn read(&self, command: Value) -> Result<Value, BridgeError> {
        parse_value(&self.read_json(command).await?)
    }

    /// The result's text, with no limit on its values. The caller must not parse it whole.
    pub async fn read_json(&self, command: Value) -> Result<String, BridgeError> {
        self.run(into_fields(command)?).await
    }

    /// The tab runs whatever it is given: SQL from outside must pass `sql_check` first.
    pub async fn sql<T: DeserializeOwned>(&self, sql: &str, params: &[Value]) -> Result<Vec<T>, BridgeError> {
        parse_value(
            &self.read_json(json!({"type": "sql", "mode": "all", "sql": sql, "params": params})).await?,
        )
    }

    pub async fn write(&self, command: Value, author: Author) -> Result<Value, BridgeError> {
        let mut command = into_fields(command)?;
        let contributor = match author {
            Author::Bookkeeping => None,
            Author::Reply | Author::Tool => self.contributor().await?,
        };
        command.insert("contributorId".into(), contributor.into());
        if author != Author::Tool {
            command.insert("undoable".into(), false.into());
        }
        parse_value(&self.unhurried(false).run(command).await?)
    }

    /// Waits up to 25 s for events after `after`. Without `after`, answers at once with the place to start.
    pub async fn next_events(&self, after: Option<u64>) -> Result<Events, BridgeError> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Page {
            events: Vec<Value>,
            next_seq: u64,
            reset: Option<bool>,
        }
        let query = after.map(|seq| format!("?afterSeq={seq}&timeoutMs={}", LONG_POLL.as_millis()));
        let path = format!("/runtime/events/next{}", query.unwrap_or_default());
        let page: Page = decode(self.get(&path, LONG_POLL + ANSWER_TIMEOUT).await?)?;
        let events = (page.events.iter().map(|entry| &entry["event"]))
            .filter(|event| event["type"] == "watcher-settled")
            .filter_map(|event| Event::deserialize(event).ok());
        Ok(Events { events: events.collect(), next_seq: page.next_seq, reset: page.reset == Some(true) })
    }

    async fn contributor(&self) -> Result<Option<String>, BridgeError> {
        if self.workspace.is_none() && self.endpoint.has_saved_contributors() {
            return Ok(self.endpoint.contributor(self.whoami().await?.workspace_id.as_deref()));
        }
        Ok(self.endpoint.contributor(self.workspace()))
    }

    async fn run(&self, mut command: Map<String, Value>) -> Result<String, BridgeError> {
        if let Some(workspace) = self.workspace() {
            command.entry("workspaceId").or_insert_with(|| workspace.into());
        }
        let kind = command.get("type").and_then(Value::as_str).unwrap_or_default().to_owned();
        let id = self.submit(Value::Object(command).to_string()).await?;
        self.result(&id, &kind).await
    }

    /// Only an unhurried read is ever sent twice: a command whose answer was dropped may be running.
    async fn submit(&self, body: String) -> Result<String, BridgeError> {
        #[derive(Deserialize)]
        struct Accepted {
            id: String,
        }
        // A bridge may hang up on a body that is too large, which would leave the outcome unknown.
        if body.len() > MAX_BODY_BYTES {
            return Err(BridgeError::TooLarge { ran: false });
        }
        let url = format!("{}/runtime/commands", self.endpoint.url());
        let request = |http: &reqwest::Client| {
            http.post(&url).header(CONTENT_TYPE, "application/json").body(body.clone())
        };
        let answer = match self.is_unhurried {
            true => self.repeat_if_dropped(request, ANSWER_TIMEOUT).await?,
            false => self.authorized(|| request(&self.http), ANSWER_TIMEOUT).await?,
        };
        match answer.status {
            StatusCode::FORBIDDEN => Err(BridgeError::ReadOnly),
            StatusCode::PAYLOAD_TOO_LARGE => Err(BridgeError::TooLarge { ran: false }),
            StatusCode::BAD_REQUEST | StatusCode::TOO_MANY_REQUESTS => {
                let body = glance(&answer.body);
                let message = body["error"].as_str().unwrap_or(answer.status.as_str());
                Err(refusal("BridgeError", message))
            }
            _ => decode(answer).map(|Accepted { id }| id),
        }
    }

    async fn result(&self, id: &str, kind: &str) -> Result<String, BridgeError> {
        let id = encode_uri_component(id);
        let started = Instant::now();
        let mut finished_at = None;
        if self.is_unhurried && self.ignores_wait.load(Ordering::Relaxed) {
            sleep(UNHURRIED_PAUSE).await;
        }
        loop {
            let hold = LONG_POLL.min(self.timeouts.result.saturating_sub(started.elapsed()));
            let path = format!("/runtime/commands/{id}?waitMs={}", hold.as_millis());
            let record = self.record(&path, hold + ANSWER_TIMEOUT).await?;
            match record.status.as_deref() {
                Some("completed" | "failed") => {
                    if let Some(result) = record.result {
                        return value_of(result, record.delivered_at.is_some(), kind);
                    }
                    if finished_at.get_or_insert_with(Instant::now).elapsed() >= self.timeouts.upload {
                        return Err(BridgeError::TooLarge { ran: true });
                    }
                }
                Some(_) if started.elapsed() < self.timeouts.result => {
                    self.ignores_wait.fetch_or(started.elapsed() < hold, Ordering::Relaxed);
                }
                Some(_) => return Err(BridgeError::Unknown { cause: "the tab did not answer in time" }),
                None => return Err(BridgeError::BadAnswer("a command has no status".into())),
            }
            // For a bridge that ignores `waitMs`: a result is seen at most a third later than it came.
            sleep((started.elapsed() / 3).clamp(MIN_PAUSE, MAX_PAUSE)).await;
        }
    }

    /// The command was accepted, so no failure here may say that the command did not run.
    async fn record(&self, path: &str, timeout: Duration) -> Result<Record, BridgeError> {
        let record = match self.get(path, timeout).await {
            Ok(Answer { status: StatusCode::NOT_FOUND, .. }) => {
                Err(BridgeError::Unknown { cause: "the bridge has forgotten the command" })
            }
            answer => answer.and_then(decode_any),
        };
        record.map_err(|error| match error {
            error if error.may_have_applied() => error,
            _ => BridgeError::Unknown { cause: "the bridge or the tab went away before the result came" },
        })
    }

    async fn get(&self, path: &str, timeout: Duration) -> Result<Answer, BridgeError> {
        let url = format!("{}{path}", self.endpoint.url());
        self.repeat_if_dropped(|http| http.get(&url), timeout).await
    }

    async fn repeat_if_dropped(
        &self,
        request: impl Fn(&reqwest::Client) -> RequestBuilder,
        timeout: Duration,
    ) -> Result<Answer, BridgeError> {
        let started = Instant::now();
        let mut pauses = RETRY_PAUSES.into_iter();
        loop {
            match (self.authorized(|| request(&self.lasting_http), timeout).await, pauses.next()) {
                (Err(BridgeError::Unknown { .. }), Some(pause)) if started.elapsed() < timeout => {
                    sleep(pause).await;
                }
                (Err(BridgeError::Unknown { .. }), _) => return Err(self.no_bridge()),
                (answer, _) => return answer,
            }
        }
    }

    /// After a 401, which accepts nothing, tries once more if the user has paired again meanwhile.
    async fn authorized(
        &self,
        request: impl Fn() -> RequestBuilder,
        timeout: Duration,
    ) -> Result<Answer, BridgeError> {
        let known = self.authorization.lock().clone();
        let used = known.map_or_else(|| self.read_authorization(), Ok)?;
        let answer = self.send(request().header(AUTHORIZATION, &used), timeout).await?;
        if answer.status != StatusCode::UNAUTHORIZED {
            return Ok(answer);
        }
        match self.read_authorization()? {
            fresh if fresh == used => Ok(answer),
            fresh => self.send(request().header(AUTHORIZATION, fresh), timeout).await,
        }
    }

    async fn send(&self, request: RequestBuilder, timeout: Duration) -> Result<Answer, BridgeError> {
        http::exchange(request, timeout).await.map_err(|failure| match failure {
            Failure::NotSent => self.no_bridge(),
            Failure::Dropped => BridgeError::Unknown { cause: "the connection to the bridge broke" },
            Failure::Oversized => BridgeError::TooLarge { ran: true },
        })
    }

    fn read_authorization(&self) -> Result<HeaderValue, BridgeError> {
        let fresh = self.endpoint.authorization();
        *self.authorization.lock() = fresh.clone().ok();
        fresh
    }

    fn no_bridge(&self) -> BridgeError {
        BridgeError::NoBridge { url: self.endpoint.url().to_owned() }
    }
}

fn into_fields(command: Value) -> Result<Map<String, Value>, BridgeError> {
    match command {
        Value::Object(fields) => Ok(fields),
        _ => Err(refusal("BridgeError", "a command must be a JSON object")),
    }
}

fn decode<T: DeserializeOwned>(answer: Answer) -> Result<T, BridgeError> {
    check_values(&answer.body)?;
    decode_any(answer)
}

/// For a type whose size follows that of its text.
fn decode_any<T: DeserializeOwned>(answer: Answer) -> Result<T, BridgeError> {
    match answer.status {
        StatusCode::UNAUTHORIZED | StatusCode::SERVICE_UNAVAILABLE => Err(BridgeError::NoTab),
        status if status.is_success() => {
            parse_lossy(&answer.body).map_err(|_| BridgeError::BadAnswer("not the JSON of a bridge".into()))
        }
        status => Err(BridgeError::BadAnswer(format!("HTTP {status}"))),
    }
}

/// Parses a result, or a part of one, within the limit on values.
pub fn parse_value<T: DeserializeOwned>(json: &str) -> Result<T, BridgeError> {
    check_values(json.as_bytes())?;
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(json)).map_err(|error| {
        BridgeError::BadAnswer(clean_line(&format!("the result: {error}"), MAX_MESSAGE_CHARS))
    })
}

fn check_values(json: &[u8]) -> Result<(), BridgeError> {
    if has_more_values(json, MAX_JSON_VALUES_IN_A_BODY) { Err(BridgeError::TooManyValues) } else { Ok(()) }
}

/// A small answer that may be anything.
fn glance(json: &[u8]) -> Value {
    check_values(json).ok().and_then(|()| parse_lossy(json).ok()).unwrap_or_default()
}

fn value_of(result: Outcome, was_delivered: bool, kind: &str) -> Result<String, BridgeError> {
    let text =
        |raw: Option<Box<RawValue>>| raw.map_or("null".into(), |raw| Box::<str>::from(raw).into_string());
    match result.ok {
        Some(true) => {
            let value = text(result.value);
            return Ok(if let Cow::Owned(mended) = mend(&value) { mended } else { value });
        }
        Some(false) => {}
        None => return Err(BridgeError::BadAnswer("a result has no `ok`".into())),
    }
    let error = glance(text(result.error).as_bytes());
    let message = error["message"].as_str().or(error.as_str()).unwrap_or("it gave no reason");
    Err(match error["name"].as_str().unwrap_or("Error") {
        "ClientGone" if !was_delivered => BridgeError::NoTab,
        "ClientGone" => BridgeError::Unknown { cause: "the tab went away while it held the command" },
        _ if message.starts_with("Invalid command body") => BridgeError::Unsupported { command: kind.into() },
        name => refusal(name, message),
    })
}

fn refusal(name: &str, message: &str) -> BridgeError {
    BridgeError::Refused { name: clean_line(name, 80), message: clean_line(message, MAX_MESSAGE_CHARS) }
}
