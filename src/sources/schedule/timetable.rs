//! The moments that a cron pattern stands for in a time zone, or one moment alone.

use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule, Year};
use jiff::ZonedDateTime;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

use crate::core::{HOUR, Millis, SECOND, Wall};
use crate::util::timestamp::Timestamp;

/// More than two days of a pattern whose times are 15 minutes apart, so a short gap at midnight is among them.
const TIMES_COMPARED: usize = 200;

#[derive(Clone, Debug, PartialEq)]
pub struct Pattern {
    text: String,
    cron: Box<Cron>,
}

impl Pattern {
    /// The error says how to correct it.
    pub fn parse(text: &str) -> Result<Self, String> {
        const EXAMPLE: &str =
            r#"write minute, hour, day, month and weekday, as in "0 7 * * 1-5" for 07:00 on weekdays"#;
        // Whatever the pattern, a local time that a clock change skips or repeats then comes once.
        let parser = CronParser::builder().year(Year::Disallowed).fixed_time_rule(FixedTimeRule::All).build();
        let cron = parser.parse(text).map_err(|error| {
            format!("is no cron pattern ({}); {EXAMPLE}", error.to_string().trim_end_matches('.'))
        })?;
        let pattern = Self { text: text.trim().to_owned(), cron: Box::new(cron) };
        if pattern.sample().next().is_none() {
            return Err(format!("never comes, since none of its months has such a day; {EXAMPLE}"));
        }
        Ok(pattern)
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// Every hour that has any times has the same number.
    pub fn times_per_hour(&self) -> u32 {
        let end = self.sample().next().unwrap_or_default() + HOUR;
        self.sample().take_while(|&time| time < end).count() as u32
    }

    pub fn shortest_gap(&self) -> Millis {
        let times = Vec::from_iter(self.sample().take(TIMES_COMPARED));
        times.windows(2).map(|pair| pair[1] - pair[0]).min().unwrap_or(Millis::MAX)
    }

    /// From a midnight, in a zone with no clock changes.
    fn sample(&self) -> impl Iterator<Item = Wall> {
        let next = |after: &Wall| self.after(*after, &TimeZone::UTC);
        std::iter::successors(next(&Wall(-1)), next)
    }

    fn after(&self, moment: Wall, zone: &TimeZone) -> Option<Wall> {
        self.cron.find_next_occurrence(&whole_second(moment, zone), false).ok().map(|time| wall(&time))
    }

    fn latest_by(&self, moment: Wall, zone: &TimeZone) -> Option<Wall> {
        self.cron.find_previous_occurrence(&whole_second(moment, zone), true).ok().map(|time| wall(&time))
    }
}

#[derive(Clone, Debug)]
pub enum Times {
    Repeating(Pattern),
    Once(Wall),
}

#[derive(Clone, Debug)]
pub struct Timetable {
    pub times: Times,
    pub zone: TimeZone,
}

impl Timetable {
    /// In order, and all later than `moment`.
    pub fn after(&self, moment: Wall) -> impl Iterator<Item = Wall> {
        let next = |after: &Wall| match &self.times {
            Times::Repeating(pattern) => pattern.after(*after, &self.zone),
            Times::Once(time) => Some(*time).filter(|time| time > after),
        };
        std::iter::successors(next(&moment), next)
    }

    /// The last time that is later than `after`, and no later than `by`.
    pub fn latest_between(&self, after: Wall, by: Wall) -> Option<Wall> {
        let first = self.after(after).next().filter(|&first| first <= by)?;
        match &self.times {
            Times::Repeating(pattern) => pattern.latest_by(by, &self.zone).max(Some(first)),
            Times::Once(_) => Some(first),
        }
    }

    pub fn local(&self, moment: Wall) -> ZonedDateTime {
        Timestamp::from(moment).0.to_zoned_datetime(self.zone.clone())
    }

    /// The first, if a clock change repeats it.
    pub fn moment_of(&self, local: DateTime) -> Option<Wall> {
        local.to_zoned_datetime(self.zone.clone()).ok().map(|time| wall(&time))
    }

    pub fn in_words(&self) -> String {
        match &self.times {
            Times::Repeating(pattern) => pattern.cron.describe().trim_end_matches('.').to_owned(),
            Times::Once(time) => self.local(*time).strftime("On %A %-d %B %Y at %H:%M").to_string(),
        }
    }

    /// The IANA name, unless the machine's zone has none.
    pub fn zone_name(&self) -> String {
        self.local(Wall(0)).strftime("%:Q").to_string()
    }
}

/// RFC 3339, or a date or a time without an offset, which is then in `zone`.
pub fn parse_moment(text: &str, zone: &TimeZone) -> Result<Wall, String> {
    let local =
        || text.trim().parse::<DateTime>()?.to_zoned_datetime(zone.clone()).map(|time| time.timestamp());
    let time = text.trim().parse::<jiff::Timestamp>().or_else(|_| local());
    time.map(|time| Wall(time.as_millisecond())).map_err(|_| {
        "is no time; write it as 2027-03-01T09:00, or with an offset, as 2027-03-01T09:00+01:00".into()
    })
}

fn whole_second(moment: Wall, zone: &TimeZone) -> ZonedDateTime {
    Timestamp::from(moment - moment.0.rem_euclid(SECOND)).0.to_zoned_datetime(zone.clone())
}

fn wall(time: &ZonedDateTime) -> Wall {
    Wall(time.timestamp().as_millisecond())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::core::{DAY, MINUTE};

    fn table(pattern: &str, zone: &str) -> Timetable {
        Timetable {
            times: Times::Repeating(Pattern::parse(pattern).unwrap()),
            zone: TimeZone::get(zone).unwrap(),
        }
    }

    fn at(text: &str) -> Wall {
        parse_moment(text, &TimeZone::UTC).unwrap()
    }

    fn next(pattern: &str, from: &str, count: usize) -> String {
        let table = table(pattern, "Europe/Berlin");
        let times = table.after(at(from)).take(count);
        Vec::from_iter(times.map(|time| table.local(time).strftime("%d %H:%M%z").to_string())).join(", ")
    }

    #[test]
    fn a_skipped_local_time_comes_once_just_after() {
        assert_eq!(next("30 2 * * *", "2027-03-27", 3), "27 02:30+0100, 28 03:00+0200, 29 02:30+0200");
        assert_eq!(
            next("*/30 * * * *", "2027-03-28T00:15", 3),
            "28 01:30+0100, 28 03:00+0200, 28 03:30+0200"
        );
        assert_eq!(next("10,40 2 * * *", "2027-03-28", 2), "28 03:00+0200, 29 02:10+0200");
    }

    #[test]
    fn a_repeated_local_time_comes_the_first_time() {
        assert_eq!(next("30 2 * * *", "2027-10-30T12:00", 2), "31 02:30+0200, 01 02:30+0100");
        assert_eq!(next("30 * * * *", "2027-10-31T00:00", 2), "31 02:30+0200, 31 03:30+0100");
        assert_eq!(next("30 2 * * *", "2027-10-31T01:10", 1), "01 02:30+0100", "from the second pass");
    }

    #[test]
    fn the_latest_time_is_the_last_of_those_that_came() {
        let mut random = fastrand::Rng::with_seed(17);
        let changes = [
            ("Europe/Berlin", "2027-03-28T01:00"),
            ("Europe/Berlin", "2027-10-31T01:00"),
            ("Australia/Lord_Howe", "2027-04-03T15:00"),
            ("Australia/Lord_Howe", "2027-10-02T15:30"),
            ("America/Santiago", "2027-04-04T03:00"),
            ("America/Santiago", "2027-09-05T04:00"),
        ];
        for (zone, change) in changes {
            for pattern in ["30 2 * * *", "*/20 * * * *", "0 0 * * *", "15,45 0-3,23 * * *", "7 10 2 * * 0"] {
                let table = table(pattern, zone);
                for _ in 0..40 {
                    let after = at(change) - random.i64(-HOUR..DAY);
                    let by = at(change) + random.i64(-HOUR..2 * HOUR);
                    let wanted = table.after(after).take_while(|&time| time <= by).last();
                    assert_eq!(
                        table.latest_between(after, by),
                        wanted,
                        "{pattern} in {zone}, {after:?} to {by:?}"
                    );
                }
            }
        }
    }

    #[test]
    fn a_patterns_pace_is_measured() {
        for (pattern, per_hour, gap) in [
            ("0 7 * * 1-5", 1, DAY),
            ("*/15 * * * *", 4, 15 * MINUTE),
            ("5,55 0,23 * * *", 2, 10 * MINUTE),
            ("*/25 9 29 2 *", 3, 25 * MINUTE),
            ("* * * * * *", 3600, SECOND),
        ] {
            let parsed = Pattern::parse(pattern).unwrap();
            assert_eq!((parsed.times_per_hour(), parsed.shortest_gap()), (per_hour, gap), "{pattern}");
        }
    }

    #[test]
    fn a_time_without_an_offset_is_local() {
        let parse = |text| parse_moment(text, &TimeZone::get("Europe/Berlin").unwrap());
        for text in
            ["2027-03-01T09:00", "2027-03-01 09:00:00", "2027-03-01T08:00Z", "2027-03-01T03:00:00-05:00"]
        {
            assert_eq!(parse(text), Ok(at("2027-03-01T08:00Z")), "{text}");
        }
        assert!(parse("tomorrow at 9").unwrap_err().contains("2027-03-01T09:00"));
    }

    #[test]
    fn no_moment_is_too_far() {
        let table = table("0 7 * * *", "Asia/Tokyo");
        assert_eq!(table.after(Wall(Millis::MAX)).next(), None);
        assert_eq!(table.latest_between(Wall(Millis::MIN), Wall(Millis::MIN)), None);
    }
}
