//! The watchers whose tasks are blocks.

use super::Backlinks;
use super::config::MemoryUse;
use crate::config::{Config, Watcher};
use crate::core::{Millis, Wall};
use crate::sources::query::Query;
use crate::sources::schedule::Schedule;

#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub watcher: &'a Watcher,
    pub trigger: Trigger<'a>,
}

/// What makes a block this watcher's request.
#[derive(Clone, Copy)]
pub enum Trigger<'a> {
    /// A link to its page, in a block that was edited no earlier than `since`.
    Link { settings: &'a Backlinks, since: Wall },
    /// The query source has found the block among its new rows.
    Row(&'a Query),
    /// The schedule source has written the block.
    Time(&'a Schedule),
}

impl<'a> Target<'a> {
    /// A backlinks watcher that has no baseline yet is left out.
    pub fn all(config: &'a Config, baseline: impl Fn(&str) -> Option<Wall>) -> Vec<Self> {
        let links = config.watchers_of().filter_map(|(watcher, settings)| {
            Some(Self { watcher, trigger: Trigger::Link { settings, since: baseline(&watcher.name)? } })
        });
        let rows = config.watchers_of::<Query>().filter(|(_, query)| query.row_tasks);
        let rows = rows.map(|(watcher, query)| Self { watcher, trigger: Trigger::Row(query) });
        let times = config
            .watchers_of()
            .map(|(watcher, schedule)| Self { watcher, trigger: Trigger::Time(schedule) });
        links.chain(rows).chain(times).collect()
    }

    pub fn backlinks(&self) -> Option<&'a Backlinks> {
        match self.trigger {
            Trigger::Link { settings, .. } => Some(settings),
            Trigger::Row(_) | Trigger::Time(_) => None,
        }
    }

    pub fn page(&self) -> Option<&'a str> {
        Some(&self.backlinks()?.target)
    }

    /// The page that has its runs' memory, unless they go without.
    pub fn memory(&self) -> Option<(&'a str, MemoryUse)> {
        let (page, memory) = match self.trigger {
            Trigger::Link { settings, .. } => (settings.target.as_str(), settings.memory),
            Trigger::Time(schedule) => (schedule.memory_page(self.watcher), schedule.memory.into()),
            Trigger::Row(_) => return None,
        };
        (memory != MemoryUse::Never).then_some((page, memory))
    }

    pub fn counts_link_at(&self, edited_at: Wall) -> bool {
        matches!(self.trigger, Trigger::Link { since, .. } if edited_at >= since)
    }

    /// How long a block must go unedited.
    pub fn rest_ms(&self, has_author_left: bool) -> Millis {
        match self.trigger {
            Trigger::Link { settings, .. } if has_author_left => settings.settle_ms,
            Trigger::Link { settings, .. } => settings.quiet_ms,
            Trigger::Row(query) => query.settle_ms,
            Trigger::Time(_) => 0,
        }
    }

    pub fn edit_hold_ms(&self) -> Millis {
        match self.trigger {
            Trigger::Link { settings, .. } => settings.edit_hold_ms,
            Trigger::Row(query) => query.edit_hold_ms,
            Trigger::Time(schedule) => schedule.edit_hold_ms,
        }
    }

    pub fn allow_from(&self) -> Option<&'a [String]> {
        match self.trigger {
            Trigger::Link { settings, .. } => settings.allow_from.as_deref(),
            Trigger::Row(query) => query.allow_from.as_deref(),
            Trigger::Time(_) => None,
        }
    }

    pub fn resumes(&self) -> bool {
        matches!(
            self.trigger,
            Trigger::Link { settings: Backlinks { resume: true, .. }, .. } | Trigger::Time(_)
        )
    }

    pub fn splits_reply(&self) -> bool {
        self.backlinks().is_none_or(|settings| settings.split_reply)
    }
}

/// False for the tasks of a query watcher without `reply`, which only show a status.
pub fn writes_replies(watcher: &Watcher) -> bool {
    watcher.settings.get::<Query>().is_none_or(|query| query.reply)
}
