//! The rules for a board watcher.

use reqwest::Url;

use super::error::{Key, Problem};
use super::values::{self, each};
use super::{Board, raw};
use crate::core::Millis;

const MAX_SETTLE_MINUTES: f64 = 7.0 * 24.0 * 60.0;

pub fn board(raw: raw::Board, at: &Key) -> Result<Board, Problem> {
    values::word(&raw.owner, "_-", &at.child("owner"))?;
    api_url(&raw.api_url, &at.child("apiUrl"))?;
    values::line(&raw.status_field, &at.child("statusField"))?;
    values::line(&raw.status_value, &at.child("statusValue"))?;
    values::line(&raw.lane_field, &at.child("laneField"))?;
    each(&raw.accounts, &at.child("accounts"), |login, at| values::word(login, "_-[]", at))?;
    each(&raw.hold_labels, &at.child("holdLabels"), values::line)?;
    at.child("settleMinutes").require(
        (0.0..=MAX_SETTLE_MINUTES).contains(&raw.settle_minutes),
        format_args!("must be from 0 to {MAX_SETTLE_MINUTES}"),
    )?;
    Ok(Board {
        owner: raw.owner,
        project: raw.project.0,
        api_url: raw.api_url,
        status_field: raw.status_field,
        status_value: raw.status_value,
        lane_field: raw.lane_field,
        accounts: raw.accounts,
        hold_labels: raw.hold_labels,
        max_attempts: raw.max_attempts.0,
        settle_ms: (raw.settle_minutes * 60_000.0).round() as Millis,
        interval_ms: raw.poll_interval_ms.millis(),
        dry_run: raw.dry_run,
    })
}

/// The token goes with every request, so it must not cross a network in the clear.
fn api_url(text: &str, at: &Key) -> Result<(), Problem> {
    values::line(text, at)?;
    let url = Url::parse(text).map_err(|cause| at.problem(format!("is not a URL: {cause}")))?;
    let is_loopback = matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"));
    at.require(
        url.scheme() == "https" || (url.scheme() == "http" && is_loopback),
        "must start with https://, since the token is sent there",
    )?;
    at.require(
        url.username().is_empty() && url.password().is_none(),
        "must not hold a login; set GH_TOKEN instead",
    )
}
