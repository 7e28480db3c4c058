//! A checked config: defaults are filled in and paths are absolute.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fmt;
use std::path::PathBuf;

use super::{Billing, Delivery, Instance, Settings, SourceSettings};
use crate::core::Millis;

/// The runner's name for tasks that go to an ambient session.
pub const CHANNEL_RUNNER: &str = "channel";

#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    pub instance: Instance,
    pub profile: String,
    pub workspace_id: Option<String>,
    pub poll_interval_ms: Millis,
    /// How far the time between sweeps may grow while nothing happens.
    pub max_idle_interval_ms: Millis,
    pub push: bool,
    pub max_concurrent: u32,
    pub runs_per_hour: u32,
    /// Millionths of a dollar.
    pub max_daily_cost_micro_usd: Option<u64>,
    pub billing: Billing,
    pub channel_port: u16,
    /// The TypeScript daemon's state file. It decides where the store and the run folders are.
    pub state_path: PathBuf,
    /// Where notices go besides the log, without repeats.
    pub notify: Vec<NoticeChannel>,
    pub fleet: Option<Fleet>,
    /// Enabled watchers only, in the file's order.
    pub watchers: Vec<Watcher>,
    pub disabled_watchers: Vec<Watcher>,
    /// Things that are allowed but probably not meant, for the log.
    pub warnings: Vec<String>,
    /// Every file and folder that the config names, for `doctor`.
    pub named_paths: BTreeSet<PathBuf>,
}

impl Config {
    /// Where the daemon keeps a file or a folder of its own: beside the state file. A named instance keeps it in its
    /// folder there, since two state files may lie side by side.
    pub fn own_path(&self, name: &str) -> PathBuf {
        let is_in = |folder: &String| self.state_path.parent().is_some_and(|parent| parent.ends_with(folder));
        match self.instance.folder().filter(|folder| !is_in(folder)) {
            Some(folder) => self.state_path.with_file_name(folder).join(name),
            None => self.state_path.with_file_name(name),
        }
    }

    pub fn store_dir(&self) -> PathBuf {
        self.own_path("agent-dispatch.db")
    }

    pub fn runs_dir(&self) -> PathBuf {
        self.own_path("runs")
    }

    pub fn worktrees_dir(&self) -> PathBuf {
        self.own_path("worktrees")
    }

    pub fn notice_log(&self) -> PathBuf {
        self.own_path("agent-dispatch-notices.log")
    }

    pub fn watcher(&self, name: &str) -> Option<&Watcher> {
        self.watchers.iter().find(|watcher| watcher.name == name)
    }

    pub fn enabled_or_not(&self, name: &str) -> Option<&Watcher> {
        self.watchers.iter().chain(&self.disabled_watchers).find(|watcher| watcher.name == name)
    }

    /// The watchers of one source, each with its settings.
    pub fn watchers_of<S: SourceSettings>(&self) -> impl Iterator<Item = (&Watcher, &S)> {
        self.watchers.iter().filter_map(|watcher| Some((watcher, watcher.settings.get()?)))
    }

    pub fn needs_notes(&self) -> bool {
        self.watchers.iter().any(|watcher| watcher.needs_notes)
    }

    pub fn trigger_pages(&self) -> impl Iterator<Item = &str> {
        self.watchers.iter().filter_map(|watcher| watcher.trigger_page.as_deref())
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fleet {
    /// Never empty.
    pub endpoints: Vec<reqwest::Url>,
    pub name: String,
    pub lease_ms: Millis,
    /// Ends with a slash.
    pub prefix: String,
    pub ca_file: Option<PathBuf>,
    /// A client certificate, and its key.
    pub identity: Option<(PathBuf, PathBuf)>,
    pub login: Option<(String, Password)>,
}

#[derive(Clone, PartialEq, Eq)]
pub enum Password {
    Given(String),
    InFile(PathBuf),
}

impl fmt::Debug for Password {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("Password(..)")
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum NoticeChannel {
    Desktop,
    Exec { program: PathBuf, args: Vec<String> },
    Webhook(Webhook),
}

/// An http or https URL. It may hold a secret, so it is never shown.
#[derive(Clone, PartialEq, Eq)]
pub struct Webhook(pub reqwest::Url);

impl fmt::Debug for Webhook {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("Webhook(..)")
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Watcher {
    pub name: String,
    /// A template in place of the default prompt.
    pub prompt: Option<String>,
    pub delivery: Delivery,
    pub wake_budget: u32,
    pub notify_only: bool,
    /// Never empty.
    pub runners: Vec<Runner>,
    /// Its source's name.
    pub kind: &'static str,
    pub needs_notes: bool,
    pub trigger_page: Option<String>,
    /// Of those that it starts with nobody asking.
    pub peak_runs_per_hour: u32,
    /// The source's own.
    pub settings: Settings,
}

impl Watcher {
    /// The one that a task's `runner` names.
    pub fn runner(&self, name: &str) -> Option<&Runner> {
        match self.delivery {
            Delivery::Spawn => self.runners.iter().find(|runner| runner.name == name),
            Delivery::Channel => self.runners.first(),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Runner {
    /// Runners with one name share a cooldown and a load.
    pub name: String,
    pub agent: &'static str,
    /// An absolute path, or a bare name to look up on PATH.
    pub program: PathBuf,
    pub cwd: PathBuf,
    pub worktree: Option<WorktreeSettings>,
    /// Its runs can change files: those in `cwd` and `add_dirs`, and maybe others.
    pub writes_files: bool,
    pub add_dirs: Vec<PathBuf>,
    /// Its runs do not take turns in a git checkout.
    pub shares_folder: bool,
    pub model: Option<String>,
    pub effort: Option<String>,
    pub timeout_ms: Millis,
    pub stall_ms: Millis,
    /// Some of its tool calls wait for the owner.
    pub asks_owner: bool,
    pub env: Env,
    /// The agent's own.
    pub settings: Settings,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WorktreeSettings {
    pub base: String,
    /// Empty for none.
    pub setup: Vec<String>,
    /// From the runner's `cwd`.
    pub copy: Vec<PathBuf>,
}

/// A runner's own variables. The values may be secrets, so they are never shown.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Env(pub(super) BTreeMap<String, String>);

impl Env {
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub fn with(&self, more: impl Iterator<Item = (String, String)>) -> Self {
        Self(self.0.clone().into_iter().chain(more).collect())
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn path(&self) -> Option<&OsStr> {
        self.get("PATH").map(OsStr::new)
    }
}

impl fmt::Debug for Env {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_set().entries(self.names()).finish()
    }
}
