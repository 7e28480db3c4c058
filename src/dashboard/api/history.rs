//! A page of the history, as the address asks for it.

use anyhow::{Context, Result, anyhow};
use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use super::Api;
use crate::daemon::api::wire::{Filter, History, RunOutcome};
use crate::util::time::{DAY, Millis};
use crate::util::timestamp::start_of_utc_day;

const PAGE_SIZE: usize = 25;

/// All are text, so that a mistyped address gets a sentence.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Address {
    q: Option<String>,
    /// Any of these, with commas between them.
    outcome: String,
    watcher: Option<String>,
    from: Option<String>,
    to: Option<String>,
    page: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Page {
    #[serde(flatten)]
    history: History,
    /// From 1.
    page: usize,
    page_size: usize,
}

impl Api {
    pub(super) fn history(&self, Address { q, outcome, watcher, from, to, page }: Address) -> Result<Page> {
        let outcomes = outcome.split(',').filter(|name| !name.is_empty());
        let outcomes = outcomes
            .map(|name| RunOutcome::from_str(name, true).map_err(|_| anyhow!("no outcome is named {name}")));
        let page = page.map_or(Some(1), |page| page.parse().ok()).filter(|&page: &usize| page > 0);
        let page = page.context("the page has to be a number from 1 on")?;
        let filter = Filter {
            watcher,
            since: day(from)?,
            until: day(to)?.map(|start| start + DAY),
            outcomes: outcomes.collect::<Result<_>>()?,
            search: q,
            limit: Some(PAGE_SIZE),
            only_finished: false,
            from: None,
        };
        Ok(Page {
            history: self.daemon.history(filter, (page - 1).saturating_mul(PAGE_SIZE))?,
            page,
            page_size: PAGE_SIZE,
        })
    }
}

fn day(given: Option<String>) -> Result<Option<Millis>> {
    let start = |date: String| {
        start_of_utc_day(&date).with_context(|| format!("{date} is no date such as 2026-01-31"))
    };
    given.map(start).transpose()
}
