//! Where requests come from and where answers go. Each source is a folder, and a line in [`ALL`].

pub mod board;
#[cfg(test)]
mod example;
pub mod mailbox;
pub mod notes;
pub mod query;
pub mod schedule;

mod context;
#[cfg(test)]
mod harness;
mod kind;
mod launch;
mod lookup;
mod policy;
mod prompt;
mod reply;
mod source;
mod tab;

use std::sync::Arc;

use context::blocking;
pub use context::{Context, Question, Scheduler};
pub use kind::Accounts;
use kind::{Kind, SourceKind, Traits};
pub use lookup::{
    Links, doctor, doctor_in_notes, gate_number, hold_while_running, is_never_a_prefix,
    needs_unstarted_folders, unqueued,
};
pub use notes::Properties;
pub use policy::policy;
pub use source::{Explanation, Findings, RequestNow, Source};
pub use tab::{Tab, WAKE_TAB};

use crate::{agents, config};

static ALL: &[Kind] = &[
    Kind::of::<notes::Backlinks>(),
    Kind::of::<query::Query>(),
    Kind::of::<board::Board>(),
    Kind::of::<mailbox::Mailbox>(),
    Kind::of::<schedule::Schedule>(),
    #[cfg(test)]
    Kind::of::<example::Example>(),
];

/// What the config has to know in order to read a file.
pub fn kinds() -> config::Kinds {
    config::Kinds {
        sources: ALL.iter().map(|kind| &kind.keys).collect(),
        agents: agents::ALL.iter().map(|kind| &kind.keys).collect(),
        default_agent: agents::DEFAULT,
    }
}

/// Those that need no tab come first, so that explaining an issue or a message waits for none.
pub fn start(context: &Arc<Context>, tab: &Arc<Tab>) -> Vec<Arc<dyn Source>> {
    let mut sources: Vec<_> = ALL.iter().map(|kind| (kind.start)(context.clone(), tab.clone())).collect();
    sources.sort_by_key(|source| (source.needs_tab(), source.name()));
    sources
}

/// `None` for the source of a row that another release has written.
fn named(name: &str) -> Option<&'static Kind> {
    ALL.iter().find(|kind| kind.keys.name == name)
}

fn of(watcher: &config::Watcher) -> &'static Kind {
    named(watcher.kind).expect("the config takes only the sources of this list")
}
