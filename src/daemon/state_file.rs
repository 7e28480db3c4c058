//! The JSON state file of the TypeScript daemon and of claude-tasks. It is read, and never written.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use jsonc_parser::{ParseOptions, parse_to_serde_value};
use serde::Deserialize;

use crate::config;
use crate::core::{Import, ItemTasks, Millis, Wall};
use crate::limits::{MAX_JSON_VALUES_IN_STATE_FILE, MAX_STATE_FILE_BYTES};
use crate::util::private_file::if_found;
use crate::util::{input_file, json};

#[derive(Debug, thiserror::Error)]
#[error(
    "cannot read the state file {}: {cause}. Mend it, or move it away to start with new baselines",
    .path.display()
)]
pub struct StateFileError {
    path: PathBuf,
    cause: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct StateFile {
    query_cursors: BTreeMap<String, Vec<String>>,
    backlink_baselines: BTreeMap<String, f64>,
    launch_times: Vec<f64>,
    /// By the workspace's id and the watcher's name, as a list in JSON.
    row_tasks: BTreeMap<String, RowTasks>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RowTasks {
    baseline_ms: f64,
    #[serde(default)]
    baseline_ids: Vec<String>,
    #[serde(default)]
    pending: Vec<serde_json::Value>,
}

/// `None` if there is no such file. `workspace` is the config's, if it names one.
pub fn read(path: &Path, workspace: Option<&str>) -> Result<Option<Import>, StateFileError> {
    let error = |cause: String| StateFileError { path: path.to_owned(), cause };
    let bytes =
        if_found(input_file::text(path, MAX_STATE_FILE_BYTES)).map_err(|cause| error(cause.to_string()))?;
    bytes.map(|bytes| parse(&bytes, workspace).map_err(error)).transpose()
}

fn parse(bytes: &[u8], workspace: Option<&str>) -> Result<Import, String> {
    let options = ParseOptions { allow_missing_commas: false, ..ParseOptions::default() };
    let value: Option<serde_json::Map<String, serde_json::Value>> =
        parse_to_serde_value(&json::mend(&config::as_text(bytes, MAX_JSON_VALUES_IN_STATE_FILE)?), &options)
            .map_err(|error| error.to_string())?;
    let value = value.ok_or("it is empty")?;
    let file: StateFile = serde_path_to_error::deserialize(value).map_err(|error| error.to_string())?;
    Ok(Import {
        cursors: file.query_cursors.into_iter().collect(),
        baselines: file
            .backlink_baselines
            .into_iter()
            .map(|(watcher, since)| (watcher, Wall(since as Millis)))
            .collect(),
        launches: file.launch_times.into_iter().map(|at| Wall(at as Millis)).collect(),
        item_tasks: item_tasks(file.row_tasks, workspace)?,
    })
}

/// A watcher that has served several workspaces gets the state of the given one, or else of the latest.
fn item_tasks(all: BTreeMap<String, RowTasks>, workspace: Option<&str>) -> Result<Vec<ItemTasks>, String> {
    let mut found = Vec::new();
    for (key, state) in all {
        let (its_workspace, watcher): (String, String) = serde_json::from_str(&key).map_err(|_| {
            format!("rowTasks has the key {key:?}, which is no list of a workspace and a watcher")
        })?;
        let item = |row: &serde_json::Value| {
            let id = row["id"].as_str().ok_or_else(|| format!("a pending row of {watcher} has no `id`"))?;
            Ok((id.to_owned(), row.to_string()))
        };
        let pending = state.pending.iter().map(item).collect::<Result<_, String>>()?;
        if workspace.is_none_or(|id| id == its_workspace) {
            let since = Wall(state.baseline_ms as Millis);
            found.push(ItemTasks { watcher, since, history: state.baseline_ids, pending });
        }
    }
    found.sort_by(|a, b| (&a.watcher, b.since).cmp(&(&b.watcher, a.since)));
    found.dedup_by(|later, first| later.watcher == first.watcher);
    Ok(found)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(bytes: &[u8]) -> Result<Import, String> {
        super::parse(bytes, None)
    }

    #[test]
    fn row_tasks_are_those_of_the_configs_workspace_or_else_the_latest() {
        let file = br#"{"rowTasks": {
            "[\"a\",\"todos\"]": {"baselineMs": 1, "baselineIds": ["old"], "pending": [{"id": "new", "n": 2}]},
            "[\"b\",\"todos\"]": {"baselineMs": 2}}}"#;
        let pending = vec![("new".into(), r#"{"id":"new","n":2}"#.into())];
        let wanted =
            ItemTasks { watcher: "todos".into(), since: Wall(1), history: vec!["old".into()], pending };
        assert_eq!(super::parse(file, Some("a")).unwrap().item_tasks, [wanted]);
        assert_eq!(
            Vec::from_iter(parse(file).unwrap().item_tasks.iter().map(|state| state.since)),
            [Wall(2)]
        );
        assert!(parse(br#"{"rowTasks": {"todos": {"baselineMs": 1}}}"#).unwrap_err().contains("no list"));
    }

    #[test]
    fn any_key_may_be_missing_and_a_wrong_one_is_named() {
        let import = parse(b"\xef\xbb\xbf{\"backlinkBaselines\":{\"m\":1.5e3},\r\n\"later\":1}").unwrap();
        assert_eq!(import, Import { baselines: vec![("m".into(), Wall(1500))], ..Import::default() });
        assert!(parse(br#"{"queryCursors":{"q":[1]}}"#).unwrap_err().starts_with("queryCursors.q[0]"));
        assert!(parse(b"[]").is_err() && parse(b"").is_err());
    }

    #[test]
    fn a_file_that_was_edited_by_hand_is_read_as_its_editor_saved_it() {
        let text = "// Reset on Monday\r\n{\"queryCursors\": {\"café\": [\"a//b\", /* \"c\", */ \"\\ud83d\",],},}\r\n";
        let cursors = vec![("café".into(), vec!["a//b".into(), "\u{fffd}".into()])];
        let marked = format!("\u{feff}{text}");
        let utf16 = |bytes: fn(u16) -> [u8; 2]| marked.encode_utf16().flat_map(bytes).collect::<Vec<_>>();
        for bytes in [text.into(), marked.clone().into(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
            assert_eq!(parse(&bytes), Ok(Import { cursors: cursors.clone(), ..Import::default() }));
        }
    }

    #[test]
    fn what_could_be_misread_is_refused() {
        assert!(parse(b"{\"queryCursors\": {\"caf\xe9\": []}}").unwrap_err().contains("UTF-8"));
        assert!(parse(b"{\"launchTimes\":\n[1 700 000]}").unwrap_err().contains("line 2"));
    }
}
