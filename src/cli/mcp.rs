//! `mcp`: the km tools for an MCP client. Only `schedule` needs the config file, to reach the daemon.

use std::env;
use std::ffi::OsStr;
use std::io::Write;
use std::num::NonZeroU16;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;

use super::Setup;
use crate::config::Paths;
use crate::daemon::api;
use crate::km::approvals::ApprovalFolder;
use crate::km::bridge::{BridgeError, Client, Endpoint};
use crate::km::mcp::{
    self, Approvals, BLOCKED_PAGES_VARIABLE, CHANNEL_PORT_VARIABLE, GraphAccess, Guard, Listener, Offer,
    Permissions, Reminders, Tools,
};
use crate::run::spool::RunFolder;
use crate::util::runtime;
use crate::util::text::escaped;

#[derive(clap::Args)]
pub struct Args {
    /// What the tools may do with the notes
    #[arg(long, default_value = "write", value_name = "ACCESS")]
    graph: GraphAccess,
    /// The peer's thread that the run is for, and the folder for its requests for approval.
    #[arg(long, hide = true, requires = "approvals")]
    thread: Option<String>,
    #[arg(long, hide = true, requires = "thread")]
    approvals: Option<PathBuf>,
    /// The run that may schedule follow-ups in its thread.
    #[arg(long, hide = true, conflicts_with = "graph")]
    run: Option<String>,
    /// The run's folder, for its journal and its questions.
    #[arg(long, hide = true)]
    folder: Option<PathBuf>,
    /// A tool whose calls wait for the owner.
    #[arg(long, hide = true, requires = "folder")]
    ask_for: Vec<String>,
    /// A tool whose calls a hook decides.
    #[arg(long, hide = true, requires = "ask_for")]
    leave_to_hook: Vec<String>,
}

pub fn run(setup: &Setup, args: Args) -> anyhow::Result<()> {
    let runtime = runtime::new()?;
    let served = runtime.block_on(serve(setup, args));
    // A read of standard input cannot be cancelled, and would hold up an orderly shutdown.
    runtime.shutdown_background();
    served
}

async fn serve(setup: &Setup, args: Args) -> anyhow::Result<()> {
    let approvals = args
        .approvals
        .zip(args.thread)
        .map(|(folder, thread)| Approvals::new(ApprovalFolder(folder), thread.as_str().into()));
    let folder = args.folder.map(RunFolder::at);
    let asking = folder.as_ref().filter(|_| !args.ask_for.is_empty());
    let permissions =
        asking.map(|folder| Permissions::new(folder.approvals(), args.ask_for, args.leave_to_hook));
    let is_read_only = args.graph != GraphAccess::Write;
    let offer = Offer { graph: None, is_read_only, approvals, permissions, reminders: None };
    if args.graph == GraphAccess::None {
        return mcp::serve_stdio(offer, None).await;
    }
    let paths = Paths::from_env()?;
    let client = Client::new(endpoint(&paths)?)?;
    let port = env::var_os(CHANNEL_PORT_VARIABLE).filter(|port| !port.is_empty());
    let guard = env::var_os(BLOCKED_PAGES_VARIABLE).map(|list| Guard::new(&list, port.is_some()));
    if let Some(Err(refusal)) = guard.as_ref().map(Guard::names) {
        warn(&refusal.to_string());
    }
    let listener = match port {
        Some(port) => {
            listen(&port, &paths).await.map_err(|error| warn(&format!("no channel: {error:#}"))).ok()
        }
        None => None,
    };
    let daemon = setup.daemon()?;
    let reminders = args.run.map(|run| reminders(daemon, run));
    let tools = Tools::new(client, guard, folder.as_ref().map(RunFolder::journal));
    mcp::serve_stdio(Offer { graph: Some(tools), reminders, ..offer }, listener).await
}

fn reminders(daemon: api::Client, run: String) -> Reminders {
    Reminders(Arc::new(move |request| {
        daemon.add_reminder(run.clone(), request).map_err(|error| format!("{error:#}"))
    }))
}

fn endpoint(paths: &Paths) -> Result<Endpoint, BridgeError> {
    match env::var("AGENT_RUNTIME_PROFILE").unwrap_or_default().trim() {
        "" => match Endpoint::from_env(paths, "agent-dispatch")? {
            daemons if daemons.is_paired() => Ok(daemons),
            _ => Endpoint::from_env(paths, "default"),
        },
        profile => Endpoint::from_env(paths, profile),
    }
}

async fn listen(port: &OsStr, paths: &Paths) -> anyhow::Result<Listener> {
    let port: NonZeroU16 = (port.to_str().and_then(|port| port.trim().parse().ok()))
        .with_context(|| format!("{CHANNEL_PORT_VARIABLE} must be a port from 1 to 65535"))?;
    Listener::bind(port.get(), &paths.channel_secret_file()).await
}

/// Standard output is the protocol's. Clients keep standard error in their logs, or close it.
fn warn(message: &str) {
    let _ = writeln!(std::io::stderr(), "km-agent-dispatch mcp: {}", escaped(message));
}
