//! One line of `doctor`'s report.

use std::fmt::Display;

use serde::{Deserialize, Serialize};

use crate::util::hint;
use crate::util::text::clean_line;

const MAX_CHARS: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Ok,
    Warn,
    Fail,
    Skipped,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Check {
    #[serde(rename = "check")]
    pub name: String,
    pub status: Status,
    pub detail: String,
    pub fix: Option<String>,
}

impl Check {
    pub fn ok(name: &str, detail: impl Display) -> Self {
        Self::new(name, Status::Ok, detail, None)
    }

    pub fn skipped(name: &str, reason: impl Display) -> Self {
        Self::new(name, Status::Skipped, reason, None)
    }

    pub fn warn(name: &str, detail: impl Display, fix: &str) -> Self {
        Self::new(name, Status::Warn, detail, Some(fix))
    }

    pub fn fail(name: &str, detail: impl Display, fix: &str) -> Self {
        Self::new(name, Status::Fail, detail, Some(fix))
    }

    /// Most of our errors read "cause; fix". `otherwise` is the fix for one that does not.
    pub fn error(name: &str, error: impl Display, otherwise: &str) -> Self {
        let message = format!("{error:#}");
        let (cause, fix) = message.rsplit_once("; ").unwrap_or((&message, otherwise));
        Self::fail(name, cause, fix)
    }

    fn new(name: &str, status: Status, detail: impl Display, fix: Option<&str>) -> Self {
        let clean = |text: &str| clean_line(&hint::with_config(text), MAX_CHARS);
        Self { name: clean(name), status, detail: clean(&detail.to_string()), fix: fix.map(clean) }
    }
}
