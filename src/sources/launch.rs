//! Building a run's folder, and handing a prompt to the ambient session.

use std::{env, fs};

use serde_json::{Value, json};

use super::{Context, blocking};
use crate::agents::{self, KmServer};
use crate::config::{Billing, Config, Delivery, Runner, Watcher};
use crate::core::{Outage, RUN_VARIABLE, RunId, Task, WriteResult};
use crate::km::bridge::Client;
use crate::km::bridge::channel::{self, ChannelError};
use crate::km::mcp::BLOCKED_PAGES_VARIABLE;
use crate::limits::{MAX_PROMPT_BYTES, MAX_SEARCHED_REQUEST_BYTES};
use crate::run::spool::{Entry, FORMAT, Origin, RunSpec};
use crate::util::text;
use crate::worktrees::{self, Plan};

const TOKEN_VARIABLE: &str = "AGENT_RUNTIME_TOKEN";
const CUT_OFF: &str = "\
Your last turn was cut off by a usage limit or an outage. What you did before that has been done, so do not do it again; \
if you cannot tell whether your last call took effect, check. Go on from there, and give the whole answer in your final \
message. The task, as it stands now, follows.\n\n";
const TRIED_BEFORE: &str = "\
An earlier run of this task did not finish, and may have done a part of it. Before you add or change anything, check that \
it has not been done already.\n\n";

pub fn watcher_of<'a>(config: &'a Config, task: &Task) -> Result<&'a Watcher, WriteResult> {
    config
        .watcher(&task.watcher)
        .ok_or_else(|| WriteResult::NotApplied("its watcher is no longer in the config".into()))
}

/// What a source adds to a run, besides its prompt.
#[derive(Default)]
pub struct Options<'a> {
    /// What is asked, as its author wrote it. The history shows its first line, and searches it.
    pub request: String,
    /// A batch's, which the store drops once it has succeeded.
    pub items: Vec<String>,
    /// Without one, the run cannot reach the notes.
    pub client: Option<&'a Client>,
    /// For the km server.
    pub mcp_args: Vec<String>,
    /// The reply is to be an outline.
    pub split_reply: bool,
}

/// A folder that is never started costs nothing, so it is built before the claim. What a claim promises
/// can then be started from the disk alone.
pub async fn prepare(
    context: &Context,
    task: &Task,
    run: RunId,
    mut prompt: String,
    options: Options<'_>,
) -> Result<(), WriteResult> {
    let config = context.config();
    let watcher = watcher_of(&config, task)?;
    if prompt.len() > MAX_PROMPT_BYTES {
        return Err(WriteResult::Refused(
            "the prompt is over the limit of 2 MiB; ask about a smaller part".into(),
        ));
    }
    let mut runner = watcher
        .runner(&task.runner)
        .cloned()
        .ok_or_else(|| WriteResult::NotApplied("its runner is no longer in the config".into()))?;
    if watcher.delivery == Delivery::Channel {
        channel::check(config.channel_port).await.map_err(unavailable)?;
    } else {
        let path = env::var_os("PATH");
        runner.program =
            agents::locate_for(agents::of(&runner), &runner.program, runner.env.path().or(path.as_deref()))
                .map_err(WriteResult::Unavailable)?;
    }
    let resumed = task.resumed().cloned();
    prompt.insert_str(0, &preface(task, &runner));
    let worktree = plan_worktree(&config, task, &runner).await?;
    if let Some(plan) = &worktree {
        runner.cwd = plan.cwd();
        runner.add_dirs.extend(plan.git_folders());
    }
    let km = km_server(context, run, &runner, &options);
    let mut command = agents::command_line(&runner, config.billing, km.as_ref(), resumed.as_ref());
    command.env.push((RUN_VARIABLE.into(), run.to_string()));
    if worktree.is_some() {
        command.scrub.add(&worktrees::LOCATION_VARIABLES);
    }
    let spec = RunSpec {
        format: FORMAT,
        agent: agents::of(&runner),
        command,
        timeout_ms: runner.timeout_ms,
        stall_ms: runner.stall_ms,
        origin: Origin {
            source: task.source.clone(),
            task: task.id.to_string(),
            watcher: task.watcher.clone(),
            peer: task.peer.clone(),
            thread: task.thread.to_string(),
            attempt: task.attempts.count,
            claimed_at: task.stamp,
            digest: task.ask.digest,
            asked_at: task.ask.asked_at,
            split_reply: options.split_reply,
            model: runner.model.clone(),
            resumed,
            subscription: agents::billing_of(&runner, config.billing) == Billing::Subscription,
            runner: Some(runner.name),
            request: Some(text::prefix(&options.request, MAX_SEARCHED_REQUEST_BYTES).into()),
        },
        worktree,
    };
    let (spool, items) = (context.spool.clone(), options.items);
    blocking(move || spool.prepare(run, &spec, &prompt, &items)).await.map_err(|cause| {
        WriteResult::NotApplied(format!(
            "cannot write a run's folder in {}: {cause}",
            config.runs_dir().display()
        ))
    })
}

/// A repository that cannot have worktrees fails the request before anything is charged.
async fn plan_worktree(config: &Config, task: &Task, runner: &Runner) -> Result<Option<Plan>, WriteResult> {
    let Some(settings) = runner.worktree.clone() else { return Ok(None) };
    let (dir, cwd) = (config.worktrees_dir(), runner.cwd.clone());
    let (thread, request) = (task.thread.clone(), task.ask.title.clone());
    let plan = blocking(move || Plan::new(&dir, &cwd, &settings, thread.as_str(), request)).await;
    plan.map(Some).map_err(|cause| WriteResult::Refused(cause.to_string()))
}

/// What goes before a CLI's prompt: that it has a worktree, and that the run is not its task's first.
pub fn preface(task: &Task, runner: &Runner) -> String {
    if agents::of(runner).cli.is_none() {
        return String::new();
    }
    let place = if runner.worktree.is_some() && task.resumed().is_none() { worktrees::PREFACE } else { "" };
    let history = match (&task.attempts.cut_off, task.attempts.count) {
        (Some(_), _) => CUT_OFF,
        (None, 2..) => TRIED_BEFORE,
        (None, _) => "",
    };
    [place, history].concat()
}

/// `None` if the run has no tool of ours at all.
fn km_server(context: &Context, run: RunId, runner: &Runner, options: &Options) -> Option<KmServer> {
    let args = match (options.client, &options.mcp_args[..]) {
        (None, []) if runner.asks_owner => &["--graph=none".into()][..],
        (None, []) => return None,
        (_, args) => args,
    };
    let folder = format!("--folder={}", context.spool.folder(run).path().display());
    let mut server = KmServer {
        program: context.exe.clone(),
        args: [&["mcp".into()], args, &[folder]].concat(),
        env: Vec::new(),
        inherited: Vec::new(),
    };
    if let Some(client) = options.client {
        let pages: Value = context.config().trigger_pages().collect();
        server.env = client.child_env();
        server.env.push((BLOCKED_PAGES_VARIABLE.to_owned(), pages.to_string()));
        server.inherited.extend(env::var_os(TOKEN_VARIABLE).map(|_| TOKEN_VARIABLE.to_owned()));
    }
    Some(server)
}

pub async fn hand_over(context: &Context, task: &Task, run: RunId, block_id: Option<&str>) -> WriteResult {
    let path = context.spool.folder(run).entry(Entry::Prompt);
    let prompt = match blocking(move || fs::read_to_string(path)).await {
        Ok(prompt) => prompt,
        Err(cause) => return WriteResult::NotApplied(format!("cannot read the run's prompt: {cause}")),
    };
    let mut meta = json!({"watcher": task.watcher, "attempt": task.attempts.count.to_string()});
    if let Some(id) = block_id {
        meta["block_id"] = id.into();
    }
    match channel::post(context.config().channel_port, &context.paths.channel_secret_file(), &prompt, meta)
        .await
    {
        Ok(()) => WriteResult::Applied,
        Err(error) if error.may_have_arrived() => WriteResult::Unknown(error.to_string()),
        Err(error) => unavailable(error),
    }
}

fn unavailable(error: ChannelError) -> WriteResult {
    WriteResult::Unavailable(Outage::new(error.to_string()))
}
