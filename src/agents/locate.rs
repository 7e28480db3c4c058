//! Finding a CLI's program file.

use std::env;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use rustix::fs::{Access, access};

use super::Kind;
use crate::core::Outage;
use crate::util::text::clean_line;

/// The file that `program` names: itself, or for a bare name its first match on `path_var`.
pub fn locate(program: &Path, path_var: Option<&OsStr>) -> Result<PathBuf, &'static str> {
    let (found, problem) = if program.parent() == Some(Path::new("")) {
        // A relative entry would mean another folder for each watcher.
        let folders = path_var.into_iter().flat_map(env::split_paths).filter(|folder| folder.is_absolute());
        (folders.map(|folder| folder.join(program)).find(|file| is_executable(file)), "is not on PATH")
    } else {
        let problem = if program.exists() { "is not an executable file" } else { "does not exist" };
        (is_executable(program).then(|| program.to_owned()), problem)
    };
    found.ok_or(problem)
}

/// The same, for a runner's program.
pub fn locate_for(agent: &Kind, program: &Path, path_var: Option<&OsStr>) -> Result<PathBuf, Outage> {
    locate(program, path_var).map_err(|problem| {
        let (name, key) = (clean_line(&program.to_string_lossy(), 180), agent.keys.program_key);
        Outage::new(format!("{name} {problem}: install it, or set {key} to its full path"))
    })
}

fn is_executable(file: &Path) -> bool {
    file.is_file() && access(file, Access::EXEC_OK).is_ok()
}
