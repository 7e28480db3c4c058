//! Keeping an unattended run on the account that the user chose.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;

use serde::{Deserialize, Serialize};

use crate::config::{Billing, Config, Delivery, Runner};
use crate::util::text::clean_line;

/// The first lets its holder mint bridge tokens; the second would make a run's km server a channel.
const NEVER_INHERITED: [&str; 2] = ["AGENT_RUNTIME_BRIDGE_SECRET", "KM_AGENT_DISPATCH_CHANNEL_PORT"];

/// The variables that a run must not inherit.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Scrub {
    prefixes: Vec<String>,
    names: Vec<String>,
}

impl Scrub {
    pub fn new(billing: Billing) -> Self {
        let prefixes = match billing {
            Billing::Subscription => billing_prefixes().map(String::from).collect(),
            Billing::Api => Vec::new(),
        };
        Self { prefixes, names: NEVER_INHERITED.map(String::from).into() }
    }

    pub fn add(&mut self, names: &[&str]) {
        self.names.extend(names.iter().map(|&name| name.into()));
    }

    pub fn removes(&self, name: &OsStr) -> bool {
        self.names.iter().any(|listed| name == listed.as_str())
            || self.prefixes.iter().any(|prefix| name.as_encoded_bytes().starts_with(prefix.as_bytes()))
    }
}

/// Those of every CLI, since one agent can start another.
fn billing_prefixes() -> impl Iterator<Item = &'static str> {
    super::clis().flat_map(|(_, cli)| cli.billing_variables).copied()
}

fn is_billing_variable(name: &str) -> bool {
    billing_prefixes().any(|prefix| name.starts_with(prefix))
}

/// A runner that is given a key of its own is charged by use, whatever the config's `billing`.
pub fn billing_of(runner: &Runner, billing: Billing) -> Billing {
    if runner.env.names().any(is_billing_variable) { Billing::Api } else { billing }
}

/// Lines for the start-up log that say who pays. Only names come in, so no value can go out.
pub fn billing_report(config: &Config, variable_names: impl Iterator<Item = String>) -> Vec<String> {
    let found: BTreeSet<_> =
        variable_names.filter(|name| is_billing_variable(name)).map(|name| clean_line(&name, 80)).collect();
    let found = Vec::from_iter(found).join(", ");
    let mut lines = vec![match (config.billing, found.is_empty()) {
        (Billing::Subscription, true) => "billing is subscription: runs use the CLI's own login".to_owned(),
        (Billing::Subscription, false) => {
            format!("billing is subscription: runs use the CLI's own login, and do not get {found}")
        }
        (Billing::Api, true) => {
            "billing is api, but no API variable is set: runs use the CLI's own login".to_owned()
        }
        (Billing::Api, false) => format!("billing is api: runs get {found}, and may be charged by use"),
    }];
    let spawned = config.watchers.iter().filter(|watcher| watcher.delivery == Delivery::Spawn);
    let runners: BTreeMap<_, _> =
        spawned.flat_map(|watcher| &watcher.runners).map(|runner| (&runner.name, runner)).collect();
    for (name, runner) in &runners {
        let keys = Vec::from_iter(runner.env.names().filter(|name| is_billing_variable(name))).join(", ");
        if !keys.is_empty() {
            lines.push(format!("runner {name} sets {keys} itself, and may be charged by use"));
        } else if super::of(runner).cli.is_none() {
            lines
                .push(format!("runner {name} starts a program of yours, whose cost is not known or counted"));
        }
    }
    let on_plan =
        runners.values().filter(|runner| billing_of(runner, config.billing) == Billing::Subscription);
    let on_plan: BTreeSet<_> = on_plan.map(|runner| runner.agent).collect();
    lines.extend(super::clis().filter(|(name, _)| on_plan.contains(name)).map(|(name, cli)| {
        let status = cli.login_status.join(" ");
        format!(
            "an API key stored by {name} itself would still be charged: `{name} {status}` shows its login"
        )
    }));
    lines
}
