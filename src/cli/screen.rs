//! Fitting text to the width of standard output.

use std::env;
use std::io::{self, IsTerminal};
use std::sync::LazyLock;

use terminal_size::terminal_size_of;
use textwrap::{Options, WordSplitter};

const MIN_WIDTH: usize = 20;
const DEFAULT_WIDTH: usize = 80;

/// `None` for a pipe or a file, which gets whole lines and whole ids.
pub static WIDTH: LazyLock<Option<usize>> = LazyLock::new(|| {
    let given = env::var("COLUMNS").ok().and_then(|columns| columns.parse().ok());
    let measured = || terminal_size_of(io::stdout()).map_or(DEFAULT_WIDTH, |(width, _)| width.0.into());
    given.or_else(|| io::stdout().is_terminal().then(measured)).map(|width| width.max(MIN_WIDTH))
});

/// Wraps a line that starts in column `indent`, so that each further line starts there too.
pub fn wrap(line: &str, indent: usize) -> String {
    let Some(width) = *WIDTH else { return line.to_owned() };
    // A break at a hyphen would split ids and flags.
    let options =
        Options::new(width.saturating_sub(indent).max(2)).word_splitter(WordSplitter::NoHyphenation);
    textwrap::wrap(line, options).join(&format!("\n{:indent$}", ""))
}
