//! Telling a runner's outage from a task's failure.

use jiff::{Timestamp, ZonedDateTime};

use super::{Kind, reset_time};
use crate::core::{Millis, Outage, Verdict, Wall};
use crate::util::text::prefix;

pub const MAX_MESSAGE_BYTES: usize = 2_000;

/// Each cause with the words, in lower case, that give it away.
pub type Phrases = [(Cause, &'static [&'static str])];

/// What the common argument parsers print.
const USAGE_ERRORS: &Phrases = &[(Cause::TooOld, &["error: unknown option", "error: unexpected argument"])];

/// An error that the CLI reported. One of no known cause is the task's own.
pub struct Trouble {
    pub cause: Option<Cause>,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    Login,
    UsageLimit,
    RateLimit,
    Credit,
    Overloaded,
    Unreachable,
    TooOld,
    SessionUnknown,
}

impl Trouble {
    pub fn new(cause: Option<Cause>, message: &str) -> Self {
        Self { cause, message: prefix(message, MAX_MESSAGE_BYTES).to_owned() }
    }

    /// The verdict, unless the task is to blame. The cause quotes nothing of the CLI's message, whose
    /// request ids and counters would make each probe of one outage look like a new one.
    pub fn verdict(&self, agent: &Kind, resets_at: Option<Millis>, now: &ZonedDateTime) -> Option<Verdict> {
        let (cli, key) = (agent.name(), agent.keys.program_key);
        let (cause, login) = (self.cause?, agent.cli.as_ref()?.login.join(" "));
        let reset = resets_at
            .and_then(|at| Timestamp::from_millisecond(at).ok())
            .map(|at| at.to_zoned_datetime(now.time_zone().clone()))
            .or_else(|| reset_time::find(&self.message, now))
            .filter(|_| matches!(cause, Cause::UsageLimit | Cause::RateLimit));
        let cause = match (cause, &reset) {
            (Cause::SessionUnknown, _) => return Some(Verdict::SessionUnknown),
            (Cause::UsageLimit | Cause::RateLimit, Some(reset)) => {
                format!(
                    "{cli} has reached its usage limit: work resumes {}",
                    reset.strftime("%b %-d at %H:%M")
                )
            }
            (Cause::UsageLimit, None) => {
                format!("{cli} has reached its usage limit: work resumes when it resets")
            }
            (Cause::RateLimit, None) => {
                format!("{cli} is rate limited: work resumes when the provider allows")
            }
            (Cause::Login, _) => {
                format!("{cli} is not logged in, or its login or key was refused: run `{cli} {login}`")
            }
            (Cause::Credit, _) => format!("{cli} has no credit left: check the account's billing"),
            (Cause::Overloaded, _) => {
                format!("{cli}'s provider is overloaded or failing: work resumes when it recovers")
            }
            (Cause::Unreachable, _) => format!("{cli} cannot reach its provider: check the network"),
            (Cause::TooOld, _) => {
                format!(
                    "{cli} is too old for the flags that confine a run: update it, or point {key} at a newer one"
                )
            }
        };
        let resets_at = reset.map(|reset| reset.timestamp().as_millisecond());
        Some(Verdict::Unavailable(Outage { cause, resets_at: resets_at.map(Wall), model: None }))
    }
}

impl Cause {
    pub fn of_status(http_status: u64) -> Option<Self> {
        match http_status {
            401 => Some(Self::Login),
            402 => Some(Self::Credit),
            408 => Some(Self::Unreachable),
            429 => Some(Self::RateLimit),
            500..=599 => Some(Self::Overloaded),
            _ => None,
        }
    }

    /// For what a CLI prints when it gives up before its first request.
    pub fn of_refusal(message: &str, own: &Phrases) -> Option<Self> {
        let message = message.to_lowercase();
        Self::first_match(&message, USAGE_ERRORS).or_else(|| Self::first_match(&message, own))
    }

    pub fn first_match(lowercase: &str, table: &Phrases) -> Option<Self> {
        let matches = |phrases: &[&str]| phrases.iter().any(|phrase| lowercase.contains(phrase));
        table.iter().find(|(_, phrases)| matches(phrases)).map(|&(cause, _)| cause)
    }
}
