//! Values as people say them.

use serde::Serialize;

use crate::daemon::api::wire::{CostKind, Run};
use crate::util::text;
use crate::util::time::{Millis, SECOND};
use crate::util::timestamp::Timestamp;

const MAX_CHARS: usize = 1_000;

/// One line that is safe for a terminal.
pub fn plain(text: &str) -> String {
    text::escaped(&text::clean_line(text, MAX_CHARS))
}

/// A variant or a number, as the JSON spells it.
pub fn word(value: &impl Serialize) -> String {
    serde_json::to_string(value).unwrap_or_default().replace('"', "")
}

/// `3m ago` or `in 2h`.
pub fn relative(time: Timestamp) -> String {
    let ahead = time.0.as_second() - jiff::Timestamp::now().as_second();
    let length = age(ahead.abs() * SECOND);
    match ahead {
        0 => "just now".into(),
        1.. => format!("in {length}"),
        _ => format!("{length} ago"),
    }
}

/// `3m` or `2h`.
pub fn age(millis: Millis) -> String {
    match millis / SECOND {
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..7_200 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3_600),
        seconds => format!("{}d", seconds / 86_400),
    }
}

pub fn span(millis: Option<Millis>) -> String {
    match millis {
        None | Some(..0) => "-".into(),
        Some(ms @ ..10_000) => format!("{}.{}s", ms / 1_000, ms % 1_000 / 100),
        Some(ms @ ..60_000) => format!("{}s", ms / 1_000),
        Some(ms @ ..3_600_000) => format!("{}m{:02}s", ms / 60_000, ms / 1_000 % 60),
        Some(ms) => format!("{}h{:02}m", ms / 3_600_000, ms / 60_000 % 60),
    }
}

pub fn dollars(usd: f64) -> String {
    if usd > 0.0 && usd < 0.01 { format!("${usd:.4}") } else { format!("${usd:.2}") }
}

/// A run's cost, with `~` if it is notional.
pub fn cost(run: &Run) -> String {
    match (run.cost_usd, run.cost_kind) {
        _ if run.ended_at.is_none() => "-".into(),
        (None, _) => "unknown".into(),
        (Some(usd), CostKind::Notional) => format!("~{}", dollars(usd)),
        (Some(usd), _) => dollars(usd),
    }
}
