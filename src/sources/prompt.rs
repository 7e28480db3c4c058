//! What all prompts share.

use crate::config::Watcher;
use crate::util::template;

pub const FROM_NOTES: &str = "From the user's notes";

/// The watcher's template, or `default`, filled in. A CLI acts on a leading `/command`, so the result never
/// starts with a placeholder's value: `origin` then goes first.
pub fn render(watcher: &Watcher, default: &str, origin: &str, values: &[(&str, &str)]) -> String {
    let template = watcher.prompt.as_deref().unwrap_or(default);
    let values = [values, &[("watcherName", &watcher.name)]].concat();
    let prompt = template::render(template, &values);
    if template.trim_start().starts_with("{{") { format!("{origin}:\n\n{prompt}") } else { prompt }
}
