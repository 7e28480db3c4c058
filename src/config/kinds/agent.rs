//! An agent's keys and checks.

use std::any::Any;
use std::fmt::Debug;
use std::path::{Path, PathBuf};

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::DeserializeOwned;

use super::{Checked, Checker, Object, Settings, read};
use crate::config::{Key, Problem};

/// An agent's own part of a runner, once checked.
pub trait AgentSettings: Any + Debug + PartialEq + Send + Sync + Sized {
    /// The value of `executor`.
    const NAME: &str;
    /// For the schema, if the name does not say it.
    const DESCRIPTION: Option<&str> = None;
    /// The key that names its program. A CLI gets this key at the top of the file.
    const PROGRAM_KEY: &str;
    /// If set, the refusal of `model`, `effort` and every other agent's keys.
    const REFUSES_OTHER_KEYS: Option<&str> = None;

    /// Its keys at the top of the file.
    type FileKeys: DeserializeOwned + JsonSchema;
    /// Its keys in a runner.
    type Keys: DeserializeOwned + JsonSchema;

    /// Runs even if no runner uses this agent.
    fn check_file(_file: &Self::FileKeys) -> Result<(), Problem> {
        Ok(())
    }

    fn check(keys: Self::Keys, file: Self::FileKeys, checker: Checker) -> Result<Self, Problem>;

    /// One of its keys is set in a runner of the agent `other`. Ignoring a key could let the user trust a limit
    /// that is not there, so by default it is refused.
    fn misplaced(at: &Key, _other: &str, _warnings: &mut Vec<Problem>) -> Result<(), Problem> {
        Err(at.problem(format!(r#"is for {0} only; remove it, or set "executor": "{0}""#, Self::NAME)))
    }

    /// Whether some of its tool calls wait for the owner. They do so in the km server, so a run needs one.
    fn asks_owner(&self) -> bool {
        false
    }

    /// Whether a run can change files. If it can, it takes turns with others in a git checkout.
    fn writes_files(&self) -> bool;

    /// Where it can change them, besides its own folder.
    fn add_dirs(&self) -> &[PathBuf] {
        &[]
    }

    /// For an agent that is no CLI.
    fn program(&self) -> Option<&Path> {
        None
    }
}

/// An [`AgentSettings`] type as a value, so that it can be in a list.
pub struct AgentKeys {
    pub name: &'static str,
    pub program_key: &'static str,
    pub description: Option<&'static str>,
    pub is_cli: bool,
    pub refuses_other_keys: Option<&'static str>,
    pub file_schema: fn(&mut SchemaGenerator) -> Schema,
    pub schema: fn(&mut SchemaGenerator) -> Schema,
    pub check_file: fn(&Object) -> Checked,
    pub check_types: fn(&Object, &Key) -> Checked,
    pub check: fn(&Object, &Object, Checker) -> Checked<CheckedAgent>,
    pub misplaced: fn(&Key, &str, &mut Vec<Problem>) -> Checked,
}

pub struct CheckedAgent {
    pub program: Option<PathBuf>,
    pub asks_owner: bool,
    pub writes_files: bool,
    pub add_dirs: Vec<PathBuf>,
    pub settings: Settings,
}

impl AgentKeys {
    /// A CLI has a login, and prints as it works.
    pub const fn of<A: AgentSettings>(is_cli: bool) -> Self {
        Self {
            name: A::NAME,
            program_key: A::PROGRAM_KEY,
            description: A::DESCRIPTION,
            is_cli,
            refuses_other_keys: A::REFUSES_OTHER_KEYS,
            file_schema: A::FileKeys::json_schema,
            schema: A::Keys::json_schema,
            check_file: |file| A::check_file(&read(file, &Key::default())?),
            check_types: |keys, at| read::<A::Keys>(keys, at).map(drop),
            check: |keys, file, checker| {
                let agent = A::check(read(keys, checker.at)?, read(file, &Key::default())?, checker)?;
                Ok(CheckedAgent {
                    program: agent.program().map(Path::to_owned),
                    asks_owner: agent.asks_owner(),
                    writes_files: agent.writes_files(),
                    add_dirs: agent.add_dirs().to_vec(),
                    settings: Settings::new(agent),
                })
            },
            misplaced: A::misplaced,
        }
    }
}
