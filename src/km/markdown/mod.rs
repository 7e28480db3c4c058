//! An agent's markdown as blocks that mean the same in the app.
//!
//! The app's own splitter makes a block of each line or code fence, and sets no properties. So an [`Outline`] is
//! written in two steps: [`Outline::markdown`] makes all its blocks at once, and then each block that is not
//! [plain](Outline::is_plain) gets its text or its properties.

mod escape;
mod lines;
#[cfg(test)]
mod tests;

use std::borrow::Cow;

use serde_json::{Map, Value, json};

pub use self::escape::without_open_code;

/// The tab makes all the blocks in one transaction. Longer markdown stays one block.
pub const MAX_SPLIT_LINES: usize = 5000;
/// Each costs a write of its own. Markdown with more stays one block.
pub const MAX_TABLES_AND_TODOS: usize = 500;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Todo {
    Open,
    Done,
}

impl Todo {
    pub fn properties(self) -> Map<String, Value> {
        let status = if self == Self::Done { "done" } else { "open" };
        Map::from_iter([("types".into(), json!(["todo"])), ("status".into(), status.into())])
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Block {
    /// From 0, and at most one more than that of the block before.
    pub depth: usize,
    pub text: String,
    pub todo: Option<Todo>,
}

#[derive(Debug)]
pub struct Outline {
    /// In reading order.
    pub blocks: Vec<Block>,
    is_split: bool,
}

impl Outline {
    pub fn new(markdown: &str, is_split: bool) -> Self {
        if is_split { Self::split(markdown) } else { Self::whole(markdown) }
    }

    /// A block for each line, code fence or table, nested by indent and by heading.
    pub fn split(markdown: &str) -> Self {
        if markdown.lines().nth(MAX_SPLIT_LINES).is_some() {
            return Self::whole(markdown);
        }
        let outline = Self { blocks: lines::split(markdown), is_split: true };
        let too_many =
            outline.blocks.iter().filter(|block| !outline.is_plain(block)).nth(MAX_TABLES_AND_TODOS);
        if too_many.is_some() { Self::whole(markdown) } else { outline }
    }

    /// One block, or none for blank markdown.
    pub fn whole(markdown: &str) -> Self {
        let block =
            || Block { depth: 0, text: escape::numbers(&escape::links_in_code(markdown)), todo: None };
        Self { blocks: Vec::from_iter((!markdown.trim().is_empty()).then(block)), is_split: false }
    }

    /// The `shape` to send with [`Self::markdown`].
    pub fn shape(&self) -> &'static str {
        if self.is_split { "outline" } else { "block" }
    }

    /// What the app splits into these blocks, in this order, each with its [`Self::first_text`].
    pub fn markdown(&self) -> String {
        if !self.is_split {
            return self.blocks.iter().map(|block| block.text.as_str()).collect();
        }
        let mut sent = Vec::new();
        for block in &self.blocks {
            let (margin, text) = ("  ".repeat(block.depth), self.first_text(&block.text));
            // After a bullet the app reads nothing as a heading, a fence or another bullet.
            let bullet = if text.contains('\n') { "" } else { "- " };
            sent.extend(text.split('\n').map(|line| format!("{margin}{bullet}{line}")));
        }
        sent.join("\n")
    }

    /// The text itself, or only its start if the app would cut it up.
    pub fn first_text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        match lines::LINE_ENDS.into_iter().filter_map(|end| text.find(end)).min() {
            Some(end) if self.is_split && !lines::is_fenced(text) => format!("{} …", &text[..end]).into(),
            _ => text.into(),
        }
    }

    /// Whether [`Self::markdown`] leaves nothing to do for this block.
    pub fn is_plain(&self, block: &Block) -> bool {
        block.todo.is_none() && self.first_text(&block.text) == block.text
    }
}

/// The markdown and then a paragraph, which a code fence that was left open would swallow.
pub fn with_paragraph(markdown: &str, paragraph: &str) -> String {
    let markdown = markdown.trim_end();
    let joined = format!("{markdown}\n\n{paragraph}");
    let blocks = lines::split(markdown);
    match blocks.last().filter(|_| lines::split(&joined).len() == blocks.len()) {
        Some(code) => {
            let fence = String::from_iter(code.text.chars().take_while(|c| matches!(c, '`' | '~')));
            format!("{markdown}\n{fence}\n\n{paragraph}")
        }
        None => joined.trim_start_matches('\n').to_owned(),
    }
}
