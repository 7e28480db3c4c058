//! `service`: keeping the daemon running.

use std::io::{self, Write};

use super::Setup;
use crate::config::{Instance, Paths};
use crate::daemon::{Loaded, PidFile};
use crate::setup::doctor;
use crate::setup::service::{self, Job, Manager, Service};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    /// The service manager [default: launchd on macOS, else systemd]
    #[arg(long = "for", global = true, value_name = "MANAGER")]
    manager: Option<Manager>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Start the daemon now and at each login, in place of any installed before
    Install,
    /// Stop the daemon and remove its service. Runs carry on, and all data stays
    Uninstall,
    /// Start the daemon again, from its service file as that is now. Runs carry on
    Restart,
    /// Show the file that `install` would write
    Print,
}

pub fn run(setup: &Setup, Args { action, manager }: Args) -> anyhow::Result<()> {
    let paths = Paths::from_env()?;
    let manager = manager.unwrap_or(Manager::NATIVE);
    let mut out = io::stdout();
    match action {
        Action::Install => install(setup, manager)?,
        Action::Uninstall => match existing(setup, manager, &paths)? {
            service if service.uninstall()? => writeln!(out, "Removed {}.", service.file.display())?,
            _ => writeln!(out, "The service is not installed.")?,
        },
        Action::Restart => {
            let service = existing(setup, manager, &paths)?;
            // A working daemon is not stopped if its config would keep the next from starting.
            if service.is_installed() {
                let config = service.installed_job().and_then(|job| job.config_file(&paths.home));
                Setup { config, ..*setup }.loaded()?;
            }
            service.restart()?;
            writeln!(out, "Restarted. To follow the log: {}", service.log_command())?;
        }
        Action::Print => {
            let Loaded { config, paths, .. } = setup.loaded()?;
            let service = Service::new(manager, &paths, &config.instance);
            write!(out, "{}", service.render(&Job::here(&config, &paths, setup.config.as_deref())?)?)?;
        }
    }
    Ok(())
}

/// The service that runs this config, even if the file is broken or gone by now; else the one of its instance.
fn existing(setup: &Setup, manager: Manager, paths: &Paths) -> anyhow::Result<Service> {
    if let Some(service) = Service::running_on(&setup.file(paths), manager, paths).next() {
        return Ok(service);
    }
    let instance = match setup.loaded() {
        Err(_) if setup.config.is_none() => Instance::default(),
        // A mistyped `--config` must not stop another daemon.
        loaded => loaded?.config.instance,
    };
    Ok(Service::new(manager, paths, &instance))
}

pub fn install(setup: &Setup, manager: Manager) -> anyhow::Result<()> {
    let loaded = setup.loaded()?;
    let Loaded { config, file, paths } = &loaded;
    let service = Service::new(manager, paths, &config.instance);
    // Beside a daemon that is not the service's own, the service would only fail, again and again.
    if let Err(rival) = PidFile::check(&paths.pid_file(&config.instance))
        && !service.is_running()?
    {
        return Err(rival.context("nothing was installed"));
    }
    let job = Job::here(config, paths, setup.config.as_deref())?;
    // Under an earlier `instance`. Both would start the same daemon.
    for earlier in Service::running_on(file, manager, paths).filter(|other| other.file != service.file) {
        earlier.uninstall()?;
        writeln!(io::stdout(), "Removed {}, which was for this config too.", earlier.file.display())?;
    }
    let replaced = service.installed_job().and_then(|job| job.config_file(&paths.home));
    service.install(&job)?;
    if let Some(other) = replaced.filter(|other| !service::is_same_file(other, file)) {
        let fix = "to run both, give one config its own `instance`, and install each";
        writeln!(io::stderr(), "warning: the service no longer runs {}\n    fix: {fix}", other.display())?;
    }
    let variables = service.live_variables().unwrap_or_else(|| Service::variables_of(&job));
    let secrets = service::left_behind(config, &service, &variables);
    for warning in secrets.into_iter().chain(doctor::guarded_places(&loaded, service.manager)) {
        writeln!(io::stderr(), "warning: {}\n    fix: {}", warning.detail, warning.fix.unwrap_or_default())?;
    }
    let (file, log) = (service.file.display(), service.log_command());
    Ok(writeln!(io::stdout(), "Installed and started {file}.\nTo follow the log: {log}")?)
}
