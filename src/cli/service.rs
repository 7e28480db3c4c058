//! `service`: keeping the daemon running.

use std::io::{self, Write};

use super::Setup;
use crate::config::Paths;
use crate::daemon::{Loaded, PidFile};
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
    /// Start the daemon again. Runs carry on
    Restart,
    /// Show the file that `install` would write
    Print,
}

pub fn run(setup: &Setup, Args { action, manager }: Args) -> anyhow::Result<()> {
    let service = Service::new(manager.unwrap_or(Manager::NATIVE), &Paths::from_env()?);
    let mut out = io::stdout();
    match action {
        Action::Install => install(setup, &service)?,
        Action::Uninstall if service.uninstall()? => writeln!(out, "Removed {}.", service.file.display())?,
        Action::Uninstall => writeln!(out, "The service is not installed.")?,
        Action::Restart => {
            // A working daemon is not stopped if its config would keep the next from starting.
            let installed = service.installed_job();
            let given = installed
                .as_ref()
                .and_then(|job| job.command.iter().skip_while(|word| *word != "--config").nth(1));
            if service.is_installed() {
                Setup { config: given.map(Into::into), ..*setup }.loaded()?;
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
    let Loaded { config, paths, .. } = setup.loaded()?;
    // Beside a daemon that is not the service's own, the service would only fail, again and again.
    if let Err(rival) = PidFile::check(&paths.pid_file())
        && !service.is_running()?
    {
        return Err(rival.context("nothing was installed"));
    }
    service.install(&Job::here(&config, &paths, setup.config.as_deref())?)?;
    for warning in service::left_behind(&config) {
        writeln!(io::stderr(), "warning: {warning}, because its file holds no secret")?;
    }
    let (file, log) = (service.file.display(), service.log_command());
    Ok(writeln!(io::stdout(), "Installed and started {file}.\nTo follow the log: {log}")?)
}
