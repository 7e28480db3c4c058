//! The JSON state file of the TypeScript daemon and of claude-tasks. It is read, and never written.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use jsonc_parser::{ParseOptions, parse_to_serde_value};
use serde::Deserialize;

use crate::config;
use crate::core::{Import, Millis, Wall};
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
}

/// `None` if there is no such file.
pub fn read(path: &Path) -> Result<Option<Import>, StateFileError> {
    let error = |cause: String| StateFileError { path: path.to_owned(), cause };
    let bytes =
        if_found(input_file::text(path, MAX_STATE_FILE_BYTES)).map_err(|cause| error(cause.to_string()))?;
    bytes.map(|bytes| parse(&bytes).map_err(error)).transpose()
}

fn parse(bytes: &[u8]) -> Result<Import, String> {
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
    })
}

#[cfg(test)]
mod tests {
    use super::*;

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
