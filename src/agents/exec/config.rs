//! exec's keys in the config.

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;

use crate::config::{AgentSettings, Checker, Key, NoKeys, Problem, values};

#[derive(Deserialize, JsonSchema)]
pub struct Keys {
    /// exec only: the program and its arguments. No shell reads them.
    argv: Option<Vec<String>>,
    /// exec only: another name for `argv`.
    command: Option<Vec<String>>,
}

#[derive(Debug, PartialEq)]
pub struct Exec {
    program: PathBuf,
    pub args: Vec<String>,
}

impl AgentSettings for Exec {
    const NAME: &str = "exec";
    const DESCRIPTION: Option<&str> =
        Some("Any program: the prompt goes to its stdin, and its stdout is the answer.");
    const PROGRAM_KEY: &str = "argv[0]";
    const REFUSES_OTHER_KEYS: Option<&str> =
        Some("means nothing to exec; put the program's own options in `argv`");

    type FileKeys = NoKeys;
    type Keys = Keys;

    fn check(keys: Keys, _: NoKeys, Checker { at, places, .. }: Checker) -> Result<Self, Problem> {
        let (argv, at) = match (keys.argv, keys.command) {
            (Some(argv), None) => (argv, at.child("argv")),
            (None, Some(argv)) => (argv, at.child("command")),
            (Some(_), Some(_)) => {
                return Err(at.child("command").problem("is another name for `argv`; keep one"));
            }
            (None, None) => return Err(at.problem("needs the key `argv`: the program and its arguments")),
        };
        values::argv(&argv, &at)?;
        let (program, args) = argv.split_first().ok_or_else(|| at.problem("is empty; name a program"))?;
        Ok(Self { program: places.program(program, &at.item(0))?, args: args.to_vec() })
    }

    fn misplaced(at: &Key, _: &str, _: &mut Vec<Problem>) -> Result<(), Problem> {
        Err(at.problem(r#"needs "executor": "exec""#))
    }

    fn writes_files(&self) -> bool {
        true
    }

    fn program(&self) -> Option<&Path> {
        Some(&self.program)
    }
}
