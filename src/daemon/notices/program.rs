//! The channels that start a program: `exec` and `desktop`.

use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::process::{Child, Command};

use super::message::Message;

const SECRETS: [&str; 2] = ["AGENT_RUNTIME_BRIDGE_SECRET", "AGENT_RUNTIME_TOKEN"];

/// The text goes in arguments of its own, so that it is never read as script or as an option.
pub fn desktop(message: &Message) -> (&'static str, Vec<String>) {
    const SHOW: &str = "display notification (item 2 of argv) with title (item 1 of argv)";
    let (program, options): (_, &[&str]) = if cfg!(target_os = "macos") {
        ("osascript", &["-e", "on run argv", "-e", SHOW, "-e", "end run", "--"])
    } else {
        ("notify-send", &["--"])
    };
    let args = options.iter().copied().chain([message.title.as_str(), message.text.as_str()]);
    (program, args.map(String::from).collect())
}

/// Dropping the future kills the program and all that it has started.
pub async fn run(program: &Path, args: &[String], message: &Message) -> Result<()> {
    let mut command = Command::new(program);
    command.args(args).process_group(0).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    for name in SECRETS {
        command.env_remove(name);
    }
    command
        .env("KM_NOTICE", message.kind)
        .env("KM_NOTICE_TITLE", &message.title)
        .env("KM_NOTICE_TEXT", &message.text)
        .env("KM_NOTICE_COUNT", message.count.to_string())
        .env("KM_WATCHER", &message.watcher)
        .env("KM_PEER", message.peer.as_deref().unwrap_or_default())
        .env("KM_THREAD", message.thread.as_deref().unwrap_or_default());
    let mut group = Group(command.spawn().with_context(|| format!("cannot start {}", program.display()))?);
    let status = group.0.wait().await?;
    ensure!(status.success(), "{} ended with {status}", program.display());
    Ok(())
}

/// A child that leads its own process group.
struct Group(Child);

impl Drop for Group {
    fn drop(&mut self) {
        // A child has an id only until it is reaped, so the id cannot be somebody else's by now.
        if let Some(leader) = self.0.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)) {
            let _ = kill_process_group(leader, Signal::KILL);
        }
    }
}
