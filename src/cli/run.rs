//! No command: the daemon itself.

use std::process::ExitCode;

use super::{Setup, logging, print_error};
use crate::config::ConfigError;
use crate::daemon::state_file::StateFileError;
use crate::daemon::{self, Mode};

pub fn run(setup: &Setup, mode: Mode) -> anyhow::Result<ExitCode> {
    logging::start(setup.log_format);
    match setup.loaded().map_err(anyhow::Error::from).and_then(|loaded| daemon::run(loaded, mode)) {
        // launchd restarts a job that fails, and no restart can mend a file.
        Err(error) if mode == Mode::Always && (error.is::<ConfigError>() || error.is::<StateFileError>()) => {
            print_error(&error);
            Ok(ExitCode::SUCCESS)
        }
        outcome => outcome.map(|()| ExitCode::SUCCESS),
    }
}
