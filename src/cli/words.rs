//! The daemon's JSON values as people say them.

use jiff::Timestamp;
use serde_json::Value;

use crate::util::text;

const MAX_CHARS: usize = 1_000;

/// One line that is safe for a terminal.
pub fn plain(value: &Value) -> String {
    match value {
        Value::Null => "-".into(),
        Value::String(text) => text::clean_line(text, MAX_CHARS),
        other => text::clean_line(&other.to_string(), MAX_CHARS),
    }
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// `3m ago` or `in 2h`, for a time in RFC 3339.
pub fn relative(time: &Value) -> String {
    let Some(time) = time.as_str().and_then(|time| time.parse::<Timestamp>().ok()) else {
        return plain(time);
    };
    let ahead = time.as_second() - Timestamp::now().as_second();
    let length = match ahead.unsigned_abs() {
        0 => return "just now".into(),
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..7_200 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3_600),
        seconds => format!("{}d", seconds / 86_400),
    };
    if ahead > 0 { format!("in {length}") } else { format!("{length} ago") }
}

pub fn span(millis: &Value) -> String {
    match millis.as_u64() {
        None => "-".into(),
        Some(ms @ ..10_000) => format!("{}.{}s", ms / 1_000, ms % 1_000 / 100),
        Some(ms @ ..60_000) => format!("{}s", ms / 1_000),
        Some(ms @ ..3_600_000) => format!("{}m{:02}s", ms / 60_000, ms / 1_000 % 60),
        Some(ms) => format!("{}h{:02}m", ms / 3_600_000, ms / 60_000 % 60),
    }
}

pub fn dollars(usd: &Value) -> String {
    match usd.as_f64() {
        None => "unknown".into(),
        Some(usd) if usd > 0.0 && usd < 0.01 => format!("${usd:.4}"),
        Some(usd) => format!("${usd:.2}"),
    }
}

/// A run's cost, with `~` if it is notional.
pub fn cost(run: &Value) -> String {
    match run["costKind"].as_str() {
        _ if run["endedAt"].is_null() => "-".into(),
        Some("notional") => format!("~{}", dollars(&run["costUsd"])),
        _ => dollars(&run["costUsd"]),
    }
}
