//! `runner.worktree`.

use std::path::Path;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::error::{Key, Problem};
use super::values::{self, Places, each};
use super::{WorktreeSettings, raw};

#[derive(JsonSchema)]
#[schemars(untagged, rename = "Worktree")]
#[expect(dead_code, reason = "for the schema alone: serde's error for an untagged enum names no key")]
pub enum Choice {
    Switch(bool),
    Keys(Keys),
}

#[derive(Default, Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields, inline)]
pub struct Keys {
    /// The branch, tag or commit that a new branch starts from. By default, the checkout's `HEAD`.
    base: Option<String>,
    /// A program and its arguments, run in each new worktree before the agent. No shell reads them.
    setup: Option<Vec<String>>,
    /// Ignored files and folders to copy from the checkout, as paths from `cwd`.
    copy: Option<Vec<String>>,
}

pub fn check(given: Option<&Value>, places: &Places, at: &Key) -> Result<Option<WorktreeSettings>, Problem> {
    let Keys { base, setup, copy } = match given {
        None | Some(Value::Bool(false)) => return Ok(None),
        Some(Value::Bool(true)) => Keys::default(),
        Some(object @ Value::Object(_)) => raw::read(object.clone(), at)?,
        Some(_) => return Err(at.problem("must be true, false, or an object with `base`, `setup` or `copy`")),
    };
    let base = base.unwrap_or_else(|| "HEAD".into());
    values::argument(&base, &at.child("base"))?;

    let mut setup = setup.unwrap_or_default();
    values::argv(&setup, &at.child("setup"))?;
    if let Some(program) = setup.first_mut() {
        values::argument(program, &at.child("setup").item(0))?;
        *program = places.with_home(program);
    }
    let copy = each(&copy.unwrap_or_default(), &at.child("copy"), |path, at| {
        values::line(path, at)?;
        at.require(!path.starts_with(['/', '~']), "must be a path from `cwd`, such as `.env`")?;
        at.require(!path.contains('*'), "is no pattern; name each file or folder")?;
        Ok(Path::new(path).to_owned())
    })?;
    Ok(Some(WorktreeSettings { base, setup, copy }))
}
