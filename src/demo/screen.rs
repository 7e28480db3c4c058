//! What the demo prints. It only ever appends, so it reads the same in a terminal and in a pipe.

use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;

use crate::util::text::{clean_line, is_unprintable};

const BOLD: &str = "1";
const DIM: &str = "2";
const RED: &str = "31";
const GREEN: &str = "32";
const YELLOW: &str = "33";
const CYAN: &str = "36";

/// A line of the outline.
#[derive(Deserialize)]
pub struct Block {
    pub id: String,
    pub depth: usize,
    content: String,
    properties: Value,
}

impl Block {
    /// The text of an `agent:*` property; empty if it has none.
    pub fn agent(&self, key: &str) -> &str {
        self.properties[format!("agent:{key}")].as_str().unwrap_or_default()
    }

    pub fn is_reply(&self) -> bool {
        self.properties["agent:reply"] == true
    }

    /// What the app's chip would say about this request.
    pub fn progress(&self, reply_blocks: usize) -> String {
        let reply = match reply_blocks {
            0 => String::new(),
            1 => "1 reply block".into(),
            count => format!("{count} reply blocks"),
        };
        let parts = [self.agent("status"), self.agent("activity"), self.agent("error"), &reply];
        parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" · ")
    }
}

pub struct Screen {
    colour: bool,
}

impl Screen {
    pub fn new() -> Self {
        let refused = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
        Self { colour: io::stdout().is_terminal() && !refused }
    }

    pub fn say(&self, line: &str) -> io::Result<()> {
        writeln!(io::stdout(), "{line}")
    }

    pub fn heading(&self, text: &str) -> io::Result<()> {
        self.say(&self.paint(BOLD, &format!("\n{text}.")))
    }

    pub fn prompt(&self, trigger: &str) -> io::Result<()> {
        write!(io::stdout(), "\n{} ", self.paint(BOLD, &format!("[[{trigger}]]")))?;
        io::stdout().flush()
    }

    pub fn progress(&self, elapsed: Duration, progress: &str) -> io::Result<()> {
        self.say(
            &self.paint(DIM, &format!("  {:4.1} s  {}", elapsed.as_secs_f64(), clean_line(progress, 200))),
        )
    }

    pub fn outline(&self, blocks: &[Block]) -> io::Result<()> {
        write!(io::stdout(), "\n{}", blocks.iter().map(|block| self.render(block)).collect::<String>())
    }

    fn render(&self, block: &Block) -> String {
        let margin = "  ".repeat(block.depth.saturating_add(1));
        let lines: Vec<_> = block.content.lines().map(|line| line.replace(is_unprintable, " ")).collect();
        let text = lines.join(&format!("\n{margin}  "));
        let line =
            if block.is_reply() { self.paint(CYAN, &format!("↳ {text}")) } else { format!("• {text}") };
        let chip = match block.agent("status") {
            "" => String::new(),
            "done" => self.paint(GREEN, "  [done]"),
            "error" => self.paint(RED, "  [error]"),
            other => self.paint(YELLOW, &format!("  [{}]", clean_line(other, 20))),
        };
        format!("{margin}{line}{chip}\n")
    }

    fn paint(&self, style: &str, text: &str) -> String {
        if self.colour { format!("\x1b[{style}m{text}\x1b[0m") } else { text.into() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_note_keeps_its_lines_and_loses_its_escape_codes() {
        let properties = serde_json::json!({ "agent:status": "\x1b[2J" });
        let block = Block { id: "b".into(), depth: 1, content: "a\x1b[31m\r\n  b\u{9b}".into(), properties };
        assert_eq!(Screen { colour: false }.render(&block), "    • a [31m\n        b   [[2J]\n");
    }
}
