//! Having the tab say when something has changed. An event only asks for a sweep, so a missed one costs time
//! and a false one costs a read.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::{ASK_BRIDGE_WITHIN, Tab};
use crate::config::Config;
use crate::core::{MINUTE, Millis, SECOND, backoff, duration};
use crate::km::bridge::{BridgeError, Client};
use crate::util::hint;

const LIFETIME: Millis = 10 * MINUTE;
/// A registration dies with its tab, unannounced, so it is renewed long before it would expire.
const RENEW_EVERY: Duration = Duration::from_secs(24);
/// A tab that takes longer over a renewal may be frozen.
const RENEWAL_TAKES: Duration = Duration::from_secs(3);
/// A bridge that answers at once with nothing must not be asked in a tight loop.
const MIN_EMPTY_POLL: Duration = Duration::from_secs(1);
/// Changes when an editor opens, closes or goes to another block, and not when its caret moves.
const EDITORS: &str = "SELECT DISTINCT p.properties_json ->> '$.focusedBlockLocation.blockId' AS id \
    FROM block_types t CROSS JOIN blocks p ON p.id = t.block_id \
    WHERE t.type = 'panel' AND t.workspace_id = ? AND p.deleted = 0 AND p.properties_json ->> '$.isEditing' ORDER BY 1";

#[derive(Clone, Debug)]
pub struct Watch {
    spec: Value,
    /// While this is false, its events are passed over.
    only_while: Option<Arc<AtomicBool>>,
}

/// The tab has confirmed that it has our watches.
#[derive(Clone)]
pub struct Registration {
    client_id: String,
    confirmed_at: Instant,
}

/// By source.
pub type Watches = BTreeMap<&'static str, Vec<Watch>>;

fn specs(watches: &[Watch]) -> impl Iterator<Item = &Value> {
    watches.iter().map(|watch| &watch.spec)
}

/// Two sources may want the same watch, and the tab takes each name once.
fn distinct_specs(watches: &Watches) -> Vec<Value> {
    let mut seen = HashSet::new();
    watches.values().flat_map(|list| specs(list)).filter(|spec| seen.insert(*spec)).cloned().collect()
}

impl Tab {
    /// Replaces what the tab watches for this source.
    pub fn watch(&self, source: &'static str, wanted: Vec<Watch>) {
        self.watches.send_if_modified(|watches| {
            let differs = !specs(&watches.remove(source).unwrap_or_default()).eq(specs(&wanted));
            watches.extend((!wanted.is_empty()).then_some((source, wanted)));
            differs
        });
    }

    /// Whether the tab that has our watches is still the one that is open. Only the bridge is asked.
    pub async fn is_pushing(&self) -> bool {
        let Some(Registration { client_id, confirmed_at }) = self.registration.lock().clone() else {
            return false;
        };
        confirmed_at.elapsed() < RENEW_EVERY + RENEWAL_TAKES
            && matches!(
                timeout(ASK_BRIDGE_WITHIN, self.bridge.whoami()).await,
                Ok(Ok(tab)) if tab.connected && tab.client_id == client_id
            )
    }

    /// Runs for ever, and calls `request_sweep` with each source that should be swept. `report` hears why push is
    /// off, or that it is on.
    pub async fn push(&self, request_sweep: impl Fn(&str), report: impl Fn(Option<String>)) {
        let mut changes = self.watches.subscribe();
        let _ = changes.wait_for(|watches| !watches.is_empty()).await;
        let mut failures = 0;
        loop {
            let began = Instant::now();
            let error = self.listen(&request_sweep, &report).await;
            *self.registration.lock() = None;
            failures = if began.elapsed() > RENEW_EVERY { 1 } else { failures + 1 };
            report(Some(hint::with_config(&error.to_string())));
            // The sweep finds out whether the tab is gone, and so says why work waits.
            self.watches.borrow().keys().filter(|_| failures == 1).for_each(|source| request_sweep(source));
            changes.mark_unchanged();
            let max_wait = if error.is_unsupported() { 5 * MINUTE } else { 10 * SECOND };
            let _ = timeout(duration(backoff(failures, SECOND / 2, max_wait)), changes.changed()).await;
            sleep(duration(SECOND / 10)).await;
        }
    }

    async fn listen(&self, request_sweep: &impl Fn(&str), report: &impl Fn(Option<String>)) -> BridgeError {
        let mut changes = self.watches.subscribe();
        let consumer = consumer(&self.context.config());
        let (mut after, mut renew_at) = (None, Instant::now() + RENEW_EVERY);
        loop {
            let is_renewal = Instant::now() >= renew_at;
            let watches = changes.borrow_and_update().clone();
            renew_at = Instant::now() + RENEW_EVERY;
            let round = async {
                let client = self.connect().await?;
                // The position comes first, so that no event falls between it and the registration.
                let mut position = match after {
                    Some(position) => position,
                    None => client.next_events(None).await?.next_seq,
                };
                let client_id = client.whoami().await?.client_id;
                let was_registered =
                    register(&client.unhurried(is_renewal), &consumer, distinct_specs(&watches)).await?;
                let confirmed = Registration { client_id: client_id.clone(), confirmed_at: Instant::now() };
                // A renewal may be sent twice, and a new tab would call the second unchanged.
                let is_same_tab = self
                    .registration
                    .lock()
                    .replace(confirmed)
                    .is_some_and(|last| last.client_id == client_id);
                if !was_registered || !is_same_tab || after.is_none() {
                    watches.keys().for_each(|source| request_sweep(source));
                }
                report(None);
                loop {
                    after = Some(position);
                    let asked_at = Instant::now();
                    let events = tokio::select! {
                        events = client.next_events(Some(position)) => events?,
                        _ = changes.changed() => return Ok(()),
                        () = sleep_until(renew_at) => return Ok(()),
                    };
                    if events.events.is_empty() {
                        sleep_until(asked_at + MIN_EMPTY_POLL).await;
                    }
                    if events.reset {
                        after = None;
                        return Ok(());
                    }
                    position = events.next_seq;
                    for event in events.events.iter().filter(|event| event.consumer == consumer) {
                        let sources =
                            watches.iter().filter(|(_, list)| list.iter().any(|w| w.heeds(&event.watcher)));
                        sources.for_each(|(source, _)| request_sweep(source));
                    }
                }
            };
            if let Err(error) = round.await {
                return error;
            }
        }
    }
}

impl Watch {
    pub fn always(spec: Value) -> Self {
        Self { spec, only_while: None }
    }

    /// Of where the user's editors are, for a source that waits for them to leave.
    pub fn editors(client: &Client, only_while: &Arc<AtomicBool>) -> Self {
        let spec = json!({
            "kind": "sql", "name": "dispatch: editors", "sql": EDITORS,
            "params": [client.workspace()], "tables": ["blocks"], "settleMs": 0,
        });
        Self { spec, only_while: Some(only_while.clone()) }
    }

    fn heeds(&self, name: &str) -> bool {
        self.spec["name"] == name && self.only_while.as_ref().is_none_or(|flag| flag.load(Ordering::Relaxed))
    }
}

/// The tab keeps one list of watches under each such name.
pub fn consumer(config: &Config) -> String {
    config.instance.qualify("agent-dispatch")
}

/// Whether the tab had this very list already.
pub async fn register(client: &Client, consumer: &str, watchers: Vec<Value>) -> Result<bool, BridgeError> {
    let command =
        json!({"type": "watch-events", "consumer": consumer, "ttlMs": LIFETIME, "watchers": watchers});
    Ok(client.read(command).await?["unchanged"] == true)
}
