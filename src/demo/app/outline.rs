//! How the app splits markdown into blocks: a line a block, nested by indent and by heading.

const TAB_COLUMNS: usize = 4;
const COLUMNS_PER_LEVEL: usize = 2;

/// A line nests under the nearest earlier line that ranks lower.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
struct Rank {
    indent: usize,
    /// Plain text counts as the least of headings.
    heading: usize,
}

/// Each block's depth, from 1, and its text, in reading order.
pub fn split(markdown: &str) -> Vec<(usize, String)> {
    let mut blocks = Vec::new();
    let mut ancestors: Vec<Rank> = Vec::new();
    let mut lines = markdown.split('\n');
    while let Some(line) = lines.next() {
        let text = line.trim_matches(is_space);
        if text.is_empty() {
            continue;
        }
        let margin = line.strip_suffix(line.trim_start_matches(is_space)).unwrap_or_default();
        let columns: usize = margin.chars().map(|c| if c == '\t' { TAB_COLUMNS } else { 1 }).sum();
        let heading = Some(leading(text, '#')).filter(|&level| level > 0).unwrap_or(usize::MAX);
        let rank = Rank { indent: columns / COLUMNS_PER_LEVEL, heading };
        ancestors.truncate(ancestors.partition_point(|&ancestor| ancestor < rank));
        ancestors.push(rank);
        let content = fenced(text, margin, &mut lines).unwrap_or_else(|| without_bullet(text).into());
        blocks.push((ancestors.len(), content));
    }
    blocks
}

/// If `first` opens a code fence: all up to its end, or to the end of the text.
fn fenced<'a>(first: &str, margin: &str, lines: impl Iterator<Item = &'a str>) -> Option<String> {
    let mark = ['`', '~'].into_iter().find(|&mark| leading(first, mark) >= 3)?;
    let mut code = first.to_owned();
    for line in lines {
        code.push('\n');
        code.push_str(line.strip_prefix(margin).unwrap_or(line));
        let text = line.trim_matches(is_space);
        if text.len() >= leading(first, mark) && leading(text, mark) == text.len() {
            break;
        }
    }
    Some(code.trim_end_matches([' ', '\t', '\r', '\n']).into())
}

fn without_bullet(text: &str) -> &str {
    let rest = text.strip_prefix(['-', '*', '+']).filter(|rest| rest.starts_with(is_space));
    // The app takes a bullet's text with a pattern whose `.` stops at these.
    let line_ends = ['\r', '\u{2028}', '\u{2029}'];
    rest.and_then(|rest| rest.trim_start_matches(is_space).split(line_ends).next()).unwrap_or(text)
}

/// As JavaScript has it.
fn is_space(c: char) -> bool {
    c == '\u{feff}' || c.is_whitespace() && c != '\u{85}'
}

fn leading(text: &str, mark: char) -> usize {
    text.chars().take_while(|&c| c == mark).count()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use crate::km::markdown::Outline;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 2000, ..crate::util::seeded::config() })]

        #[test]
        fn what_an_outline_sends_is_split_into_its_blocks(
            markdown in r"(\n|\n|\n  |\n\t|\r|\u{2028}|\u{feff}|\u{85}| |- |1\. |\[ \] |#|> |```|~~~|`|\|a\|\n\|-\|\n|\||[a-z]){0,40}"
        ) {
            let outline = Outline::split(&markdown);
            let blocks = outline.blocks.iter().map(|block| (block.depth + 1, outline.first_text(&block.text).into_owned()));
            prop_assert_eq!(super::split(&outline.markdown()), Vec::from_iter(blocks));
        }
    }
}
