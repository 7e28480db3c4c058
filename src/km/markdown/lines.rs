//! Which lines make a block, and where it nests. Nesting follows the app, which is laxer about indents than CommonMark.

use pulldown_cmark::{Event, Tag};

use super::{Block, Todo, escape};

/// The app drops whatever follows one of these in a bullet.
pub const LINE_ENDS: [char; 4] = ['\n', '\r', '\u{2028}', '\u{2029}'];
const TAB_STOP: usize = 4;
const COLUMNS_PER_LEVEL: usize = 2;

/// A block nests under the nearest earlier block that ranks lower.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
struct Rank {
    indent: usize,
    /// Other text counts as the least of headings.
    heading: usize,
}

pub fn split(markdown: &str) -> Vec<Block> {
    let lines = Vec::from_iter(markdown.lines().map(|line| line.trim_end_matches('\r')));
    let (mut blocks, mut ancestors) = (Vec::new(), Vec::<Rank>::new());
    let mut rest = lines.as_slice();
    let mut is_in_quote = false;
    while let [line, after @ ..] = rest {
        let starts_quote = is_quoted(line) && !is_in_quote;
        (rest, is_in_quote) = (after, is_quoted(line));
        if trim(line).is_empty() {
            continue;
        }
        let rank = rank(line);
        ancestors.truncate(ancestors.partition_point(|&ancestor| ancestor < rank));
        let mut depth = ancestors.len();
        ancestors.push(rank);

        let Item { number, todo, text } = Item::parse(trim(line));
        let margin = line.trim_end_matches(is_space).len() - text.len();
        let group = match todo {
            Some(_) => None,
            None if starts_quote => quote(text, after),
            None => fence(text, margin, after).or_else(|| table(text, after)),
        };
        let text = match (group, number) {
            (Some(group), _) => {
                rest = &after[group.len() - 1..];
                if let Some(number) = number {
                    blocks.push(Block { depth, text: escape::number(number), todo: None });
                    depth += 1;
                }
                trim(&group.join("\n")).to_owned()
            }
            (None, Some(number)) => trim(&format!("{} {text}", escape::number(number))).to_owned(),
            (None, None) => text.to_owned(),
        };
        blocks.push(Block { depth, text: escape::links_in_code(&text), todo });
    }
    blocks
}

fn rank(line: &str) -> Rank {
    let column = line.chars().take_while(|&c| is_space(c)).fold(0, |column, c| match c {
        '\t' => (column / TAB_STOP + 1) * TAB_STOP,
        _ => column + 1,
    });
    let heading = Some(leading(trim(line), '#')).filter(|&level| level > 0).unwrap_or(usize::MAX);
    Rank { indent: column / COLUMNS_PER_LEVEL, heading }
}

/// A line, apart from its list markers.
struct Item<'a> {
    /// With its `.` or `)`.
    number: Option<&'a str>,
    todo: Option<Todo>,
    text: &'a str,
}

impl<'a> Item<'a> {
    fn parse(line: &'a str) -> Self {
        let after_space = |text: &'a str| text.starts_with(is_space).then(|| trim(text));
        let text = line.strip_prefix(['-', '*', '+']).and_then(after_space).unwrap_or(line);
        let number = escape::leading_number(text);
        let text = trim(&text[number.map_or(0, str::len)..]);
        let boxes = [("[ ]", Todo::Open), ("[x]", Todo::Done), ("[X]", Todo::Done)];
        let boxed =
            boxes.iter().find_map(|&(mark, todo)| Some((todo, after_space(text.strip_prefix(mark)?)?)));
        match boxed {
            Some((todo, task)) if text != line => {
                // The block's text starts here, so a number would make it a list.
                let own = escape::leading_number(task).filter(|_| number.is_none());
                Self {
                    number: number.or(own),
                    todo: Some(todo),
                    text: trim(&task[own.map_or(0, str::len)..]),
                }
            }
            _ => Self { number, todo: None, text },
        }
    }
}

/// Whether the text is a code fence of several lines, which the app keeps whole.
pub fn is_fenced(text: &str) -> bool {
    text.split_once('\n').is_some_and(|(first, _)| fence_mark(first).is_some())
}

fn fence_mark(line: &str) -> Option<char> {
    let mark = ['`', '~'].into_iter().find(|&mark| leading(line, mark) >= 3)?;
    // With more backticks on the line, these open inline code.
    (mark == '~' || !line.trim_start_matches('`').contains('`')).then_some(mark)
}

/// The lines up to the fence's end, or the text's, each without `margin` of its indent.
fn fence<'a>(first: &'a str, margin: usize, after: &[&'a str]) -> Option<Vec<&'a str>> {
    let mark = fence_mark(first)?;
    let length = leading(first, mark);
    let closes = |line: &str| line.len() >= length && leading(line, mark) == line.len();
    let count = after.iter().position(|line| closes(trim(line))).map_or(after.len(), |last| last + 1);
    let unindent =
        |&line: &&'a str| &line[margin.min(line.len() - line.trim_start_matches([' ', '\t']).len())..];
    Some([first].into_iter().chain(after[..count].iter().map(unindent)).collect())
}

fn table<'a>(header: &'a str, after: &[&'a str]) -> Option<Vec<&'a str>> {
    let rule = trim(after.first()?);
    let is_rule = rule.contains('|') && rule.chars().all(|c| "|-: \t".contains(c));
    if !is_rule || !has_table_or_code(&format!("{header}\n{rule}")) {
        return None;
    }
    let is_row = |row: &&str| {
        let starts_block =
            Item::parse(row).text != *row || row.starts_with(['>', '#']) || fence_mark(row).is_some();
        row.contains('|') && !starts_block
    };
    Some(
        [header, rule]
            .into_iter()
            .chain(after[1..].iter().map(|line| trim(line)).take_while(is_row))
            .collect(),
    )
}

/// A quote is kept whole only if it has something that one line cannot hold.
fn quote<'a>(first: &'a str, after: &[&'a str]) -> Option<Vec<&'a str>> {
    let others = after.iter().take_while(|line| is_quoted(line)).map(|line| trim(line));
    let lines = Vec::from_iter([first].into_iter().chain(others));
    has_table_or_code(&lines.join("\n")).then_some(lines)
}

fn has_table_or_code(markdown: &str) -> bool {
    escape::parse(markdown).any(|(event, _)| matches!(event, Event::Start(Tag::Table(_) | Tag::CodeBlock(_))))
}

fn is_quoted(line: &str) -> bool {
    trim(line).starts_with('>')
}

fn leading(text: &str, mark: char) -> usize {
    text.chars().take_while(|&c| c == mark).count()
}

fn trim(text: &str) -> &str {
    text.trim_matches(is_space)
}

/// As JavaScript has it, so that the app finds nothing more to trim.
fn is_space(c: char) -> bool {
    c == '\u{feff}' || c.is_whitespace() && c != '\u{85}'
}
