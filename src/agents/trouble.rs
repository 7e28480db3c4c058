//! Telling a runner's outage from a task's failure.

use jiff::{Timestamp, ZonedDateTime};

use super::{program_key, reset_time};
use crate::core::{Executor, Millis, Outage, Verdict};
use crate::util::text::prefix;

const MAX_MESSAGE_BYTES: usize = 2_000;

/// An error that the CLI reported. One of no known kind is the task's own.
pub struct Trouble {
    pub kind: Option<Kind>,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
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
    pub fn new(kind: Option<Kind>, message: &str) -> Self {
        Self { kind, message: prefix(message, MAX_MESSAGE_BYTES).to_owned() }
    }

    /// The verdict, unless the task is to blame. The cause quotes nothing of the CLI's message, whose
    /// request ids and counters would make each probe of one outage look like a new one.
    pub fn verdict(
        &self,
        executor: Executor,
        resets_at: Option<Millis>,
        now: &ZonedDateTime,
    ) -> Option<Verdict> {
        let (cli, key) = (executor.name(), program_key(executor));
        let login = match executor {
            Executor::Claude => "claude auth login",
            Executor::Codex => "codex login",
            Executor::Exec => return None,
        };
        let kind = self.kind?;
        let reset = resets_at
            .and_then(|at| Timestamp::from_millisecond(at).ok())
            .map(|at| at.to_zoned_datetime(now.time_zone().clone()))
            .or_else(|| reset_time::find(&self.message, now))
            .filter(|_| matches!(kind, Kind::UsageLimit | Kind::RateLimit));
        let cause = match (kind, &reset) {
            (Kind::SessionUnknown, _) => return Some(Verdict::SessionUnknown),
            (Kind::UsageLimit | Kind::RateLimit, Some(reset)) => {
                format!(
                    "{cli} has reached its usage limit: work resumes {}",
                    reset.strftime("%b %-d at %H:%M")
                )
            }
            (Kind::UsageLimit, None) => {
                format!("{cli} has reached its usage limit: work resumes when it resets")
            }
            (Kind::RateLimit, None) => {
                format!("{cli} is rate limited: work resumes when the provider allows")
            }
            (Kind::Login, _) => {
                format!("{cli} is not logged in, or its login or key was refused: run `{login}`")
            }
            (Kind::Credit, _) => format!("{cli} has no credit left: check the account's billing"),
            (Kind::Overloaded, _) => {
                format!("{cli}'s provider is overloaded or failing: work resumes when it recovers")
            }
            (Kind::Unreachable, _) => format!("{cli} cannot reach its provider: check the network"),
            (Kind::TooOld, _) => {
                format!(
                    "{cli} is too old for the flags that confine a run: update it, or point {key} at a newer one"
                )
            }
        };
        let resets_at = reset.map(|reset| reset.timestamp().as_millisecond());
        Some(Verdict::Unavailable(Outage { cause, resets_at }))
    }
}

impl Kind {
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

    pub fn of_claude_error(error: &str, http_status: Option<u64>) -> Option<Self> {
        match error {
            "authentication_failed" => Some(Self::Login),
            "billing_error" => Some(Self::Credit),
            "rate_limit" => Some(Self::RateLimit),
            "overloaded" => Some(Self::Overloaded),
            // Also what claude says when no server answered; the result's status tells the two apart.
            "server_error" => Some(http_status.map_or(Self::Unreachable, |_| Self::Overloaded)),
            _ => http_status.and_then(Self::of_status),
        }
    }

    /// codex gives only prose. A status in it outranks the words, which may quote the request.
    pub fn of_codex_message(message: &str) -> Option<Self> {
        let message = prefix(message, MAX_MESSAGE_BYTES).to_lowercase();
        let status = ["unexpected status ", "last status: "]
            .iter()
            .find_map(|marker| message.split_once(marker)?.1.get(..3)?.parse().ok());
        status.map_or_else(
            || {
                first_match(
                    &message,
                    &[
                        (Self::UsageLimit, &["usage limit"]),
                        (Self::Credit, &["quota exceeded", "out of credits"]),
                        (Self::RateLimit, &["rate limit"]),
                        (
                            Self::Login,
                            &["refresh token", "could not be refreshed", "not logged in", "sign in again"],
                        ),
                        (Self::Overloaded, &["high demand", "at capacity", "overloaded"]),
                        (
                            Self::Unreachable,
                            &["connection failed", "stream disconnected", "request timed out"],
                        ),
                    ],
                )
            },
            Self::of_status,
        )
    }

    /// For what either CLI prints when it gives up before its first request.
    pub fn of_start_up_message(message: &str) -> Option<Self> {
        first_match(
            &message.to_lowercase(),
            &[
                (
                    Self::TooOld,
                    &["error: unknown option", "error: unexpected argument", "unknown feature flag"],
                ),
                (Self::TooOld, &["argument 'dontask' is invalid"]),
                (
                    Self::SessionUnknown,
                    &["no rollout found", "no conversation found", "not match any session"],
                ),
            ],
        )
    }
}

fn first_match(message: &str, table: &[(Kind, &[&str])]) -> Option<Kind> {
    let matches = |phrases: &[&str]| phrases.iter().any(|phrase| message.contains(phrase));
    table.iter().find(|(_, phrases)| matches(phrases)).map(|&(kind, _)| kind)
}
