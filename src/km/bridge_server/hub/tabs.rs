//! The open tabs, and the tokens that each has registered.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::core::Millis;
use crate::km::bridge_server::http::Refusal;
use crate::util::secret;

// A live tab nearly always has a poll open. These count from its last request, once no poll is open.
/// Commands go to another tab, if another is open. A live tab is between two polls for a few milliseconds.
pub const REROUTED_AFTER_MS: Millis = 2_000;
/// `whoami` says that the tab is not connected, though the tab may only be busy with a command.
pub const DISCONNECTED_AFTER_MS: Millis = 10_000;
/// The tab is forgotten.
pub const FORGOTTEN_AFTER_MS: Millis = 60_000;
pub const MAX_TABS: usize = 64;

#[derive(Default)]
pub struct Tabs(BTreeMap<String, Tab>);

pub struct Tab {
    user_id: Option<String>,
    workspace_id: Option<String>,
    focused_at: Option<Millis>,
    first_seen: Millis,
    last_seen: Millis,
    open_polls: u32,
    grants: Vec<Grant>,
}

struct Grant {
    token: String,
    scope: Scope,
    audience: Audience,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Scope {
    ReadWrite,
    ReadOnly,
}

/// Whose notes a token opens.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Audience {
    pub user_id: String,
    pub workspace_id: Option<String>,
    label: Option<String>,
}

/// Where a token leads; also the answer to `whoami`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Route<'a> {
    pub client_id: &'a str,
    pub audience: &'a Audience,
    scope: Scope,
    connected: bool,
    client_last_seen: Millis,
}

impl Route<'_> {
    pub fn is_read_only(&self) -> bool {
        self.scope == Scope::ReadOnly
    }
}

impl Tab {
    pub fn user_id(&self) -> Option<&str> {
        self.user_id.as_deref()
    }

    fn is_silent_for(&self, span_ms: Millis, now_ms: Millis) -> bool {
        self.open_polls == 0 && now_ms.saturating_sub(self.last_seen) > span_ms
    }

    /// An entry that cannot be understood grants nothing.
    fn grant(&self, entry: &Value) -> Option<Grant> {
        Some(Grant {
            token: text(&entry["token"])?,
            scope: Option::deserialize(&entry["scope"]).ok()?.unwrap_or(Scope::ReadWrite),
            audience: Audience {
                user_id: text(&entry["userId"]).or_else(|| self.user_id.clone())?,
                // Newer builds tie a token to the user alone.
                workspace_id: text(&entry["workspaceId"]).or_else(|| self.workspace_id.clone()),
                label: text(&entry["label"]),
            },
        })
    }
}

impl Tabs {
    /// Replaces all that the tab said before, which is how a token is revoked.
    pub fn register(&mut self, client_id: &str, registration: &Value, now_ms: Millis) -> Result<(), Refusal> {
        if self.0.len() >= MAX_TABS && !self.0.contains_key(client_id) {
            return Err(Refusal::Full("tabs"));
        }
        let before = self.0.get(client_id);
        let mut tab = Tab {
            user_id: text(&registration["audience"]["userId"]),
            workspace_id: text(&registration["audience"]["workspaceId"]),
            focused_at: registration["focusedAt"].as_f64().map(|ms| ms as i64),
            first_seen: before.map_or(now_ms, |tab| tab.first_seen),
            last_seen: now_ms,
            open_polls: before.map_or(0, |tab| tab.open_polls),
            grants: Vec::new(),
        };
        let entries = registration["tokens"].as_array().into_iter().flatten();
        tab.grants = entries.filter_map(|entry| tab.grant(entry)).collect();
        self.0.insert(client_id.into(), tab);
        Ok(())
    }

    /// Notes a request from a registered tab.
    pub fn mark_seen(&mut self, client_id: &str, now_ms: Millis) -> Option<&Tab> {
        let tab = self.0.get_mut(client_id)?;
        tab.last_seen = now_ms;
        Some(tab)
    }

    pub fn knows(&self, client_id: &str) -> bool {
        self.0.contains_key(client_id)
    }

    /// False if the tab is not registered.
    pub fn open_poll(&mut self, client_id: &str, now_ms: Millis) -> bool {
        let Some(tab) = self.0.get_mut(client_id) else { return false };
        (tab.open_polls, tab.last_seen) = (tab.open_polls + 1, now_ms);
        true
    }

    /// True if the tab has no other poll open.
    pub fn close_poll(&mut self, client_id: &str, now_ms: Millis) -> bool {
        let Some(tab) = self.0.get_mut(client_id) else { return false };
        (tab.open_polls, tab.last_seen) = (tab.open_polls.saturating_sub(1), now_ms);
        tab.open_polls == 0
    }

    pub fn are_all_polling(&self) -> bool {
        self.0.values().all(|tab| tab.open_polls > 0)
    }

    /// Prefers a tab with the workspace open, then a tab that is polling, then the last focused, then the last heard
    /// from.
    pub fn route(
        &self,
        token: &str,
        workspace_id: Option<&str>,
        now_ms: Millis,
    ) -> Result<Route<'_>, Refusal> {
        self.0
            .iter()
            .flat_map(|(client_id, tab)| tab.grants.iter().map(move |grant| (client_id, tab, grant)))
            .filter(|(_, _, grant)| secret::matches(token, &grant.token))
            .max_by_key(|(_, tab, _)| {
                let is_open = workspace_id.is_some() && tab.workspace_id.as_deref() == workspace_id;
                (is_open, !tab.is_silent_for(REROUTED_AFTER_MS, now_ms), tab.focused_at, tab.last_seen)
            })
            .map(|(client_id, tab, grant)| Route {
                client_id,
                audience: &grant.audience,
                scope: grant.scope,
                connected: !tab.is_silent_for(DISCONNECTED_AFTER_MS, now_ms),
                client_last_seen: tab.last_seen,
            })
            .ok_or(Refusal::UnknownToken)
    }

    pub fn silent_for(&self, span_ms: Millis, now_ms: Millis) -> Vec<String> {
        let silent = self.0.iter().filter(|(_, tab)| tab.is_silent_for(span_ms, now_ms));
        silent.map(|(client_id, _)| client_id.clone()).collect()
    }

    /// Whether the tab's workspace has been opened in a new tab since its last request.
    pub fn is_replaced(&self, client_id: &str) -> bool {
        self.0.get(client_id).is_some_and(|old| {
            let is_alike = |tab: &Tab| (&tab.user_id, &tab.workspace_id) == (&old.user_id, &old.workspace_id);
            self.0.values().any(|tab| tab.first_seen > old.last_seen && is_alike(tab))
        })
    }

    pub fn remove(&mut self, client_id: &str) {
        self.0.remove(client_id);
    }

    pub fn overview(&self) -> Vec<Value> {
        let describe = |(client_id, tab): (&String, &Tab)| {
            json!({
                "id": client_id,
                "audience": { "userId": tab.user_id, "workspaceId": tab.workspace_id },
                "focusedAt": tab.focused_at,
                "lastSeen": tab.last_seen,
                "tokenCount": tab.grants.len(),
            })
        };
        self.0.iter().map(describe).collect()
    }
}

fn text(value: &Value) -> Option<String> {
    value.as_str().filter(|text| !text.is_empty()).map(String::from)
}
