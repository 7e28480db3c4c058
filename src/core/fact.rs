//! What the daemon remembers for good.

use super::{Revision, RunId, Scope, Wall};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fact {
    /// The id of the workspace that is watched.
    Workspace(String),
    /// An earlier program's state has been imported, and must never be laid over newer rows.
    Imported(Predecessor, Wall),
    /// The source last saw its kill switch on, which must outlast a restart.
    Halted { source: String, reason: String },
    /// Where a group of tasks is on the web, such as the issues of one repository.
    LinkPrefix { group: String, url: String },
    /// Who we are at a service, which its source names. What we have written there is known by this author.
    Account { service: String, login: String },
    /// By which a watcher is recognized under a new name.
    Watcher(KnownWatcher),
    /// By which a restored etcd is recognized.
    Fleet(KnownFleet),
    /// The pause that this machine and etcd last both had.
    SharedPause { scope: Scope, since: Wall },
    /// Which of the fleet's machines has a watcher to itself.
    Owner(KnownOwner),
}

/// How far the fleet's history had got.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KnownFleet {
    pub epoch: RunId,
    pub seen: Revision,
    /// This machine's name, and the revision of what it last said of itself under that.
    pub name: String,
    pub written: Revision,
    /// When it came into that epoch.
    pub since: Wall,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KnownOwner {
    pub watcher: String,
    pub machine: String,
    /// That is this machine, whatever its name is by now.
    pub is_us: bool,
    pub epoch: RunId,
}

/// A watcher in the config that was last applied.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KnownWatcher {
    pub name: String,
    /// A hash of what it looks at.
    pub identity: u64,
    pub former_names: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Predecessor {
    TypeScriptDaemon,
    ClaudeTasks,
}

/// A new fact replaces the one with the same key.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum FactKey {
    Workspace,
    Imported(Predecessor),
    Halted(String),
    LinkPrefix(String),
    Account(String),
    Watcher(String),
    Fleet,
    SharedPause(Scope),
    Owner(String),
}

impl Fact {
    pub fn key(&self) -> FactKey {
        match self {
            Self::Workspace(_) => FactKey::Workspace,
            Self::Imported(from, _) => FactKey::Imported(*from),
            Self::Halted { source, .. } => FactKey::Halted(source.clone()),
            Self::LinkPrefix { group, .. } => FactKey::LinkPrefix(group.clone()),
            Self::Account { service, .. } => FactKey::Account(service.clone()),
            Self::Watcher(watcher) => FactKey::Watcher(watcher.name.clone()),
            Self::Fleet(_) => FactKey::Fleet,
            Self::SharedPause { scope, .. } => FactKey::SharedPause(scope.clone()),
            Self::Owner(known) => FactKey::Owner(known.watcher.clone()),
        }
    }
}
