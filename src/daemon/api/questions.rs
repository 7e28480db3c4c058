//! Requests for approval, each with the run that made it.

use std::cmp::Reverse;

use super::wire::Question;
use super::{Answer, history, inspect};
use crate::core::{Approval, CallState, Now, Rows, RunId, Scan};
use crate::daemon::Daemon;
use crate::run::spool::Spool;
use crate::sources::Links;
use crate::util::text::escaped;

const MAX_DECISIONS_LISTED: usize = 100;

/// A tool call that no longer waits. Only its run's folder keeps it.
struct PastCall {
    run: RunId,
    id: RunId,
    state: &'static str,
    text: String,
}

impl Daemon {
    pub(super) async fn decisions(&self) -> Answer<Vec<Question>> {
        let runs =
            self.in_spool(Spool::runs).await?.map_err(|cause| format!("cannot list the runs: {cause}"))?;
        let read = move |spool: &Spool| {
            let calls = runs.into_iter().rev().flat_map(|run| past_calls(spool, run));
            Vec::from_iter(calls.take(MAX_DECISIONS_LISTED))
        };
        let (calls, links) = (self.in_spool(read).await?, self.tab.links());
        self.in_ledger(move |ledger| {
            let (rows, now) = (ledger.machine().rows(), ledger.now());
            let past =
                rows.approvals.values().rev().filter(|row| row.call.is_none() && !row.is_pending(now.steady));
            let of_peers = past.take(MAX_DECISIONS_LISTED).map(|row| of_row(rows, &links, now, row));
            let mut all = Vec::from_iter(
                of_peers.chain(calls.into_iter().filter_map(|call| of_call(rows, &links, call))),
            );
            all.sort_by_key(|question| Reverse(question.asked_at));
            all.truncate(MAX_DECISIONS_LISTED);
            Ok(all)
        })
        .await
    }
}

/// Newest first.
fn past_calls(spool: &Spool, run: RunId) -> impl Iterator<Item = PastCall> + use<> {
    let folder = spool.folder(run).approvals();
    folder.requests().unwrap_or_default().into_iter().rev().filter_map(move |(id, request)| {
        let state = match folder.state(id).ok()? {
            CallState::Waiting => return None,
            CallState::Decided(decision) => decision.name(),
            CallState::Lapsed => "lapsed",
        };
        Some(PastCall { run, id, state, text: request.text })
    })
}

pub fn of_row(rows: &Rows, links: &Links, now: Now, row: &Approval) -> Question {
    let run = match &row.call {
        Some(call) => rows.run(call.run),
        // A thread has one run at a time.
        None => rows.runs(&Scan::RunsOfFollowUpsIn(row.address.thread.clone())).find(|run| run.id < row.id),
    };
    let run = run.as_ref();
    let approval = inspect::approval(row, now);
    Question {
        id: approval.id,
        state: approval.state,
        text: escaped(&approval.request),
        asked_at: approval.asked_at,
        lapses_at: row.is_pending(now.steady).then_some(approval.lapses_at),
        watcher: approval.watcher,
        peer: approval.peer,
        thread: approval.thread,
        task: approval.task,
        run: run.map(|run| run.id.into()),
        request: run.and_then(|run| run.title.clone()),
        link: run.and_then(|run| history::link(rows, links, run)),
    }
}

fn of_call(rows: &Rows, links: &Links, call: PastCall) -> Option<Question> {
    let run = rows.run(call.run)?;
    Some(Question {
        id: call.id.into(),
        state: call.state.into(),
        text: escaped(&call.text),
        asked_at: call.id.created_at().into(),
        lapses_at: None,
        watcher: run.watcher.clone(),
        peer: rows.task(&run.task).and_then(|task| task.peer.clone()),
        thread: run.thread.to_string(),
        task: Some(run.task.to_string()),
        run: Some(run.id.into()),
        request: run.title.clone(),
        link: history::link(rows, links, &run),
    })
}
