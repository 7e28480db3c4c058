//! What all prompts share.

use jiff::ZonedDateTime;

use crate::config::Watcher;
use crate::util::{template, text};

pub const FROM_NOTES: &str = "From the user's notes";
const MAX_TITLE_CHARS: usize = 60;

/// The watcher's template, or `default`, filled in. A CLI acts on a leading `/command`, so the result never
/// starts with a placeholder's value: `origin` then goes first.
pub fn render(watcher: &Watcher, default: &str, origin: &str, values: &[(&str, &str)]) -> String {
    let template = watcher.prompt.as_deref().unwrap_or(default);
    let now = moment(&ZonedDateTime::now());
    let values = [values, &[("watcherName", &watcher.name), ("now", &now)]].concat();
    let prompt = template::render(template, &values);
    if template.trim_start().starts_with("{{") { format!("{origin}:\n\n{prompt}") } else { prompt }
}

/// With all that a model needs in order to count days and hours from it.
pub fn moment(time: &ZonedDateTime) -> String {
    time.strftime("%A %Y-%m-%d %H:%M in the time zone %:Q (UTC%:z)").to_string()
}

/// The start of a request, for `status` and `runs`.
pub fn title(request: &str) -> Option<String> {
    Some(text::clean_line(request, MAX_TITLE_CHARS)).filter(|title| !title.is_empty())
}
