//! Whose fault an error is: the request's, the session's, one model's or the account's.

use jiff::{Timestamp, ZonedDateTime};

use super::{Kind, reset_time};
use crate::core::{Millis, Outage, Verdict, Wall};
use crate::util::text::{clean_line, prefix};

pub const MAX_MESSAGE_BYTES: usize = 2_000;
pub const MAX_CAUSE_CHARS: usize = 300;
const MAX_MODEL_CHARS: usize = 60;

/// Each cause with the words, in lower case, that give it away.
pub type Phrases = [(Cause, &'static [&'static str])];

/// What the common argument parsers print.
const USAGE_ERRORS: &Phrases = &[(Cause::TooOld, &["error: unknown option", "error: unexpected argument"])];

/// An error that the CLI reported.
#[derive(Clone)]
pub struct Trouble {
    /// `None` if nothing in the error tells.
    pub cause: Option<Cause>,
    pub message: String,
    /// Present if only this model is out.
    model: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// A cap, or a refusal by the model or an administrator, which a new session would meet too.
    Request,
    /// What was sent is too large, malformed or filtered. The session's history is a part of that.
    Content,
    SessionUnknown,
    Login,
    /// The plan has lapsed, or the account or its organization is shut out.
    Account,
    SpendingCap,
    UsageLimit,
    RateLimit,
    Credit,
    Overloaded,
    Unreachable,
    /// For our flags.
    TooOld,
    /// For its provider.
    Outdated,
    /// The CLI refuses to start, and its message says what to mend.
    Setup,
}

impl Trouble {
    pub fn new(cause: Option<Cause>, message: &str) -> Self {
        Self { cause, message: prefix(message, MAX_MESSAGE_BYTES).to_owned(), model: None }
    }

    /// Makes the outage one model's. The name is empty if the CLI gives none.
    pub fn of_model(self, name: &str) -> Self {
        let name = Some(clean_line(name, MAX_MODEL_CHARS)).filter(|name| !name.is_empty());
        Self { model: name.or_else(|| Some("the selected model".to_owned())), ..self }
    }

    /// The verdict, if the request cannot be to blame. The cause quotes nothing of a provider's message, whose
    /// request ids and counters would make each probe of one outage look like a new one.
    pub fn excuse(&self, agent: &Kind, resets_at: Option<Millis>, now: &ZonedDateTime) -> Option<Verdict> {
        let (cli, key) = (agent.name(), agent.keys.program_key);
        let (cause, login) = (self.cause?, agent.cli.as_ref()?.login.join(" "));
        let reset = resets_at
            .and_then(|at| Timestamp::from_millisecond(at).ok())
            .map(|at| at.to_zoned_datetime(now.time_zone().clone()))
            .or_else(|| reset_time::find(&self.message, now))
            .filter(|_| matches!(cause, Cause::UsageLimit | Cause::RateLimit));
        let scope = self.model.as_ref().map(|model| format!(" for {model}")).unwrap_or_default();
        let update = format!("update it, or point {key} at a newer one");
        let cause = match (cause, &reset) {
            (Cause::Request | Cause::Content, _) => return None,
            (Cause::SessionUnknown, _) => return Some(Verdict::SessionUnknown),
            (Cause::UsageLimit | Cause::RateLimit, Some(reset)) => {
                let when = reset.strftime("%b %-d at %H:%M");
                format!("{cli} has reached its usage limit{scope}: work resumes {when}")
            }
            (Cause::UsageLimit, None) => {
                format!("{cli} has reached its usage limit{scope}: work resumes when it resets")
            }
            (Cause::RateLimit, None) => {
                format!("{cli} is rate limited: work resumes when the provider allows")
            }
            (Cause::Login, _) => {
                format!("{cli} is not logged in, or its login or key was refused: run `{cli} {login}`")
            }
            (Cause::Account, _) => {
                format!(
                    "{cli}'s plan has ended or its account is disabled: check the account's plan and billing"
                )
            }
            (Cause::SpendingCap, _) => {
                format!("{cli} has reached its spending cap: raise it in the account's billing")
            }
            (Cause::Credit, _) => format!("{cli} has no credit left{scope}: check the account's billing"),
            (Cause::Overloaded, _) => {
                format!("{cli}'s provider is overloaded or failing{scope}: work resumes when it recovers")
            }
            (Cause::Unreachable, _) => format!("{cli} cannot reach its provider: check the network"),
            (Cause::TooOld, _) => format!("{cli} is too old for the flags that confine a run: {update}"),
            (Cause::Outdated, _) => format!("{cli} is too old for its provider: {update}"),
            (Cause::Setup, _) => {
                clean_line(&format!("{cli} refuses to start: {}", self.message), MAX_CAUSE_CHARS)
            }
        };
        let resets_at = reset.map(|reset| Wall(reset.timestamp().as_millisecond()));
        Some(Verdict::Unavailable(Outage { cause, resets_at, model: self.model.clone() }))
    }
}

impl Cause {
    /// A 400 or a 403 can be anybody's fault.
    pub fn of_status(http_status: u64) -> Option<Self> {
        match http_status {
            401 => Some(Self::Login),
            402 => Some(Self::Credit),
            408 => Some(Self::Unreachable),
            413 => Some(Self::Content),
            429 => Some(Self::RateLimit),
            500..=599 => Some(Self::Overloaded),
            _ => None,
        }
    }

    /// For what a CLI prints when it gives up before its first request.
    pub fn of_refusal(message: &str, own: &Phrases) -> Option<Self> {
        Self::first_match(message, USAGE_ERRORS).or_else(|| Self::first_match(message, own))
    }

    pub fn first_match(message: &str, table: &Phrases) -> Option<Self> {
        let lowercase = message.to_lowercase();
        let matches = |phrases: &[&str]| phrases.iter().any(|phrase| lowercase.contains(phrase));
        table.iter().find(|(_, phrases)| matches(phrases)).map(|&(cause, _)| cause)
    }
}
