//! `doctor`: whether everything is in place, and how to fix what is not.

use std::io::{self, Write};
use std::process::ExitCode;

use super::words::word;
use super::{Setup, output};
use crate::config::Paths;
use crate::setup::doctor::{self, Status};
use crate::setup::service::Manager;
use crate::util::text::escaped;

#[derive(clap::Args)]
pub struct Args {
    /// Print a list of {check, status, detail, fix}
    #[arg(long)]
    json: bool,
    /// Also ask each CLI who is logged in. This can cost claude a login that was due for renewal
    #[arg(long)]
    login: bool,
    /// The service manager [default: launchd on macOS, else systemd]
    #[arg(long = "for", value_name = "MANAGER")]
    manager: Option<Manager>,
    /// Make only the checks that depend on the environment, which `doctor` has made the service's
    #[arg(long, hide = true)]
    as_service: bool,
}

pub fn run(setup: &Setup, args: Args) -> anyhow::Result<ExitCode> {
    let paths = Paths::from_env()?;
    let (file, manager) = (setup.file(&paths), args.manager.unwrap_or(Manager::NATIVE));
    let checks = match args.as_service {
        true => doctor::examine_here(&file, &paths, manager, args.login)?,
        false => doctor::examine(&file, &paths, manager, args.login)?,
    };
    if args.json {
        output::json(&checks)?;
    } else {
        let mut out = io::stdout().lock();
        for check in &checks {
            writeln!(out, "{:8} {}: {}", word(&check.status), escaped(&check.name), escaped(&check.detail))?;
            if let Some(fix) = &check.fix {
                writeln!(out, "{:8} fix: {}", "", escaped(fix))?;
            }
        }
    }
    let has_failed = checks.iter().any(|check| check.status == Status::Fail);
    Ok(if has_failed { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}
