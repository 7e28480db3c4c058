//! How tests see and steer what programs send to the tab.

use std::time::Instant;

use anyhow::Result;
use crossbeam_channel::{Receiver, Sender};
use serde_json::Value;
use tokio::runtime::Handle;

use super::finish;
use super::tab::Tab;

/// Carries a command out as the stand-in would.
pub type Run<'a> = &'a dyn Fn(Value) -> Result<Value, String>;
/// Answers the commands that it knows, in the stand-in's place. The error is the app's message.
pub type Extension = fn(&Value, Run) -> Option<Result<Value, String>>;
type Wanted = Box<dyn FnMut(&Value) -> bool + Send>;

/// A command that the tab has carried out for a program.
#[derive(Clone)]
pub struct Exchange {
    pub at: Instant,
    pub command: Value,
    pub command_bytes: usize,
    pub result_bytes: usize,
}

#[derive(Default)]
pub struct Probe {
    /// Off in the demo, where `exchanges` would grow for as long as it runs.
    pub recording: bool,
    pub exchanges: Vec<Exchange>,
    pub switched_off: Vec<String>,
    pub extension: Option<Extension>,
    traps: Vec<(Wanted, Sender<HeldCommand>)>,
}

impl Probe {
    pub fn trap(&mut self, wanted: Wanted) -> Receiver<HeldCommand> {
        let (sender, held) = crossbeam_channel::unbounded();
        self.traps.push((wanted, sender));
        held
    }

    /// True if a test has taken the command, and with it the duty to answer.
    pub fn takes(&mut self, tab: &Tab, id: &str, fields: &Value, command: &[u8]) -> bool {
        self.traps.iter_mut().any(|(wanted, sender)| {
            let held = || HeldCommand {
                tab: tab.clone(),
                runtime: Handle::current(),
                id: id.to_owned(),
                command: command.to_vec(),
                result: None,
            };
            wanted(fields) && sender.send(held()).is_ok()
        })
    }
}

/// A command that the tab has collected and not yet answered. Dropping it leaves it unanswered for good.
pub struct HeldCommand {
    tab: Tab,
    runtime: Handle,
    id: String,
    command: Vec<u8>,
    result: Option<String>,
}

impl HeldCommand {
    /// Carries the command out, once, and keeps the result back.
    pub fn apply(&mut self) {
        self.result.get_or_insert_with(|| self.tab.carry_out(&self.command));
    }

    /// Carries the command out unless that is done, and answers.
    pub fn release(self) -> Result<()> {
        let Self { tab, runtime, id, command, result } = self;
        let result = result.unwrap_or_else(|| tab.carry_out(&command));
        finish(&runtime, async move { tab.post_result(&id, result).await })
    }
}
