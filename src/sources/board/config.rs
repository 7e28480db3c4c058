//! A board watcher's keys in the config.

use reqwest::Url;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::config::values::{self, HOUR, MINUTE, Within, each};
use crate::config::{Checker, Key, Problem, SourceSettings, Waits};
use crate::core::Millis;

pub const USUAL_LANE_FIELD: &str = "Lane";
const MAX_SETTLE_MINUTES: f64 = 7.0 * 24.0 * 60.0;

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Board {
    /// The user or organization that owns the project.
    pub owner: String,
    /// The project's number, as in its URL.
    pub project: Within<1, { i32::MAX as u32 }>,
    /// The GraphQL endpoint.
    #[serde(default = "github_api")]
    pub api_url: String,
    /// The field that says whether an issue is ready.
    #[serde(default = "status_field")]
    pub status_field: String,
    /// That field's value on an issue that is ready.
    #[serde(default = "status_value")]
    pub status_value: String,
    /// The field that pins an issue to a runner.
    #[serde(default = "lane_field")]
    pub lane_field: String,
    /// Logins whose markers count, and who may be assigned.
    #[serde(default)]
    pub accounts: Vec<String>,
    /// Logins that the daemon used to have. Their markers count.
    #[serde(default)]
    pub former_accounts: Vec<String>,
    /// An issue with one of these labels is left alone.
    #[serde(default)]
    pub hold_labels: Vec<String>,
    /// Runs of one issue.
    #[serde(default)]
    pub max_attempts: Within<1, 100, 3>,
    /// How old an issue with no parent and no sub-issue must be.
    #[serde(default = "settle_minutes")]
    #[schemars(range(min = 0, max = 10_080))]
    pub settle_minutes: f64,
    /// Time between reads of the board.
    #[serde(default)]
    pub poll_interval_ms: Within<50, { 24 * HOUR }, { 5 * MINUTE }>,
    /// Read the board, but start nothing and post nothing.
    #[serde(default)]
    pub dry_run: bool,
}

impl Board {
    /// As in the project's URL.
    pub fn name(&self) -> String {
        format!("{}/projects/{}", self.owner, self.project.0)
    }

    /// Whose markers count, beside those of the token's account.
    pub fn marker_accounts(&self) -> Vec<String> {
        self.accounts.iter().chain(&self.former_accounts).cloned().collect()
    }

    pub fn settle_ms(&self) -> Millis {
        (self.settle_minutes * 60_000.0).round() as Millis
    }
}

fn github_api() -> String {
    "https://api.github.com/graphql".into()
}

fn status_field() -> String {
    "Status".into()
}

fn status_value() -> String {
    "Todo".into()
}

fn lane_field() -> String {
    USUAL_LANE_FIELD.into()
}

fn settle_minutes() -> f64 {
    15.0
}

impl SourceSettings for Board {
    const NAME: &str = "board";
    const DESCRIPTION: &str = "Each eligible issue on a GitHub Projects board is a task.";
    const PLACEHOLDERS: &[&str] = &["title", "body", "comments", "url", "repo", "number", "watcherName"];
    const NEEDS_ANSWERS: bool = true;

    type Keys = Self;

    fn check(keys: Self, _: Waits, Checker { at, .. }: Checker) -> Result<Self, Problem> {
        values::word(&keys.owner, "_-", &at.child("owner"))?;
        api_url(&keys.api_url, &at.child("apiUrl"))?;
        values::line(&keys.status_field, &at.child("statusField"))?;
        values::line(&keys.status_value, &at.child("statusValue"))?;
        values::line(&keys.lane_field, &at.child("laneField"))?;
        for (key, logins) in [("accounts", &keys.accounts), ("formerAccounts", &keys.former_accounts)] {
            each(logins, &at.child(key), |login, at| values::word(login, "_-[]", at))?;
        }
        each(&keys.hold_labels, &at.child("holdLabels"), values::line)?;
        at.child("settleMinutes").require(
            (0.0..=MAX_SETTLE_MINUTES).contains(&keys.settle_minutes),
            format_args!("must be from 0 to {MAX_SETTLE_MINUTES}"),
        )?;
        Ok(keys)
    }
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::config::tests::{assert_refused, read, top};

    #[test]
    fn a_boards_token_goes_in_the_clear_only_to_this_machine() {
        let board = |url| {
            top(
                json!({"watchers": [{"kind": "board", "name": "b", "owner": "o", "project": 1, "apiUrl": url}]}),
            )
        };
        for url in
            ["https://ghe.example/api/graphql", "http://localhost:1", "http://127.0.0.1:1", "http://[::1]:1"]
        {
            read(board(url)).unwrap();
        }
        for url in ["http://ghe.example", "http://localhost.example", "http://a.localhost", "ftp://localhost"]
        {
            assert_refused(board(url), "must start with https://");
        }
        assert_refused(board("https://me:secret@ghe.example"), "must not hold a login");
    }
}
