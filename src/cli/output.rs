//! Printing that a terminal cannot take for commands.

use std::io::{self, Write};

use serde_json::Value;

use crate::util::text::escaped;

pub fn json(value: &Value) -> io::Result<()> {
    writeln!(io::stdout().lock(), "{}", escaped(&format!("{value:#}")))
}
