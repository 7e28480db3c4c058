//! A source's keys and checks.

use std::any::Any;
use std::fmt::Debug;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::DeserializeOwned;

use super::{Checked, Checker, Object, Settings, read};
use crate::config::{Problem, Watcher};
use crate::core::Millis;

/// A source's own part of a watcher, once checked.
pub trait SourceSettings: Any + Debug + PartialEq + Send + Sync + Sized {
    /// The value of `kind`.
    const NAME: &str;
    /// For the schema.
    const DESCRIPTION: &str;
    /// Those that a watcher's `prompt` may have.
    const PLACEHOLDERS: &[&str];
    /// It needs each run's answer, which an ambient session does not give.
    const NEEDS_ANSWERS: bool;

    /// Its keys on a watcher.
    type Keys: DeserializeOwned + JsonSchema;

    fn check(keys: Self::Keys, waits: Waits, checker: Checker) -> Result<Self, Problem>;

    /// The rules that need the whole watcher, or the enabled ones before it.
    fn check_among(_watcher: &Watcher, _earlier: &[Watcher], _checker: Checker) -> Result<(), Problem> {
        Ok(())
    }

    /// The watcher or its runs read the notes, so it needs a pairing and a tab.
    fn needs_notes(&self) -> bool {
        false
    }

    /// The page whose links are its requests. No run may link to it.
    fn trigger_page(&self) -> Option<&str> {
        None
    }

    /// The most runs in an hour that the watcher starts with nobody asking.
    fn peak_runs_per_hour(&self) -> u32 {
        0
    }
}

/// The file's defaults for a source that waits for an author to finish.
#[derive(Clone, Copy)]
pub struct Waits {
    pub settle_ms: Millis,
    pub edit_hold_ms: Millis,
}

/// A [`SourceSettings`] type as a value, so that it can be in a list.
pub struct SourceKeys {
    pub name: &'static str,
    pub description: &'static str,
    pub placeholders: &'static [&'static str],
    pub needs_answers: bool,
    pub schema: fn(&mut SchemaGenerator) -> Schema,
    pub check: fn(&Object, Waits, Checker) -> Checked<CheckedSource>,
    pub check_among: fn(&Watcher, &[Watcher], Checker) -> Checked,
}

pub struct CheckedSource {
    pub needs_notes: bool,
    pub trigger_page: Option<String>,
    pub peak_runs_per_hour: u32,
    pub settings: Settings,
}

impl SourceKeys {
    pub const fn of<S: SourceSettings>() -> Self {
        Self {
            name: S::NAME,
            description: S::DESCRIPTION,
            placeholders: S::PLACEHOLDERS,
            needs_answers: S::NEEDS_ANSWERS,
            schema: S::Keys::json_schema,
            check: |keys, waits, checker| {
                let source = S::check(read(keys, checker.at)?, waits, checker)?;
                Ok(CheckedSource {
                    needs_notes: source.needs_notes(),
                    trigger_page: source.trigger_page().map(str::to_owned),
                    peak_runs_per_hour: source.peak_runs_per_hour(),
                    settings: Settings::new(source),
                })
            },
            check_among: S::check_among,
        }
    }
}
