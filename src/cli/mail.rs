//! `mail`: writing to a peer, and reading the threads.

use std::io::{self, IsTerminal, Write};

use anyhow::{Context, ensure};
use serde::Serialize;

use super::screen::wrap;
use super::table::{figure, id, prose, table, text, time};
use super::words::{plain, relative, word};
use super::{Setup, output};
use crate::daemon::api::wire::{Draft, Inbox, Thread, WithProblems};
use crate::sources::mailbox::mail::{Intent, MAX_MESSAGE_BYTES, Role};
use crate::util::private_file::read_at_most;
use crate::util::style::{FAINT, STRONG, paint};
use crate::util::text::escaped;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
    /// Print one object
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Send a message, and print its thread's id
    #[command(
        after_help = "Example: km-agent-dispatch mail send bob --new Dinner 'Which evening suits you?'"
    )]
    Send(Send),
    /// List the threads, newest first
    Inbox,
    /// Show a thread's messages
    Read {
        /// A thread's id, or a unique prefix of its last part
        thread: String,
    },
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("place").required(true))]
struct Send {
    /// The peer's handle
    peer: String,
    /// Open a thread with this subject
    #[arg(long, value_name = "SUBJECT", group = "place")]
    new: Option<String>,
    /// Write in this thread
    #[arg(long, value_name = "ID", group = "place")]
    thread: Option<String>,
    /// All but `inform` wake the peer's agent [default: request for a new thread, else update]
    #[arg(long)]
    intent: Option<Intent>,
    /// The message [default: standard input]
    text: Option<String>,
}

pub fn run(setup: &Setup, args: Args) -> anyhow::Result<()> {
    let daemon = setup.daemon()?;
    Ok(match args.command {
        Command::Send(send) => {
            print(&daemon.send_mail(draft(send)?)?, args.json, |sent| plain(&sent.thread) + "\n")
        }
        Command::Inbox => print(&daemon.inbox()?, args.json, inbox),
        Command::Read { thread } => print(&daemon.read_mail(thread)?, args.json, thread_page),
    }?)
}

fn print<T: Serialize>(answer: &WithProblems<T>, is_json: bool, page: fn(&T) -> String) -> io::Result<()> {
    for problem in answer.problems.iter().filter(|_| !is_json) {
        let _ = writeln!(io::stderr(), "warning: {}", plain(problem));
    }
    output::answer(answer, is_json, |whole| page(&whole.answer))
}

fn draft(Send { peer, new, thread, intent, text }: Send) -> anyhow::Result<Draft> {
    let text = match text.filter(|text| text != "-") {
        Some(text) => text,
        None => read_stdin()?,
    };
    let intent = intent.unwrap_or(if new.is_some() { Intent::Request } else { Intent::Update });
    Ok(Draft { peer, thread, subject: new.unwrap_or_default(), intent, text })
}

fn read_stdin() -> anyhow::Result<String> {
    if io::stdin().is_terminal() {
        let _ = writeln!(io::stderr(), "Type the message, and end it with Ctrl-D.");
    }
    let bytes = read_at_most(io::stdin(), MAX_MESSAGE_BYTES + 1).context("cannot read the message")?;
    ensure!(
        bytes.len() <= MAX_MESSAGE_BYTES,
        "the message is over the limit of {} KiB; split it",
        MAX_MESSAGE_BYTES >> 10
    );
    let (text, is_malformed) = encoding_rs::UTF_8.decode_with_bom_removal(&bytes);
    ensure!(!is_malformed, "the message is not UTF-8 text; convert it");
    Ok(text.trim_end().to_owned())
}

fn state(thread: &Thread) -> Option<String> {
    let parts = [
        thread.paused.then(|| "paused".to_owned()),
        thread.peer_paused.then(|| "peer paused".to_owned()),
        (!thread.approvals.is_empty()).then(|| "needs your approval".to_owned()),
        (thread.unanswered > 0).then(|| format!("{} unanswered", thread.unanswered)),
    ];
    parts.into_iter().flatten().reduce(|all, part| format!("{all}, {part}"))
}

fn inbox(Inbox { threads }: &Inbox) -> String {
    if threads.is_empty() {
        return "no mail yet\n".into();
    }
    table(threads, |thread| {
        [
            id("THREAD", &thread.thread),
            text("PEER", &thread.peer),
            figure("MESSAGES", thread.count),
            time("LAST", thread.last_at),
            text("FROM", &thread.last_from),
            text("STATE", &state(thread)),
            prose("SUBJECT", &thread.subject),
        ]
    })
}

/// A message's text is indented, so that it cannot pass for the heading of another message.
fn thread_page(thread: &Thread) -> String {
    let subject = plain(thread.subject.as_deref().unwrap_or("(no subject)"));
    let state = state(thread).map(|state| format!(" ({state})")).unwrap_or_default();
    let mut page = format!("{}\n{}{state}\n", paint(STRONG, &subject), plain(&thread.thread));
    for message in thread.messages.iter().flatten() {
        let agent = if message.by == Role::Agent && message.notice.is_none() { "'s agent" } else { "" };
        let from = paint(STRONG, &(plain(&message.from) + agent));
        let intent = message.intent.as_ref().map_or("unknown intent".into(), word);
        let receipt = if message.delivered == Some(false) { ", no receipt yet" } else { "" };
        let details = paint(FAINT, &format!("{intent}, {}{receipt}", relative(message.at)));
        page += &format!("\n{from}  {details}\n");
        page.extend(escaped(&message.text).lines().map(|line| format!("  {}\n", wrap(line, 2))));
    }
    page
}
