//! Laying the old daemon's baselines, cursors and launches over ours.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::bail;

use super::patch::Baselines;
use crate::config::Config;
use crate::core::{Import, Predecessor, Rows, Wall, wall_clock};
use crate::daemon::state_file;
use crate::sources::notes::Backlinks;
use crate::sources::query::Query;
use crate::util::text::clean_line;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Prefer {
    /// The state of claude-tasks
    Old,
    /// The state of km-agent-dispatch
    New,
}

pub struct State {
    baselines: BTreeMap<String, Wall>,
    cursors: BTreeMap<String, BTreeSet<String>>,
    /// From the TypeScript daemon's file, which may have begun as a copy of claude-tasks' file.
    launches: Vec<Wall>,
}

impl State {
    /// What a daemon would start from: the store, or before its first start the TypeScript daemon's file.
    pub fn current(config: &Config, rows: &Rows) -> anyhow::Result<Self> {
        let file = state_file::read(&config.state_path, None);
        if !rows.has_imported(Predecessor::TypeScriptDaemon) {
            let Import { baselines, cursors, launches, .. } = file?.unwrap_or_default();
            let cursors = cursors.into_iter().map(|(name, ids)| (name, ids.into_iter().collect())).collect();
            return Ok(Self { baselines: baselines.into_iter().collect(), cursors, launches });
        }
        let with = |primed| rows.baselines.iter().filter(move |(_, baseline)| baseline.primed == primed);
        let seen = |name: &str| rows.cursors(Some(name)).map(|cursor| cursor.id).collect();
        Ok(Self {
            baselines: with(false).map(|(name, baseline)| (name.clone(), baseline.since)).collect(),
            cursors: with(true).map(|(name, _)| (name.clone(), seen(name))).collect(),
            launches: file.ok().flatten().unwrap_or_default().launches,
        })
    }

    /// Returns what the store must take in. A cursor never loses an id, since that row would run again.
    pub fn merge(&mut self, mut old: Import, prefer: Option<Prefer>) -> anyhow::Result<Import> {
        let differences = self.differences(&old);
        if prefer.is_none() && !differences.is_empty() {
            bail!(
                "the old state and the new one disagree, so nothing was changed:\n  {}\nChoose with `migrate \
                 --prefer old` or `migrate --prefer new`. With an earlier baseline, each unanswered mention \
                 since then gets a run",
                differences.join("\n  ")
            );
        }
        if prefer != Some(Prefer::Old) {
            old.baselines.retain(|(name, _)| !self.baselines.contains_key(name));
            old.cursors.retain(|(name, _)| !self.cursors.contains_key(name));
        }
        for (name, ids) in &mut old.cursors {
            ids.extend(self.cursors.get(name).into_iter().flatten().cloned());
        }
        old.launches.retain(|at| !self.launches.contains(at));
        self.baselines.extend(old.baselines.iter().cloned());
        Ok(old)
    }

    /// A watcher that has none yet starts now.
    pub fn baselines(mut self, config: &Config) -> Baselines {
        for (watcher, _) in config.watchers_of::<Backlinks>() {
            self.baselines.entry(watcher.name.clone()).or_insert_with(wall_clock);
        }
        for (watcher, _) in config.watchers_of::<Query>() {
            self.baselines.remove(&watcher.name);
        }
        Baselines(self.baselines)
    }

    fn differences(&self, old: &Import) -> Vec<String> {
        let date = |at| jiff::Timestamp::from_millisecond(at).map_or(format!("{at}"), |at| at.to_string());
        let baselines = old.baselines.iter().filter_map(|(name, old)| {
            let new = self.baselines.get(name).filter(|new| *new != old)?;
            Some(format!("{name}: the old baseline is {}, and the new one {}", date(old.0), date(new.0)))
        });
        let cursors = old.cursors.iter().filter_map(|(name, old)| {
            let old: BTreeSet<String> = old.iter().cloned().collect();
            let new = self.cursors.get(name).filter(|new| **new != old)?;
            let (old, new) = (only_in(&old, new), only_in(new, &old));
            Some(format!("{name}: ids that only the old cursor has: {old}; only the new one: {new}"))
        });
        baselines.chain(cursors).map(|line| clean_line(&line, 600)).collect()
    }
}

fn only_in(these: &BTreeSet<String>, others: &BTreeSet<String>) -> String {
    let ids: Vec<&String> = these.difference(others).collect();
    ids.first().map_or("none".into(), |id| format!("{}, such as {}", ids.len(), clean_line(id, 80)))
}
