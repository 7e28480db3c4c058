//! A moment as other programs read it.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::time::{Millis, Wall};

/// RFC 3339, in UTC and with milliseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Timestamp(pub jiff::Timestamp);

impl From<Wall> for Timestamp {
    /// A moment that the calendar cannot hold becomes its first or last.
    fn from(Wall(since_epoch): Wall) -> Self {
        let nearest = if since_epoch < 0 { jiff::Timestamp::MIN } else { jiff::Timestamp::MAX };
        Self(jiff::Timestamp::from_millisecond(since_epoch).unwrap_or(nearest))
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.3}", self.0)
    }
}

impl From<Timestamp> for String {
    fn from(time: Timestamp) -> Self {
        time.to_string()
    }
}

impl TryFrom<String> for Timestamp {
    type Error = jiff::Error;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse().map(Self)
    }
}

/// Of a date such as `2026-01-31`, since the Unix epoch.
pub fn start_of_utc_day(date: &str) -> Option<Millis> {
    Some(format!("{date}T00:00Z").parse::<jiff::Timestamp>().ok()?.as_millisecond())
}
