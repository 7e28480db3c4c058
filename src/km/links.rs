//! Finding a link in a block's text. The app indexes links inside code too; only we tell them apart.

use std::collections::HashMap;

/// Whether the text holds `[[alias]]`, or the id in a block reference: `((id))`, `!((id))` or
/// `[label](((id)))`. An alias is matched exactly, and an id in either letter case.
pub fn anywhere(content: &str, alias_or_id: &str) -> bool {
    if alias_or_id.is_empty() {
        return false;
    }
    let reference = || format!("(({}))", alias_or_id.to_ascii_lowercase());
    content.contains(&format!("[[{alias_or_id}]]"))
        || (is_uuid(alias_or_id) && content.to_ascii_lowercase().contains(&reference()))
}

/// As [`anywhere`], but a link inside inline or fenced code does not count. Takes linear time.
pub fn outside_code(content: &str, alias_or_id: &str) -> bool {
    anywhere(content, alias_or_id) && anywhere(&without_code(content, alias_or_id), alias_or_id)
}

/// The app takes nothing else between double parentheses for a reference.
pub fn is_uuid(text: &str) -> bool {
    text.parse::<uuid::fmt::Hyphenated>().is_ok()
}

/// The app trims with JavaScript, to which a byte order mark is white space too.
pub fn trim(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}')
}

/// The text with a line break in place of each piece of code, so that no link forms across code.
fn without_code(content: &str, alias: &str) -> String {
    // A page's name can have backticks of its own, which start no code.
    if alias.contains('`') {
        let link = format!("[[{alias}]]");
        return without_code(&content.replace('\0', " ").replace(&link, "\0"), "").replace('\0', &link);
    }
    let mut prose = String::with_capacity(content.len());
    let mut paragraph = String::new();
    let mut open: Option<Fence> = None;
    for line in content.split_inclusive('\n') {
        if let Some(fence) = &open {
            if fence.is_closed_by(line) {
                open = None;
            }
            continue;
        }
        open = Fence::opened_by(line);
        if open.is_some() || line.trim().is_empty() {
            push_without_spans(&mut prose, &std::mem::take(&mut paragraph));
        } else {
            paragraph.push_str(line);
        }
    }
    push_without_spans(&mut prose, &paragraph);
    prose
}

struct Fence {
    mark: char,
    len: usize,
}

impl Fence {
    fn opened_by(line: &str) -> Option<Self> {
        let line = line.trim_start_matches([' ', '\t', '>', '-', '*', '+']);
        let mark = line.chars().next().filter(|c| matches!(c, '`' | '~'))?;
        let info = line.trim_start_matches(mark);
        let len = line.len() - info.len();
        // With more backticks on the line, these open inline code.
        (len >= 3 && !(mark == '`' && info.contains('`'))).then_some(Self { mark, len })
    }

    fn is_closed_by(&self, line: &str) -> bool {
        let line = line.trim_start_matches([' ', '\t', '>']).trim_end();
        line.len() >= self.len && line.chars().all(|c| c == self.mark)
    }
}

/// Inline code runs from a run of backticks to the next run of that length; an unmatched run is text.
fn push_without_spans(prose: &mut String, paragraph: &str) {
    let pieces = || paragraph.as_bytes().chunk_by(|a, b| (*a == b'`') == (*b == b'`'));
    let is_run = |piece: &[u8]| piece.starts_with(b"`");
    // Knowing the last run of each length saves a search for an end that is not there.
    let last_run: HashMap<usize, usize> =
        pieces().enumerate().filter(|(_, piece)| is_run(piece)).map(|(at, run)| (run.len(), at)).collect();
    let mut open = None;
    let mut escaped = false;
    for (at, piece) in pieces().enumerate() {
        match (open, is_run(piece)) {
            (Some(len), true) if len == piece.len() => open = None,
            (Some(_), _) => {}
            (None, true) => {
                let len = piece.len() - usize::from(escaped);
                open = last_run.get(&len).is_some_and(|&last| last > at).then_some(len);
                escaped = false;
                prose.push('\n');
            }
            (None, false) => {
                escaped = piece.iter().rev().take_while(|&&byte| byte == b'\\').count() % 2 == 1;
                prose.push_str(&String::from_utf8_lossy(piece));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::Value;

    use super::*;

    #[test]
    fn links_are_those_that_the_app_indexes() {
        let recorded: Value =
            serde_json::from_str(include_str!("../../tests/fixtures/bridge/references.json")).unwrap();
        let page = &recorded["page"];
        let names =
            [&page["id"], &page["aliases"][0], &page["aliases"][1]].map(|name| name.as_str().unwrap());
        let forms = recorded["forms"].as_array().unwrap();
        assert!(!forms.is_empty());
        for form in forms {
            let (content, is_link) = (form["content"].as_str().unwrap(), form["isBacklink"] == true);
            assert_eq!(names.iter().any(|name| anywhere(content, name)), is_link, "{content}");
            let is_request = is_link && !content.contains('`');
            assert_eq!(names.iter().any(|name| outside_code(content, name)), is_request, "{content}");
        }
    }

    #[test]
    fn code_is_what_markdown_shows_as_code() {
        for content in [
            "`[[c]]` and [[c]]",
            "a lone ` before [[c]]",
            "``uneven` [[c]]",
            "\\`[[c]]`",
            "`one\n\n[[c]] two`",
            "```\ncode\n```\n[[c]]",
            "~~~\r\ncode\r\n~~~~\r\n[[c]]",
            "```inline``` [[c]]",
            "[[c]] fix\n```\nopen",
        ] {
            assert!(outside_code(content, "c"), "{content:?}");
        }
        for content in [
            "``a ` [[c]]``",
            "`a\n[[c]]`",
            "\\\\`[[c]]`",
            "```rust\n[[c]]",
            "````\n```\n[[c]]\n````",
            "- ~~~\n  ```\n  [[c]]\n  ~~~",
            "`[[c]]` [[`x`c]]",
            "((c))",
        ] {
            assert!(!outside_code(content, "c"), "{content:?}");
        }
        assert!(outside_code("[[the `x` bot]] go", "the `x` bot"));
        assert!(!outside_code("```\n[[the `x` bot]]", "the `x` bot"));
    }

    proptest! {
        #![proptest_config(crate::util::seeded::config())]

        #[test]
        fn any_text_has_a_verdict(text in r"(`|```|~~~|\\|\n|\[\[|\]\]|c|\[\[c\]\]|.){0,30}", name in "c|`|.{0,3}") {
            prop_assert!(anywhere(&text, &name) || !outside_code(&text, &name));
            let (leading, fenced) = (format!("[[c]] {text}"), format!("{}\n{text}\n[[c]]", "~".repeat(200)));
            prop_assert!(outside_code(&leading, "c"));
            prop_assert!(!outside_code(&fenced, "c"));
        }
    }
}
