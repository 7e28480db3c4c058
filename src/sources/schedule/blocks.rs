//! What schedules read and write in the notes: the block for each time, and a reminder's note.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};

use super::config::{Day, Destination, Schedule};
use super::state::{Firing, Reminder};
use super::timer::Timer;
use crate::config::Watcher;
use crate::core::{SCHEDULE_KEY, TaskId, wall_clock};
use crate::km::bridge::{Author, BridgeError, Client};
use crate::km::pages::{self, Creation, Place};
use crate::util::text::clean_line;

const MAX_TITLE_CHARS: usize = 80;
const LIVE_OR_DELETED: &str =
    "SELECT b.id, b.deleted FROM json_each(?) j CROSS JOIN blocks b ON b.id = j.value";

/// The id of the page that the time's block goes on. Whatever is missing is created.
pub async fn destination(
    client: &Client,
    (watcher, schedule): (&Watcher, &Schedule),
    firing: &Firing,
) -> Result<String, BridgeError> {
    let place = match &schedule.into {
        Destination::Page(name) => pages::by_name(client, name).await?,
        Destination::Daily(day) => {
            if schedule.memory == Some(true) {
                ensure(client, pages::by_name(client, schedule.memory_page(watcher)).await?).await?;
            }
            let due = schedule.timetable().local(firing.due).date();
            let date = match day {
                Day::Yesterday => due.yesterday(),
                Day::Today => Ok(due),
                Day::Tomorrow => due.tomorrow(),
            };
            pages::by_date(client, &date.unwrap_or(due).to_string()).await?
        }
    };
    ensure(client, place).await
}

async fn ensure(client: &Client, place: Place) -> Result<String, BridgeError> {
    let page = match place {
        Place::Block(id) => return Ok(id),
        Place::Missing(page) => page,
    };
    match page.create(client, Author::Bookkeeping).await? {
        Creation::Created(id) => Ok(id),
        Creation::Deleted(id) => {
            client.write(json!({"type": "restore-block", "id": id}), Author::Bookkeeping).await.map(|_| id)
        }
    }
}

pub async fn create_for_time(
    client: &Client,
    timer: &Timer,
    firing: &Firing,
    parent_id: &str,
) -> Result<TaskId, BridgeError> {
    let id = firing.block_id(client.workspace().unwrap_or_default()).to_string();
    // It is no reply, so a link in it would be a request.
    let title = clean_line(firing.prompt.as_ref().unwrap_or(&firing.name), MAX_TITLE_CHARS)
        .replace(['[', ']'], "")
        .replace("((", "");
    let content = format!("⏰ {title} ({})", timer.timetable.local(firing.due).strftime("%a %-d %b %H:%M"));
    // As after the app's Ask Agent, no pause then holds it.
    let asked = if firing.is_manual { json!({"agent:asked-at": wall_clock()}) } else { json!({}) };
    create(client, &id, parent_id, &content, asked).await.map(|()| TaskId::from(id))
}

/// It is marked as a reply, so it starts nothing and is no part of its request's text.
pub async fn create_note(client: &Client, timer: &Timer, reminder: &Reminder) -> Result<(), BridgeError> {
    let (when, zone) = (timer.timetable.in_words(), timer.timetable.zone_name());
    let content = format!("⏰ {when} ({zone}), unless you delete this note first:\n{}", reminder.prompt);
    create(client, &timer.id, reminder.request.as_str(), &content, json!({"agent:reply": true})).await
}

/// Safe to repeat, since the app refuses a second block with one id.
async fn create(
    client: &Client,
    id: &str,
    parent_id: &str,
    content: &str,
    mut properties: Value,
) -> Result<(), BridgeError> {
    properties["agent:subtreeKey"] = json!(format!("{SCHEDULE_KEY}{id}"));
    let command = json!({
        "type": "create-block", "parentId": parent_id, "content": content, "properties": properties, "data": {"id": id},
    });
    match client.write(command, Author::Reply).await {
        Err(error) if !error.is_duplicate_id() => Err(error),
        _ => Ok(()),
    }
}

/// Brings the reminders up to date with their notes, and writes the notes that are missing.
pub async fn check_notes(client: &Client, timers: &mut [Timer]) -> Result<(), BridgeError> {
    #[derive(Deserialize)]
    struct Block {
        id: String,
        deleted: Value,
    }
    let reminders = Vec::from_iter(
        (timers.iter_mut().filter(|timer| timer.has_more()))
            .filter_map(|timer| Some((timer.reminder()?.clone(), timer))),
    );
    if reminders.is_empty() {
        return Ok(());
    }
    let ids = reminders.iter().flat_map(|(reminder, timer)| [reminder.request.as_str(), &timer.id]);
    let found: Vec<Block> = client.sql(LIVE_OR_DELETED, &[Value::from_iter(ids).to_string().into()]).await?;
    let is_live = BTreeMap::from_iter(found.into_iter().map(|block| (block.id, block.deleted != 1)));
    for (reminder, timer) in reminders {
        let has_note = match (is_live.get(reminder.request.as_str()), is_live.get(&timer.id)) {
            (Some(true), Some(&is_live)) => is_live,
            (Some(true), None) => match create_note(client, timer, &reminder).await {
                // What the owner cannot see must not run.
                Err(error) if error.would_recur() => false,
                written => written.map(|()| true)?,
            },
            _ => false,
        };
        timer.note_seen(!has_note, wall_clock());
    }
    Ok(())
}
