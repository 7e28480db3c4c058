//! What `doctor` checks of the fleet. It changes nothing in etcd.

use std::time::Instant;

use reqwest::Url;

use super::etcd::{self, Error};
use super::identity;
use super::session::{Keyspace, own_online_key};
use crate::config::{Config, Fleet};
use crate::core::{FleetEntry, FleetKey, FleetValue};
use crate::util::check::{Check, Status};

const NAME: &str = "fleet";

pub async fn doctor(config: &Config) -> Vec<Check> {
    let Some(fleet) = &config.fleet else { return Vec::new() };
    let (mut checks, mut found) = (Vec::new(), None);
    for endpoint in &fleet.endpoints {
        let began = Instant::now();
        checks.push(match look(fleet, endpoint).await {
            Ok(entries) => {
                found = Some((endpoint, entries));
                let (origin, ms) = (endpoint.origin().ascii_serialization(), began.elapsed().as_millis());
                Check::ok(
                    NAME,
                    format!("etcd at {origin} lets this machine read and write {} ({ms} ms)", fleet.prefix),
                )
            }
            Err(error) => Check::error(NAME, error.at(endpoint), "see docs/fleet.md"),
        });
    }
    let Some((endpoint, entries)) = found else { return checks };
    // One member that works is enough.
    checks
        .iter_mut()
        .filter(|check| check.status == Status::Fail)
        .for_each(|check| check.status = Status::Warn);
    checks.push(match own_online_key(&entries, &fleet.name, &identity(config)) {
        Ok(_) => Check::ok(NAME, machines(fleet, &entries)),
        Err(error) => Check::error(NAME, error.at(endpoint), "see docs/fleet.md"),
    });
    checks
}

async fn look(fleet: &Fleet, endpoint: &Url) -> Result<Vec<FleetEntry>, Error> {
    let keys = Keyspace::open(fleet, endpoint).await?;
    let (_, entries) = keys.replicated().await?;
    // No key has this revision, so nothing is put, but etcd checks the right to do it.
    let key = keys.text(&FleetKey::Claim("doctor".into()));
    keys.client
        .transact(vec![etcd::has_revision(&key, -1)], vec![etcd::put(&key, "", 0)], Vec::new())
        .await?;
    Ok(entries)
}

fn machines(fleet: &Fleet, entries: &[FleetEntry]) -> String {
    let is_online = |name: &String| entries.iter().any(|entry| entry.key == FleetKey::Online(name.clone()));
    let others = Vec::from_iter(entries.iter().filter_map(|entry| match (&entry.key, &entry.value) {
        (FleetKey::Member(name), Some(FleetValue::Member(_))) if *name != fleet.name => {
            Some(format!("{name} ({})", if is_online(name) { "online" } else { "away" }))
        }
        _ => None,
    }));
    let others = if others.is_empty() { "none yet".into() } else { others.join(", ") };
    format!("this machine is {}; the others: {others}", fleet.name)
}
