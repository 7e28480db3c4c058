//! The kill switch's file.

use std::io::ErrorKind;
use std::path::PathBuf;

use tracing::{info, warn};

use crate::core::Input;

pub struct SwitchFile {
    path: PathBuf,
    reason: Option<String>,
}

impl SwitchFile {
    pub fn new(path: PathBuf) -> Self {
        Self { path, reason: None }
    }

    /// The input for the machine, if the switch has moved. One that cannot be read holds.
    pub fn change(&mut self) -> Option<Input> {
        let reason = match self.path.symlink_metadata() {
            Err(cause) if cause.kind() == ErrorKind::NotFound => None,
            Err(cause) => Some(format!("the kill switch file DISPATCH-OFF cannot be read: {cause}")),
            Ok(_) => Some("the kill switch is on: the file DISPATCH-OFF is in the config folder".to_owned()),
        };
        if reason == self.reason {
            return None;
        }
        match &reason {
            Some(reason) => warn!("{reason}"),
            None => info!("the kill switch file is gone"),
        }
        self.reason.clone_from(&reason);
        Some(Input::Switch(reason))
    }
}
