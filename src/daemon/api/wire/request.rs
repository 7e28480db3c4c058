//! What the daemon can be asked.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{GuardedOrder, MailCommand, RunOutcome};
use crate::km::mcp::ReminderRequest;
use crate::util::time::Millis;

/// [`Client`](crate::daemon::api::Client) pairs each request with the type of its answer.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "request", rename_all = "kebab-case")]
pub enum Request {
    Backup { file: PathBuf },
    Explain { id: Option<String> },
    Inspect { table: Option<String> },
    Steer { steering: Steering },
    Mail { errand: MailCommand },
    Status,
    NearMisses,
    Prompt { id: String },
    Runs { filter: Filter },
    Run { id: String },
    Usage { filter: Filter, by: Grouping },
    Schedules { from: Option<String>, count: usize },
    RunSchedule { name: String },
    AddReminder { run: String, reminder: ReminderRequest },
    Changes { id: String },
    Undo { id: String },
    Worktrees,
    // `Runs` or `Usage`, for a filter that an older daemon would take without applying it.
    Search { filter: Filter, by: Option<Grouping> },
    History { filter: Filter, skip: usize },
    Overview,
    Decisions,
    Subjects { threads: Vec<String> },
    Act { order: GuardedOrder },
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Filter {
    pub watcher: Option<String>,
    /// Since the Unix epoch.
    pub since: Option<Millis>,
    #[serde(default)]
    pub only_finished: bool,
    pub limit: Option<usize>,
    /// The first moment that is left out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub until: Option<Millis>,
    /// Any of these, if there are any.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub outcomes: Vec<RunOutcome>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub search: Option<String>,
    /// The newest run to look at. The first release ignores it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
}

impl Filter {
    pub fn is_known_to_first_release(&self) -> bool {
        self.until.is_none() && self.outcomes.is_empty() && self.search.is_none()
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Grouping {
    /// In UTC, as the budgets count them
    Day,
    Watcher,
    Runner,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Steering {
    Cancel(String),
    Retry(String),
    Pause(Target),
    Resume(Target),
    Rebaseline(String),
    Decide(String, Decision),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Target {
    /// Named by any task in the thread.
    Thread(String),
    Watcher(String),
    All,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Decision {
    Approved,
    Denied,
}

/// The answer to [`Request::Steer`].
#[derive(Serialize, Deserialize)]
pub struct Steered {
    pub message: String,
}

/// The answer to [`Request::Prompt`].
#[derive(Serialize, Deserialize)]
pub struct Prompt {
    pub text: String,
}

/// The answer to [`Request::Backup`].
#[derive(Serialize, Deserialize)]
pub struct BackedUp {
    pub rows: usize,
    pub runs: usize,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn requests_are_spelt_as_the_first_release_spells_them() {
        let filter = r#""filter":{"watcher":"w","since":1,"only_finished":true,"limit":2}"#;
        let draft = r#"{"peer":"bob","thread":null,"subject":"s","intent":"ask","text":"t"}"#;
        for fields in [
            r#""backup","file":"/f""#,
            r#""explain","id":null"#,
            r#""inspect","table":"tasks""#,
            r#""steer","steering":{"cancel":"a"}"#,
            r#""steer","steering":{"retry":"a"}"#,
            r#""steer","steering":{"pause":"all"}"#,
            r#""steer","steering":{"pause":{"watcher":"w"}}"#,
            r#""steer","steering":{"resume":{"thread":"a"}}"#,
            r#""steer","steering":{"rebaseline":"w"}"#,
            r#""steer","steering":{"decide":["a","approved"]}"#,
            r#""steer","steering":{"decide":["a","denied"]}"#,
            r#""mail","errand":"inbox""#,
            r#""mail","errand":{"read":"a"}"#,
            &format!(r#""mail","errand":{{"send":{draft}}}"#),
            r#""status""#,
            &format!(r#""runs",{filter}"#),
            r#""run","id":"a""#,
            &format!(r#""usage",{filter},"by":"day""#),
        ] {
            let line = format!(r#"{{"request":{fields}}}"#);
            let request: Request = serde_json::from_str(&line).unwrap();
            assert_eq!(serde_json::to_string(&request).unwrap(), line);
        }
    }
}
