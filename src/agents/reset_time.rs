//! The time at which a limit resets, from prose in the local time zone.

use jiff::ZonedDateTime;
use jiff::civil::{DateTime, Time};

/// Reads "try again at 4:40 AM", which means today, and "try again at Dec 26th, 2026 4:40 AM".
pub fn find(message: &str, now: &ZonedDateTime) -> Option<ZonedDateTime> {
    let message = message.to_lowercase();
    let (_, rest) = message.split_once("try again at ")?;
    let words: Vec<_> = rest.split_whitespace().map(|word| word.trim_end_matches([',', '.', ')'])).collect();
    let moment = match words.as_slice() {
        [time, half @ ("am" | "pm"), ..] => {
            now.date().to_datetime(Time::strptime("%I:%M %p", format!("{time} {half}")).ok()?)
        }
        [month, day, year, time, half, ..] => {
            let day = day.trim_end_matches(char::is_alphabetic);
            DateTime::strptime("%b %d %Y %I:%M %p", format!("{month} {day} {year} {time} {half}")).ok()?
        }
        _ => return None,
    };
    moment.to_zoned_datetime(now.time_zone().clone()).ok()
}
