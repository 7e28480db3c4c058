//! The page for a day.

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use rusqlite::Connection;
use serde_json::{Value, json};

use super::blocks::{self, WORKSPACE_ID, deep_link};
use super::command::Failure;
use super::lookups::summary;
use crate::core::Millis;

pub fn find(db: &Connection, input: &str, now_ms: Millis) -> Result<Value, Failure> {
    let today =
        TimeZone::system().to_datetime(Timestamp::from_millisecond(now_ms).unwrap_or_default()).date();
    let date = parse(input, today).ok_or_else(|| {
        Failure::new(format!(
            "Could not parse \"{input}\" as a date. \
             Try today | yesterday | 2026-06-18 | \"June 17th, 2026\" | \"next monday\"."
        ))
    })?;
    // A day's page has its id before it exists.
    let id = blocks::id_of(&date.to_string());
    let block = blocks::live(db, &id)?.map(|block| summary(&id, Some(&block)));
    Ok(json!({
        "input": input,
        "iso": date.to_string(),
        "title": title(date),
        "workspaceId": WORKSPACE_ID,
        "blockId": id,
        "exists": block.is_some(),
        "deepLink": deep_link(&id),
        "block": block,
    }))
}

fn parse(input: &str, today: Date) -> Option<Date> {
    let input = input.to_lowercase();
    let weekday = |name: &str| jiff::fmt::strtime::parse("%A", name).ok()?.weekday();
    match *input.split_whitespace().collect::<Vec<_>>() {
        ["today"] => Some(today),
        ["yesterday"] => today.yesterday().ok(),
        ["tomorrow"] => today.tomorrow().ok(),
        ["next", name] => today.nth_weekday(1, weekday(name)?).ok(),
        ["last", name] => today.nth_weekday(-1, weekday(name)?).ok(),
        [iso] => iso.parse().ok(),
        [month, day, year] => {
            let day = day.trim_end_matches(|c: char| !c.is_ascii_digit());
            Date::strptime("%B %d %Y", format!("{month} {day} {year}")).ok()
        }
        _ => None,
    }
}

fn title(date: Date) -> String {
    let suffix = match date.day() {
        1 | 21 | 31 => "st",
        2 | 22 => "nd",
        3 | 23 => "rd",
        _ => "th",
    };
    format!("{} {}{suffix}, {}", date.strftime("%B"), date.day(), date.year())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_suggested_form_names_a_day() {
        for (input, wanted) in [
            ("Today", "June 3rd, 2026"),
            ("yesterday", "June 2nd, 2026"),
            ("2026-06-11", "June 11th, 2026"),
            ("June 1st, 2026", "June 1st, 2026"),
            ("next monday", "June 8th, 2026"),
        ] {
            assert_eq!(parse(input, jiff::civil::date(2026, 6, 3)).map(title).as_deref(), Some(wanted));
        }
    }
}
