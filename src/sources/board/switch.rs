//! The two kill switches that halt board watchers, and no others.

use super::github::Summary;
use crate::config::{Paths, halted_by};

const FILE: &str = "SWEEPER-OFF";
const TITLE: &str = "SWEEPER: OFF";

pub fn file(paths: &Paths) -> Option<String> {
    halted_by(&paths.config_dir.join(FILE))
}

pub fn issue(issue: &Summary) -> Option<String> {
    (issue.reference.is_open() && issue.title.trim().eq_ignore_ascii_case(TITLE))
        .then(|| format!("the kill switch is on: {}, titled {TITLE}, is open", issue.reference))
}
