//! A board watcher has no baseline, so its check says what would start.

use super::Board;
use super::preview::preview;
use crate::config::{Paths, Watcher};
use crate::core::TaskId;
use crate::sources::Accounts;
use crate::util::check::Check;

const MAX_NAMED: usize = 20;

pub async fn examine(watcher: &Watcher, board: &Board, paths: &Paths, accounts: &Accounts) -> Check {
    let name = &format!("watcher {}", watcher.name);
    let found = match preview(watcher, board, paths, accounts).await {
        Ok(found) => found,
        Err(error) => {
            return Check::error(name, error, "check the network, the token and the watcher's `apiUrl`");
        }
    };
    let named: Vec<&str> = found.would_start.iter().take(MAX_NAMED).map(TaskId::as_str).collect();
    let starts = match found.would_start.len() {
        0 => "none would start".to_owned(),
        all if all > MAX_NAMED => format!("{all} would start, first {}", named.join(", ")),
        all => format!("{all} would start: {}", named.join(", ")),
    };
    let dry = if board.dry_run { "dryRun is on; " } else { "" };
    let detail =
        format!("{dry}of {} issue(s) on the board, {} are held and {starts}", found.issues, found.held.len());
    match (found.halt, found.problem.or(found.doubt)) {
        (Some(halt), _) => {
            Check::warn(name, format!("{halt}; otherwise, {detail}"), "remove that file, or close that issue")
        }
        (None, Some(problem)) => {
            let (cause, fix) =
                problem.rsplit_once("; ").unwrap_or((&problem, "check the watcher's settings"));
            Check::warn(name, format!("{cause}; {detail}"), fix)
        }
        (None, None) => Check::ok(name, detail),
    }
}
