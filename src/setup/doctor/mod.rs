//! Checks of everything that an answer depends on. They change nothing, and run no model.

mod agents;
mod permissions;
mod service;
mod tab;

use std::env;
use std::path::{self, Path};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use clap::ValueEnum;
pub use permissions::guarded_places;
pub use tab::reach_workspace;

use crate::config::{Config, ConfigError, Paths};
use crate::daemon::{Loaded, api, siblings};
use crate::fleet;
use crate::setup::service::{Manager, Variables};
use crate::sources;
pub use crate::util::check::{Check, Status};
use crate::util::runtime;
use crate::util::text::clean_line;
use crate::worktrees;

/// In the service's environment if there is a service for this config, since that is where the daemon has to work.
pub fn examine(config_file: &Path, paths: &Paths, manager: Manager, with_login: bool) -> Result<Vec<Check>> {
    let (service, misnamed) = service::find(config_file, manager, paths);
    let job = service.installed_job();
    let (environment, variables) = service::environment(&service, job.as_ref(), config_file, paths);
    let mut checks = match &variables {
        Some(variables) => examine_with(variables, config_file, manager, with_login)?,
        None => examine_here(config_file, paths, manager, with_login)?,
    };
    checks.push(environment);
    if let Some(variables) = &variables {
        checks.extend(service::differences(&service, variables, config_file, paths));
    }
    checks.extend(misnamed);
    checks.push(service::state(&service, job.as_ref()));
    Ok(checks)
}

/// In another process, because the HTTP client, `gh` and the CLIs each read the environment for themselves.
fn examine_with(
    variables: &Variables,
    file: &Path,
    manager: Manager,
    with_login: bool,
) -> Result<Vec<Check>> {
    let mut doctor = Command::new(env::current_exe().context("cannot find this program's own path")?);
    doctor.args(["doctor", "--as-service", "--json", "--config"]).arg(path::absolute(file)?);
    doctor.args(manager.to_possible_value().map(|value| format!("--for={}", value.get_name())));
    doctor.args(with_login.then_some("--login")).env_clear().envs(variables).stdin(Stdio::null());
    let failure = "cannot check in the service's environment";
    let output = doctor.output().context(failure)?;
    serde_json::from_slice(&output.stdout)
        .with_context(|| format!("{failure}: {}", clean_line(&String::from_utf8_lossy(&output.stderr), 300)))
}

/// The checks of what a daemon with this process's environment would find.
pub fn examine_here(
    config_file: &Path,
    paths: &Paths,
    manager: Manager,
    with_login: bool,
) -> Result<Vec<Check>> {
    let mut checks = Vec::new();
    match Loaded::read(config_file, paths) {
        Ok(loaded) => {
            let config = &loaded.config;
            checks.extend(settings(config_file, config, paths));
            let (store, remembered) = store(&loaded);
            checks.push(store);
            checks.extend(siblings::clashes(&loaded, remembered.workspace.as_deref()));
            let path = env::var_os("PATH");
            runtime::new()?.block_on(async {
                checks.extend(tab::examine(config, paths, remembered.workspace.as_deref()).await);
                checks.extend(sources::doctor(config, paths, &remembered.accounts).await);
                checks.extend(fleet::doctor(config).await);
                checks.extend(agents::examine(config, path.as_deref(), with_login).await);
            });
            checks.extend(worktrees::doctor(config));
            checks.push(billing(config));
            checks.extend(guarded_places(&loaded, manager));
            checks.extend(permissions::desktop_notices(config, manager, path.as_deref()));
        }
        Err(ConfigError::Missing { path }) => {
            let detail = format!("there is no config at {}", path.display());
            checks.push(Check::fail("config", detail, "run `km-agent-dispatch init`"));
        }
        Err(error @ ConfigError::Unmigrated { .. }) => checks.push(Check::error("config", error, "migrate")),
        Err(error @ ConfigError::Unreadable { .. }) => {
            checks.push(Check::error("config", error, "make it readable; the other checks need it"));
        }
        Err(error) => checks.push(Check::fail("config", error, "correct the file; the other checks need it")),
    }
    Ok(checks)
}

fn settings(file: &Path, config: &Config, paths: &Paths) -> Vec<Check> {
    let mut checks = vec![Check::ok("config", file.display())];
    checks.extend(config.warnings.iter().map(|warning| Check::warn("config", warning, "edit that line")));
    if config.watchers.is_empty() {
        checks.push(Check::warn("config", "every watcher is disabled", "remove a watcher's `disabled`"));
    }
    let switch = paths.kill_switch_file();
    if switch.exists() {
        checks.push(Check::warn("kill switch", "nothing starts", &format!("remove {}", switch.display())));
    }
    checks
}

fn store(loaded: &Loaded) -> (Check, api::Remembered) {
    let dir = loaded.config.store_dir();
    match api::remembered(loaded) {
        Ok(remembered) if dir.exists() => (Check::ok("store", dir.display()), remembered),
        Ok(nothing) => {
            (Check::skipped("store", format!("the daemon creates {} when it starts", dir.display())), nothing)
        }
        Err(error) => (
            Check::error("store", error, "check that folder's permissions and free space"),
            api::Remembered::default(),
        ),
    }
}

fn billing(config: &Config) -> Check {
    let names = env::vars_os().map(|(name, _)| name.to_string_lossy().into_owned());
    Check::ok("billing", crate::agents::billing_report(config, names).join("; "))
}
