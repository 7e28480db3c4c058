//! What can be wrong with a config.

use std::path::PathBuf;
use std::{fmt, io};

use crate::limits::MAX_CONFIG_BYTES;
use crate::util::text::clean_line;

pub(super) const SMALLEST_CONFIG: &str =
    r#"{"watchers": [{"kind": "backlinks", "name": "claude-mentions", "target": "claude"}]}"#;

#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error("cannot find your home folder; set HOME")]
    NoHome,
    #[error(
        "there is no config at {path}; run `km-agent-dispatch init`, or create it with: {SMALLEST_CONFIG}"
    )]
    Missing { path: PathBuf },
    #[error("there is no config at {path}, but claude-tasks has left one; run `km-agent-dispatch migrate`")]
    Unmigrated { path: PathBuf },
    #[error("cannot read {path}: {cause}")]
    Unreadable { path: PathBuf, cause: io::Error },
    #[error("{path}:{line}: {message}")]
    Invalid { path: PathBuf, line: usize, message: String },
    #[error("{path} is over the size limit of {} MiB for a config; check the path", MAX_CONFIG_BYTES >> 20)]
    TooLarge { path: PathBuf },
}

/// A complaint about one key, before its line is looked up.
#[derive(Debug)]
pub struct Problem {
    pub key: Key,
    pub message: String,
}

/// The way to a value, such as `watchers[0].runner.model`. The default is the whole file.
#[derive(Clone, Debug, Default)]
pub struct Key(Vec<Step>);

#[derive(Clone, Debug)]
pub(super) enum Step {
    Name(String),
    Index(usize),
}

impl Key {
    pub fn is_named(&self, name: &str) -> bool {
        matches!(self.0.last(), Some(Step::Name(last)) if last == name)
    }

    pub(super) fn steps(&self) -> &[Step] {
        &self.0
    }

    pub fn child(&self, name: &str) -> Self {
        self.clone().then(Step::Name(name.into()))
    }

    pub fn item(&self, index: usize) -> Self {
        self.clone().then(Step::Index(index))
    }

    fn then(mut self, step: Step) -> Self {
        self.0.push(step);
        self
    }

    pub fn problem(&self, message: impl ToString) -> Problem {
        Problem { key: self.clone(), message: message.to_string() }
    }

    pub fn require(&self, holds: bool, message: impl ToString) -> Result<(), Problem> {
        if holds { Ok(()) } else { Err(self.problem(message)) }
    }

    pub fn at_most(&self, count: usize, limit: usize, unit: &str) -> Result<(), Problem> {
        self.require(count <= limit, format_args!("is over the limit of {limit} {unit}"))
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for (at, step) in self.key.0.iter().enumerate() {
            match step {
                Step::Name(name) => write!(f, "{}{}", if at == 0 { "" } else { "." }, clean_line(name, 60))?,
                Step::Index(index) => write!(f, "[{index}]")?,
            }
        }
        let colon = if self.key.0.is_empty() { "" } else { ": " };
        write!(f, "{colon}{}", clean_line(&self.message, 500))
    }
}
