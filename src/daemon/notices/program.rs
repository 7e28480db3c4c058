//! The channels that start a program: `exec` and `desktop`.

use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, Result, anyhow, ensure};
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::process::{Child, Command};

use super::message::Message;
use crate::util::privacy;

const SECRETS: [&str; 2] = ["AGENT_RUNTIME_BRIDGE_SECRET", "AGENT_RUNTIME_TOKEN"];

/// A program that shows a notice on the screen.
pub struct Notifier {
    pub program: &'static str,
    options: &'static [&'static str],
    /// What to do if it shows nothing.
    pub fix: &'static str,
}

const SHOW: &str = "display notification (item 2 of argv) with title (item 1 of argv)";
pub const OSASCRIPT: Notifier = Notifier {
    program: "osascript",
    options: &["-e", "on run argv", "-e", SHOW, "-e", "end run", "--"],
    fix: privacy::ALLOW_NOTICES,
};
pub const NOTIFY_SEND: Notifier = Notifier {
    program: "notify-send",
    options: &["--"],
    fix: "install libnotify's tools, and run the daemon in your desktop's session",
};
pub const DESKTOP: Notifier = if cfg!(target_os = "macos") { OSASCRIPT } else { NOTIFY_SEND };

/// The text goes in arguments of its own, so that it is never read as script or as an option.
pub async fn show(notifier: &Notifier, message: &Message) -> Result<()> {
    let args = notifier.options.iter().copied().chain([message.title.as_str(), message.text.as_str()]);
    let shown = run(Path::new(notifier.program), &Vec::from_iter(args.map(String::from)), message).await;
    shown.map_err(|cause| anyhow!("{cause:#}; {}", notifier.fix))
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
    let child = command.spawn().map_err(privacy::explain);
    let mut group = Group(child.with_context(|| format!("cannot start {}", program.display()))?);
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::daemon::notices::tests::notice;

    #[tokio::test]
    async fn a_notifier_that_fails_names_the_setting() {
        let message = Message::new(&notice(crate::core::NoticeKind::Paused, "m", None));
        let error = show(&Notifier { program: "false", ..OSASCRIPT }, &message).await.unwrap_err();
        assert!(error.to_string().ends_with("System Settings > Notifications"), "{error}");
    }
}
