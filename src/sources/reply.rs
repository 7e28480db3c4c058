//! The text of a reply, from a run's folder and a task's outcome.

use std::collections::BTreeSet;
use std::io::{self, ErrorKind};

use super::{Context, blocking};
use crate::core::{Denial, Ending, RunId, Task, WriteResult};
use crate::km::markdown::with_paragraph;
use crate::run::spool::{Entry, RunFolder};
use crate::run::supervisor;
use crate::util::private_file::if_found;
use crate::util::text;
use crate::worktrees::Summary;

const CUT_SHORT: &str = "⚠️ This answer is cut short.";

pub struct Reply {
    pub text: String,
    /// The watcher asked for an outline, and the run did not fail.
    pub split: bool,
}

impl Reply {
    pub fn add(&mut self, paragraph: Option<String>) {
        if let Some(paragraph) = paragraph {
            self.text = with_paragraph(&self.text, &paragraph);
        }
    }
}

/// What a live run has written so far.
pub async fn so_far(context: &Context, run: RunId, fit: Fit) -> io::Result<Reply> {
    let folder = context.spool.folder(run);
    blocking(move || read(&folder, fit)).await
}

/// `None` if the reply has been confirmed before: one that the owner has since edited or deleted stays so.
pub async fn finished(context: &Context, task: &Task, fit: Fit) -> Result<Option<Reply>, WriteResult> {
    let Some(outcome) = task.outcome().cloned() else { return Ok(None) };
    let folder = outcome.text_in.map(|run| context.spool.folder(run));
    let run = own_run(task);
    let denied = context.ask(move |machine| Some(machine.rows().run(run?)?.denied().to_vec())).await;
    let own_folder = run.map(|run| context.spool.folder(run));
    blocking(move || {
        let note = |text: &str| Reply { text: text.to_owned(), split: false };
        let answer = match &folder {
            Some(folder) if folder.has(Entry::Delivered)? => return Ok(None),
            Some(folder) => match read(folder, fit) {
                Err(cause) if cause.kind() == ErrorKind::NotFound => {
                    note("⚠️ The run's folder has been deleted.")
                }
                answer => answer?,
            },
            None => note(""),
        };
        let mut reply = match outcome.ending {
            Ending::Failed(cause) | Ending::Postponed(cause) => {
                note(with_paragraph(&answer.text, &format!("⚠️ {cause}")).trim_start())
            }
            _ if answer.text.trim().is_empty() => note("The agent finished without writing an answer."),
            Ending::Done | Ending::Withdrawn => answer,
        };
        let failed = own_folder.as_ref().and_then(supervisor::failed_servers);
        let mut denied = denied.unwrap_or_default();
        // The owner has had the question, and wants no advice on allowing it.
        let asked = own_folder.and_then(|folder| folder.approvals().requests().ok()).unwrap_or_default();
        denied
            .retain(|denial| asked.iter().all(|(_, call)| call.text.split(' ').next() != Some(&denial.tool)));
        reply.add(failed.map(|failed| format!("⚠️ {failed}")));
        reply.add(denials(&denied));
        Ok(Some(reply))
    })
    .await
    .map_err(unreadable)
}

/// A task that was cancelled in the queue still has the run of an earlier ask.
fn own_run(task: &Task) -> Option<RunId> {
    task.run().filter(|&run| task.text_in().is_some() || task.attempts.reply_key == Some(run))
}

/// What the reply is to end with, if its run had a worktree. No error here holds up an answer.
pub async fn worktree(context: &Context, task: &Task) -> Option<Summary> {
    let folder = context.spool.folder(own_run(task)?);
    blocking(move || folder.worktree()).await.ok()?
}

/// An agent often reports success although a tool was denied, so the owner is told beside its answer.
fn denials(denied: &[Denial]) -> Option<String> {
    let tools = Vec::from_iter(denied.iter().map(|denial| denial.tool.as_str())).join(", ");
    let keys = BTreeSet::from_iter(denied.iter().map(|denial| format!("`runner.{}`", denial.key)));
    let keys = Vec::from_iter(keys).join(" and ");
    (!denied.is_empty())
        .then(|| format!("⚠️ Denied in this run: {tools}. To allow that, change {keys} in the config."))
}

/// Only what the agent said, for a reader who is not the owner. `None` unless it answered, or once confirmed.
pub async fn bare_answer(context: &Context, task: &Task, fit: Fit) -> Result<Option<String>, WriteResult> {
    let answered = task.outcome().filter(|outcome| outcome.ending == Ending::Done);
    let Some(run) = answered.and_then(|outcome| outcome.text_in) else { return Ok(None) };
    let folder = context.spool.folder(run);
    blocking(move || {
        let text =
            if folder.has(Entry::Delivered)? { None } else { if_found(supervisor::reply_text(&folder))? };
        Ok(text.map(|text| cut(&text, fit).map(|kept| format!("{kept}\n\n{CUT_SHORT}")).unwrap_or(text)))
    })
    .await
    .map_err(unreadable)
}

fn unreadable(cause: io::Error) -> WriteResult {
    WriteResult::NotApplied(format!("cannot read the run's answer: {cause}"))
}

/// Notes in the run's own folder that its task needs nothing more from it, for a store that has forgotten.
pub async fn confirm(context: &Context, task: &Task) {
    let (Some(run), Some(outcome)) = (task.run(), task.delivered_outcome()) else { return };
    if outcome.text_in != Some(run) {
        // The run's answer may have been passed to another request of the thread, which has yet to get it.
        let thread = task.thread.clone();
        let awaits = move |other: &Task| other.text_in() == Some(run);
        if context.ask(move |machine| machine.rows().open_in(&thread).any(awaits)).await {
            return;
        }
    }
    let folder = context.spool.folder(run);
    match blocking(move || folder.record_delivery(&outcome)).await {
        Err(cause) if cause.kind() != ErrorKind::NotFound => {
            tracing::warn!("cannot mark a run as delivered: {cause}")
        }
        _ => {}
    }
}

/// How much a destination takes, in bytes of JSON.
#[derive(Clone, Copy)]
pub struct Fit(pub usize);

fn read(folder: &RunFolder, fit: Fit) -> io::Result<Reply> {
    let mut text = supervisor::reply_text(folder)?;
    if let Some(kept) = cut(&text, fit) {
        // Not the whole path, which may name the owner, since a board's comment can be public.
        let whole = folder.entry(Entry::Answer);
        let whole =
            folder.path().ancestors().nth(2).and_then(|top| whole.strip_prefix(top).ok()).unwrap_or(&whole);
        text =
            format!("{kept}\n\n{CUT_SHORT} All of it is in {}, beside the daemon's store.", whole.display());
    }
    Ok(Reply { text, split: folder.spec().is_ok_and(|spec| spec.origin.split_reply) })
}

fn cut(text: &str, Fit(max): Fit) -> Option<&str> {
    let mut size = 0;
    let end = text.bytes().position(|byte| {
        size += match byte {
            b'"' | b'\\' | b'\n' | b'\r' | b'\t' => 2,
            ..b' ' => 6,
            _ => 1,
        };
        size > max
    })?;
    Some(text::prefix(text, end))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cut_counts_escapes_and_keeps_characters_whole() {
        assert_eq!(cut("abcd", Fit(4)), None);
        assert_eq!(cut("a\u{1}b", Fit(6)), Some("a"));
        assert_eq!(cut("\"日本", Fit(7)), Some("\"日"));
    }
}
