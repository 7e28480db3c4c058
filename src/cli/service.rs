//! `service`: keeping the daemon running.

use std::io::{self, Write};

use super::Setup;
use crate::config::Paths;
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
    let service = Service::new(manager.unwrap_or(Manager::NATIVE), &paths);
    let mut out = io::stdout();
    match action {
        Action::Install => install(setup, &service)?,
        Action::Uninstall if service.uninstall()? => writeln!(out, "Removed {}.", service.file.display())?,
        Action::Uninstall => writeln!(out, "The service is not installed.")?,
        Action::Restart => {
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
            write!(out, "{}", service.render(&Job::here(&config, &paths, setup.config.as_deref())?)?)?;
        }
    }
    Ok(())
}

pub fn install(setup: &Setup, service: &Service) -> anyhow::Result<()> {
    let loaded = setup.loaded()?;
    let Loaded { config, paths, .. } = &loaded;
    // Beside a daemon that is not the service's own, the service would only fail, again and again.
    if let Err(rival) = PidFile::check(&paths.pid_file())
        && !service.is_running()?
    {
        return Err(rival.context("nothing was installed"));
    }
    let job = Job::here(config, paths, setup.config.as_deref())?;
    service.install(&job)?;
    let variables = service.live_variables().unwrap_or_else(|| Service::variables_of(&job));
    let secrets = service::left_behind(config, service.manager, &variables);
    for warning in secrets.into_iter().chain(doctor::guarded_places(&loaded, service.manager)) {
        writeln!(io::stderr(), "warning: {}\n    fix: {}", warning.detail, warning.fix.unwrap_or_default())?;
    }
    let (file, log) = (service.file.display(), service.log_command());
    Ok(writeln!(io::stdout(), "Installed and started {file}.\nTo follow the log: {log}")?)
}
