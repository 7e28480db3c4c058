//! The kill switch, and the command line's orders for users' programs. The page's other buttons send a
//! `GuardedOrder`.

use std::io::ErrorKind;

use anyhow::{Context, Result};
use serde::Deserialize;

use super::Api;
use crate::daemon::api::wire::{Decision, Steered, Steering, Target};
use crate::util::private_file;

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Action {
    Cancel(String),
    Retry(String),
    Pause(Target),
    Resume(Target),
    Approve(String),
    Deny(String),
    KillSwitch(bool),
}

impl Api {
    pub(super) fn steer(&self, action: Action) -> Result<Steered> {
        let steering = match action {
            Action::Cancel(id) => Steering::Cancel(id),
            Action::Retry(id) => Steering::Retry(id),
            Action::Pause(target) => Steering::Pause(target),
            Action::Resume(target) => Steering::Resume(target),
            Action::Approve(id) => Steering::Decide(id, Decision::Approved),
            Action::Deny(id) => Steering::Decide(id, Decision::Denied),
            Action::KillSwitch(on) => return self.set_kill_switch(on),
        };
        self.daemon.steer(steering)
    }

    /// The file is the interface here, and works even when the store does not.
    fn set_kill_switch(&self, on: bool) -> Result<Steered> {
        let file = &self.kill_switch_file;
        let (moved, already, message) = if on {
            (private_file::create(file, b""), ErrorKind::AlreadyExists, "the kill switch is on")
        } else {
            (std::fs::remove_file(file), ErrorKind::NotFound, "the kill switch's file is removed")
        };
        moved
            .or_else(|error| if error.kind() == already { Ok(()) } else { Err(error) })
            .with_context(|| format!("cannot change {}", file.display()))?;
        Ok(Steered { message: message.into() })
    }
}
