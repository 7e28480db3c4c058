//! Ids as people give them: whole, shortened, or inside a link.

use std::collections::BTreeMap;

use crate::core::{Rows, RunId, Scan, TaskId};
use crate::run::spool::{Probe, Spool};
use crate::sources;
use crate::util::short_id::{self, MIN_PREFIX_LEN};
use crate::util::text;

const UUID_LEN: usize = 36;

/// The task, peer's thread or request for approval that `given` names. An id that no row has comes back as it is.
pub fn task(rows: &Rows, given: &str) -> Result<TaskId, String> {
    let given = TaskId::from(text::clean_line(given, 2000));
    if rows.has_task(&given) || rows.conversations.contains_key(&given) {
        return Ok(given);
    }
    // The dashboard polls by a run's whole id, and should not read every peer's message for it.
    if let Some(run) = given.as_str().parse().ok().and_then(|id| rows.run(id)) {
        return Ok(run.task);
    }
    let open = rows.open_tasks().filter(|task| task.peer.is_some()).map(|task| task.id.clone());
    let messages = open.chain(rows.closed_tasks(&Scan::TasksOfPeers).map(|task| task.id));
    let others = Vec::from_iter(messages.chain(rows.approvals.values().map(|approval| approval.task())));
    let of_peers = others.iter().chain(rows.conversations.keys()).map(TaskId::as_str);
    match (short_id::find(given.as_str(), of_peers)?, by_prefix(rows, given.as_str())?) {
        // A peer chooses its ids, and must not be able to catch a command that is meant for another task.
        (Some(peers), other) if other.as_str() != peers && rows.has_task(&other) => {
            Err(short_id::ambiguous(given.as_str(), peers, other.as_str()))
        }
        (peers, other) => Ok(peers.map_or(other, TaskId::from)),
    }
}

pub fn approval(rows: &Rows, given: &str) -> Result<RunId, String> {
    let given = text::clean_line(given, 100).to_uppercase();
    let ids: Vec<String> = rows.approvals.keys().map(RunId::to_string).collect();
    let found = short_id::find(&given, ids.iter().map(String::as_str))?.and_then(|id| id.parse().ok());
    found.ok_or_else(|| format!("no request for approval has the id {given}; `status` lists them"))
}

/// The live run that `given` names, by the run folders alone: for when the store cannot be used.
pub fn live_run(spool: &Spool, given: &str) -> anyhow::Result<Option<RunId>> {
    let mut runs = BTreeMap::new();
    for run in spool.runs()? {
        let folder = spool.folder(run);
        if folder.probe()? == Probe::Alive {
            runs.insert(run.to_string(), run);
            runs.extend(folder.spec().ok().map(|spec| (spec.origin.task, run)));
        }
    }
    let id = TaskId::from(last_uuid(given).unwrap_or_else(|| given.trim().to_owned()));
    let found = short_id::find(id.as_str(), runs.keys().map(String::as_str)).map_err(anyhow::Error::msg)?;
    Ok(found
        .filter(|found| *found == id.as_str() || !sources::is_never_a_prefix(&id))
        .map(|found| runs[found]))
}

/// By a prefix of the task's id, or of the id of one of its runs.
fn by_prefix(rows: &Rows, given: &str) -> Result<TaskId, String> {
    let id = TaskId::from(last_uuid(given).unwrap_or_else(|| given.to_owned()));
    if rows.has_task(&id) || id.as_str().len() < MIN_PREFIX_LEN || sources::is_never_a_prefix(&id) {
        return Ok(id);
    }
    let open =
        rows.open_tasks().map(|task| task.id.clone()).filter(|other| other.as_str().starts_with(id.as_str()));
    let closed = rows.closed_tasks(&Scan::Tasks(id.to_string())).map(|task| task.id);
    let runs = RunId::starting_with(&id.as_str().to_uppercase())
        .into_iter()
        .flat_map(|ids| rows.runs(&Scan::Runs(ids)));
    let mut found = open.chain(closed).chain(runs.map(|run| run.task));
    let Some(first) = found.next() else { return Ok(id.clone()) };
    match found.find(|other| *other != first) {
        Some(second) => Err(short_id::ambiguous(id.as_str(), first.as_str(), second.as_str())),
        None => Ok(first),
    }
}

/// A link to a block ends with the workspace's id and then the block's.
fn last_uuid(text: &str) -> Option<String> {
    let windows = text.as_bytes().windows(UUID_LEN).rev();
    windows.filter_map(|window| uuid::Uuid::try_parse_ascii(window).ok()).map(|id| id.to_string()).next()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_link_names_its_block() {
        let block = "b09ee251-189a-4877-98d3-96a1b6be426b";
        let link = format!("https://example.org/km/#d0cdb3b4-70ac-576b-a830-4e6e6ae84a59/{block}");
        for given in [link, format!("(({}))", block.to_uppercase()), format!(" {block}\n")] {
            assert_eq!(task(&Rows::default(), &given), Ok(block.into()));
        }
    }
}
