//! Which of the shell's variables the service gets, and what to do about the others.

use std::collections::BTreeMap;
use std::env;
use std::ffi::{OsStr, OsString};
use std::path::{self, PathBuf};

use anyhow::{Context, Result};

use super::{Manager, Service};
use crate::agents::{Scrub, clis, servers};
use crate::config::{Billing, Config};
use crate::util::check::Check;

pub type Variables = BTreeMap<OsString, OsString>;

/// Variables are carried over by name, so that a secret never is.
const SETTINGS: &[&str] = &[
    "AGENT_RUNTIME_ALLOWED_ORIGINS",
    "AGENT_RUNTIME_ALLOW_NETWORK",
    "AGENT_RUNTIME_CONTRIBUTOR_ID",
    "AGENT_RUNTIME_HOST",
    "AGENT_RUNTIME_PORT",
    "AGENT_RUNTIME_PROFILE",
    "AGENT_RUNTIME_WORKSPACE",
    "GH_HOST",
    "NODE_USE_SYSTEM_CA",
    "NO_PROXY",
    "no_proxy",
];
/// One with a login in it is a secret.
const ADDRESSES: &[&str] = &[
    "AGENT_RUNTIME_APP_URL",
    "AGENT_RUNTIME_URL",
    "ALL_PROXY",
    "HTTPS_PROXY",
    "HTTP_PROXY",
    "all_proxy",
    "http_proxy",
    "https_proxy",
];
/// These are made absolute, since the job starts in another folder.
const PLACES: &[&str] = &[
    "AGENT_RUNTIME_CONFIG_DIR",
    "AGENT_RUNTIME_CONFIG_FILE",
    "AGENT_RUNTIME_CONTRIBUTOR_DIR",
    "AGENT_RUNTIME_LOG_FILE",
    "AGENT_RUNTIME_TOKEN_FILE",
    "CODEX_CA_CERTIFICATE",
    "CURL_CA_BUNDLE",
    "GH_CONFIG_DIR",
    "GIT_SSL_CAINFO",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "SSL_CERT_FILE",
    "XDG_CACHE_HOME",
    "XDG_CONFIG_HOME",
    "XDG_DATA_HOME",
    "XDG_STATE_HOME",
];
const LIST_OF_PLACES: &str = "SSL_CERT_DIR";

const GH_LOGIN: &str = "unset it and run `gh auth login` as the same account";
/// Each with the way to do without it.
const SECRETS: &[(&str, &str)] = &[
    ("AGENT_RUNTIME_BRIDGE_SECRET", "unset it, stop the bridge and run `km-agent-dispatch connect --force`"),
    ("AGENT_RUNTIME_TOKEN", "unset it and save a token with `km-agent-dispatch connect`"),
    ("GH_ENTERPRISE_TOKEN", GH_LOGIN),
    ("GH_TOKEN", GH_LOGIN),
    ("GITHUB_ENTERPRISE_TOKEN", GH_LOGIN),
    ("GITHUB_TOKEN", GH_LOGIN),
];

/// This process's variables that matter to the daemon or its runs, and are no secret. `PATH` is not among them.
pub fn carried() -> Result<Vec<(&'static str, OsString)>> {
    let mut carried = Vec::from_iter(present(SETTINGS));
    carried.extend(present(ADDRESSES).filter(|(_, address)| !has_login(address)));
    let folders = clis().map(|(_, cli)| cli.folder_variables);
    for (name, place) in folders.chain([PLACES]).flat_map(present) {
        carried.push((name, path::absolute(place).context(name)?.into()));
    }
    for (name, list) in present(&[LIST_OF_PLACES]) {
        let places: Vec<PathBuf> = env::split_paths(&list).flat_map(path::absolute).collect();
        carried.push((name, env::join_paths(places).context(name)?));
    }
    Ok(carried)
}

/// A warning for each secret that a daemon started here would use, and that is not among the service's variables.
pub fn left_behind(config: &Config, service: &Service, variables: &Variables) -> Vec<Check> {
    let mut ways = BTreeMap::from_iter(SECRETS.iter().map(|&(name, way)| (name.to_owned(), way.to_owned())));
    for (name, _) in present(ADDRESSES).filter(|(_, address)| has_login(address)) {
        ways.insert(name.into(), "use an address with no login in it".into());
    }
    for (agent, cli) in clis() {
        let log_in = format!("log in with `{agent} {}`", cli.login.join(" "));
        ways.extend(cli.secret_variables.iter().map(|&name| (name.into(), log_in.clone())));
    }
    let (on_plan, runs) = (Scrub::new(Billing::Subscription), Scrub::new(config.billing));
    for (name, _) in env::vars_os().filter(|(name, _)| on_plan.removes(name) && !runs.removes(name)) {
        ways.insert(name.to_string_lossy().into(), "use the CLI's own login or the runner's `env`".into());
    }
    for runner in config.watchers.iter().flat_map(|watcher| &watcher.runners) {
        let names = servers::of(runner).iter().flat_map(|server| server.named_variables());
        for name in names.filter(|name| runner.env.get(name).is_none()) {
            ways.insert(name.into(), "put its value in `mcpServers`".into());
        }
    }

    ways.retain(|name, _| variable(name).is_some() && !variables.contains_key(OsStr::new(name)));
    let warning = |(name, way): (String, String)| {
        let by_hand = match service.manager {
            Manager::Launchd => format!("after each login run `launchctl setenv {name} \"${name}\"`"),
            Manager::Systemd => {
                format!("put it in a private EnvironmentFile= with `systemctl --user edit {}`", service.name)
            }
        };
        Check::warn(
            "secrets",
            format!("the service does not get {name} from your shell, because its file holds no secret"),
            &format!("{way}, or {by_hand} and then `km-agent-dispatch service restart`"),
        )
    };
    ways.into_iter().map(warning).collect()
}

/// No parser is asked: a proxy may be given with no scheme, and a name alone can be a token.
fn has_login(address: &OsStr) -> bool {
    address.as_encoded_bytes().contains(&b'@')
}

fn present(names: &'static [&'static str]) -> impl Iterator<Item = (&'static str, OsString)> {
    names.iter().filter_map(|&name| Some((name, variable(name)?)))
}

fn variable(name: &str) -> Option<OsString> {
    env::var_os(name).filter(|value| !value.is_empty())
}
