//! Rules for single values: numbers, words and paths.

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};

use super::Paths;
use super::error::{Key, Problem};
use crate::core::Millis;
use crate::limits::{MAX_LIST_ITEMS, MAX_SETTING_BYTES};
use crate::util::text::is_unprintable;

/// In milliseconds, for the bounds of a [`Within`].
pub const MINUTE: u32 = 60_000;
pub const HOUR: u32 = 60 * MINUTE;
/// The tab refuses to wait longer than this for a watcher to settle.
pub const MAX_PAUSE: u32 = 10 * MINUTE;
/// The TypeScript daemon sets no limit on `editHoldMs`.
pub const MAX_HOLD: u32 = u32::MAX;

/// A whole number from `MIN` to `MAX`, which is `DEFAULT` when its key is left out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Within<const MIN: u32, const MAX: u32, const DEFAULT: u32 = MIN>(pub u32);

impl<const MIN: u32, const MAX: u32, const DEFAULT: u32> Default for Within<MIN, MAX, DEFAULT> {
    fn default() -> Self {
        const { assert!(MIN <= DEFAULT && DEFAULT <= MAX) };
        Self(DEFAULT)
    }
}

impl<const MIN: u32, const MAX: u32, const DEFAULT: u32> Within<MIN, MAX, DEFAULT> {
    pub fn millis(self) -> Millis {
        self.0.into()
    }
}

impl<'de, const MIN: u32, const MAX: u32, const DEFAULT: u32> Deserialize<'de> for Within<MIN, MAX, DEFAULT> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = serde_json::Value::deserialize(deserializer)?;
        // As in JavaScript, `5e3` and `5000.0` are whole numbers.
        match value.as_f64() {
            Some(n) if n.fract() == 0.0 && (f64::from(MIN)..=f64::from(MAX)).contains(&n) => {
                Ok(Self(n as u32))
            }
            _ => Err(D::Error::custom(format!("must be a whole number from {MIN} to {MAX}, not {value}"))),
        }
    }
}

impl<const MIN: u32, const MAX: u32, const DEFAULT: u32> JsonSchema for Within<MIN, MAX, DEFAULT> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        format!("Within{MIN}And{MAX}").into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        schemars::json_schema!({"type": "integer", "minimum": MIN, "maximum": MAX})
    }
}

/// For `#[serde(default = "yes")]`.
pub fn yes() -> bool {
    true
}

/// Text that is safe to show, and to pass as one argument.
pub fn line(text: &str, at: &Key) -> Result<(), Problem> {
    at.require(!text.trim().is_empty(), "must not be empty")?;
    at.at_most(text.len(), MAX_SETTING_BYTES, "bytes")?;
    at.require(!text.contains(is_unprintable), "must be one line, with no control characters")
}

/// A list that may be absent, each of whose items is a [`line`].
pub fn lines(list: Option<Vec<String>>, at: &Key) -> Result<Option<Vec<String>>, Problem> {
    each(list.as_deref().unwrap_or_default(), at, line).map(|_| list)
}

pub fn page_name(text: &str, at: &Key) -> Result<(), Problem> {
    line(text, at)?;
    if let Some(name) = text.trim().strip_prefix("[[").and_then(|rest| rest.strip_suffix("]]")) {
        return Err(at.problem(format!("write the page's name without brackets: \"{name}\"")));
    }
    at.require(text == text.trim(), "must not start or end with a space")
}

/// A value for a CLI's option.
pub fn argument(text: &str, at: &Key) -> Result<(), Problem> {
    line(text, at)?;
    at.require(
        !text.trim_start().starts_with('-'),
        "must not start with `-`: the CLI would read it as a flag",
    )
}

/// A program and its arguments, which may be empty or span lines.
pub fn argv(words: &[String], at: &Key) -> Result<(), Problem> {
    each(words, at, |word, at| at.require(!word.contains('\0'), "must not hold a NUL")).map(drop)
}

/// Letters, digits and the given marks.
pub fn word(text: &str, marks: &str, at: &Key) -> Result<(), Problem> {
    line(text, at)?;
    at.require(
        text.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c)),
        format_args!("may hold only letters, digits and `{marks}`"),
    )
}

pub fn each<T>(
    list: &[String],
    at: &Key,
    check: impl Fn(&str, &Key) -> Result<T, Problem>,
) -> Result<Vec<T>, Problem> {
    at.at_most(list.len(), MAX_LIST_ITEMS, "items")?;
    list.iter().enumerate().map(|(index, item)| check(item, &at.item(index))).collect()
}

/// What paths in the file are measured from.
pub struct Places<'a> {
    pub paths: &'a Paths,
    /// The config file's own folder, which unlike the current one is the same under launchd.
    pub folder: &'a Path,
    /// Every path so far.
    pub named: RefCell<BTreeSet<PathBuf>>,
}

impl Places<'_> {
    pub fn path(&self, text: &str, at: &Key) -> Result<PathBuf, Problem> {
        line(text, at)?;
        let path = match Path::new(text).strip_prefix("~") {
            Ok(rest) => self.paths.home.join(rest),
            Err(_) if text.starts_with('~') => {
                return Err(at.problem("only `~/` is expanded; write the full path"));
            }
            Err(_) => self.folder.join(text),
        };
        let path: PathBuf = path.components().collect();
        self.named.borrow_mut().insert(path.clone());
        Ok(path)
    }

    /// For text that may or may not be a path.
    pub fn with_home(&self, text: &str) -> String {
        let in_home = |rest| format!("{}/{rest}", self.paths.home.display());
        text.strip_prefix("~/").map_or_else(|| text.to_owned(), in_home)
    }

    /// As in a shell, a name without a slash is left for PATH.
    pub fn program(&self, text: &str, at: &Key) -> Result<PathBuf, Problem> {
        argument(text, at)?;
        if text.contains('/') { self.path(text, at) } else { Ok(text.into()) }
    }
}
