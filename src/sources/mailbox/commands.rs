//! The owner's own use of a mailbox: sending, listing and reading.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::time::Duration;

use super::line::Line;
use super::mail::{self, Item, MAX_MESSAGE_BYTES, MAX_SUBJECT_CHARS, Message, Receipts, Role, Shelf};
use super::sweep::Trouble;
use super::wire::{Draft, Inbox, MailAnswer, MailCommand, Sent, Thread, ThreadMessage, WithProblems};
use super::{Mailbox, Mailboxes};
use crate::config::Config;
use crate::core::{Conversation, Ending, Input, Machine, Scope, Task, TaskId, wall_clock};
use crate::sources::{Explanation, blocking};
use crate::util::{short_id, text};

const RECEIPTS_TIMEOUT: Duration = Duration::from_secs(2);

impl Mailboxes {
    /// Fetches first, so that it is up to date without a daemon too. A refusal is a sentence for the user.
    pub async fn serve(&self, command: MailCommand) -> Result<WithProblems<MailAnswer>, String> {
        let config = self.context.config();
        if config.watchers_of::<Mailbox>().next().is_none() {
            return Err(r#"the config has no watcher of "kind": "mailbox"; see docs/mailboxes.md"#.into());
        }
        let troubles = self.fetch(false).await;
        // The sweep says which troubles hold tasks up, and watches the threads that are new.
        self.changed.notify_one();
        let answer = match command {
            MailCommand::Send(draft) => self.send(&config, draft).await.map(MailAnswer::Sent),
            MailCommand::Inbox => self.inbox(&config).await.map(MailAnswer::Inbox),
            MailCommand::Read(thread) => self.read(&config, &thread).await.map(MailAnswer::Thread),
        };
        let problem = |(_, trouble)| match trouble {
            Trouble::Ours(problem) | Trouble::Theirs(problem) => problem,
            Trouble::NotOurs(hold) => hold.reason,
        };
        let problems: BTreeSet<String> = troubles.into_iter().map(problem).collect();
        // A problem may be why a thread is missing.
        let with_problems =
            |refusal: String| problems.iter().fold(refusal, |all, next| format!("{all}\nwarning: {next}"));
        Ok(WithProblems { answer: answer.map_err(with_problems)?, problems })
    }

    /// Of those threads that are mail, by id.
    pub async fn titles(&self, threads: Vec<String>) -> Result<BTreeMap<String, String>, String> {
        let config = self.context.config();
        let title = move |id: String| {
            let id = TaskId::from(id);
            let (line, thread) = Line::of(&config, &id)?;
            Some((id.to_string(), line.title(thread)))
        };
        blocking(move || Ok(threads.into_iter().filter_map(title).collect())).await.map_err(unreadable)
    }

    async fn send(&self, config: &Config, draft: Draft) -> Result<Sent, String> {
        let (line, subject) = (line_to(config, &draft.peer)?, draft.subject.trim().to_owned());
        if self.context.ask(|machine| machine.watchers_not_ours()).await.contains_key(&line.watcher.name) {
            return Err(
                "nothing was sent, since only the fleet's machine that has the mailbox writes to it".into()
            );
        }
        let thread = match &draft.thread {
            Some(given) => find_thread(vec![line.clone()], given).await?.1,
            None if subject.is_empty() => return Err("the subject is empty".into()),
            None if subject.contains(text::is_unprintable) || subject.chars().count() > MAX_SUBJECT_CHARS => {
                return Err(format!("a subject is one line of at most {MAX_SUBJECT_CHARS} characters"));
            }
            None => mail::new_ulid().to_string(),
        };
        let message =
            Message { role: Role::Person, intent: Some(draft.intent), notice: None, text: draft.text };
        let key = mail::new_ulid();
        if message.text.trim().is_empty() {
            return Err("the message is empty; give its text as an argument, or on standard input".into());
        } else if message.to_bytes(&thread, &key.to_string()).len() > MAX_MESSAGE_BYTES {
            return Err(format!(
                "the message is over the limit of {} KiB; split it",
                MAX_MESSAGE_BYTES >> 10
            ));
        }
        let address = line.address(&thread);
        let send = move || {
            line.open().map_err(io::Error::other)?;
            if draft.thread.is_none() {
                line.mirror.keep_subject(&thread, &subject)?;
            }
            line.send_now_or_never(&thread, key, &message)
        };
        let id = blocking(send).await.map_err(|cause| format!("nothing was sent: {cause}"))?;
        self.context.scheduler.tell(Input::OwnerWrote(address.clone()));
        self.context.ask_after_commit(|_| ()).await;
        Ok(Sent { thread: address.thread.to_string(), message: id.to_string() })
    }

    async fn inbox(&self, config: &Config) -> Result<Inbox, String> {
        let lines = Line::all(config);
        let list = move || {
            let mut threads = Vec::new();
            for line in &lines {
                for thread in line.mirror.threads()? {
                    threads.push(summary(line, &thread, &line.mirror.items(&thread)?));
                }
            }
            Ok(threads)
        };
        let mut threads = blocking(list).await.map_err(unreadable)?;
        threads.sort_by_key(|thread| Reverse(thread.last_at));
        let threads = self
            .context
            .ask(move |machine| threads.into_iter().map(|thread| with_rows(thread, machine)).collect());
        Ok(Inbox { threads: threads.await })
    }

    async fn read(&self, config: &Config, given: &str) -> Result<Thread, String> {
        let (line, thread) = find_thread(Line::all(config), given).await?;
        let theirs = line.theirs();
        let receipts = tokio::time::timeout(RECEIPTS_TIMEOUT, blocking(move || theirs.receipts())).await;
        let receipts: Receipts = receipts.ok().and_then(Result::ok).unwrap_or_default();
        let read = move || {
            let items = line.mirror.items(&thread)?;
            let describe = |item: &Item| {
                let message = line.mirror.read(&thread, item.shelf, &item.id)?;
                let is_delivered = receipts.get(&thread).is_some_and(|ids| ids.contains(&item.id));
                Ok(ThreadMessage {
                    id: item.id.clone(),
                    from: sender(&line, item).into(),
                    by: message.role,
                    at: item.at.into(),
                    intent: message.intent,
                    notice: message.notice,
                    text: message.text,
                    delivered: (item.shelf == Shelf::Out).then_some(is_delivered),
                })
            };
            let messages = items.iter().map(describe).collect::<io::Result<_>>()?;
            Ok(Thread { messages: Some(messages), ..summary(&line, &thread, &items) })
        };
        let whole = blocking(read).await.map_err(unreadable)?;
        Ok(self.context.ask(move |machine| with_rows(whole, machine)).await)
    }

    /// For a thread in which nothing waits, or a message that is no open task.
    pub(super) async fn explain_mail(&self, id: &TaskId) -> Result<Option<Explanation>, String> {
        let given = id.clone();
        if let Some(failure) = self.context.ask(move |machine| failure(&*machine.rows().task(&given)?)).await
        {
            return Ok(Some(failure));
        }
        let (lines, given) = (Line::all(&self.context.config()), id.clone());
        let find = move || {
            for line in lines {
                for thread in line.mirror.threads()? {
                    let is_meant = |id: &TaskId| short_id::find(given.as_str(), [id.as_str()]) != Ok(None);
                    let items = line.mirror.items(&thread)?;
                    let meant = items.iter().find(|item| is_meant(&line.task(&thread, &item.id)));
                    let (gate, reason) = match meant {
                        None if is_meant(&line.address(&thread).thread) => {
                            ("idle", "nothing waits in this thread")
                        }
                        None => continue,
                        Some(item) if item.shelf == Shelf::Out => ("sent", "it is a message of ours"),
                        Some(item) if !line.mirror.read(&thread, item.shelf, &item.id)?.wakes() => {
                            ("no-wake", "only the intents request, ask, answer and update wake an agent")
                        }
                        Some(item) if item.shelf == Shelf::New => {
                            ("backlog", "too many of this peer's messages wait already")
                        }
                        Some(_) => (
                            "delivered",
                            "it was delivered, and needs no further wake; `runs` lists the runs",
                        ),
                    };
                    let watcher = Some(line.watcher.name);
                    return Ok(Some(Explanation { watcher, gate: gate.into(), reason: reason.into() }));
                }
            }
            Ok(None)
        };
        blocking(find).await.map_err(unreadable)
    }
}

fn failure(task: &Task) -> Option<Explanation> {
    let (Some(_), Ending::Failed(cause)) = (&task.peer, task.ending()?) else { return None };
    let reason = format!("its wake failed: {cause}");
    Some(Explanation { watcher: Some(task.watcher.clone()), gate: "failed".into(), reason })
}

fn unreadable(cause: io::Error) -> String {
    format!("cannot read the mirror of the mail: {cause}")
}

fn line_to(config: &Config, given: &str) -> Result<Line, String> {
    let (mut named, others): (Vec<Line>, Vec<Line>) =
        Line::all(config).into_iter().partition(|line| line.peer.handle == given || line.name() == given);
    if let [first, second, ..] = &named[..] {
        return Err(short_id::ambiguous(given, &first.name(), &second.name()));
    }
    named.pop().ok_or_else(|| {
        let peers: Vec<&str> = others.iter().map(|line| line.peer.handle.as_str()).collect();
        format!("no peer is named {}; there are: {}", text::clean_line(given, 100), peers.join(", "))
    })
}

async fn find_thread(lines: Vec<Line>, given: &str) -> Result<(Line, String), String> {
    let list = move || {
        let threads: io::Result<Vec<Vec<String>>> = lines.iter().map(|line| line.mirror.threads()).collect();
        Ok(lines.into_iter().zip(threads?).collect::<Vec<(Line, Vec<String>)>>())
    };
    let lines = blocking(list).await.map_err(unreadable)?;
    let all: Vec<(TaskId, &Line, &String)> = (lines.iter())
        .flat_map(|(line, threads)| {
            threads.iter().map(move |thread| (line.address(thread).thread, line, thread))
        })
        .collect();
    let given = text::clean_line(given, 300);
    let id = short_id::find(&given, all.iter().map(|(id, ..)| id.as_str()))?;
    let found = all.iter().find(|(other, ..)| Some(other.as_str()) == id);
    let (_, line, thread) =
        found.ok_or_else(|| format!("no thread has the id {given}; `mail inbox` lists them"))?;
    Ok((Line::clone(line), String::clone(thread)))
}

fn sender<'a>(line: &'a Line, item: &Item) -> &'a str {
    if item.shelf == Shelf::Out { &line.mailbox.handle } else { &line.peer.handle }
}

/// What the mirror says of a thread.
fn summary(line: &Line, thread: &str, items: &[Item]) -> Thread {
    Thread {
        thread: line.address(thread).thread.to_string(),
        watcher: line.watcher.name.clone(),
        peer: line.peer.handle.clone(),
        subject: line.mirror.subject(thread),
        count: items.len(),
        last_at: items.last().map(|item| item.at.min(wall_clock()).into()),
        last_from: items.last().map(|item| sender(line, item).into()),
        // These messages are no tasks yet.
        unanswered: items.iter().filter(|item| item.shelf == Shelf::New).count(),
        ..Thread::default()
    }
}

fn with_rows(summary: Thread, machine: &Machine) -> Thread {
    let (id, rows) = (TaskId::from(summary.thread.as_str()), machine.rows());
    let approvals =
        machine.pending_approvals(machine.now().steady).filter(|asked| asked.address.thread == id);
    Thread {
        approvals: approvals.map(|approval| approval.id.into()).collect(),
        unanswered: summary.unanswered + rows.open_in(&id).count(),
        peer_paused: rows.conversations.get(&id).is_some_and(Conversation::is_paused_by_peer),
        paused: rows.pauses.contains_key(&Scope::Thread(id)),
        ..summary
    }
}
