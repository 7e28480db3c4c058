//! A schedule's keys in the config.

use jiff::tz::TimeZone;
use schemars::JsonSchema;
use serde::Deserialize;

use super::timetable::{Pattern, Times, Timetable};
use crate::config::values::{self, HOUR, Within};
use crate::config::{Checker, Key, Problem, SourceSettings, Waits, Watcher};
use crate::core::{KILL_SWITCH_PAGE, Millis};

pub const DEFAULT_CATCH_UP_MS: u32 = 12 * HOUR;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Keys {
    /// Minute, hour, day, month and weekday, or six fields with the second first.
    cron: String,
    /// An IANA name, such as `Europe/Berlin`. The default is the machine's.
    timezone: Option<String>,
    /// Where each time's block goes. The default is the day's note.
    into: Option<Destination>,
    /// How late a missed time may still run.
    #[serde(default)]
    catch_up_ms: Within<0, { u32::MAX }, DEFAULT_CATCH_UP_MS>,
    /// Give runs the block `Memory` on the page `into`, or else on the page with the schedule's name. `true` creates
    /// it, and `false` leaves it out.
    memory: Option<bool>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Destination {
    /// A daily note, counted from the time that was due.
    Daily(Day),
    /// A page's name, without brackets.
    Page(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Day {
    Yesterday,
    Today,
    Tomorrow,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Schedule {
    pub pattern: Pattern,
    /// `None` follows the machine's, also when that changes.
    pub zone: Option<TimeZone>,
    pub into: Destination,
    pub catch_up_ms: Millis,
    pub edit_hold_ms: Millis,
    pub memory: Option<bool>,
}

impl Schedule {
    pub fn timetable(&self) -> Timetable {
        let zone = self.zone.clone().unwrap_or_else(TimeZone::system);
        Timetable { times: Times::Repeating(self.pattern.clone()), zone }
    }

    /// Changes when its times do.
    pub fn pattern_and_zone(&self) -> String {
        let zone = self.zone.as_ref().and_then(TimeZone::iana_name).unwrap_or("local time");
        format!("{} in {zone}", self.pattern.as_str())
    }

    /// A day's note would not outlast the day.
    pub fn memory_page<'a>(&'a self, watcher: &'a Watcher) -> &'a str {
        match &self.into {
            Destination::Page(name) => name,
            Destination::Daily(_) => &watcher.name,
        }
    }
}

impl SourceSettings for Schedule {
    const NAME: &str = "schedule";
    const DESCRIPTION: &str = "Each time of a cron pattern is a task.";
    const PLACEHOLDERS: &[&str] = &["due", "lastRun", "blockId", "watcherName", "now"];
    const NEEDS_ANSWERS: bool = false;

    type Keys = Keys;

    fn check(keys: Keys, waits: Waits, Checker { at, .. }: Checker) -> Result<Self, Problem> {
        values::line(&keys.cron, &at.child("cron"))?;
        let into = keys.into.unwrap_or(Destination::Daily(Day::Today));
        if let Destination::Page(name) = &into {
            let at = at.child("into").child("page");
            values::page_name(name, &at)?;
            at.require(name != KILL_SWITCH_PAGE, "would turn the kill switch on; choose another page")?;
        }
        Ok(Self {
            pattern: Pattern::parse(&keys.cron).map_err(|error| at.child("cron").problem(error))?,
            zone: keys.timezone.map(|name| zone(&name, &at.child("timezone"))).transpose()?,
            into,
            catch_up_ms: keys.catch_up_ms.millis(),
            edit_hold_ms: waits.edit_hold_ms,
            memory: keys.memory,
        })
    }

    fn check_among(watcher: &Watcher, _: &[Watcher], Checker { at, .. }: Checker) -> Result<(), Problem> {
        at.require(
            watcher.prompt.is_some(),
            r#"needs a `prompt` that says what to do, such as "Plan today.""#,
        )
    }

    fn needs_notes(&self) -> bool {
        true
    }

    fn peak_runs_per_hour(&self) -> u32 {
        self.pattern.times_per_hour()
    }
}

fn zone(name: &str, at: &Key) -> Result<TimeZone, Problem> {
    TimeZone::get(name).ok().filter(|zone| !zone.is_unknown()).ok_or_else(|| {
        at.problem(r#"is no time zone that this machine knows; write an IANA name, such as "Europe/Berlin""#)
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::config::tests::{assert_refused, assert_warns, merged, read, top};

    fn watcher(keys: Value) -> Value {
        merged(json!({"kind": "schedule", "name": "s", "cron": "0 7 * * *", "prompt": "Plan."}), keys)
    }

    fn schedule(keys: Value) -> String {
        top(json!({"watchers": [watcher(keys)]}))
    }

    #[test]
    fn it_goes_into_todays_note_and_catches_up_for_12_hours() {
        let config = read(schedule(json!({}))).unwrap();
        let found: &Schedule = config.watchers[0].settings.get().unwrap();
        assert_eq!((&found.into, found.catch_up_ms), (&Destination::Daily(Day::Today), 43_200_000));
        assert_eq!((&found.zone, config.warnings), (&None, Vec::new()));
    }

    #[test]
    fn a_bad_value_is_refused_with_an_example() {
        for (keys, wanted) in [
            (json!({"cron": "0 7 * *"}), "c.json:1: watchers[0].cron: is no cron pattern"),
            (json!({"cron": "0 25 * * *"}), r#"as in "0 7 * * 1-5""#),
            (json!({"cron": "0 0 7 * * * 2030"}), "is no cron pattern"),
            (json!({"cron": "é 7 * * ☀"}), "is no cron pattern"),
            (json!({"cron": "0 7 30 2 *"}), "cron: never comes"),
            (
                json!({"timezone": "Berlin"}),
                r#"timezone: is no time zone that this machine knows; write an IANA"#,
            ),
            (json!({"timezone": "Etc/Unknown"}), "is no time zone"),
            (json!({"into": {"daily": "monday"}}), "`yesterday`, `today`, `tomorrow`"),
            (json!({"into": "today"}), "`daily` or `page`"),
            (json!({"into": {"page": "[[Log]]"}}), "into.page: write the page's name without brackets"),
            (json!({"into": {"page": "DISPATCH: OFF"}}), "would turn the kill switch on"),
            (json!({"prompt": null}), "needs a `prompt`"),
        ] {
            assert_refused(schedule(keys), wanted);
        }
    }

    #[test]
    fn using_up_the_hourly_budget_is_a_warning() {
        assert_warns(
            schedule(json!({"cron": "*/5 9 * * 1"})),
            "watchers[0]: can start 12 runs in an hour, which",
        );
        let both = ["a", "b"].map(|name| watcher(json!({"name": name, "cron": "*/10 * * * *"})));
        assert_warns(
            top(json!({"watchers": both})),
            "watchers[1]: can start 12 runs in an hour with the watchers",
        );
    }
}
