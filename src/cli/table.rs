//! A table that fits the screen and leaves nothing out.

use std::collections::BTreeSet;

use anstyle::Style;
use comfy_table::{CellAlignment, ContentLineStyle, Table, TableStyle};

use super::screen::{WIDTH, wrap};
use super::words;
use crate::core::RunId;
use crate::util::style::{BAD, FAINT, GOOD, PLAIN, paint};
use crate::util::text::prefix;
use crate::util::timestamp::Timestamp;

const GAP: &str = "  ";
const MIN_PROSE_WIDTH: usize = 30;
const SHORT_UUID: usize = 8;
/// The first ten characters are only the time.
const SHORT_ULID: usize = 12;

pub struct Cell {
    heading: &'static str,
    kind: Kind,
    text: Option<String>,
    style: Style,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Text,
    Id,
    Figure,
    Prose,
}

/// A `&String`, or a `&Option<String>`.
pub trait Text<'a>: Into<Option<&'a String>> {}
impl<'a, T: Into<Option<&'a String>>> Text<'a> for T {}

pub fn text<'a>(heading: &'static str, value: impl Text<'a>) -> Cell {
    Cell { heading, kind: Kind::Text, text: value.into().map(|text| words::plain(text)), style: PLAIN }
}

/// Shortened on a screen.
pub fn id<'a>(heading: &'static str, value: impl Text<'a>) -> Cell {
    Cell { kind: Kind::Id, ..text(heading, value) }
}

/// Aligned to the right.
pub fn figure(heading: &'static str, value: impl ToString) -> Cell {
    Cell { kind: Kind::Figure, ..text(heading, &value.to_string()) }
}

/// Wrapped, beside its row or below. Only a row's last cells can be prose.
pub fn prose<'a>(heading: &'static str, value: impl Text<'a>) -> Cell {
    Cell { kind: Kind::Prose, ..text(heading, value) }
}

pub fn time(heading: &'static str, value: impl Into<Option<Timestamp>>) -> Cell {
    text(heading, &value.into().map(words::relative))
}

pub fn outcome<'a>(value: impl Text<'a>) -> Cell {
    let cell = text("OUTCOME", value);
    match cell.shown() {
        "done" => cell.styled(GOOD),
        "error" | "lost" | "unavailable" | "undelivered" => cell.styled(BAD),
        _ => cell,
    }
}

impl Cell {
    pub fn styled(self, style: Style) -> Self {
        Self { style, ..self }
    }

    fn shown(&self) -> &str {
        self.text.as_deref().unwrap_or("-")
    }
}

/// A column that is empty in every row is left out.
pub fn table<T, const N: usize>(items: &[T], row: impl Fn(&T) -> [Cell; N]) -> String {
    let mut rows: Vec<Vec<Cell>> = items.iter().map(|item| row(item).into()).collect();
    for column in (0..N).rev() {
        if rows.iter().all(|row| row[column].text.is_none()) {
            rows.iter_mut().for_each(|row| drop(row.remove(column)));
        } else if rows[0][column].kind == Kind::Id && WIDTH.is_some() {
            shorten(rows.iter_mut().filter_map(|row| row[column].text.as_mut()).collect());
        }
    }
    let Some(first) = rows.first() else { return String::new() };
    let headings = first.iter().map(|cell| Cell { text: Some(cell.heading.into()), style: FAINT, ..*cell });
    rows.insert(0, headings.collect());
    rows.iter_mut().for_each(gather_prose);
    grid(&rows).unwrap_or_else(|| records(&rows[1..]))
}

/// Leaves one cell of prose. A screen gets the others as lines of it, and a pipe as columns before it.
fn gather_prose(row: &mut Vec<Cell>) {
    while let [.., upper, lower] = row.as_mut_slice()
        && upper.kind == Kind::Prose
    {
        if WIDTH.is_none() {
            upper.kind = Kind::Text;
            return;
        }
        let between = if upper.style == FAINT { ", " } else { "\n" };
        upper.text = upper
            .text
            .take()
            .into_iter()
            .chain(lower.text.take())
            .reduce(|upper, lower| upper + between + &lower);
        row.pop();
    }
}

/// The first row has the headings. `None` if the screen is too narrow.
fn grid(rows: &[Vec<Cell>]) -> Option<String> {
    let fixed = rows[0].iter().take_while(|cell| cell.kind != Kind::Prose).count();
    let mut table = Table::new();
    // Colour codes would count as width, so the cells are told apart by tabs and painted afterwards.
    table.load_style(TableStyle::new().content_lines(ContentLineStyle::none().junction('\t')));
    table.add_rows(rows.iter().map(|row| row[..fixed].iter().map(Cell::shown)));
    for (column, cell) in table.column_iter_mut().zip(&rows[0]) {
        let alignment = if cell.kind == Kind::Figure { CellAlignment::Right } else { CellAlignment::Left };
        column.set_padding((0, 0)).set_cell_alignment(alignment);
    }

    let taken: usize =
        table.column_max_content_widths().iter().map(|&width| usize::from(width) + GAP.len()).sum();
    let prose =
        rows.iter().filter_map(|row| row.get(fixed)).map(|cell| textwrap::core::display_width(cell.shown()));
    let width = WIDTH.unwrap_or(usize::MAX);
    let is_prose_beside = taken + prose.max().unwrap_or(0).min(MIN_PROSE_WIDTH) <= width;
    let line = |(index, (padded, row)): (usize, (String, &Vec<Cell>))| {
        let join = |padded: &str| {
            Vec::from_iter(padded.split('\t').zip(row).map(|(text, cell)| paint(cell.style, text))).join(GAP)
        };
        match row.get(fixed).and_then(|cell| Some((cell.style, cell.text.as_ref()?))) {
            Some((style, prose)) if is_prose_beside => {
                format!("{}{GAP}{}\n", join(&padded), paint(style, &wrap(prose, taken)))
            }
            Some((_, prose)) if index > 0 => {
                format!("{}\n{GAP}{}\n", join(padded.trim_end()), wrap(prose, GAP.len()))
            }
            _ => format!("{}\n", join(padded.trim_end())),
        }
    };
    (taken.saturating_sub(GAP.len()) <= width)
        .then(|| table.lines().zip(rows).enumerate().map(line).collect())
}

/// A line for each value, and an empty line between rows.
fn records(rows: &[Vec<Cell>]) -> String {
    let indent = rows[0].iter().map(|cell| cell.heading.len() + GAP.len()).max().unwrap_or(0);
    let line = |cell: &Cell| {
        format!("{}{}\n", paint(FAINT, &format!("{:indent$}", cell.heading)), wrap(cell.shown(), indent))
    };
    let record =
        |row: &Vec<Cell>| row.iter().filter(|cell| cell.shown() != "-").map(line).collect::<String>();
    Vec::from_iter(rows.iter().map(record)).join("\n")
}

/// Cuts ULIDs and UUIDs to prefixes that tell them apart. Names stay whole.
fn shorten(mut ids: Vec<&mut String>) {
    let shortest = |id: &str| {
        let of_ulid = id.parse::<RunId>().is_ok().then_some(SHORT_ULID);
        of_ulid.or_else(|| id.parse::<uuid::Uuid>().is_ok().then_some(SHORT_UUID))
    };
    for id in &mut ids {
        // A peer's thread or message is known by its last part.
        if let Some((_, last)) = id.rsplit_once('/').filter(|(_, last)| shortest(last).is_some()) {
            **id = last.to_owned();
        }
    }
    let sorted: BTreeSet<&str> = ids.iter().map(|id| id.as_str()).collect();
    let shared = |(a, b): (&&str, &&str)| a.bytes().zip(b.bytes()).take_while(|(a, b)| a == b).count();
    let needed = sorted.iter().zip(sorted.iter().skip(1)).map(shared).max().unwrap_or(0) + 1;
    for id in ids {
        if let Some(shortest) = shortest(id) {
            *id = prefix(id, needed.max(shortest)).to_owned();
        }
    }
}
