//! What a source has to provide.

use std::collections::BTreeMap;
use std::pin::Pin;
use std::sync::Arc;

use super::{Context, Source, Tab};
use crate::config::{Config, Paths, SourceKeys, SourceSettings, Watcher};
use crate::core::{Hold, Rows, TaskId, WatcherPolicy};
use crate::km::bridge::Client;
use crate::util::check::Check;

/// The logins that the store remembers, by service.
pub type Accounts = BTreeMap<String, String>;

/// Implemented on a watcher's checked settings.
pub trait SourceKind: SourceSettings {
    const TRAITS: Traits = Traits::NONE;

    /// Called once, whether or not the config has such a watcher yet.
    fn start(context: Arc<Context>, tab: Arc<Tab>) -> Arc<dyn Source>;

    /// What the watcher looks at. Its hash is stored: a watcher is known by it under a new name, and a change of it
    /// starts a new baseline.
    fn looks_at(&self) -> String;

    /// How the machine is to treat this watcher's tasks.
    fn policy(&self, defaults: WatcherPolicy) -> WatcherPolicy;

    /// Checks for `doctor`. They change nothing.
    fn doctor(
        &self,
        _: &Watcher,
        _: &Config,
        _: &Paths,
        _: &Accounts,
    ) -> impl Future<Output = Vec<Check>> + Send {
        async { Vec::new() }
    }

    /// One more, for a watcher that needs the notes, once a tab has answered.
    fn doctor_in_notes(&self, name: &str, _: &Client) -> impl Future<Output = Check> + Send {
        async { Check::ok(name, "its runs can reach the notes") }
    }

    /// What would be tasks if a daemon ran. A source with no baseline shows its owner this before the first start.
    fn unqueued(
        &self,
        _: &Watcher,
        _: &Paths,
        _: &Accounts,
    ) -> impl Future<Output = Vec<(TaskId, Hold)>> + Send {
        async { Vec::new() }
    }
}

/// What holds for all of a source's tasks, even those whose watcher has left the config.
pub struct Traits {
    /// Where a person can look at a task.
    pub link: fn(&Rows, &TaskId, app_url: &str) -> Option<String>,
    /// Whether the form of an id shows that it is this source's. Such an id is never short for another.
    pub is_own_id: fn(&TaskId) -> bool,
    /// The gates that `explain` numbers, for such ids.
    pub numbered_gates: &'static [&'static str],
    /// For a source that counts a live run among its gates.
    pub gate_while_running: Option<&'static str>,
    /// It reads the folders of runs that never started.
    pub needs_unstarted_folders: bool,
}

impl Traits {
    pub const NONE: Self = Self {
        link: |_, _, _| None,
        is_own_id: |_| false,
        numbered_gates: &[],
        gate_while_running: None,
        needs_unstarted_folders: false,
    };
}

type Later<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;
type Holds = Vec<(TaskId, Hold)>;

/// A [`SourceKind`] type as a value, so that it can be in a list.
pub struct Kind {
    pub keys: SourceKeys,
    pub traits: Traits,
    pub start: fn(Arc<Context>, Arc<Tab>) -> Arc<dyn Source>,
    pub looks_at: fn(&Watcher) -> String,
    pub policy: fn(&Watcher, WatcherPolicy) -> WatcherPolicy,
    pub doctor: for<'a> fn(&'a Watcher, &'a Config, &'a Paths, &'a Accounts) -> Later<'a, Vec<Check>>,
    pub doctor_in_notes: for<'a> fn(&'a Watcher, &'a str, &'a Client) -> Later<'a, Check>,
    pub unqueued: for<'a> fn(&'a Watcher, &'a Paths, &'a Accounts) -> Later<'a, Holds>,
}

impl Kind {
    pub const fn of<S: SourceKind>() -> Self {
        Self {
            keys: SourceKeys::of::<S>(),
            traits: S::TRAITS,
            start: S::start,
            looks_at: |watcher| S::looks_at(settings(watcher)),
            policy: |watcher, defaults| S::policy(settings(watcher), defaults),
            doctor: |watcher, config, paths, accounts| {
                Box::pin(S::doctor(settings(watcher), watcher, config, paths, accounts))
            },
            doctor_in_notes: |watcher, name, client| {
                Box::pin(S::doctor_in_notes(settings(watcher), name, client))
            },
            unqueued: |watcher, paths, accounts| {
                Box::pin(S::unqueued(settings(watcher), watcher, paths, accounts))
            },
        }
    }
}

fn settings<S: SourceKind>(watcher: &Watcher) -> &S {
    watcher.settings.get().expect("a watcher has its source's settings")
}
