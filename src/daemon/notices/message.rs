//! What a notice says: fixed wording and ids, never note text.

use serde_json::{Value, json};

use crate::core::{Notice, NoticeKind, Party};
use crate::util::hint;

const PROGRAM: &str = env!("CARGO_PKG_NAME");
const MAX_ID_BYTES: usize = 200;

#[derive(Clone)]
pub struct Message {
    pub kind: &'static str,
    pub title: String,
    pub text: String,
    /// Empty if the notice is about the whole daemon.
    pub watcher: String,
    pub peer: Option<String>,
    pub thread: Option<String>,
    pub count: u32,
}

impl Message {
    pub fn new(notice: &Notice) -> Self {
        let thread = notice.thread.as_ref().map(ToString::to_string).filter(|id| is_plain_id(id));
        let (headline, advice) = wording(notice, thread.as_deref());
        let Party { watcher, peer } = &notice.party;
        let subject = match peer {
            Some(peer) => format!("{watcher}, with {peer}: "),
            None if watcher.is_empty() => String::new(),
            None => format!("{watcher}: "),
        };
        let repeats = if notice.count > 1 { format!(" ({} times)", notice.count) } else { String::new() };
        Self {
            kind: kind_name(notice.kind),
            title: format!("{PROGRAM}: {headline}"),
            text: format!("{subject}{headline}{repeats}. {}", hint::with_config(&advice)),
            watcher: watcher.clone(),
            peer: peer.clone(),
            thread,
            count: notice.count,
        }
    }

    /// A line of the log file, and a webhook's body.
    pub fn to_json(&self) -> Value {
        json!({
            "at": format!("{:.0}", jiff::Timestamp::now()),
            "kind": self.kind,
            "title": self.title,
            "text": self.text,
            "watcher": self.watcher,
            "peer": self.peer,
            "thread": self.thread,
            "count": self.count,
        })
    }
}

/// Ids come from the graph, and end up in a command that the owner may paste into a shell.
fn is_plain_id(id: &str) -> bool {
    id.len() <= MAX_ID_BYTES
        && id.starts_with(|c: char| c.is_ascii_alphanumeric())
        && id.chars().all(|c| c.is_ascii_alphanumeric() || "-_:./#".contains(c))
}

pub fn kind_name(kind: NoticeKind) -> &'static str {
    match kind {
        NoticeKind::Paused => "paused",
        NoticeKind::RunnerUnavailable => "runner-unavailable",
        NoticeKind::BudgetExhausted => "budget-exhausted",
        NoticeKind::Parked => "parked",
        NoticeKind::Failing => "failing",
        NoticeKind::NeedsYou => "needs-you",
        NoticeKind::PeerPaused => "peer-paused",
        NoticeKind::StoreDamaged => "store-damaged",
        NoticeKind::Overage => "overage",
        NoticeKind::Approval => "approval",
        NoticeKind::AccountChanged => "account-changed",
        NoticeKind::MayHaveAnswered => "may-have-answered",
        NoticeKind::NoTab => "no-tab",
        NoticeKind::NotAllowed => "not-allowed",
        NoticeKind::NoFleet => "no-fleet",
        NoticeKind::Stranded => "stranded",
        NoticeKind::FleetRestored => "fleet-restored",
    }
}

/// What happened, and what the owner can do.
fn wording(notice: &Notice, thread: Option<&str>) -> (&'static str, String) {
    let explain = format!("`{PROGRAM} explain`");
    let has_peer = notice.party.peer.is_some();
    match notice.kind {
        NoticeKind::Paused => (
            "a thread has used up its wake budget and is paused",
            match thread {
                Some(id) if has_peer => format!("To go on, run `{PROGRAM} resume {id}`."),
                Some(id) => format!("To go on, delete its pause note or run `{PROGRAM} resume {id}`."),
                None => format!("Find it with {explain}, then run `{PROGRAM} resume THREAD`."),
            },
        ),
        NoticeKind::RunnerUnavailable => (
            "the runner cannot work, so requests wait",
            format!("{explain} gives the cause and the time of the next try."),
        ),
        NoticeKind::BudgetExhausted => (
            "a budget is used up, so requests wait",
            format!("{explain} says until when, and whether to raise runsPerHour or maxCostPerDayUsd."),
        ),
        NoticeKind::Parked if has_peer => (
            "an answer is kept because its peer is no longer in the config",
            format!("Put the peer back to send it, or see {explain}."),
        ),
        NoticeKind::Parked => (
            "an answer is kept because its block is gone",
            match thread {
                Some(id) => format!("Restore the block in thread {id} to get it, or see {explain}."),
                None => format!("Restore the block to get it, or see {explain}."),
            },
        ),
        NoticeKind::Failing => (
            "three runs in a row have failed",
            format!("The daemon's log has the causes. After a fix, run `{PROGRAM} retry ID`."),
        ),
        NoticeKind::NeedsYou if has_peer => {
            ("a message is waiting for you", format!("`{PROGRAM} mail inbox` lists the threads."))
        }
        NoticeKind::PeerPaused => (
            "the peer has paused a thread, so its agent does not answer there",
            match thread {
                Some(id) => format!("Only the peer can resume it. See `{PROGRAM} mail read {id}`."),
                None => format!("Only the peer can resume it. See `{PROGRAM} mail inbox`."),
            },
        ),
        NoticeKind::Approval => {
            let id = notice.approval.map_or("ID".into(), |id| id.to_string());
            let advice = format!(
                "Read it with `{PROGRAM} status`, then run `{PROGRAM} approve {id}` or `{PROGRAM} deny {id}`."
            );
            ("an agent asks for your approval", advice)
        }
        NoticeKind::NeedsYou => (
            "a request is waiting for you",
            format!("{explain} lists what waits. To let an agent answer, switch notifyOnly off."),
        ),
        NoticeKind::AccountChanged => (
            "the daemon is signed in as somebody else",
            match &notice.reason {
                Some(reason) => format!("Nothing starts there: {reason}."),
                None => format!("{explain} says whether that still holds its work."),
            },
        ),
        NoticeKind::MayHaveAnswered => (
            "a run may have answered, but its end was not recorded",
            format!("`{PROGRAM} runs` gives the cause. To pay for another, run `{PROGRAM} retry ID`."),
        ),
        NoticeKind::NoTab => (
            "the app has been out of reach for ten minutes, so work waits",
            format!(
                "Open your notes in a browser tab. If one is open, `{PROGRAM} status` says what is wrong."
            ),
        ),
        NoticeKind::NotAllowed => (
            "a request is from somebody who is not in allowFrom",
            format!("{explain} says who wrote it. To pay for its run, run `{PROGRAM} retry ID`."),
        ),
        NoticeKind::NoFleet => (
            "this machine has been out of the fleet for ten minutes, so work waits",
            format!("`{PROGRAM} status` says why."),
        ),
        NoticeKind::Stranded => (
            "a machine has claimed a request and gone silent",
            format!(
                "Its run may still finish. {explain} names it. To pay for another, run `{PROGRAM} retry {}`.",
                thread.unwrap_or("ID")
            ),
        ),
        NoticeKind::FleetRestored => (
            "etcd has been restored or emptied, and may have lost claims",
            format!("Older requests wait, and {explain} lists them. To run one, run `{PROGRAM} retry ID`."),
        ),
        NoticeKind::StoreDamaged => (
            "the store was damaged and has been set aside",
            format!("The daemon's log says where it is. `{PROGRAM} restore` brings back a backup."),
        ),
        NoticeKind::Overage => {
            ("a run was billed as paid overage", format!("To spend no more, run `{PROGRAM} pause --all`."))
        }
    }
}
