//! What the demo prints. The demo only appends, so its output reads the same in a terminal and in a pipe.

use std::io::{self, Write};
use std::time::Duration;

use anstyle::{AnsiColor, Style};
use serde::Deserialize;
use serde_json::Value;

use crate::util::style::{BAD, FAINT, GOOD, STRONG, WARNING, paint};
use crate::util::text::{clean_line, is_unprintable};

const REPLY: Style = AnsiColor::Cyan.on_default();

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

pub fn say(line: &str) -> io::Result<()> {
    writeln!(anstream::stdout(), "{line}")
}

pub fn heading(text: &str) -> io::Result<()> {
    say(&paint(STRONG, &format!("\n{text}.")))
}

pub fn prompt(trigger: &str) -> io::Result<()> {
    write!(anstream::stdout(), "\n{} ", paint(STRONG, &format!("[[{trigger}]]")))?;
    io::stdout().flush()
}

pub fn progress(elapsed: Duration, progress: &str) -> io::Result<()> {
    say(&paint(FAINT, &format!("  {:4.1} s  {}", elapsed.as_secs_f64(), clean_line(progress, 200))))
}

pub fn outline(blocks: &[Block]) -> io::Result<()> {
    write!(anstream::stdout(), "\n{}", blocks.iter().map(render).collect::<String>())
}

fn render(block: &Block) -> String {
    let margin = "  ".repeat(block.depth.saturating_add(1));
    let lines: Vec<_> = block.content.lines().map(|line| line.replace(is_unprintable, " ")).collect();
    let text = lines.join(&format!("\n{margin}  "));
    let line = if block.is_reply() { paint(REPLY, &format!("↳ {text}")) } else { format!("• {text}") };
    let chip = match block.agent("status") {
        "" => String::new(),
        "done" => paint(GOOD, "  [done]"),
        "error" => paint(BAD, "  [error]"),
        other => paint(WARNING, &format!("  [{}]", clean_line(other, 20))),
    };
    format!("{margin}{line}{chip}\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_note_keeps_its_lines_and_loses_its_escape_codes() {
        let properties = serde_json::json!({ "agent:status": "\x1b[2J" });
        let block = Block { id: "b".into(), depth: 1, content: "a\x1b[31m\r\n  b\u{9b}".into(), properties };
        assert_eq!(render(&block), format!("    • a [31m\n        b {}\n", paint(WARNING, "  [[2J]")));
    }
}
