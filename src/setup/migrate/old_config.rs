//! `claude-tasks.json`, and the config that means the same.

use std::path::PathBuf;

use anyhow::Context;
use serde_json::{Map, Value};

use crate::config::{self, Paths};
use crate::limits::{MAX_CONFIG_BYTES, MAX_JSON_VALUES_IN_CONFIG};
use crate::util::private_file::if_found;
use crate::util::{input_file, json};

const RUNNER_KEYS: [&str; 5] = ["executor", "cwd", "model", "timeoutMs", "allowedTools"];

pub struct OldConfig(Map<String, Value>);

impl OldConfig {
    /// `None` if there is no such file.
    pub fn read(paths: &Paths) -> anyhow::Result<Option<Self>> {
        let path = paths.old_config_file();
        let cannot = || format!("cannot read {}; mend it, or move it away", path.display());
        let bytes = if_found(input_file::text(&path, MAX_CONFIG_BYTES)).with_context(cannot)?;
        let Some(bytes) = bytes else { return Ok(None) };
        let text = config::as_text(&bytes, MAX_JSON_VALUES_IN_CONFIG)
            .map_err(anyhow::Error::msg)
            .with_context(cannot)?;
        Ok(Some(Self(json::parse_lossy(text.as_bytes()).with_context(cannot)?)))
    }

    /// The old config's `statePath`.
    pub fn state_file(&self, paths: &Paths) -> Option<PathBuf> {
        let path = self.0.get("statePath")?.as_str()?;
        Some(
            path.strip_prefix("~/").map_or_else(|| paths.config_dir.join(path), |rest| paths.home.join(rest)),
        )
    }

    /// Whatever makes no sense is passed on, for the config's own checks to name.
    pub fn converted(&self) -> String {
        let mut file = self.0.clone();
        file.shift_remove("statePath");
        file.entry("profile").or_insert_with(|| "claude-tasks".into());
        let watchers = file.get_mut("watchers").and_then(Value::as_array_mut);
        for watcher in watchers.into_iter().flatten().filter_map(Value::as_object_mut) {
            if watcher.get("kind").is_some_and(|kind| kind == "backlinks") {
                watcher.entry("splitReply").or_insert(false.into());
            }
            if !watcher.contains_key("runner") {
                let moved = RUNNER_KEYS
                    .iter()
                    .filter_map(|key| Some(((*key).to_owned(), watcher.shift_remove(*key)?)));
                let runner: Map<String, Value> = moved.collect();
                watcher.extend((!runner.is_empty()).then(|| ("runner".into(), runner.into())));
            }
        }
        format!("{:#}\n", Value::Object(file))
    }
}
