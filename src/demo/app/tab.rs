//! The tab's side of the bridge protocol, spoken over HTTP as a browser would.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use reqwest::{Client, Method};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};
use tokio::sync::{Notify, oneshot};
use tokio::task::JoinHandle;

use super::blocks::{USER_ID, WORKSPACE_ID};
use super::command::{Failure, envelope};
use super::execute::App;
use super::probe::{Exchange, Probe};
use crate::core::wall_clock;
use crate::km::bridge_server::{Bridge, CLIENT_HEADER, SECRET_HEADER};
use crate::util::json::parse_lossy;
use crate::util::mutex::Mutex;
use crate::util::secret;

/// What outlives a tab: the notes, the tokens and the pairing.
pub struct Site {
    pub url: String,
    pub token: String,
    pub read_only_token: String,
    secret: String,
    bridge: Bridge,
    http: Client,
    pub app: Mutex<App>,
    commanded: Notify,
    pub probe: Mutex<Probe>,
}

impl Site {
    pub fn new(bridge: Bridge, url: String, secret: String) -> Result<Self> {
        Ok(Self {
            url,
            token: secret::new()?,
            read_only_token: secret::new()?,
            secret,
            bridge,
            http: crate::util::https::local().build()?,
            app: Mutex::new(App::new()?),
            commanded: Notify::new(),
            probe: Mutex::default(),
        })
    }

    pub fn execute(&self, command: &[u8]) -> Result<Box<RawValue>, Failure> {
        let outcome = self.app.lock().execute(command, wall_clock().0);
        self.commanded.notify_one();
        outcome
    }

    /// The probe stays locked, so a test that sees a command's effect also finds its record.
    fn execute_for_program(&self, command: &[u8]) -> Result<Box<RawValue>, Failure> {
        let (mut probe, fields) = (self.probe.lock(), parse_lossy::<Value>(command)?);
        let is_off = probe.switched_off.iter().any(|kind| fields["type"] == kind.as_str());
        let run = |command: Value| {
            let result = self.execute(command.to_string().as_bytes()).map_err(|error| error.to_string())?;
            parse_lossy(result.get().as_bytes()).map_err(|error| error.to_string())
        };
        let outcome = if is_off {
            Err(Failure::unknown_command())
        } else if let Some(answer) = probe.extension.and_then(|extension| extension(&fields, &run)) {
            answer.map_err(Failure::new).and_then(|value| Ok(to_raw_value(&value)?))
        } else {
            self.execute(command)
        };
        if probe.recording {
            probe.exchanges.push(Exchange {
                at: std::time::Instant::now(),
                command: fields,
                command_bytes: command.len(),
                result_bytes: outcome.as_ref().map_or(0, |result| result.get().len()),
            });
        }
        outcome
    }
}

/// A tab that is serving commands.
pub struct OpenTab {
    close: oneshot::Sender<()>,
    task: JoinHandle<Result<()>>,
}

impl OpenTab {
    pub async fn open(site: Arc<Site>) -> Result<Self> {
        let tab = Tab { site, id: uuid::Uuid::new_v4().to_string() };
        tab.register().await?;
        let (close, closing) = oneshot::channel();
        let task = tokio::spawn(async move {
            let outcome = tokio::select! {
                outcome = tab.serve_commands(closing) => outcome,
                outcome = tab.publish_events() => outcome,
            };
            tab.site.bridge.disconnect(&tab.id);
            tab.site.app.lock().watches.clear();
            outcome
        });
        Ok(Self { close, task })
    }

    pub async fn close(self) -> Result<()> {
        drop(self.close);
        self.task.await?
    }
}

#[derive(Clone)]
pub struct Tab {
    site: Arc<Site>,
    id: String,
}

impl Tab {
    async fn serve_commands(&self, mut closing: oneshot::Receiver<()>) -> Result<()> {
        let next = format!("/runtime/commands/next?clientId={}", self.id);
        loop {
            let mut poll = pin!(self.call(Method::GET, &next, String::new()));
            tokio::select! {
                command = &mut poll => self.answer(&command?).await?,
                _ = &mut closing => {
                    // The poll is seen to its end, so that no command is taken and left unanswered.
                    self.site.bridge.disconnect(&self.id);
                    return self.answer(&poll.await?).await;
                }
            }
            self.register().await?;
        }
    }

    async fn answer(&self, command: &[u8]) -> Result<()> {
        let fields = parse_lossy::<Value>(command)?;
        let Some(id) = fields["commandId"].as_str() else { return Ok(()) };
        if self.site.probe.lock().takes(self, id, &fields, command) {
            return Ok(());
        }
        self.post_result(id, self.carry_out(command)).await;
        Ok(())
    }

    pub fn carry_out(&self, command: &[u8]) -> String {
        envelope(self.site.execute_for_program(command))
    }

    pub async fn post_result(&self, id: &str, result: String) {
        // The bridge may hang up on an oversized result; the bridge has then told the program.
        if let Err(error) = self.call(Method::POST, &format!("/runtime/commands/{id}/result"), result).await {
            tracing::debug!("the bridge did not take a result: {error}");
        }
    }

    async fn publish_events(&self) -> Result<()> {
        loop {
            let settled = self.site.app.lock().watches.take_settled(wall_clock().0);
            for event in settled {
                self.call(Method::POST, "/runtime/events", event.to_string()).await?;
            }
            let next_due = self.site.app.lock().watches.next_due();
            let commanded = self.site.commanded.notified();
            match next_due.map(|due| u64::try_from(due.saturating_sub(wall_clock().0)).unwrap_or(0)) {
                Some(wait_ms) => drop(tokio::time::timeout(Duration::from_millis(wait_ms), commanded).await),
                None => commanded.await,
            }
        }
    }

    async fn register(&self) -> Result<()> {
        let grant = |token: &str, scope: &str| {
            json!({
                "token": token, "label": "embedded", "scope": scope,
                "userId": USER_ID, "workspaceId": WORKSPACE_ID,
            })
        };
        let registration = json!({
            "audience": { "userId": USER_ID, "workspaceId": WORKSPACE_ID },
            "tokens": [grant(&self.site.token, "read-write"), grant(&self.site.read_only_token, "read-only")],
        });
        self.call(Method::POST, &format!("/runtime/clients/{}", self.id), registration.to_string()).await?;
        Ok(())
    }

    async fn call(&self, method: Method, path: &str, body: String) -> reqwest::Result<Vec<u8>> {
        let request = self.site.http.request(method, format!("{}{path}", self.site.url));
        let request = request.header(SECRET_HEADER, &self.site.secret).header(CLIENT_HEADER, &self.id);
        Ok(request.body(body).send().await?.bytes().await?.into())
    }
}
