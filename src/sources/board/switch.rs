//! The two kill switches that halt board watchers, and no others.

use std::io::ErrorKind;

use crate::config::Paths;
use crate::sources::board::github::Summary;

pub use crate::core::KILL_SWITCH as GATE;
const FILE: &str = "SWEEPER-OFF";
const TITLE: &str = "SWEEPER: OFF";

/// One that cannot be read holds.
pub fn file(paths: &Paths) -> Option<String> {
    match paths.config_dir.join(FILE).symlink_metadata() {
        Err(cause) if cause.kind() == ErrorKind::NotFound => None,
        Err(cause) => Some(format!("the kill switch file {FILE} cannot be read: {cause}")),
        Ok(_) => Some(format!("the kill switch is on: the file {FILE} is in the config folder")),
    }
}

pub fn issue(issue: &Summary) -> Option<String> {
    (issue.reference.is_open() && issue.title.trim().eq_ignore_ascii_case(TITLE))
        .then(|| format!("the kill switch is on: {}, titled {TITLE}, is open", issue.reference))
}
