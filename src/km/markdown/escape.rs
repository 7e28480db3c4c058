//! Small changes to a block's text, without which the app would take it for something else.

use std::ops::Range;

use pulldown_cmark::{Event, Options, Parser, Tag};

/// The parser needs many times the size of its text. A larger block is sent as it is.
const MAX_PARSED_BYTES: usize = 1 << 20;
/// CommonMark's limit for a list item's number.
const MAX_DIGITS: usize = 9;
/// Has no width, and allows no line break.
const WORD_JOINER: &str = "\u{2060}";

pub fn parse(markdown: &str) -> impl Iterator<Item = (Event<'_>, Range<usize>)> {
    let markdown = if markdown.len() > MAX_PARSED_BYTES { "" } else { markdown };
    Parser::new_ext(markdown, Options::ENABLE_TABLES).into_offset_iter()
}

/// The app makes a page of each `[[x]]` in a block's raw text, and code has no escapes, so the brackets are parted.
pub fn links_in_code(text: &str) -> String {
    // Code that can form no link stays exact.
    let Some(last_close) = text.rfind("]]").filter(|&at| text[..at].contains("[[")) else {
        return text.to_owned();
    };
    let code =
        parse(text).filter(|(event, _)| matches!(event, Event::Code(_) | Event::Start(Tag::CodeBlock(_))));
    let places = code.flat_map(|(_, range)| range.start + 1..range.end.min(last_close));
    insert(text, places.filter(|&at| text.as_bytes()[at - 1..=at] == *b"[[").map(|at| (at, WORD_JOINER)))
}

/// A draft without its unfinished line, if a link there may yet turn out to be code.
pub fn without_open_code(draft: &str) -> &str {
    let (finished, last) = draft.rsplit_once('\n').unwrap_or(("", draft));
    let may_be_code = last.split_once('`').is_some_and(|(_, rest)| rest.contains("[["));
    if may_be_code { finished } else { draft }
}

/// The `1.` or `1)` that makes the text a list item.
pub fn leading_number(text: &str) -> Option<&str> {
    let digits = text.bytes().take(MAX_DIGITS).take_while(u8::is_ascii_digit).count();
    let rest = text[digits..].strip_prefix(['.', ')'])?;
    let is_marker = digits > 0 && rest.chars().next().is_none_or(|c| c.is_ascii_whitespace());
    is_marker.then(|| &text[..=digits])
}

/// The app shows a list without its numbers, so a number has to be ordinary text.
pub fn number(marker: &str) -> String {
    marker.replace('.', "\\.").replace(')', "\\)")
}

/// As [`number`], for each numbered item in a block of many lines.
pub fn numbers(text: &str) -> String {
    let mut insertions = Vec::new();
    for (_, range) in parse(text).filter(|(event, _)| *event == Event::Start(Tag::Item)) {
        let item = text[range.clone()].trim_start();
        let (start, Some(marker)) = (range.end - item.len(), leading_number(item)) else { continue };
        let content = item[marker.len()..].trim_start();
        // Its code or table starts on this line, and would no longer be one after a number.
        if content.starts_with("```") || content.starts_with("~~~") || content.starts_with(['|', '>']) {
            continue;
        }
        // An item with more lines stays an item, or their indent would make them code.
        if item.trim_end().contains('\n') {
            insertions.push((start, "- "));
        }
        insertions.push((start + marker.len() - 1, "\\"));
    }
    insert(text, insertions.into_iter())
}

fn insert(text: &str, insertions: impl Iterator<Item = (usize, &'static str)>) -> String {
    let (mut changed, mut copied) = (String::with_capacity(text.len()), 0);
    for (at, insertion) in insertions {
        if let Some(before) = text.get(copied..at) {
            changed.extend([before, insertion]);
            copied = at;
        }
    }
    changed + &text[copied..]
}
