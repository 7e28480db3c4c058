//! Printing to standard output.

use std::io::{self, Write};

use serde::Serialize;

use crate::util::text::escaped;

/// Escape codes pass, for our colours, so outside text must be cleaned of those first.
pub fn text(text: &str) -> io::Result<()> {
    let safe = Vec::from_iter(text.split('\x1b').map(escaped)).join("\x1b");
    anstream::stdout().write_all(safe.as_bytes())
}

pub fn json(answer: &impl Serialize) -> io::Result<()> {
    writeln!(io::stdout(), "{}", escaped(&serde_json::to_string_pretty(answer)?))
}

/// JSON for programs, or `page` for people.
pub fn answer<T: Serialize>(answer: &T, is_json: bool, page: impl FnOnce(&T) -> String) -> io::Result<()> {
    if is_json { json(answer) } else { text(&page(answer)) }
}
