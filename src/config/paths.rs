//! Where the files live. The Node tool `kmagent` shares the folder.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::{ConfigError, Instance};

#[derive(Clone, Debug)]
pub struct Paths {
    pub home: PathBuf,
    pub config_dir: PathBuf,
}

impl Paths {
    /// Both must be absolute.
    pub fn new(home: impl Into<PathBuf>, config_dir: impl Into<PathBuf>) -> Self {
        Self { home: home.into(), config_dir: config_dir.into() }
    }

    pub fn from_env() -> Result<Self, ConfigError> {
        Self::locate(std::env::home_dir().ok_or(ConfigError::NoHome)?, |name| std::env::var_os(name))
    }

    pub fn locate(home: PathBuf, variable: impl Fn(&str) -> Option<OsString>) -> Result<Self, ConfigError> {
        let folder = |name| variable(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let config_dir = folder("AGENT_RUNTIME_CONFIG_DIR").unwrap_or_else(|| {
            folder("XDG_CONFIG_HOME").unwrap_or_else(|| home.join(".config")).join("knowledge-medium")
        });
        // Runs start in other folders, where a relative path would mean something else.
        Ok(Self::new(absolute(home)?, absolute(config_dir)?))
    }

    pub fn config_file(&self) -> PathBuf {
        self.config_dir.join("agent-dispatch.json")
    }

    pub fn default_state_file(&self, instance: &Instance) -> PathBuf {
        self.own_file(instance, "agent-dispatch-state.json", "state.json")
    }

    pub fn old_config_file(&self) -> PathBuf {
        self.config_dir.join("claude-tasks.json")
    }

    pub fn old_state_file(&self) -> PathBuf {
        self.config_dir.join("claude-tasks-state.json")
    }

    /// While it exists, nothing starts.
    pub fn kill_switch_file(&self) -> PathBuf {
        self.config_dir.join("DISPATCH-OFF")
    }

    pub fn pid_file(&self, instance: &Instance) -> PathBuf {
        self.own_file(instance, "agent-dispatch.pid", "daemon.pid")
    }

    pub fn channel_secret_file(&self) -> PathBuf {
        self.config_dir.join("agent-dispatch-channel.secret")
    }

    /// A named instance has its files in a folder, under the names that the TypeScript daemon gives them there.
    fn own_file(&self, instance: &Instance, plain: &str, in_folder: &str) -> PathBuf {
        match instance.folder() {
            Some(folder) => self.config_dir.join(folder).join(in_folder),
            None => self.config_dir.join(plain),
        }
    }
}

pub(super) fn absolute(path: PathBuf) -> Result<PathBuf, ConfigError> {
    std::path::absolute(&path).map_err(|cause| ConfigError::Unreadable { path, cause })
}

/// Why a kill switch's file halts work, if it does. One that cannot be read holds.
pub fn halted_by(file: &Path) -> Option<String> {
    let name = file.file_name().unwrap_or_default().display();
    match file.symlink_metadata() {
        Err(cause) if cause.kind() == ErrorKind::NotFound => None,
        Err(cause) => Some(format!("the kill switch file {name} cannot be read: {cause}")),
        Ok(_) => Some(format!("the kill switch is on: the file {name} is in the config folder")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_variable_with_a_value_names_the_folder() {
        let here = std::env::current_dir().unwrap();
        for (own, xdg, wanted) in [
            ("/own", "/xdg", "/own"),
            ("", "/xdg", "/xdg/knowledge-medium"),
            ("", "", "/home/.config/knowledge-medium"),
            ("relative", "", "relative"),
        ] {
            let variable = |name: &str| match name {
                "AGENT_RUNTIME_CONFIG_DIR" => Some(own.into()),
                "XDG_CONFIG_HOME" => Some(xdg.into()),
                _ => None,
            };
            assert_eq!(Paths::locate("/home".into(), variable).unwrap().config_dir, here.join(wanted));
        }
    }
}
