//! The kill switch's file.

use std::path::PathBuf;

use tracing::{info, warn};

use crate::config::halted_by;
use crate::core::Input;

pub struct SwitchFile {
    path: PathBuf,
    reason: Option<String>,
}

impl SwitchFile {
    pub fn new(path: PathBuf) -> Self {
        Self { path, reason: None }
    }

    /// The input for the machine, if the switch has moved.
    pub fn change(&mut self) -> Option<Input> {
        let reason = halted_by(&self.path);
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
