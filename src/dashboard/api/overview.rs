//! What the page polls.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use serde::Serialize;
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::Api;
use crate::config::ConfigError;
use crate::daemon::api::wire::{Filter, Grouping, Overview, Run, Status, UsageGroup};
use crate::util::time::{DAY, Millis, wall_clock};

const MAX_RUNS_LISTED: usize = 100;
const DAYS_CHARTED: i64 = 14;
/// A little more than a status waits for the bridge.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Live {
    /// Apart from the rest, because the switch works when nothing else does.
    has_switch_file: bool,
    #[serde(flatten)]
    news: News,
}

#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
enum News {
    Answer {
        #[serde(flatten)]
        overview: Box<Overview>,
        #[serde(flatten)]
        chart: Chart,
    },
    NoAnswer,
    /// The config is read only when no daemon runs.
    NoConfig {
        error: String,
    },
    Unreadable {
        error: String,
    },
}

#[derive(Clone, Serialize)]
pub struct Chart {
    usage: Vec<UsageGroup>,
    /// When each charted day begins.
    days: Vec<Millis>,
}

/// For users' programs. The page itself polls [`Live`].
#[derive(Serialize)]
pub struct Summary {
    status: Status,
    runs: Vec<Run>,
    #[serde(flatten)]
    chart: Chart,
}

impl Api {
    pub(super) async fn live(self: Arc<Self>) -> Result<Live> {
        let api = self.clone();
        let poll = async {
            let turn = api.polling.clone().acquire_owned().await?;
            let ask = move || {
                let _turn = turn;
                let overview = api.daemon.overview()?;
                Ok(News::Answer {
                    chart: api.chart_of(&overview.details.history_version)?,
                    overview: overview.into(),
                })
            };
            spawn_blocking(ask).await?
        };
        let news = timeout(ANSWER_TIMEOUT, poll).await.unwrap_or(Ok(News::NoAnswer));
        let news = news.unwrap_or_else(|error: anyhow::Error| match error.is::<ConfigError>() {
            true => News::NoConfig { error: error.to_string() },
            false => News::Unreadable { error: format!("{error:#}") },
        });
        Ok(Live { has_switch_file: self.kill_switch_file.symlink_metadata().is_ok(), news })
    }

    pub(super) fn summary(&self) -> Result<Summary> {
        Ok(Summary {
            status: self.daemon.status()?,
            runs: self.daemon.runs(Filter { limit: Some(MAX_RUNS_LISTED), ..Filter::default() })?,
            chart: self.chart()?,
        })
    }

    /// Two weeks of runs are read from the store for it, so it is made again only when they or the date have changed.
    fn chart_of(&self, history_version: &str) -> Result<Chart> {
        let known = self.chart.lock().take();
        let known =
            known.filter(|(version, chart)| version == history_version && chart.days == charted_days());
        let chart = known.map_or_else(|| self.chart(), |(_, chart)| Ok(chart))?;
        *self.chart.lock() = Some((history_version.to_owned(), chart.clone()));
        Ok(chart)
    }

    fn chart(&self) -> Result<Chart> {
        let days = charted_days();
        let usage =
            self.daemon.usage(Filter { since: days.first().copied(), ..Filter::default() }, Grouping::Day)?;
        Ok(Chart { usage, days })
    }
}

fn charted_days() -> Vec<Millis> {
    let today = wall_clock().0 / DAY;
    (0..DAYS_CHARTED).rev().map(|ago| (today - ago) * DAY).collect()
}
