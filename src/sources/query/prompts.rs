//! The prompt for a batch of rows.

use super::Query;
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
    let mut values = vec![("newRows", rows.as_str())];
    // A batch that was waiting when `rowTasks` was switched on meets a template for one row.
    if watcher.settings.get().is_some_and(|query: &Query| query.row_tasks) {
        values.extend([("row", &*rows), ("subtree", &rows), ("blockId", "(each row's `id`)")]);
    }
    let prompt = prompt::render(watcher, DEFAULT_PROMPT, prompt::FROM_NOTES, &values);
    prompt + if watcher.delivery == Delivery::Channel { CHANNEL_NOTE } else { "" }
}
