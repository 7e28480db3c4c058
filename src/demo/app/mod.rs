//! A stand-in for the app: notes in an in-memory SQLite database, served as a tab of our own bridge.
//!
//! The demo and the end-to-end tests run the real daemon against the stand-in. Its answers are held to those
//! recorded from the real app, in `tests/fixtures/bridge`.

mod blocks;
mod command;
mod daily_note;
pub mod declared;
mod edits;
mod execute;
mod fields;
mod links;
mod lookups;
mod outline;
mod probe;
mod sql;
mod tab;
#[cfg(test)]
mod tests;
mod watches;

use std::sync::Arc;
use std::thread::{self, JoinHandle};

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};
use tokio::runtime::Handle;
use tokio::sync::oneshot;

pub use self::blocks::WORKSPACE_ID;
pub use self::probe::{Exchange, HeldCommand};
use self::tab::{OpenTab, Site};
use crate::km::bridge_server::{Bridge, Options};
use crate::util::{runtime, secret};

/// A bridge and one tab on a free loopback port, served by a background thread until this is dropped.
pub struct EmbeddedGraph {
    site: Arc<Site>,
    tab: Option<OpenTab>,
    runtime: Handle,
    /// The thread ends when the sender is dropped.
    thread: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl EmbeddedGraph {
    /// Returns once the token works.
    pub fn start() -> Result<Self> {
        let runtime = runtime::new()?;
        let secret = secret::new()?;
        let bridge = Bridge::new(Options { secret: secret.clone(), ..Options::default() });
        let handle = runtime.handle().clone();
        let (stop, stopped) = oneshot::channel::<()>();
        let thread =
            thread::Builder::new().name("graph".into()).spawn(move || drop(runtime.block_on(stopped)))?;

        let binder = bridge.clone();
        let listener = finish(&handle, async move { binder.bind(([127, 0, 0, 1], 0).into()).await })?
            .context("cannot open a loopback port for the embedded graph")?;
        let site = Site::new(bridge.clone(), format!("http://{}", listener.local_addr()?), secret)?;
        handle.spawn(bridge.serve(listener));

        let mut graph =
            Self { site: Arc::new(site), tab: None, runtime: handle, thread: Some((stop, thread)) };
        graph.open_tab()?;
        Ok(graph)
    }

    /// The value for `AGENT_RUNTIME_URL`.
    pub fn url(&self) -> &str {
        &self.site.url
    }

    /// A read-write token.
    pub fn token(&self) -> &str {
        &self.site.token
    }

    /// Runs a command as the user would in the app: around the bridge, and with or without a tab.
    pub fn run(&self, command: &Value) -> Result<Value> {
        self.run_json(&command.to_string())
    }

    /// As [`Self::run`], for JSON that a `Value` cannot hold.
    pub fn run_json(&self, command: &str) -> Result<Value> {
        Ok(crate::util::json::parse_lossy(self.site.execute(command.as_bytes())?.get().as_bytes())?)
    }

    /// Makes the workspace keep properties as blocks too, as the app's new workspaces do.
    pub fn keep_properties_as_blocks(&self) -> Result<()> {
        Ok(self.site.app.lock().keep_properties_as_blocks(crate::core::wall_clock().0)?)
    }

    /// Creates a page and returns its id.
    pub fn add_page(&self, name: &str) -> Result<String> {
        self.create(json!({ "content": name, "properties": { "alias": [name], "types": ["page"] } }))
    }

    /// Creates a last child and returns its id.
    pub fn add_block(&self, parent_id: &str, content: &str) -> Result<String> {
        self.create(json!({ "parentId": parent_id, "content": content }))
    }

    /// Opens a new tab on the same notes, unless one is open.
    pub fn open_tab(&mut self) -> Result<()> {
        if self.tab.is_none() {
            self.tab = Some(finish(&self.runtime, OpenTab::open(Arc::clone(&self.site)))??);
        }
        Ok(())
    }

    /// Closes the tab. The watchers end, and the bridge forgets the tab's tokens at once.
    pub fn close_tab(&mut self) -> Result<()> {
        self.tab.take().map_or(Ok(()), |tab| finish(&self.runtime, tab.close())?)
    }

    fn create(&self, mut fields: Value) -> Result<String> {
        fields["type"] = "create-block".into();
        match self.run(&fields)?["id"].take() {
            Value::String(id) => Ok(id),
            other => bail!("a new block has the id {other}"),
        }
    }
}

/// For tests.
impl EmbeddedGraph {
    /// Starts to keep the commands that programs send, for [`Self::received`] and [`Self::take_exchanges`].
    pub fn record(&self) {
        self.site.probe.lock().recording = true;
    }

    /// A token with which the bridge refuses writes.
    pub fn read_only_token(&self) -> &str {
        &self.site.read_only_token
    }

    /// Every command that has reached the tab from a program, oldest first.
    pub fn received(&self) -> Vec<Value> {
        self.site.probe.lock().exchanges.iter().map(|exchange| exchange.command.clone()).collect()
    }

    /// The received commands with their times and sizes. Empties the list, for [`Self::received`] too.
    pub fn take_exchanges(&self) -> Vec<Exchange> {
        std::mem::take(&mut self.site.probe.lock().exchanges)
    }

    /// Hands the wanted commands to the receiver, for as long as the receiver lives. The tab goes on serving the others.
    pub fn hold(
        &self,
        wanted: impl FnMut(&Value) -> bool + Send + 'static,
    ) -> crossbeam_channel::Receiver<HeldCommand> {
        self.site.probe.lock().trap(Box::new(wanted))
    }

    /// Makes the tab answer programs as a build that has more commands would. `None` takes those away again.
    pub fn extend(&self, extension: Option<probe::Extension>) {
        self.site.probe.lock().extension = extension;
    }

    /// Makes the tab answer programs as a build that lacks this command would.
    pub fn switch_off(&self, command_type: &str) {
        self.site.probe.lock().switched_off.push(command_type.into());
    }
}

impl Drop for EmbeddedGraph {
    fn drop(&mut self) {
        if let Err(error) = self.close_tab() {
            tracing::warn!("the embedded graph's tab had failed: {error:#}");
        }
        if let Some((stop, thread)) = self.thread.take() {
            drop(stop);
            // A panic on that thread has been printed already.
            let _ = thread.join();
        }
    }
}

/// Runs a future on the graph's thread and waits for it. Unlike `block_on`, this works inside a runtime too.
fn finish<T: Send + 'static>(runtime: &Handle, work: impl Future<Output = T> + Send + 'static) -> Result<T> {
    let (sender, outcome) = crossbeam_channel::bounded(1);
    runtime.spawn(async move { drop(sender.send(work.await)) });
    outcome.recv().context("the embedded graph has stopped")
}
