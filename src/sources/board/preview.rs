//! What a board watcher would do now. It only reads.

use super::github::{Endpoint, Error};
use super::survey::{DRY_RUN, SeenIssue, WatchedBoard};
use super::{Board, account, switch};
use crate::config::{Paths, Watcher};
use crate::core::{Condition, Gate, Hold, KILL_SWITCH, TaskId};
use crate::sources::Accounts;

pub struct Preview {
    pub issues: usize,
    /// Oldest first.
    pub would_start: Vec<TaskId>,
    /// Oldest first.
    pub held: Vec<(TaskId, Condition)>,
    pub halt: Option<String>,
    pub problem: Option<String>,
    /// What may or may not be a mistake in the config.
    pub doubt: Option<String>,
}

pub async fn preview(
    watcher: &Watcher,
    board: &Board,
    paths: &Paths,
    accounts: &Accounts,
) -> Result<Preview, Error> {
    let watched = WatchedBoard { watcher, board };
    let remembered = accounts.get(&account::service(board)).map(String::as_str);
    let client = account::sign_in(Endpoint::new(&board.api_url), board, remembered).await?;
    let survey = watched.survey(&client).await?;
    let mut requested: Vec<&SeenIssue> = survey.issues.iter().filter(|seen| seen.is_requested()).collect();
    requested.sort_by_key(|seen| (seen.issue.created_at, &seen.id));
    let (mut would_start, mut held) = (Vec::new(), Vec::new());
    for seen in requested {
        match watched.hold(&seen.standing).filter(|(hold, _)| hold.gate != DRY_RUN) {
            Some((hold, _)) => held.push((seen.id.clone(), hold)),
            None => would_start.push(seen.id.clone()),
        }
    }
    Ok(Preview {
        issues: survey.issues.len(),
        would_start,
        held,
        halt: switch::file(paths).or_else(|| survey.halt.clone()),
        problem: survey.problem(),
        doubt: survey.misses.doubt,
    })
}

/// The same as `explain` gives it, while no daemon runs.
pub async fn holds(
    watcher: &Watcher,
    board: &Board,
    paths: &Paths,
    accounts: &Accounts,
) -> Vec<(TaskId, Hold)> {
    let found = match preview(watcher, board, paths, accounts).await {
        Ok(found) => found,
        Err(error) => {
            return vec![(
                TaskId::from(board.name()),
                Hold::new(Gate::other(error.gate()), error.to_string(), None),
            )];
        }
    };
    let (gate, reason) = match &found.halt {
        Some(halt) => (KILL_SWITCH, halt.as_str()),
        None if board.dry_run => (DRY_RUN, "it would start, but dryRun is on"),
        None => ("no-daemon", "it would start, but the daemon is not running"),
    };
    let free = found.would_start.into_iter().map(|id| (id, Hold::new(Gate::other(gate), reason, None)));
    let held =
        found.held.into_iter().map(|(id, hold)| (id, Hold::new(Gate::other(hold.gate), hold.reason, None)));
    free.chain(held).collect()
}
