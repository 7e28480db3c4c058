//! The fleet's keys as text, and its values as JSON. `migrations/fleet.md` describes them.

use serde::de::DeserializeOwned;

use crate::core::{FleetKey, FleetValue, Scope};

/// Starts the keys of which every machine has a copy, so that one range reads them.
pub const REPLICATED: &str = "state/";

/// Without the fleet's prefix.
pub fn key_text(key: &FleetKey) -> String {
    match key {
        FleetKey::Epoch => "state/epoch".into(),
        FleetKey::Online(name) => format!("state/online/{name}"),
        FleetKey::Member(name) => format!("state/machines/{name}"),
        FleetKey::Owner(watcher) => format!("state/owners/{watcher}"),
        FleetKey::Pause(Scope::All) => "state/pauses/all".into(),
        FleetKey::Pause(Scope::Watcher(name)) => format!("state/pauses/watcher/{name}"),
        FleetKey::Pause(Scope::Thread(id)) => format!("state/pauses/thread/{id}"),
        FleetKey::Charge(number) => format!("state/hour/{number}"),
        FleetKey::Run(run) => format!("state/runs/{run}"),
        FleetKey::Claim(id) => format!("claims/{id}"),
        FleetKey::Thread(id) => format!("threads/{id}"),
        FleetKey::Wakes(id) => format!("wakes/{id}"),
    }
}

/// `None` for a key that this release does not know.
pub fn parse_key(text: &str) -> Option<FleetKey> {
    fn first(text: &str) -> (&str, &str) {
        text.split_once('/').unwrap_or((text, ""))
    }
    Some(match first(text) {
        ("claims", id) => FleetKey::Claim(id.into()),
        ("threads", id) => FleetKey::Thread(id.into()),
        ("wakes", id) => FleetKey::Wakes(id.into()),
        ("state", rest) => match first(rest) {
            ("epoch", "") => FleetKey::Epoch,
            ("online", name) => FleetKey::Online(name.into()),
            ("machines", name) => FleetKey::Member(name.into()),
            ("owners", watcher) => FleetKey::Owner(watcher.into()),
            ("hour", number) => FleetKey::Charge(number.parse().ok()?),
            ("runs", run) => FleetKey::Run(run.parse().ok()?),
            ("pauses", scope) => FleetKey::Pause(match first(scope) {
                ("all", "") => Scope::All,
                ("watcher", name) => Scope::Watcher(name.into()),
                ("thread", id) => Scope::Thread(id.into()),
                _ => return None,
            }),
            _ => return None,
        },
        _ => return None,
    })
}

pub fn value_text(value: &FleetValue) -> String {
    serde_json::json!(value).to_string()
}

pub fn parse_value(key: &FleetKey, bytes: &[u8]) -> FleetValue {
    fn parse<T: DeserializeOwned>(bytes: &[u8], variant: fn(T) -> FleetValue) -> FleetValue {
        serde_json::from_slice(bytes).map_or(FleetValue::Unreadable, variant)
    }
    match key {
        FleetKey::Epoch => parse(bytes, FleetValue::Epoch),
        FleetKey::Online(_) => parse(bytes, FleetValue::Online),
        FleetKey::Member(_) => parse(bytes, FleetValue::Member),
        FleetKey::Owner(_) => parse(bytes, FleetValue::Owner),
        FleetKey::Pause(_) => parse(bytes, FleetValue::Pause),
        FleetKey::Charge(_) => parse(bytes, FleetValue::Charge),
        FleetKey::Run(_) => parse(bytes, FleetValue::Run),
        FleetKey::Claim(_) => parse(bytes, FleetValue::Claim),
        FleetKey::Thread(_) => parse(bytes, FleetValue::Thread),
        FleetKey::Wakes(_) => parse(bytes, FleetValue::Wakes),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_golden_keys_open_whole_and_are_what_we_write() {
        let mut kinds = std::collections::HashSet::new();
        for line in include_str!("../../migrations/fleet-1.golden").lines() {
            let (text, json) = line.split_once('\t').unwrap();
            let key = parse_key(text).unwrap();
            assert_eq!(
                (key_text(&key), value_text(&parse_value(&key, json.as_bytes()))),
                (text.into(), json.into())
            );
            assert_eq!(key.is_replicated(), text.starts_with(REPLICATED));
            kinds.insert(std::mem::discriminant(&key));
        }
        assert_eq!(kinds.len(), 10);
    }

    #[test]
    fn foreign_keys_are_passed_over_and_foreign_values_are_not_taken_for_absent() {
        for text in ["", "other/claims/a", "state/hour/x", "state/pauses/some", "state/later/1"] {
            assert_eq!(parse_key(text), None, "{text}");
        }
        assert_eq!(parse_value(&FleetKey::Claim("a".into()), b"\xff{}"), FleetValue::Unreadable);
    }
}
