//! What a scheduled run is asked to do, and the answer by which it stays quiet.

use jiff::ZonedDateTime;
use jiff::tz::TimeZone;

use super::config::Schedule;
use super::state::Firing;
use crate::config::{Delivery, Watcher};
use crate::core::Wall;
use crate::sources::prompt;
use crate::util::template;
use crate::util::timestamp::Timestamp;

const QUIET_ANSWER: &str = "NO_REPLY";

const SCHEDULED: &str = "\
The user keeps their notes in Knowledge Medium, an outliner, and has set up the schedule \"{{watcherName}}\". This run \
of it was due on {{due}}. It is now {{now}}. The last run: {{lastRun}}.

The user's instructions:
{{instructions}}";

const REMINDER: &str = "\
Earlier in this thread of the user's Knowledge Medium notes, you scheduled a follow-up. It was due on {{due}}. It is now \
{{now}}. Its last run: {{lastRun}}.

What you wrote down for it:
{{instructions}}";

const HOW_TO_WORK: &str = "\
The km tools read, search and edit the notes; edit them only where this calls for it. Nobody can answer a question \
during this run, so make a sensible assumption and say so.";

const HOW_TO_STAY_QUIET: &str = "\
If you are only to keep watch, and there is nothing to report, answer NO_REPLY and nothing else. The user then sees nothing.";

/// `item` is the task's. One that was rebuilt from its run's folder has none, and only the text of its block.
pub fn for_block(watcher: &Watcher, item: Option<&str>, block_id: &str, block_text: &str) -> String {
    let firing: Option<Firing> = item.and_then(|item| serde_json::from_str(item).ok());
    let schedule = watcher.settings.get::<Schedule>();
    let zone = schedule.map_or_else(TimeZone::system, |schedule| schedule.timetable().zone);
    let moment = |time: Wall| prompt::moment(&Timestamp::from(time).0.to_zoned_datetime(zone.clone()));
    let (due, last_run) = match &firing {
        Some(firing) => (moment(firing.due), firing.last_run_at.map_or("there has been none".into(), moment)),
        None => ("a day that is no longer known".into(), "no longer known".to_owned()),
    };
    let now = prompt::moment(&ZonedDateTime::now().with_time_zone(zone.clone()));
    let values = [
        ("due", &*due),
        ("lastRun", &last_run),
        ("now", &now),
        ("blockId", block_id),
        ("watcherName", &watcher.name),
    ];
    let (frame, instructions) =
        match (firing.and_then(|firing| firing.prompt), schedule.and(watcher.prompt.as_ref())) {
            (None, Some(own)) => (SCHEDULED, template::render(own, &values)),
            (written, _) => (REMINDER, written.unwrap_or_else(|| block_text.to_owned())),
        };
    let asked = template::render(frame, &[&values[..], &[("instructions", &instructions)]].concat());
    match watcher.delivery {
        Delivery::Spawn => format!("{asked}\n\n{HOW_TO_WORK} {HOW_TO_STAY_QUIET}"),
        Delivery::Channel => format!("{asked}\n\n{HOW_TO_WORK}"),
    }
}

/// Models like to dress a word up.
pub fn is_quiet(answer: &str) -> bool {
    answer.trim_matches(|c: char| c.is_whitespace() || "`*.\"".contains(c)) == QUIET_ANSWER
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_word_alone_is_quiet() {
        assert!(["NO_REPLY", " `NO_REPLY`\n", "**NO_REPLY.**"].into_iter().all(is_quiet));
        assert!(
            !["", "NO_REPLY, but the disk is full", "Bob: NO_REPLY", "no reply"].into_iter().any(is_quiet)
        );
    }
}
