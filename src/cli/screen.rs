//! What standard output can show: its width, and whether it takes colour.

use std::env;
use std::io::{self, IsTerminal};

use textwrap::{Options, WordSplitter};

const NARROWEST: usize = 20;
const USUAL_WIDTH: usize = 80;

#[derive(Clone, Copy)]
pub enum Tone {
    Plain,
    Strong,
    Faint,
    Good,
    Warning,
    Bad,
}

#[derive(Clone, Copy)]
pub struct Screen {
    /// `None` for a pipe or a file, which gets whole lines and whole ids.
    pub width: Option<usize>,
    colour: bool,
}

pub fn takes_colour(stream: &impl IsTerminal) -> bool {
    stream.is_terminal()
        && env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
        && env::var_os("TERM").is_none_or(|name| name != "dumb")
}

impl Screen {
    pub fn of_stdout() -> Self {
        let stdout = io::stdout();
        let given = env::var("COLUMNS").ok().and_then(|columns| columns.parse().ok());
        let measured = || terminal_size::terminal_size_of(&stdout).map_or(USUAL_WIDTH, |(w, _)| w.0.into());
        let width = given.or_else(|| stdout.is_terminal().then(measured));
        Self { width: width.map(|width| width.max(NARROWEST)), colour: takes_colour(&stdout) }
    }

    pub fn paint(self, tone: Tone, text: &str) -> String {
        let code = match tone {
            _ if !self.colour => return text.to_owned(),
            Tone::Plain => return text.to_owned(),
            Tone::Strong => 1,
            Tone::Faint => 2,
            Tone::Bad => 31,
            Tone::Good => 32,
            Tone::Warning => 33,
        };
        format!("\x1b[{code}m{text}\x1b[0m")
    }

    /// A clean line that starts in column `indent`, folded so that its rest does too.
    pub fn fold(self, line: &str, indent: usize) -> String {
        let Some(room) = self.width.map(|width| width.saturating_sub(indent).max(2)) else {
            return line.to_owned();
        };
        let options = Options::new(room).word_splitter(WordSplitter::NoHyphenation);
        textwrap::wrap(line, options).join(&format!("\n{:indent$}", ""))
    }
}
