//! What the service starts. A service manager gives a job almost nothing of the shell's environment.

use std::collections::BTreeSet;
use std::env;
use std::ffi::{OsStr, OsString};
use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result};

use super::variables::{self, Variables};
use crate::agents::locate;
use crate::config::{Config, Paths};
use crate::km::bridge::Endpoint;

pub struct Job {
    /// The program, then its arguments.
    pub command: Vec<String>,
    pub environment: Vec<(String, String)>,
}

impl Job {
    /// The daemon as this process's environment would run it. `config_file` is the one given with `--config`.
    pub fn here(config: &Config, paths: &Paths, config_file: Option<&Path>) -> Result<Self> {
        // This refuses an address with a password in it.
        Endpoint::from_env(paths, &config.profile)?;
        let program = env::current_exe().context("cannot find this program's own path")?;
        let mut command = vec![plain_text(program.as_os_str())?];
        if let Some(file) = config_file {
            command.extend(["--config".into(), plain_text(path::absolute(file)?.as_os_str())?]);
        }
        let mut environment = vec![("PATH".to_owned(), plain_text(&search_path(config)?)?)];
        for (name, value) in variables::carried()? {
            environment.push((name.to_owned(), plain_text(&value).context(name)?));
        }
        Ok(Self { command, environment })
    }

    /// The file that its daemon reads.
    pub fn config_file(&self, home: &Path) -> Option<PathBuf> {
        let given = self.command.iter().skip_while(|word| *word != "--config").nth(1);
        let variable = |name: &str| self.variables().remove(OsStr::new(name));
        given.map(PathBuf::from).or_else(|| Some(Paths::locate(home.into(), variable).ok()?.config_file()))
    }

    pub(super) fn variables(&self) -> Variables {
        self.environment.iter().map(|(name, value)| (name.into(), value.into())).collect()
    }
}

/// The shell's, then the folders of node and the CLIs: a CLI from npm is a script that looks for node, and a
/// version manager may have put it in a folder that lasts only as long as the shell.
fn search_path(config: &Config) -> Result<OsString> {
    let shell = env::var_os("PATH").unwrap_or_default();
    let node = locate(Path::new("node"), Some(&shell)).ok().and_then(|node| node.canonicalize().ok());
    let programs = config
        .watchers
        .iter()
        .flat_map(|watcher| &watcher.runners)
        .filter_map(|runner| locate(&runner.program, Some(&shell)).ok());
    let theirs = node.into_iter().chain(programs).filter_map(|program| program.parent()?.canonicalize().ok());
    let mut seen = BTreeSet::new();
    let is_usable = |folder: &PathBuf| folder.is_absolute() && env::join_paths([folder]).is_ok();
    let folders = env::split_paths(&shell).chain(theirs).filter(is_usable);
    Ok(env::join_paths(folders.filter(|folder| seen.insert(folder.clone())))?)
}

pub(super) fn plain_text(value: &OsStr) -> Result<String> {
    value.to_str().filter(|text| !text.contains(char::is_control)).map(str::to_owned).with_context(|| {
        format!("a service file cannot hold {value:?}; use UTF-8 with no control characters")
    })
}
