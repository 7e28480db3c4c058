//! The connection to the app's tab, shared by the sources that read the notes.

mod bridge_starter;
mod push;
pub mod switch;

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Mutex, watch};

pub use push::Watch;

use self::bridge_starter::BridgeStarter;
use super::Context;
use crate::config::Config;
use crate::core::{Fact, Input, NoticeKind, Obstacle, Order, WriteResult};
use crate::km::bridge::{BridgeError, Client, Identity, launch};
use crate::util::hint;

pub const WAKE_TAB: &str = "bring the app's tab to the front, or reload it";
const ASK_BRIDGE_WITHIN: Duration = Duration::from_secs(2);

pub struct Tab {
    context: Arc<Context>,
    bridge: Client,
    /// The client for our workspace, once a tab has been found fit to work with.
    connection: Mutex<Option<Client>>,
    owner: crate::util::mutex::Mutex<Option<String>>,
    starter: Mutex<BridgeStarter>,
    watches: watch::Sender<push::Watches>,
    registration: crate::util::mutex::Mutex<Option<push::Registration>>,
}

impl Tab {
    pub const DESTINATION: &str = "the app's tab";
    /// The source that serves every task that is a block, whichever watcher has found it.
    pub const BLOCK_SOURCE: &str = "backlinks";

    pub fn new(context: Arc<Context>, bridge: Client) -> Self {
        Self {
            context,
            bridge,
            connection: Mutex::new(None),
            owner: Default::default(),
            starter: Mutex::default(),
            watches: watch::Sender::default(),
            registration: Default::default(),
        }
    }

    /// A token that could not deliver an answer is found out here, before anything is started.
    pub async fn connect(&self) -> Result<Client, BridgeError> {
        let mut connection = self.connection.lock().await;
        if let Some(client) = &*connection {
            return Ok(client.clone());
        }
        let identity = self.identify().await?;
        if identity.read_only {
            return Err(BridgeError::ReadOnly);
        }
        let client = self.bridge.in_workspace(&self.workspace(&identity).await?);
        *self.owner.lock() = identity.user_id;
        Ok(connection.insert(client).clone())
    }

    /// The id of the user whose token we have, once connected.
    pub fn owner(&self) -> Option<String> {
        self.owner.lock().clone()
    }

    /// Starts a bridge if none answers, unless the machine is only being asked a question.
    async fn identify(&self) -> Result<Identity, BridgeError> {
        let outcome = self.bridge.whoami().await;
        if matches!(outcome, Err(BridgeError::NoBridge { .. } | BridgeError::NotPaired { .. }))
            && !self.context.ask(|machine| machine.is_dormant()).await
            && self.starter.lock().await.start_if_absent(self.bridge.endpoint(), &self.context.exe).await
        {
            return self.bridge.wait_for_tab(launch::TAB_RETURNS_WITHIN).await;
        }
        outcome
    }

    /// The config's, else the one first seen: a tab that moves to another workspace does not take us along.
    async fn workspace(&self, identity: &Identity) -> Result<String, BridgeError> {
        let (remembered, is_dormant) = self
            .context
            .ask(|machine| (machine.rows().workspace().map(str::to_owned), machine.is_dormant()))
            .await;
        let config = self.context.config();
        let workspace = self
            .bridge
            .choose_workspace(config.workspace_id.as_deref(), remembered.as_deref(), identity)
            .await?;
        if let Some(other) = identity.workspace_id.as_ref().filter(|other| **other != workspace) {
            tracing::warn!(
                "watching workspace {workspace}, but the token is for {other}; set workspaceId to change"
            );
        }
        if remembered.as_ref() != Some(&workspace) && !is_dormant {
            // What the other workspace holds is history. A watcher with no baseline is passed over.
            for watcher in config.watchers.iter().filter(|_| remembered.is_some()) {
                self.context.scheduler.tell(Input::Order(Order::Rebaseline(watcher.name.clone())));
            }
            self.context.scheduler.tell(Input::Remember(Fact::Workspace(workspace.clone())));
        }
        Ok(workspace)
    }

    /// Why there is no tab right now, if the bridge knows. The last sweep may be old, or be waiting for that tab.
    pub async fn absence(&self) -> Option<String> {
        match tokio::time::timeout(ASK_BRIDGE_WITHIN, self.bridge.whoami()).await {
            Ok(Ok(identity)) if identity.connected => None,
            Ok(Ok(_)) => {
                Some("the app's tab has stopped asking for commands; bring it forward, or reload it".into())
            }
            Ok(Err(error)) => Some(hint::with_config(&error.to_string())),
            Err(_) => Some("the bridge does not answer".into()),
        }
    }

    pub fn links(&self) -> super::Links {
        super::Links { app_url: self.bridge.endpoint().app_page().to_owned() }
    }

    /// The gate that a failed sweep closes. The next sweep starts by connecting again.
    pub async fn obstacle(&self, error: &BridgeError) -> Obstacle {
        *self.connection.lock().await = None;
        let (gate, notice) = match error {
            _ if error.is_read_only() => ("read-only", None),
            _ if error.is_unsupported() => ("tab-too-old", None),
            _ => ("no-tab", Some(NoticeKind::NoTab)),
        };
        Obstacle { notice, ..Obstacle::new(gate, hint::with_config(&error.to_string())) }
    }

    /// What a failed read or write means for the job that it was part of.
    pub async fn failed(&self, error: BridgeError) -> WriteResult {
        if error.is_disconnected() || error.is_read_only() {
            *self.connection.lock().await = None;
        }
        match error {
            _ if error.is_missing_block() => WriteResult::NoTarget,
            _ if error.may_have_applied() => WriteResult::Unknown(error.to_string()),
            _ => WriteResult::NotApplied(hint::with_config(&error.to_string())),
        }
    }

    /// Leaves nothing of ours running in the tab.
    pub async fn clear_push(bridge: &Client, config: &Config) -> Result<(), BridgeError> {
        push::register(bridge, &push::consumer(config), Vec::new()).await.map(drop)
    }
}
