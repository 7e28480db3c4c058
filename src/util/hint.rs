//! The commands that our messages suggest. With a second config they would lead to the first one's daemon.

use std::path::Path;
use std::sync::OnceLock;

use super::text::shell_word;

const COMMAND: &str = concat!("`", env!("CARGO_PKG_NAME"));

static CONFIG: OnceLock<String> = OnceLock::new();

/// From now on, suggested commands name this file. A notice can leave the machine, so the home folder becomes `~`.
pub fn name_config(file: &Path, home: &Path) {
    let word = |path: &Path| shell_word(&path.to_string_lossy());
    let _ =
        CONFIG.set(file.strip_prefix(home).map_or_else(|_| word(file), |rest| format!("~/{}", word(rest))));
}

/// Adds `--config` to each command in backticks. For our own messages only, and not for a user's text.
pub fn with_config(message: &str) -> String {
    let Some(file) = CONFIG.get() else { return message.to_owned() };
    let mut parts = message.split(COMMAND);
    let mut text = parts.next().unwrap_or_default().to_owned();
    for rest in parts {
        text += COMMAND;
        if rest.starts_with([' ', '`']) && !rest.starts_with(" --config ") {
            text.extend([" --config ", file]);
        }
        text += rest;
    }
    text
}
