//! One start of an agent CLI, and how it ended.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use ulid::{ULID_LEN, Ulid};

use super::{Millis, Question, Wall};

/// A ULID, which also names the run's folder.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct RunId(Ulid);

impl RunId {
    pub const MIN: Self = Self(Ulid(0));
    pub const MAX: Self = Self(Ulid(u128::MAX));

    pub fn new(at: Wall, entropy: u128) -> Self {
        Self(Ulid::from_parts(at.0.max(0).unsigned_abs(), entropy))
    }

    /// All the ids whose text starts with `prefix`.
    pub fn starting_with(prefix: &str) -> Option<RangeInclusive<Self>> {
        let padded = |digit: &str| format!("{prefix}{}", digit.repeat(ULID_LEN.saturating_sub(prefix.len())));
        let (first, last): (Self, Self) = (padded("0").parse().ok()?, padded("Z").parse().ok()?);
        first.to_string().starts_with(prefix).then_some(first..=last)
    }

    pub fn to_bits(self) -> u128 {
        self.0.0
    }

    pub fn created_at(self) -> Wall {
        Wall(Millis::try_from(self.0.timestamp_ms()).unwrap_or(Millis::MAX))
    }
}

impl fmt::Display for RunId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for RunId {
    type Err = ulid::DecodeError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse().map(Self)
    }
}

impl From<RunId> for String {
    fn from(run: RunId) -> Self {
        run.to_string()
    }
}

impl TryFrom<String> for RunId {
    type Error = ulid::DecodeError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

/// The name of a kind of agent, as in the config's `executor`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Executor(String);

impl Executor {
    pub fn new(name: &str) -> Self {
        Self(name.to_owned())
    }

    pub fn name(&self) -> &str {
        &self.0
    }
}

/// A CLI's conversation id. Only a hyphenated UUID passes, since it goes into argv.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct SessionId(String);

impl SessionId {
    pub fn parse(text: &str) -> Option<Self> {
        text.parse::<uuid::fmt::Hyphenated>().ok().map(|id| Self(id.to_string()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// What a finished run's folder says about it. The text of its answer stays in that folder.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Report {
    pub verdict: Verdict,
    /// The session that a follow-up can resume; never the id that the CLI has just rejected.
    pub session: Option<SessionId>,
    /// The model produced something, so the run is not refunded.
    pub worked: bool,
    /// There is an answer, or a part of one, to deliver.
    pub has_text: bool,
    pub usage: Usage,
    /// The tools that the run was not allowed to use, if there were any.
    pub denied: Option<Vec<Denial>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Denial {
    /// As the CLI names it, in one clean line.
    pub tool: String,
    /// The runner's key in the config that would allow it, such as `allowedTools`.
    pub key: String,
}

/// Each `cause` is one clean line of at most 300 characters that a user can act on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    Answered,
    /// The request's own failure, which a new session would not cure.
    Failed {
        cause: String,
    },
    /// What was sent is refused, and no work was done. That is the fault of the session if the run resumed one, and
    /// else of the request.
    Rejected {
        cause: String,
    },
    /// The run failed before any work, and nothing tells whose fault that is. Other runs have to show it.
    Unexplained {
        cause: String,
    },
    Cancelled,
    /// The supervisor died, and the output holds no answer.
    Lost,
    /// The run may have answered, but its output was not kept or cannot be read. Only the owner may pay for another.
    Unrecorded {
        cause: String,
    },
    /// The CLI does not know the session that it was asked to resume.
    SessionUnknown,
    Unavailable(Outage),
}

/// A runner, or one of its models, cannot work for now, through no fault of the task.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outage {
    pub cause: String,
    /// When the CLI states it.
    pub resets_at: Option<Wall>,
    /// Present if only the run's model is out, and not the whole account: what the CLI calls that model.
    pub model: Option<String>,
}

impl Outage {
    /// Of the whole account, with no stated end.
    pub fn new(cause: impl Into<String>) -> Self {
        Self { cause: cause.into(), resets_at: None, model: None }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// Cached tokens included.
    pub input_tokens: u64,
    pub cached_input_tokens: u64,
    pub output_tokens: u64,
    /// Millionths of a dollar; `None` when the CLI reports no cost.
    pub cost_micro_usd: Option<u64>,
    /// The figures are totals of the whole session, earlier runs included.
    pub cumulative: bool,
    /// The plan's allowance was used up, and the run was billed as overage.
    pub overage: bool,
}

/// What a live run is doing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Progress {
    /// A short label such as `km: search`; empty when there is none.
    pub activity: String,
    /// Changes whenever the text so far does; 0 while there is none.
    pub text_version: u64,
    pub text_bytes: usize,
    /// The calls that it has asked the owner about.
    pub questions: Vec<Question>,
}
