//! The config file, and where the other files live.
//!
//! Bytes become JSON (`document`), whose keys (`keys`) and types (`raw`) are checked, and then the
//! rules between values (`check` and its siblings). The result is `settings`. Each source and
//! agent declares and checks its own keys, through `kinds`.

mod check;
mod check_fleet;
mod check_notify;
mod check_runner;
mod check_worktree;
mod document;
mod error;
mod instance;
mod keys;
mod kinds;
mod paths;
mod raw;
mod schema;
mod settings;
#[cfg(test)]
pub mod tests;
pub mod values;

use std::io::ErrorKind;
use std::path::Path;

pub use document::as_text;
use document::{Document, Flaw};

use crate::limits::{MAX_CONFIG_BYTES, MAX_JSON_VALUES_IN_CONFIG};
use crate::util::input_file;
pub use error::{ConfigError, Key, Problem};
pub use instance::Instance;
pub use kinds::{
    AgentKeys, AgentSettings, Checker, Kinds, NoKeys, Settings, SourceKeys, SourceSettings, Waits,
};
pub use paths::{Paths, halted_by};
pub use raw::{Billing, Delivery};
pub use schema::schema;
pub use settings::*;

pub fn load(path: &Path, paths: &Paths, kinds: &Kinds) -> Result<Config, ConfigError> {
    match input_file::text(path, MAX_CONFIG_BYTES) {
        Ok(bytes) => parse(&bytes, path, paths, kinds),
        Err(cause) if cause.kind() == ErrorKind::NotFound && paths.old_config_file().exists() => {
            Err(ConfigError::Unmigrated { path: path.into() })
        }
        Err(cause) if cause.kind() == ErrorKind::NotFound => Err(ConfigError::Missing { path: path.into() }),
        Err(cause) if cause.kind() == ErrorKind::FileTooLarge => {
            Err(ConfigError::TooLarge { path: path.into() })
        }
        Err(cause) => Err(ConfigError::Unreadable { path: path.into(), cause }),
    }
}

/// `path` names the file in messages, and relative paths in it start from its folder.
pub fn parse(bytes: &[u8], path: &Path, paths: &Paths, kinds: &Kinds) -> Result<Config, ConfigError> {
    if bytes.len() > MAX_CONFIG_BYTES {
        return Err(ConfigError::TooLarge { path: path.into() });
    }
    let file = paths::absolute(path.into())?;
    let places = values::Places { paths, folder: file.parent().unwrap_or(&file), named: Default::default() };
    let invalid = |Flaw { line, message }| ConfigError::Invalid { path: path.into(), line, message };

    let text = document::decode(bytes, MAX_JSON_VALUES_IN_CONFIG).map_err(invalid)?;
    let document = Document::parse(&text).map_err(invalid)?;
    let mut json = document.to_json().map_err(invalid)?;
    let mut warnings = Vec::new();
    let mut config = keys::check(&mut json, &schema(kinds))
        .and_then(|()| raw::read(json, &Key::default()))
        .and_then(|raw| check::config(raw, kinds, &places, &mut warnings))
        .map_err(|problem| invalid(document.locate(&problem)))?;
    config.named_paths = places.named.take();
    config.warnings = warnings
        .iter()
        .map(|warning| document.locate(warning))
        .map(|Flaw { line, message }| format!("{}:{line}: {message}", path.display()))
        .collect();
    Ok(config)
}
