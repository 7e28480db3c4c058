//! A client for one member of etcd, through its JSON gateway. There, bytes are in base64, and 64-bit numbers in strings.

use std::path::{Path, PathBuf};
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use reqwest::header::AUTHORIZATION;
use reqwest::{Certificate, Identity, Response, StatusCode, Url};
use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};
use tokio::time::timeout;

use crate::config::{Fleet, Password};
use crate::core::Revision;
use crate::limits::MAX_SMALL_FILE_BYTES;
use crate::util::mutex::Mutex;
use crate::util::text::clean_line;
use crate::util::{https, input_file};

/// Longer than an election, and short enough to try another member within the default lease.
pub const PATIENCE: Duration = Duration::from_secs(5);
const CONNECT_PATIENCE: Duration = Duration::from_secs(2);
const LOG_IN: &str = "auth/authenticate";
/// Room for the charges of the highest `runsPerHour`.
const MAX_ANSWER_BYTES: usize = 64 << 20;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot use {0}: {1}; check the files that `fleet` names")]
    File(String, String),
    #[error("cannot be reached: {0}; check that it runs, and the scheme, host and port in `fleet.endpoints`")]
    Unreachable(String),
    #[error("has no TLS connection with this machine: {0}; check `fleet.caFile`, `certFile` and `keyFile`")]
    Tls(String),
    #[error("has not answered in {} s; check that most of its members are up", PATIENCE.as_secs())]
    Silent,
    #[error("says: {0}; check `fleet.username`, its password and its role's rights to the prefix")]
    Denied(String),
    #[error("says: {0}; see its log")]
    Refused(String),
    #[error(
        "does not answer as etcd's JSON gateway does: {0}; check `fleet.endpoints`, and `--enable-grpc-gateway`"
    )]
    NotEtcd(String),
    #[error("has compacted changes that this machine had not seen; its keys are read anew")]
    Compacted,
    #[error("no longer has this machine as online; it is joining again")]
    LeaseEnded,
    #[error("has another machine named {name} online, on the host {host}; give each its own `fleet.name`")]
    NameTaken { name: String, host: String },
}

impl Error {
    pub fn at(&self, endpoint: &Url) -> String {
        match self {
            Self::File(..) => self.to_string(),
            _ => format!("etcd at {} {self}", endpoint.origin().ascii_serialization()),
        }
    }
}

impl From<reqwest::Error> for Error {
    fn from(error: reqwest::Error) -> Self {
        let error = anyhow::Error::from(error);
        let cause = clean_line(&error.root_cause().to_string(), 200);
        let is_tls =
            ["certificate", "fatal alert", "corrupt message"].iter().any(|word| cause.contains(word));
        if is_tls { Self::Tls(cause) } else { Self::Unreachable(cause) }
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct KeyValue {
    #[serde(deserialize_with = "bytes")]
    pub key: Vec<u8>,
    #[serde(deserialize_with = "bytes")]
    pub value: Vec<u8>,
    #[serde(deserialize_with = "number")]
    pub mod_revision: Revision,
}

#[derive(Deserialize)]
pub struct Header {
    #[serde(default, deserialize_with = "number")]
    pub revision: Revision,
}

#[derive(Deserialize)]
pub struct Range {
    pub header: Header,
    #[serde(default)]
    pub kvs: Vec<KeyValue>,
}

#[derive(Deserialize)]
pub struct Outcome {
    pub header: Header,
    #[serde(default)]
    pub succeeded: bool,
    #[serde(default)]
    pub responses: Vec<OperationResult>,
}

#[derive(Deserialize)]
pub struct OperationResult {
    pub response_range: Option<Found>,
}

#[derive(Deserialize)]
pub struct Found {
    #[serde(default)]
    pub kvs: Vec<KeyValue>,
}

#[derive(Deserialize)]
pub struct Event {
    /// Present for a deletion.
    #[serde(rename = "type")]
    kind: Option<String>,
    pub kv: KeyValue,
}

impl Event {
    pub fn is_deletion(&self) -> bool {
        self.kind.as_deref() == Some("DELETE")
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Lease {
    #[serde(rename = "ID", deserialize_with = "number")]
    id: i64,
    #[serde(rename = "TTL", deserialize_with = "number")]
    seconds: i64,
}

/// One message of a stream.
#[derive(Deserialize)]
struct Streamed<T> {
    result: Option<T>,
    #[serde(default)]
    error: Value,
}

impl<T> Streamed<T> {
    fn into_result(self) -> Result<T, Error> {
        self.result
            .ok_or_else(|| Error::Refused(clean_line(self.error["message"].as_str().unwrap_or("error"), 200)))
    }
}

fn bytes<'de, D: Deserializer<'de>>(field: D) -> Result<Vec<u8>, D::Error> {
    BASE64_STANDARD.decode(String::deserialize(field)?).map_err(D::Error::custom)
}

fn number<'de, D: Deserializer<'de>>(field: D) -> Result<i64, D::Error> {
    String::deserialize(field)?.parse().map_err(D::Error::custom)
}

fn encoded(text: &str) -> String {
    BASE64_STANDARD.encode(text)
}

/// Every key that starts with the prefix, which ends with a slash.
fn under(prefix: &str) -> Value {
    json!({"key": encoded(prefix), "range_end": encoded(&format!("{}0", &prefix[..prefix.len() - 1]))})
}

pub fn has_revision(key: &str, revision: Revision) -> Value {
    json!({"key": encoded(key), "target": "MOD", "result": "EQUAL", "mod_revision": revision.to_string()})
}

pub fn get(key: &str) -> Value {
    json!({"request_range": {"key": encoded(key)}})
}

/// The lease 0 is none.
pub fn put(key: &str, value: &str, lease: i64) -> Value {
    json!({"request_put": {"key": encoded(key), "value": encoded(value), "lease": lease.to_string()}})
}

pub fn delete(key: &str) -> Value {
    json!({"request_delete_range": {"key": encoded(key)}})
}

pub struct Client {
    http: reqwest::Client,
    endpoint: Url,
    login: Option<Value>,
    token: Mutex<Option<String>>,
}

impl Client {
    /// The files are read each time, so a renewed certificate needs no restart.
    pub async fn connect(fleet: &Fleet, endpoint: &Url) -> Result<Self, Error> {
        https::check_ca_file(endpoint).await.map_err(|cause| Error::Tls(cause.to_string()))?;
        let (fleet, endpoint) = (fleet.clone(), endpoint.clone());
        let built = tokio::task::spawn_blocking(move || Self::build(&fleet, endpoint)).await;
        let client = built.map_err(|bug| Error::Unreachable(bug.to_string()))??;
        client.log_in().await.map(|()| client)
    }

    fn build(fleet: &Fleet, endpoint: Url) -> Result<Self, Error> {
        let unusable = |file: &Path, cause: String| Error::File(file.display().to_string(), cause);
        let read = |file: &PathBuf| {
            input_file::string(file, MAX_SMALL_FILE_BYTES).map_err(|cause| unusable(file, cause.to_string()))
        };
        let read = |file| read(file).map(|text| text.trim_start_matches('\u{feff}').to_owned());
        let mut http = https::outbound(&endpoint).connect_timeout(CONNECT_PATIENCE);
        if let Some(file) = &fleet.ca_file {
            let roots =
                Certificate::from_pem_bundle(read(file)?.as_bytes()).ok().filter(|roots| !roots.is_empty());
            http = http
                .tls_certs_only(roots.ok_or_else(|| unusable(file, "it holds no PEM certificate".into()))?);
        }
        if let Some((certificate, key)) = &fleet.identity {
            let pem = format!("{}\n{}", read(certificate)?, read(key)?);
            let flaw = format!("it and {} are no PEM certificate and unencrypted key", key.display());
            http =
                http.identity(Identity::from_pem(pem.as_bytes()).map_err(|_| unusable(certificate, flaw))?);
        }
        let login = match &fleet.login {
            Some((name, Password::Given(password))) => Some(json!({"name": name, "password": password})),
            Some((name, Password::InFile(file))) => {
                Some(json!({"name": name, "password": read(file)?.trim_end_matches(['\r', '\n'])}))
            }
            None => None,
        };
        let http =
            http.build().map_err(|error| Error::Tls(anyhow::Error::from(error).root_cause().to_string()))?;
        Ok(Self { http, endpoint, login, token: Mutex::default() })
    }

    async fn log_in(&self) -> Result<(), Error> {
        #[derive(Deserialize)]
        struct Granted {
            token: String,
        }
        let Some(login) = &self.login else { return Ok(()) };
        let answer = async { parse::<Granted>(self.post(LOG_IN, login).await?).await };
        *self.token.lock() = Some(timeout(PATIENCE, answer).await.map_err(|_| Error::Silent)??.token);
        Ok(())
    }

    async fn post(&self, path: &str, body: &Value) -> Result<Response, Error> {
        let mut request = self.http.post(format!("{}v3/{path}", self.endpoint)).body(body.to_string());
        if let Some(token) = self.token.lock().clone().filter(|_| path != LOG_IN) {
            request = request.header(AUTHORIZATION, token);
        }
        // A member that is cut off from the others would otherwise keep a silent watch open.
        Ok(request.header("Grpc-Metadata-hasleader", "true").send().await?)
    }

    async fn call<T: DeserializeOwned>(&self, path: &str, body: Value) -> Result<T, Error> {
        let answer = async {
            let mut response = self.post(path, &body).await?;
            // The token has expired, and the request has had no effect.
            if response.status() == StatusCode::UNAUTHORIZED && self.login.is_some() {
                self.log_in().await?;
                response = self.post(path, &body).await?;
            }
            parse(response).await
        };
        timeout(PATIENCE, answer).await.map_err(|_| Error::Silent)?
    }

    pub async fn range(&self, prefix: &str) -> Result<Range, Error> {
        self.call("kv/range", under(prefix)).await
    }

    pub async fn is_compacted(&self, key: &str, revision: Revision) -> bool {
        let read = self
            .call::<Range>("kv/range", json!({"key": encoded(key), "revision": revision.to_string()}))
            .await;
        matches!(read, Err(Error::Compacted))
    }

    pub async fn transact(
        &self,
        compare: Vec<Value>,
        success: Vec<Value>,
        failure: Vec<Value>,
    ) -> Result<Outcome, Error> {
        self.call("kv/txn", json!({"compare": compare, "success": success, "failure": failure})).await
    }

    pub async fn grant(&self, lifetime: Duration) -> Result<i64, Error> {
        let seconds = lifetime.as_millis().div_ceil(1000).to_string();
        self.call("lease/grant", json!({"TTL": seconds})).await.map(|lease: Lease| lease.id)
    }

    pub async fn keep_alive(&self, lease: i64) -> Result<(), Error> {
        let kept: Streamed<Lease> = self.call("lease/keepalive", json!({"ID": lease.to_string()})).await?;
        if kept.into_result()?.seconds > 0 { Ok(()) } else { Err(Error::LeaseEnded) }
    }

    pub async fn watch(&self, prefix: &str, from: Revision) -> Result<Watch, Error> {
        let mut request = under(prefix);
        request["start_revision"] = from.to_string().into();
        let request = json!({"create_request": request});
        let response = timeout(PATIENCE, self.post("watch", &request)).await.map_err(|_| Error::Silent)??;
        Ok(Watch { response, unread: Vec::new() })
    }
}

async fn parse<T: DeserializeOwned>(mut response: Response) -> Result<T, Error> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await?.filter(|_| body.len() <= MAX_ANSWER_BYTES) {
        body.extend_from_slice(&chunk);
    }
    let status = response.status();
    if status.is_success() {
        return serde_json::from_slice(&body).map_err(|error| Error::NotEtcd(error.to_string()));
    }
    let failure: Value = serde_json::from_slice(&body).unwrap_or_default();
    let said = failure["message"].as_str().or(failure["error"]["message"].as_str());
    let text =
        clean_line(said.unwrap_or(&String::from_utf8_lossy(&body)).trim_start_matches("etcdserver: "), 200);
    let is_about_login =
        ["auth", "user name", "permission", "CommonName"].iter().any(|word| text.contains(word));
    Err(match said {
        _ if is_about_login => Error::Denied(text),
        Some(_) if text.contains("compacted") => Error::Compacted,
        Some(_) => Error::Refused(text),
        None => Error::NotEtcd(format!("HTTP {status}")),
    })
}

pub struct Watch {
    response: Response,
    unread: Vec<u8>,
}

impl Watch {
    /// The events of one or more whole revisions. It is safe to cancel.
    pub async fn next(&mut self) -> Result<Vec<Event>, Error> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Message {
            events: Vec<Event>,
            canceled: bool,
            cancel_reason: String,
            compact_revision: Option<String>,
        }
        let mut searched = 0;
        let end = loop {
            match self.unread[searched..].iter().position(|&byte| byte == b'\n') {
                Some(offset) => break searched + offset,
                None if self.unread.len() > MAX_ANSWER_BYTES => {
                    return Err(Error::NotEtcd("a line has no end".into()));
                }
                None => searched = self.unread.len(),
            }
            let chunk = self.response.chunk().await?;
            self.unread
                .extend(chunk.ok_or_else(|| Error::Unreachable("it has closed the connection".into()))?);
        };
        let line = Vec::from_iter(self.unread.drain(..=end));
        let message: Streamed<Message> =
            serde_json::from_slice(&line).map_err(|error| Error::NotEtcd(error.to_string()))?;
        match message.into_result()? {
            Message { compact_revision: Some(_), .. } => Err(Error::Compacted),
            Message { canceled: true, cancel_reason, .. } => {
                Err(Error::Refused(clean_line(&cancel_reason, 200)))
            }
            Message { events, .. } => Ok(events),
        }
    }
}
