//! Printing to standard output.

use std::io::{self, Write};

use serde::Serialize;

use crate::util::text::escaped;

/// Outside text must be cleaned first: only a pipe has its escape codes stripped.
pub fn text(text: &str) -> io::Result<()> {
    anstream::stdout().write_all(text.as_bytes())
}

pub fn json(answer: &impl Serialize) -> io::Result<()> {
    writeln!(io::stdout(), "{}", escaped(&serde_json::to_string_pretty(answer)?))
}

/// JSON for programs, or `page` for people.
pub fn answer<T: Serialize>(answer: &T, is_json: bool, page: impl FnOnce(&T) -> String) -> io::Result<()> {
    if is_json { json(answer) } else { text(&page(answer)) }
}
