//! The orders of the command line, for users' programs, and the kill switch. The page's other buttons send an `Action`.

use std::io::ErrorKind;

use anyhow::{Context, Result};
use serde::Deserialize;

use super::Api;
use crate::daemon::api::wire::{Decision, Steered, Steering, Target};
use crate::util::private_file;

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Order {
    Cancel(String),
    Retry(String),
    Pause(Target),
    Resume(Target),
    Approve(String),
    Deny(String),
    KillSwitch(bool),
}

impl Api {
    pub(super) fn steer(&self, order: Order) -> Result<Steered> {
        let steering = match order {
            Order::Cancel(id) => Steering::Cancel(id),
            Order::Retry(id) => Steering::Retry(id),
            Order::Pause(target) => Steering::Pause(target),
            Order::Resume(target) => Steering::Resume(target),
            Order::Approve(id) => Steering::Decide(id, Decision::Approved),
            Order::Deny(id) => Steering::Decide(id, Decision::Denied),
            Order::KillSwitch(on) => return self.set_kill_switch(on),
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
