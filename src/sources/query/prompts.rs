//! The prompt for a batch of rows.

use crate::config::{Delivery, Watcher};
use crate::sources::prompt;

const DEFAULT_PROMPT: &str = "\
The watcher \"{{watcherName}}\" runs a query over the user's Knowledge Medium notes, and these rows have just \
appeared in its result:

{{newRows}}

Read them with the km tools, and do what they call for. Nobody is watching this run, and what you say at the end \
is not shown in the notes, so make any change with the tools. Change only what the rows clearly ask for.";

const CHANNEL_NOTE: &str =
    "\n\nThis event is a batch of rows. It has no task block, so there is no status to set.";

pub fn render(watcher: &Watcher, items: &[String]) -> String {
    let rows = format!("[\n{}\n]", items.join(",\n"));
    let prompt = prompt::render(watcher, DEFAULT_PROMPT, prompt::FROM_NOTES, &[("newRows", &rows)]);
    prompt + if watcher.delivery == Delivery::Channel { CHANNEL_NOTE } else { "" }
}
