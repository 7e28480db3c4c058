//! One stay in the fleet: a lease, a watch, and the transactions made meanwhile. Any failure ends it.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Instant;

use reqwest::Url;
use tokio::sync::Mutex;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::etcd::{self, Client, Error, KeyValue, PATIENCE};
use super::layout::{self, REPLICATED};
use crate::config::Fleet;
use crate::core::{
    FleetEntry, FleetKey, FleetNews, FleetValue, Millis, Online, Revision, Transaction, duration,
};
use crate::util::text::clean_line;

/// Keys share a lease for this fraction of their lifetime, and so outlast it by that at most.
const LEASES_IN_A_LIFETIME: Millis = 360;

/// The fleet's keys in etcd.
pub struct Keyspace {
    pub client: Client,
    prefix: String,
    /// By lifetime: the lease that new keys get, and when it was granted.
    leases: Mutex<BTreeMap<Millis, (i64, Instant)>>,
}

pub struct Session {
    keys: Arc<Keyspace>,
    lease: i64,
    lease_ms: Millis,
    online_key: FleetKey,
    /// The revision of that key.
    joined_in: Revision,
    /// Of the replica's first copy.
    read_in: Revision,
}

impl Keyspace {
    pub async fn open(fleet: &Fleet, endpoint: &Url) -> Result<Self, Error> {
        let client = Client::connect(fleet, endpoint).await?;
        Ok(Self { client, prefix: fleet.prefix.clone(), leases: Mutex::default() })
    }

    pub fn text(&self, key: &FleetKey) -> String {
        format!("{}{}", self.prefix, layout::key_text(key))
    }

    fn entry(&self, KeyValue { key, value, mod_revision }: KeyValue) -> Option<FleetEntry> {
        let key = layout::parse_key(str::from_utf8(&key).ok()?.strip_prefix(&self.prefix)?)?;
        Some(FleetEntry { value: Some(layout::parse_value(&key, &value)), key, revision: mod_revision })
    }

    pub async fn replicated(&self) -> Result<(Revision, Vec<FleetEntry>), Error> {
        let range = self.client.range(&format!("{}{REPLICATED}", self.prefix)).await?;
        Ok((range.header.revision, range.kvs.into_iter().filter_map(|found| self.entry(found)).collect()))
    }

    async fn lease_for(&self, lifetime: Millis) -> Result<i64, Error> {
        let (mut leases, shared_for) = (self.leases.lock().await, duration(lifetime / LEASES_IN_A_LIFETIME));
        if let Some((lease, _)) = leases.get(&lifetime).filter(|(_, since)| since.elapsed() < shared_for) {
            return Ok(*lease);
        }
        let since = Instant::now();
        let lease = self.client.grant(duration(lifetime) + shared_for).await?;
        leases.insert(lifetime, (lease, since));
        Ok(lease)
    }

    /// Gives the answer, and the revision in which a key was put, or 0.
    async fn transact(
        &self,
        Transaction { subject, expected, writes, .. }: Transaction,
    ) -> Result<(FleetNews, Revision), Error> {
        let compare =
            expected.iter().map(|(key, revision)| etcd::has_revision(&self.text(key), *revision)).collect();
        let reads = Vec::from_iter(expected.iter().map(|(key, _)| etcd::get(&self.text(key))));
        let mut operations = if writes.is_empty() { reads.clone() } else { Vec::new() };
        for (key, value) in &writes {
            let lease = match value.as_ref().and_then(FleetValue::lifetime) {
                Some(lifetime) => self.lease_for(lifetime).await?,
                None => 0,
            };
            let (key, json) = (self.text(key), value.as_ref().map(layout::value_text));
            operations.push(json.map_or_else(|| etcd::delete(&key), |json| etcd::put(&key, &json, lease)));
        }
        let outcome = self.client.transact(compare, operations, reads).await?;
        let revision = outcome.header.revision;
        let absent = |key| FleetEntry { key, value: None, revision: 0 };
        if outcome.succeeded && !writes.is_empty() {
            let put_in = if writes.iter().any(|(_, value)| value.is_some()) { revision } else { 0 };
            let entry = |(key, value): (_, Option<_>)| {
                if value.is_some() { FleetEntry { key, value, revision } } else { absent(key) }
            };
            return Ok((
                FleetNews::Answered { subject, revision, entries: writes.into_iter().map(entry).collect() },
                put_in,
            ));
        }
        let found = Vec::from_iter(outcome.responses.into_iter().filter_map(|result| result.response_range));
        if found.len() != expected.len() {
            return Err(Error::NotEtcd("an answer lacks keys that were asked for".into()));
        }
        let entries = expected.into_iter().zip(found).map(|((key, _), mut found)| {
            found.kvs.pop().and_then(|found| self.entry(found)).unwrap_or_else(|| absent(key))
        });
        Ok((FleetNews::Answered { subject, revision, entries: entries.collect() }, 0))
    }
}

/// The revision of this machine's `Online` key, unless another machine has that.
pub fn own_online_key(entries: &[FleetEntry], name: &str, identity: &Online) -> Result<Revision, Error> {
    let Some(entry) = entries.iter().find(|entry| entry.key == FleetKey::Online(name.into())) else {
        return Ok(0);
    };
    match &entry.value {
        Some(FleetValue::Online(other)) if other.token != identity.token => {
            Err(Error::NameTaken { name: name.into(), host: clean_line(&other.host, 100) })
        }
        _ => Ok(entry.revision),
    }
}

impl Session {
    pub async fn join(fleet: &Fleet, endpoint: &Url, identity: &Online) -> Result<(Self, FleetNews), Error> {
        let keys = Keyspace::open(fleet, endpoint).await?;
        let online_key = FleetKey::Online(fleet.name.clone());
        let key = keys.text(&online_key);
        let value = layout::value_text(&FleetValue::Online(identity.clone()));
        let before = own_online_key(&keys.replicated().await?.1, &fleet.name, identity)?;
        let lease = keys.client.grant(duration(fleet.lease_ms)).await?;
        let (compare, put) = (etcd::has_revision(&key, before), etcd::put(&key, &value, lease));
        let outcome = keys.client.transact(vec![compare], vec![put], Vec::new()).await?;
        let joined_in = outcome.succeeded.then_some(outcome.header.revision).ok_or(Error::LeaseEnded)?;
        let (read_in, entries) = keys.replicated().await?;
        let session =
            Self { keys: Arc::new(keys), lease, lease_ms: fleet.lease_ms, online_key, joined_in, read_in };
        Ok((session, FleetNews::Joined { session: joined_in, revision: read_in, entries }))
    }

    pub async fn is_compacted_past(&self, seen: Revision) -> bool {
        seen > 0 && self.keys.client.is_compacted(&self.keys.text(&FleetKey::Epoch), seen).await
    }

    /// Keeps `seen` at the last revision that it has passed on.
    pub async fn serve(
        &self,
        transactions: &mut UnboundedReceiver<Transaction>,
        tell: &impl Fn(FleetNews),
        seen: &mut Revision,
    ) -> Error {
        *seen = self.read_in;
        let ended = tokio::select! {
            ended = self.keep_alive() => ended,
            ended = self.relay(transactions, tell, seen) => ended,
        };
        let Err(error) = ended;
        error
    }

    async fn keep_alive(&self) -> Result<Infallible, Error> {
        loop {
            sleep(duration(self.lease_ms / 3)).await;
            self.keys.client.keep_alive(self.lease).await?;
        }
    }

    async fn relay(
        &self,
        transactions: &mut UnboundedReceiver<Transaction>,
        tell: &impl Fn(FleetNews),
        seen: &mut Revision,
    ) -> Result<Infallible, Error> {
        let mut watch = self.keys.client.watch(&self.keys.prefix, self.read_in + 1).await?;
        let mut in_flight = JoinSet::new();
        // A write of our own that the watch has not brought yet, and by when it must. A dead connection is silent too.
        let mut awaited: Option<(Revision, tokio::time::Instant)> = None;
        loop {
            awaited.take_if(|(revision, _)| *revision <= *seen);
            let overdue = async {
                match awaited {
                    Some((_, deadline)) => tokio::time::sleep_until(deadline).await,
                    None => std::future::pending().await,
                }
            };
            tokio::select! {
                biased;
                events = watch.next() => {
                    let events = events?;
                    let Some(last) = events.last() else { continue };
                    *seen = last.kv.mod_revision;
                    let entries = events.into_iter().filter_map(|event| {
                        let is_deletion = event.is_deletion();
                        let entry = self.keys.entry(event.kv)?;
                        Some(if is_deletion { FleetEntry { value: None, revision: 0, ..entry } } else { entry })
                    });
                    let entries = Vec::from_iter(entries);
                    // As when the keys are deleted by hand, which leaves the lease alive.
                    let is_ousted = entries.iter().any(|entry| entry.key == self.online_key);
                    tell(FleetNews::Changed { revision: *seen, entries });
                    if is_ousted {
                        return Err(Error::LeaseEnded);
                    }
                }
                Some(done) = in_flight.join_next() => {
                    let done: Result<Result<_, Error>, tokio::task::JoinError> = done;
                    let (answer, put_in) = done.map_err(|bug| Error::Refused(bug.to_string()))??;
                    awaited.get_or_insert((put_in, tokio::time::Instant::now() + 2 * PATIENCE));
                    tell(answer);
                }
                Some(transaction) = transactions.recv() => {
                    let keys = self.keys.clone();
                    if transaction.session == self.joined_in {
                        in_flight.spawn(async move { keys.transact(transaction).await });
                    }
                }
                () = overdue => return Err(Error::Silent),
            }
        }
    }
}
