//! `init`: from nothing to a daemon that answers. Each step keeps what is there, so it can be repeated.

use std::env;
use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::{Setup, service};
use crate::agents::{clis, locate};
use crate::config::{self, Config, ConfigError, Paths};
use crate::daemon::{Loaded, api};
use crate::km::bridge::{Author, BridgeError, Client, Endpoint};
use crate::setup::service::Manager;
use crate::setup::{doctor, pairing};
use crate::sources;
use crate::util::{hint, private_file, runtime};

#[derive(clap::Args)]
pub struct Args {
    /// Install the service without asking
    #[arg(long)]
    service: bool,
    /// Do not offer to install the service
    #[arg(long, conflicts_with = "service")]
    no_service: bool,
}

/// An agent's name, which is also its trigger page's, and its program.
type Agent = (&'static str, PathBuf);

pub fn run(setup: &Setup, args: Args) -> Result<()> {
    let paths = Paths::from_env()?;
    let (file, kinds) = (setup.file(&paths), sources::kinds());
    let (config, agents) = match config::load(&file, &paths, &kinds) {
        Err(ConfigError::Missing { .. }) => {
            let agents = find_agents(&paths)?;
            (config::parse(config_text(&agents, None).as_bytes(), &file, &paths, &kinds)?, Some(agents))
        }
        loaded => (loaded?, None),
    };

    let runtime = runtime::new()?;
    let loaded = Loaded { config: config.clone(), file: file.clone(), paths: paths.clone() };
    let workspace = match config.needs_notes() {
        true => runtime.block_on(prepare_notes(
            &config,
            &paths,
            api::remembered(&loaded).unwrap_or_default().workspace,
        ))?,
        false => None,
    };
    let mut out = io::stdout();
    if let Some(agents) = agents {
        let text = config_text(&agents, workspace.as_deref());
        private_file::create_parent(&file)
            .and_then(|()| private_file::create(&file, text.as_bytes()))
            .with_context(|| format!("cannot write {}", file.display()))?;
        writeln!(out, "Wrote {}.", file.display())?;
    } else {
        writeln!(out, "Kept {} as it is.", file.display())?;
    }

    if args.service || !args.no_service && wants_service()? {
        service::install(setup, Manager::NATIVE)?;
    } else {
        let next = "Start the daemon with `km-agent-dispatch`, or for good with `km-agent-dispatch service install`.";
        writeln!(out, "{}", hint::with_config(next))?;
    }
    if let Some(page) = config.trigger_pages().next() {
        writeln!(out, "Then write this in your notes: [[{page}]] say hello")?;
    }
    Ok(())
}

fn find_agents(paths: &Paths) -> Result<Vec<Agent>> {
    let path = env::var_os("PATH");
    // The CLIs' own installers use these, and a shell that was open at the time does not have them on its PATH.
    let usual = [".local/bin", ".claude/local"].map(|folder| paths.home.join(folder));
    let mut agents = Vec::new();
    for (name, _) in clis() {
        let mut places = std::iter::once(name.into()).chain(usual.iter().map(|folder| folder.join(name)));
        if let Some(program) =
            places.find_map(|place: PathBuf| locate(&place, path.as_deref()).ok()).map(stable_path)
        {
            writeln!(io::stdout(), "Found {name} at {}.", program.display())?;
            agents.push((name, program));
        }
    }
    ensure!(
        !agents.is_empty(),
        "neither {} is on PATH; install one, log in to it, and run `init` again",
        Vec::from_iter(clis().map(|(name, _)| name)).join(" nor ")
    );
    Ok(agents)
}

/// fnm gives each shell a link of its own to Node's folder, which is gone after a logout. Other links are kept,
/// since an update moves what they lead to.
fn stable_path(program: PathBuf) -> PathBuf {
    let resolved = || Some(program.parent()?.canonicalize().ok()?.join(program.file_name()?));
    program.iter().any(|part| part == "fnm_multishells").then(resolved).flatten().unwrap_or(program)
}

/// Pairs, creates the trigger pages that are missing, and gives the workspace's id.
async fn prepare_notes(config: &Config, paths: &Paths, remembered: Option<String>) -> Result<Option<String>> {
    let identity = pairing::connect(paths, &config.profile, false).await?;
    ensure!(!identity.read_only, BridgeError::ReadOnly);
    let bridge = Client::new(Endpoint::from_env(paths, &config.profile)?)?;
    let client = doctor::reach_workspace(&bridge, config, remembered.as_deref(), identity).await?;
    for name in config.trigger_pages() {
        if !sources::notes::has_page(&client, name).await? {
            let page = json!({"type": "create-block", "content": name, "properties": {"alias": [name], "types": ["page"]}});
            client
                .write(page, Author::Tool)
                .await
                .with_context(|| format!("cannot create the page [[{name}]]"))?;
            writeln!(io::stdout(), "Created the page [[{name}]].")?;
        }
    }
    Ok(client.workspace().map(str::to_owned))
}

fn config_text(agents: &[Agent], workspace: Option<&str>) -> String {
    let workspace =
        workspace.map(|id| format!("  // The workspace to serve.\n  \"workspaceId\": {},\n", json!(id)));
    let program = |(name, program): &Agent| format!("  \"{name}Bin\": {}", json!(program.to_string_lossy()));
    let watcher = |(name, _): &Agent| {
        format!(
            r#"    {{"kind": "backlinks", "name": "{name}-mentions", "target": "{name}", "memory": true, "allowFrom": ["me"], "runner": {{"executor": "{name}"}}}}"#
        )
    };
    format!(
        r#"// After a change, `km-agent-dispatch doctor` checks this file. `km-agent-dispatch schema` lists every key.
{{
{}  // Full paths, so that they do not depend on PATH.
{},
  // The most runs that may start in an hour, which bounds what you spend.
  "runsPerHour": 10,
  // Each new link to a watcher's target page is a request. Its runs keep notes under "Memory" on that page.
  // In a shared workspace, only the users in allowFrom can ask.
  "watchers": [
{}
  ]
}}
"#,
        workspace.unwrap_or_default(),
        agents.iter().map(program).collect::<Vec<_>>().join(",\n"),
        agents.iter().map(watcher).collect::<Vec<_>>().join(",\n"),
    )
}

fn wants_service() -> io::Result<bool> {
    if !io::stdin().is_terminal() {
        return Ok(false);
    }
    write!(io::stderr(), "Start the daemon now, and at each login? [Y/n] ")?;
    let mut answer = String::new();
    let has_answered = io::stdin().read_line(&mut answer)? > 0;
    Ok(has_answered && matches!(answer.trim().to_lowercase().as_str(), "" | "y" | "yes"))
}
