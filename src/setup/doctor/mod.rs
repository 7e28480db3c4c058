//! Checks of everything that an answer depends on. They change nothing, and run no model.

mod agents;
mod tab;

use std::ffi::OsString;
use std::path::Path;
use std::{env, io};

pub use tab::reach_workspace;

use crate::config::{Config, ConfigError, Paths};
use crate::daemon::{Loaded, api};
use crate::setup::service::{self, Job, Manager, Service};
use crate::sources;
pub use crate::util::check::{Check, Status};
use crate::util::runtime;

const INSTALL: &str = "run `km-agent-dispatch service install`";

pub fn examine(config_file: &Path, paths: &Paths, with_login: bool) -> io::Result<Vec<Check>> {
    let service = Service::new(Manager::NATIVE, paths);
    let job = service.installed_job();
    let mut checks = Vec::new();
    match Loaded::read(config_file, paths) {
        Ok(loaded) => {
            let config = &loaded.config;
            checks.extend(settings(config_file, config, paths));
            let (store, remembered) = store(&loaded);
            checks.push(store);
            let path = job.as_ref().and_then(Job::path).map(OsString::from).or_else(|| env::var_os("PATH"));
            runtime::new()?.block_on(async {
                checks.extend(tab::examine(config, paths, remembered.workspace.as_deref()).await);
                checks.extend(sources::doctor(config, paths, &remembered.accounts).await);

                checks.extend(agents::examine(config, path.as_deref(), with_login).await);
            });
            checks.extend(billing(config, job.as_ref()));
        }
        Err(ConfigError::Missing { path }) => {
            let detail = format!("there is no config at {}", path.display());
            checks.push(Check::fail("config", detail, "run `km-agent-dispatch init`"));
        }
        Err(error @ ConfigError::Unmigrated { .. }) => checks.push(Check::error("config", error, "migrate")),
        Err(error) => checks.push(Check::fail("config", error, "correct the file; the other checks need it")),
    }
    checks.push(running_service(&service, job.as_ref()));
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

fn billing(config: &Config, job: Option<&Job>) -> Vec<Check> {
    let names = env::vars_os().map(|(name, _)| name.to_string_lossy().into_owned());
    let mut checks = vec![Check::ok("billing", crate::agents::billing_report(config, names).join("; "))];
    if job.is_some() {
        let fix = "use a saved login and token, or give it to the service manager yourself";
        checks.extend(service::left_behind(config).iter().map(|what| Check::warn("secrets", what, fix)));
    }
    checks
}

fn running_service(service: &Service, job: Option<&Job>) -> Check {
    let file = service.file.display();
    if !service.is_installed() {
        return Check::warn("service", "it is not installed, so nothing starts the daemon at login", INSTALL);
    }
    let ours = env::current_exe().and_then(|program| program.canonicalize()).ok();
    let Some(program) = job.and_then(|job| job.command.first()) else {
        return Check::warn("service", format!("{file} was not written by this program"), INSTALL);
    };
    let Ok(theirs) = Path::new(program).canonicalize() else {
        return Check::fail("service", format!("{file} starts {program}, which is gone"), INSTALL);
    };
    match service.is_running() {
        Ok(true) if Some(theirs) == ours => Check::ok("service", format!("running, from {file}")),
        Ok(true) => Check::warn("service", format!("it runs another program, {program}"), INSTALL),
        Ok(false) => {
            let fix = format!(
                "see why with `{}`, then run `km-agent-dispatch service restart`",
                service.log_command()
            );
            Check::fail("service", "it is installed, but not running", &fix)
        }
        Err(error) => Check::fail("service", format!("{error:#}"), "put the service manager's tool on PATH"),
    }
}
