//! Which of the owner's MCP servers a run had to do without.

use std::fs::File;

use crate::agents::servers::Wanted;
use crate::run::spool::{Entry, RunFolder};
use crate::util::private_file::read_at_most;

/// Servers start before the model says anything, so their fate is near the start of the output.
const START_BYTES: usize = 1 << 20;

/// A sentence that names them, if there are any. It only adds to an answer, so an unreadable file is no error.
pub fn failed_servers(folder: &RunFolder) -> Option<String> {
    let spec = folder.spec().ok().filter(|spec| !spec.command.servers.is_empty())?;
    let cli = spec.agent.cli.as_ref()?;
    let [stdout, stderr] = [Entry::Stdout, Entry::Stderr].map(|entry| {
        let start = File::open(folder.entry(entry)).and_then(|file| read_at_most(file, START_BYTES));
        String::from_utf8_lossy(&start.unwrap_or_default()).into_owned()
    });
    let failed = spec.command.servers.iter().filter_map(|Wanted { name, unset }| match unset {
        Some(variable) => Some(format!("`{name}` (`{variable}` is not set)")),
        None => (cli.has_server_failed)(name, &stdout, &stderr).then(|| format!("`{name}`")),
    });
    let failed = Vec::from_iter(failed).join(", ");
    (!failed.is_empty()).then(|| {
        format!("MCP servers that did not start: {failed}. Check `runner.mcpServers` in the config.")
    })
}
