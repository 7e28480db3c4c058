//! Where codex keeps its login. Only the user's `config.toml` says so, and a run does not load that file.

use std::env;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::config::Runner;
use crate::limits::MAX_CONFIG_BYTES;
use crate::util::input_file;

/// The second has the keyring hold only the key to an encrypted file.
const KEYS: [&str; 2] = ["cli_auth_credentials_store", "features.secret_auth_storage"];

/// Those that the user has set. They are read for each run, since a login can move while the daemon runs.
pub fn settings(runner: &Runner, home: &Path) -> impl Iterator<Item = (&'static str, Value)> {
    let config = read(&folder(runner, home).join("config.toml")).unwrap_or_default();
    KEYS.into_iter().filter_map(move |key| {
        let value = key.split('.').try_fold(&config, |table, name| table.get(name))?;
        Some((key, value.clone()))
    })
}

fn folder(runner: &Runner, home: &Path) -> PathBuf {
    let own = |wanted| runner.env.iter().find(|&(name, _)| name == wanted).map(|(_, path)| Path::new(path));
    let inherited = env::var_os("CODEX_HOME").map(PathBuf::from);
    let named = own("CODEX_HOME").or(inherited.as_deref()).filter(|path| !path.as_os_str().is_empty());
    runner.cwd.join(named.map_or_else(|| own("HOME").unwrap_or(home).join(".codex"), Path::to_owned))
}

fn read(file: &Path) -> Option<Value> {
    // Reading a pipe would hold up the daemon.
    toml::from_str(&file.is_file().then(|| input_file::string(file, MAX_CONFIG_BYTES))?.ok()?).ok()
}
