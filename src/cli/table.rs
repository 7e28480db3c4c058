//! A list of like objects, as a table that fits the screen and leaves nothing out.

use std::collections::BTreeSet;

use serde_json::Value;
use textwrap::core::display_width;

use super::screen::{Screen, Tone};
use super::words;
use crate::core::RunId;
use crate::util::text;

const TIMES: [&str; 7] = ["last", "lapses", "since", "until", "started", "clearsAt", "nextAttempt"];
const IDS: [&str; 4] = ["id", "task", "run", "thread"];
/// A table has at most one of these. It comes last, and is folded.
const PROSE: [&str; 6] = ["subject", "request", "reason", "error", "cause", "activity"];
const FIGURES: [&str; 10] =
    ["messages", "runs", "input", "cached", "output", "cost", "billed", "notional", "unpriced", "took"];
const GAP: usize = 2;
const NARROWEST_PROSE: usize = 30;
const SHORT_UUID: usize = 8;
/// The first ten characters are only the time.
const SHORT_ULID: usize = 12;

struct Column<'a> {
    key: &'a str,
    heading: String,
    cells: Vec<String>,
    width: usize,
}

impl<'a> Column<'a> {
    fn new(key: &'a str, rows: &[Value], screen: Screen) -> Self {
        let say = if TIMES.contains(&key) { words::relative } else { words::plain };
        let mut cells: Vec<String> = rows.iter().map(|row| say(&row[key])).collect();
        if IDS.contains(&key) && screen.width.is_some() {
            cells = shortened(&cells);
        }
        let heading = match key {
            "clearsAt" => "CLEARS".into(),
            "nextAttempt" => "NEXT".into(),
            key => key.to_uppercase(),
        };
        let width = cells.iter().chain([&heading]).map(|cell| display_width(cell)).max().unwrap_or(0);
        Self { key, heading, cells, width }
    }

    fn padded(&self, cell: &str, tone: Tone, screen: Screen) -> String {
        let (padding, cell) = (" ".repeat(self.width - display_width(cell)), screen.paint(tone, cell));
        if FIGURES.contains(&self.key) { format!("{padding}{cell}  ") } else { format!("{cell}{padding}  ") }
    }

    fn tone(&self, cell: &str) -> Tone {
        match (self.key, cell) {
            ("outcome", "done") => Tone::Good,
            ("outcome", "error" | "lost" | "unavailable") => Tone::Bad,
            ("gate", _) => Tone::Warning,
            _ => Tone::Plain,
        }
    }
}

pub fn table(rows: &[Value], screen: Screen) -> String {
    let fullest = rows.iter().filter_map(Value::as_object).max_by_key(|row| row.len());
    let keys = fullest.into_iter().flat_map(|row| row.keys());
    let keys = keys.filter(|key| rows.iter().any(|row| !row[key.as_str()].is_null()));
    let (mut prose, fixed): (Vec<_>, Vec<_>) =
        keys.map(|key| Column::new(key, rows, screen)).partition(|column| PROSE.contains(&column.key));
    let prose = prose.pop();
    let taken: usize = fixed.iter().map(|column| column.width + GAP).sum();
    let width = screen.width.unwrap_or(usize::MAX);
    if taken.saturating_sub(GAP) > width {
        return records(&fixed.iter().chain(&prose).collect::<Vec<_>>(), rows.len(), screen);
    }
    let beside = prose.as_ref().filter(|prose| taken + prose.width.min(NARROWEST_PROSE) <= width);

    let mut heading: String =
        fixed.iter().map(|column| column.padded(&column.heading, Tone::Faint, screen)).collect();
    heading.extend(beside.map(|prose| screen.paint(Tone::Faint, &prose.heading)));
    let line = |row: usize| {
        let cell =
            |column: &Column| column.padded(&column.cells[row], column.tone(&column.cells[row]), screen);
        let line: String = fixed.iter().map(cell).collect();
        match prose.as_ref().filter(|prose| !rows[row][prose.key].is_null()).map(|prose| &prose.cells[row]) {
            None => format!("{}\n", line.trim_end()),
            Some(prose) if beside.is_some() => format!("{line}{}\n", screen.fold(prose, taken)),
            Some(prose) => format!("{}\n  {}\n", line.trim_end(), screen.fold(prose, GAP)),
        }
    };
    format!("{}\n{}", heading.trim_end(), (0..rows.len()).map(line).collect::<String>())
}

/// For a screen that is too narrow: a line a value.
fn records(columns: &[&Column], rows: usize, screen: Screen) -> String {
    let indent = columns.iter().map(|column| column.heading.len() + GAP).max().unwrap_or(0);
    let record = |row: usize| {
        let line = |column: &&Column| {
            let heading = screen.paint(Tone::Faint, &format!("{:indent$}", column.heading));
            format!("{heading}{}\n", screen.fold(&column.cells[row], indent))
        };
        columns.iter().filter(|column| column.cells[row] != "-").map(line).collect::<String>()
    };
    (0..rows).map(record).collect::<Vec<_>>().join("\n")
}

/// Prefixes that tell these ids apart. Names stay whole.
fn shortened(ids: &[String]) -> Vec<String> {
    // The last part of a peer's thread or message names it.
    let last_part = |id: &String| match id.rsplit_once('/') {
        Some((_, last)) if last.parse::<RunId>().is_ok() || last.parse::<uuid::Uuid>().is_ok() => {
            last.to_owned()
        }
        _ => id.clone(),
    };
    let ids: Vec<String> = ids.iter().map(last_part).collect();
    let sorted = Vec::from_iter(ids.iter().collect::<BTreeSet<_>>());
    let shared = |a: &str, b: &str| a.bytes().zip(b.bytes()).take_while(|(a, b)| a == b).count();
    let needed = sorted.iter().zip(sorted.iter().skip(1)).map(|(a, b)| shared(a, b) + 1).max().unwrap_or(0);
    let short = |id: &String| match id {
        id if id.parse::<RunId>().is_ok() => text::prefix(id, needed.max(SHORT_ULID)).to_owned(),
        id if id.parse::<uuid::Uuid>().is_ok() => text::prefix(id, needed.max(SHORT_UUID)).to_owned(),
        name => name.clone(),
    };
    ids.iter().map(short).collect()
}
