//! What the service starts. A service manager gives a job almost nothing of the shell's environment.

use std::collections::BTreeSet;
use std::env;
use std::ffi::{OsStr, OsString};
use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result};

use crate::agents::{clis, locate};
use crate::config::{Billing, Config, Paths};
use crate::km::bridge::Endpoint;

/// Variables are carried over by name, so that a secret never is.
const SETTINGS: [&str; 9] = [
    "AGENT_RUNTIME_ALLOWED_ORIGINS",
    "AGENT_RUNTIME_ALLOW_NETWORK",
    "AGENT_RUNTIME_APP_URL",
    "AGENT_RUNTIME_CONTRIBUTOR_ID",
    "AGENT_RUNTIME_HOST",
    "AGENT_RUNTIME_PORT",
    "AGENT_RUNTIME_PROFILE",
    "AGENT_RUNTIME_URL",
    "AGENT_RUNTIME_WORKSPACE",
];
/// These are made absolute, since the job starts in another folder.
const PLACES: [&str; 9] = [
    "AGENT_RUNTIME_CONFIG_DIR",
    "AGENT_RUNTIME_CONFIG_FILE",
    "AGENT_RUNTIME_CONTRIBUTOR_DIR",
    "AGENT_RUNTIME_LOG_FILE",
    "AGENT_RUNTIME_TOKEN_FILE",
    "XDG_CACHE_HOME",
    "XDG_CONFIG_HOME",
    "XDG_DATA_HOME",
    "XDG_STATE_HOME",
];
const SECRETS: [&str; 2] = ["AGENT_RUNTIME_BRIDGE_SECRET", "AGENT_RUNTIME_TOKEN"];

pub struct Job {
    /// The program, then its arguments.
    pub command: Vec<String>,
    pub environment: Vec<(String, String)>,
}

impl Job {
    /// The daemon as this process's environment would run it. `config_file` is the one given with `--config`.
    pub fn here(config: &Config, paths: &Paths, config_file: Option<&Path>) -> Result<Self> {
        // This refuses an address with a password in it.
        Endpoint::from_env(paths, &config.profile)?;
        let program = env::current_exe().context("cannot find this program's own path")?;
        let mut command = vec![plain_text(program.as_os_str())?];
        if let Some(file) = config_file {
            command.extend(["--config".into(), plain_text(path::absolute(file)?.as_os_str())?]);
        }
        let mut environment = vec![("PATH".to_owned(), plain_text(&search_path(config)?)?)];
        let places: BTreeSet<_> = clis().flat_map(|(_, cli)| cli.folder_variables).chain(&PLACES).collect();
        for &name in SETTINGS.iter().chain(places.iter().copied()) {
            let Some(value) = variable(name) else { continue };
            let value = if places.contains(&name) { path::absolute(value)?.into() } else { value };
            environment.push((name.to_owned(), plain_text(&value).context(name)?));
        }
        Ok(Self { command, environment })
    }

    pub fn path(&self) -> Option<&str> {
        self.environment.iter().find(|(name, _)| name == "PATH").map(|(_, value)| value.as_str())
    }
}

/// A sentence for each secret that a daemon started here would use, and the service will not have.
pub fn left_behind(config: &Config) -> Vec<String> {
    let secrets = SECRETS.iter().chain(clis().flat_map(|(_, cli)| cli.secret_variables));
    let secrets = secrets.copied().filter(|name| variable(name).is_some());
    let keys = (config.billing == Billing::Api).then_some("any API key");
    secrets.chain(keys).map(|what| format!("the service does not get {what} from your shell")).collect()
}

/// The shell's, then the folders of node and the CLIs: a CLI from npm is a script that looks for node, and a
/// version manager may have put it in a folder that lasts only as long as the shell.
fn search_path(config: &Config) -> Result<OsString> {
    let shell = env::var_os("PATH").unwrap_or_default();
    let node = locate(Path::new("node"), Some(&shell)).ok().and_then(|node| node.canonicalize().ok());
    let programs = config
        .watchers
        .iter()
        .flat_map(|watcher| &watcher.runners)
        .filter_map(|runner| locate(&runner.program, Some(&shell)).ok());
    let theirs = node.into_iter().chain(programs).filter_map(|program| program.parent()?.canonicalize().ok());
    let mut seen = BTreeSet::new();
    let is_usable = |folder: &PathBuf| folder.is_absolute() && env::join_paths([folder]).is_ok();
    let folders = env::split_paths(&shell).chain(theirs).filter(is_usable);
    Ok(env::join_paths(folders.filter(|folder| seen.insert(folder.clone())))?)
}

fn variable(name: &str) -> Option<OsString> {
    env::var_os(name).filter(|value| !value.is_empty())
}

pub(super) fn plain_text(value: &OsStr) -> Result<String> {
    value.to_str().filter(|text| !text.contains(char::is_control)).map(str::to_owned).with_context(|| {
        format!("a service file cannot hold {value:?}; use UTF-8 with no control characters")
    })
}
