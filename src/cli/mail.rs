//! `mail`: writing to a peer, and reading the threads.

use std::io::{self, IsTerminal, Read, Write};

use anyhow::{Context, ensure};
use serde_json::{Value, json};

use super::screen::{Screen, Tone};
use super::table::table;
use super::words::{list, plain, relative};
use super::{Setup, output};
use crate::daemon::api::Request;
use crate::sources::mailbox::mail::{Intent, MAX_MESSAGE_BYTES};
use crate::sources::mailbox::{Draft, Errand};
use crate::util::text;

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
    let (errand, show): (Errand, fn(&Value, Screen) -> String) = match args.command {
        Command::Send(send) => {
            (Errand::Send(draft(send)?), |sent, _| format!("{}\n", plain(&sent["thread"])))
        }
        Command::Inbox => (Errand::Inbox, inbox),
        Command::Read { thread } => (Errand::Read(thread), thread_page),
    };
    let answer = setup.send(&Request::Mail { errand })?;
    if args.json {
        return Ok(output::json(&answer)?);
    }
    for problem in list(&answer["problems"]) {
        let _ = writeln!(io::stderr(), "warning: {}", plain(problem));
    }
    Ok(io::stdout().write_all(show(&answer, Screen::of_stdout()).as_bytes())?)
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
    let mut bytes = Vec::new();
    io::stdin()
        .take(MAX_MESSAGE_BYTES as u64 + 1)
        .read_to_end(&mut bytes)
        .context("cannot read the message")?;
    ensure!(
        bytes.len() <= MAX_MESSAGE_BYTES,
        "the message is over the limit of {} KiB; split it",
        MAX_MESSAGE_BYTES >> 10
    );
    let (text, is_malformed) = encoding_rs::UTF_8.decode_with_bom_removal(&bytes);
    ensure!(!is_malformed, "the message is not UTF-8 text; convert it");
    Ok(text.trim_end().to_owned())
}

fn standing(thread: &Value) -> Option<String> {
    let unanswered = thread["unanswered"].as_u64().filter(|&count| count > 0);
    let parts = [
        (thread["paused"] == true).then(|| "paused".to_owned()),
        (thread["peerPaused"] == true).then(|| "peer paused".to_owned()),
        (!list(&thread["approvals"]).is_empty()).then(|| "needs your approval".to_owned()),
        unanswered.map(|count| format!("{count} unanswered")),
    ];
    parts.into_iter().flatten().reduce(|all, part| format!("{all}, {part}"))
}

fn inbox(answer: &Value, screen: Screen) -> String {
    let row = |thread: &Value| {
        json!({
            "thread": thread["thread"], "peer": thread["peer"], "messages": thread["count"], "last": thread["lastAt"],
            "from": thread["lastFrom"], "state": standing(thread), "subject": thread["subject"],
        })
    };
    match Vec::from_iter(list(&answer["threads"]).iter().map(row)) {
        none if none.is_empty() => "no mail yet\n".into(),
        rows => table(&rows, screen),
    }
}

/// A message's text is indented, so that it cannot pass for the heading of another.
fn thread_page(thread: &Value, screen: Screen) -> String {
    let subject = thread["subject"].as_str().map_or("(no subject)".into(), |_| plain(&thread["subject"]));
    let standing = standing(thread).map(|standing| format!(" ({standing})")).unwrap_or_default();
    let mut page =
        format!("{}\n{}{standing}\n", screen.paint(Tone::Strong, &subject), plain(&thread["thread"]));
    for message in list(&thread["messages"]) {
        let agent = if message["by"] == "agent" && message["notice"].is_null() { "'s agent" } else { "" };
        let from = screen.paint(Tone::Strong, &format!("{}{agent}", plain(&message["from"])));
        let intent = message["intent"].as_str().unwrap_or("unknown intent");
        let receipt = if message["delivered"] == false { ", no receipt yet" } else { "" };
        let details = screen.paint(Tone::Faint, &format!("{intent}, {}{receipt}", relative(&message["at"])));
        page += &format!("\n{from}  {details}\n");
        for line in text::escaped(message["text"].as_str().unwrap_or_default()).lines() {
            page += &format!("  {}\n", screen.fold(line, 2));
        }
    }
    page
}
