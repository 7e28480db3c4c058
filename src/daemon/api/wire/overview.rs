//! What the dashboard shows besides the status, and what its buttons ask for.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Decision, Status, Target};
use crate::util::timestamp::Timestamp;

/// All from one look at the rows, so that a version describes the task as it is shown.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Overview {
    pub status: Status,
    /// The sources that cannot be read without the app's tab.
    pub sources_in_tab: Vec<String>,
    #[serde(flatten)]
    pub details: Details,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Details {
    /// For each task in the status, by id.
    pub controls: BTreeMap<String, Controls>,
    /// Those that wait for a decision, oldest first.
    pub questions: Vec<Question>,
    /// Changes when the history may have.
    pub history_version: String,
    /// Why a page or an issue has the kill switch on, if one has.
    pub halted_elsewhere: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Controls {
    pub version: String,
    pub may_cancel: bool,
    /// A retry would take it past its gate.
    pub may_run_now: bool,
}

/// A tool call or a peer's agent that has asked for approval.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Question {
    pub id: String,
    /// `pending`, `approved`, `denied` or `lapsed`.
    pub state: String,
    /// For a call, the tool's name, a space, and its input. No character of it is hidden.
    pub text: String,
    pub asked_at: Timestamp,
    /// While it is pending.
    pub lapses_at: Option<Timestamp>,
    pub watcher: String,
    pub peer: Option<String>,
    pub thread: String,
    /// For a call, the task whose run has made it.
    pub task: Option<String>,
    pub run: Option<String>,
    pub request: Option<String>,
    pub link: Option<String>,
}

/// An order for exactly what was shown: no id is shortened, and it is refused if that has changed since.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum GuardedOrder {
    Cancel {
        task: String,
        version: String,
    },
    Retry {
        task: String,
        version: String,
        /// From [`Acted::Edited`], once the owner has read the new text.
        edits: Option<String>,
    },
    Pause(Target),
    /// Lifts this pause, and none inside it.
    Unpause {
        target: Target,
        since: Timestamp,
    },
    /// A question's text never changes.
    Decide {
        question: String,
        decision: Decision,
    },
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "result", rename_all = "kebab-case")]
pub enum Acted {
    /// `withdrawn` counts the requests of a batch that a retry has left out.
    Done { withdrawn: usize },
    /// Nothing was done, because the history shows a request as it was, and it now reads like this.
    Edited { edits: String, texts: Vec<String> },
}
