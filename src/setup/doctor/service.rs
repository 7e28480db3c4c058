//! The service: whether it runs, and how its environment differs from the shell's.

use std::env;
use std::ffi::OsStr;
use std::path::Path;

use super::Check;
use crate::config::Paths;
use crate::daemon::Loaded;
use crate::setup::service::{Job, Manager, Service, Variables, carried, is_same_file, left_behind};

const INSTALL: &str = "run `km-agent-dispatch service install`";

/// Says whose environment is checked, and gives its variables unless it is this process's.
pub fn environment(
    service: &Service,
    job: Option<&Job>,
    config_file: &Path,
    paths: &Paths,
) -> (Check, Option<Variables>) {
    let using = |which: &str| Check::ok("environment", format!("the checks use {which}"));
    let Some((job, its_file)) = job.and_then(|job| Some((job, job.config_file(&paths.home)?))) else {
        return (using("this shell's variables"), None);
    };
    if !is_same_file(&its_file, config_file) {
        return (
            using(&format!("this shell's variables, since the service is for {}", its_file.display())),
            None,
        );
    }
    match service.live_variables() {
        Some(variables) => (using("the running service's variables, not this shell's"), Some(variables)),
        None => {
            (using("the variables in the service's file, not this shell's"), Some(Service::variables_of(job)))
        }
    }
}

/// What this shell has, and the service would need too. No value is shown.
pub fn differences(service: &Service, has: &Variables, config_file: &Path, paths: &Paths) -> Vec<Check> {
    let mut checks = Vec::new();
    let mut variables = carried().unwrap_or_default();
    variables.retain(|(name, value)| has.get(OsStr::new(name)) != Some(value));
    let lacking = Vec::from_iter(variables.into_iter().map(|(name, _)| name)).join(", ");
    if !lacking.is_empty() {
        checks.push(Check::warn("variables", format!("the service lacks this shell's {lacking}"), INSTALL));
    }
    if let Ok(loaded) = Loaded::read(config_file, paths) {
        checks.extend(left_behind(&loaded.config, service, has));
    }
    checks
}

/// The service that runs this config, else the one of its instance. With a warning if the two differ.
pub fn find(config_file: &Path, manager: Manager, paths: &Paths) -> (Service, Option<Check>) {
    let instance = Loaded::read(config_file, paths).ok().map(|loaded| loaded.config.instance);
    let wanted = Service::new(manager, paths, &instance.clone().unwrap_or_default());
    let Some(found) = Service::running_on(config_file, manager, paths).next() else { return (wanted, None) };
    let warning = (instance.is_some() && found.file != wanted.file).then(|| {
        let detail = format!("{} is named after an earlier `instance`", found.file.display());
        Check::warn("instances", detail, INSTALL)
    });
    (found, warning)
}

pub fn state(service: &Service, job: Option<&Job>) -> Check {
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
    let lacking = service.lacking().join(", ");
    match service.is_running() {
        Ok(true) if Some(theirs) != ours => {
            Check::warn("service", format!("it runs another program, {program}"), INSTALL)
        }
        Ok(true) if lacking.is_empty() => Check::ok("service", format!("running, from {file}")),
        Ok(true) => Check::warn("service", format!("{file} is out of date: it lacks {lacking}"), INSTALL),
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
