//! Replacing the values that differ from one run to the next. Keys, their order and types stay.

use serde_json::Value;

use crate::busy_day::{BLOCKS, id};
use crate::harness::World;

/// In a shape, `9` is a digit, `X` a capital or a digit, `f` a hex digit, and `_` a small letter.
const TIME: &str = "9999-99-99T99:99:99.999Z";
const DATE: &str = "9999-99-99";
const LOCAL_TIMES: [&str; 2] = ["X__ 99 at 99:99", "X__ 9 at 99:99"];
const ULID: &str = "9XXXXXXXXXXXXXXXXXXXXXXXXX";
const UUID: &str = "ffffffff-ffff-ffff-ffff-ffffffffffff";

/// Worked out from the store's own clock at each look, so they can be off by a moment.
const DERIVED_TIMES: [&str; 5] = ["since", "until", "clearsAt", "lapsesAt", "nextAttempt"];

pub struct Redactor<'a> {
    world: &'a World,
    /// For a fixture, whose ids, and times in January of this year, are stored values, and stay.
    year: Option<&'a str>,
}

impl<'a> Redactor<'a> {
    pub fn new(world: &'a World) -> Self {
        Self { world, year: None }
    }

    pub fn for_fixture(world: &'a World, year: &'a str) -> Self {
        Self { world, year: Some(year) }
    }

    /// Each command, with its exit code and what it prints.
    pub fn transcript(&self, commands: &[&[&str]]) -> String {
        self.text(&commands.iter().map(|args| self.run(args)).collect::<Vec<_>>().join("\n"))
    }

    fn run(&self, args: &[&str]) -> String {
        let mut process = self.world.cli(args);
        let (code, stdout, stderr) = (process.wait().code().unwrap(), process.stdout(), process.stderr());
        let stdout = if args.contains(&"--json") && !stdout.is_empty() {
            self.json(serde_json::from_str(&stdout).unwrap()) + "\n"
        } else {
            without_spans(&stdout)
        };
        let stderr = if stderr.is_empty() { stderr } else { format!("stderr: {stderr}") };
        format!("$ {}\nexit code: {code}\n{stdout}{stderr}", args.join(" "))
    }

    /// Deals with what only a key tells apart. [`Self::text`] does the rest.
    pub fn json(&self, mut value: Value) -> String {
        self.visit("", &mut value);
        format!("{value:#}")
    }

    fn visit(&self, key: &str, value: &mut Value) {
        let varies =
            matches!(key, "pid" | "elapsedMs" | "days") || key == "durationMs" && self.year.is_none();
        // A fixture's run that recorded no end has the time when its files were copied.
        if value["endedAt"].as_str().is_some_and(|time| !self.is_stored(time)) {
            value["durationMs"] = "[integer]".into();
        }
        match value {
            Value::Object(fields) => fields.iter_mut().for_each(|(key, value)| self.visit(key, value)),
            Value::Array(items) => items.iter_mut().for_each(|item| self.visit(key, item)),
            Value::Number(number) if varies && number.is_i64() => *value = "[integer]".into(),
            Value::String(hash) if key == "version" && hash.len() == 16 => *value = "[hash]".into(),
            Value::String(time) if DERIVED_TIMES.contains(&key) && self.is_stored(time) => {
                time.replace_range("9999-99-99T99:99:".len().., "[seconds]Z");
            }
            _ => {}
        }
    }

    fn is_stored(&self, time: &str) -> bool {
        self.year.is_some_and(|year| time.starts_with(&format!("{year}-01")))
    }

    /// Ids are numbered as they appear, so it still shows which of them are the same.
    pub fn text(&self, text: &str) -> String {
        let home = self.world.path("km").parent().unwrap().to_owned();
        let mut text = text.to_owned();
        for path in [home.canonicalize().unwrap(), home] {
            text = text.replace(path.to_str().unwrap(), "[home]");
        }
        // In a prompt: the clock, and the blocks that happened to be near the request when it started.
        for (start, end, label) in
            [(". It is ", ":00).", ". It is [now]."), ("Between the <notes>", "</notes>", "[notes]")]
        {
            let mut parts = text.split(start);
            let first = parts.next().unwrap().to_owned();
            text = parts.fold(first, |all, part| match part.split_once(end) {
                Some((_, rest)) => all + label + rest,
                None => all + start + part,
            });
        }
        text = text.replace(self.world.notes.graph.url(), "[bridge]");
        text = text.replace(&format!("\"{}\"", env!("CARGO_PKG_VERSION")), "\"[version]\"");
        text = text.replace(concat!("version ", env!("CARGO_PKG_VERSION")), "version [version]");
        text = text.replace(km_agent_dispatch::testing::WORKSPACE_ID, "[workspace]");
        for name in BLOCKS {
            text = text.replace(&id(name), &format!("[block {name}]"));
        }
        for (shape, label) in [(TIME, "[time]"), (DATE, "[date]")] {
            text = replace(&text, shape, |time| if self.is_stored(time) { time } else { label }.to_owned());
        }
        if self.year.is_none() {
            for shape in LOCAL_TIMES {
                text = replace(&text, shape, |_| "[local time]".into());
            }
            for (shape, label) in [(ULID, "ulid"), (UUID, "uuid")] {
                let mut seen: Vec<String> = Vec::new();
                text = replace(&text, shape, |id| {
                    if !seen.iter().any(|known| known == id) {
                        seen.push(id.to_owned());
                    }
                    format!("[{label} {}]", seen.iter().take_while(|known| *known != id).count() + 1)
                });
            }
        }
        text
    }
}

fn replace(mut text: &str, shape: &str, mut with: impl FnMut(&str) -> String) -> String {
    let fits = |(byte, wanted): (u8, u8)| match wanted {
        b'9' => byte.is_ascii_digit(),
        b'X' => byte.is_ascii_digit() || byte.is_ascii_uppercase(),
        b'f' => byte.is_ascii_hexdigit(),
        b'_' => byte.is_ascii_lowercase(),
        literal => byte == literal,
    };
    let mut replaced = String::new();
    while let Some(first) = text.chars().next() {
        let found = text.get(..shape.len()).filter(|start| start.bytes().zip(shape.bytes()).all(fits));
        replaced += &found.map_or_else(|| first.to_string(), &mut with);
        text = &text[found.map_or(first.len_utf8(), str::len)..];
    }
    replaced
}

/// Spans such as `3s ago` vary in width, and so do the gaps between a table's columns.
fn without_spans(text: &str) -> String {
    let line = |line: &str| {
        let line = line.replace("just now", "0s ago");
        let mut words: Vec<String> = Vec::new();
        for word in line.split(' ') {
            let bare = word.trim_end_matches([',', '.', ')', ';', ':']);
            let is_span = bare.starts_with(|c: char| c.is_ascii_digit())
                && bare.ends_with(['s', 'm', 'h', 'd'])
                && bare.len() < 8
                && bare.chars().all(|c| c.is_ascii_digit() || ".smhd".contains(c));
            match words.last().map(String::as_str) {
                Some("") if word.is_empty() => {}
                Some("pid" | "(pid") => words.push(word.replace(bare, "[pid]")),
                _ if is_span => words.push(word.replace(bare, "[span]")),
                _ => words.push(word.to_owned()),
            }
        }
        words.join(" ") + "\n"
    };
    text.lines().map(line).collect()
}
