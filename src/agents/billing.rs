//! Keeping an unattended run on the account that the user chose.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;

use serde::{Deserialize, Serialize};

use crate::config::{Billing, Config, Delivery, Runner};
use crate::core::Executor;
use crate::util::text::clean_line;

/// Each outranks or redirects a plan login. Prefixes also catch the names that later releases add.
/// `CLAUDE_CODE_OAUTH_TOKEN` matches none on purpose: it is the plan's own token.
const BILLING_PREFIXES: [&str; 9] = [
    "ANTHROPIC_",
    "CLAUDE_CODE_API_KEY",
    "CLAUDE_CODE_SIMPLE",
    "CLAUDE_CODE_USE_",
    "CODEX_ACCESS_TOKEN",
    "CODEX_API_KEY",
    "CODEX_EXEC_SERVER_",
    "CODEX_REFRESH_TOKEN_",
    "OPENAI_",
];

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
            Billing::Subscription => BILLING_PREFIXES.map(String::from).into(),
            Billing::Api => Vec::new(),
        };
        Self { prefixes, names: NEVER_INHERITED.map(String::from).into() }
    }

    pub fn removes(&self, name: &OsStr) -> bool {
        self.names.iter().any(|listed| name == listed.as_str())
            || self.prefixes.iter().any(|prefix| name.as_encoded_bytes().starts_with(prefix.as_bytes()))
    }
}

fn is_billing_variable(name: &str) -> bool {
    BILLING_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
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
        } else if runner.executor() == Executor::Exec {
            lines
                .push(format!("runner {name} starts a program of yours, whose cost is not known or counted"));
        }
    }
    let on_plan =
        runners.values().filter(|runner| billing_of(runner, config.billing) == Billing::Subscription);
    let executors: BTreeSet<_> = on_plan.map(|runner| runner.executor()).collect();
    lines.extend(executors.into_iter().filter_map(|executor| {
        let check = match executor {
            Executor::Claude => "claude auth status",
            Executor::Codex => "codex login status",
            Executor::Exec => return None,
        };
        let name = executor.name();
        Some(format!("an API key stored by {name} itself would still be charged: `{check}` shows its login"))
    }));
    lines
}
