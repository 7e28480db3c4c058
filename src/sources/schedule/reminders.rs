//! Taking a reminder from a run, within the limits that keep a loop from running up a bill.

use std::time::Duration;

use jiff::tz::TimeZone;
use tokio::time::timeout;
use uuid::Uuid;

use super::state::{Firing, Reminder, State, When};
use super::timer::Timer;
use super::timetable::{Pattern, parse_moment};
use super::{Schedules, blocks};
use crate::core::{DAY, MINUTE, Machine, Millis, Task, Wall, wall_clock};
use crate::km::mcp::ReminderRequest;
use crate::limits::{MAX_REMINDER_CHARS, MAX_REMINDERS, MAX_REMINDERS_IN_A_THREAD, MIN_REMINDER_GAP};
use crate::sources::{Tab, prompt};

const MAX_AHEAD: Millis = 3653 * DAY;
/// The run is waiting. A sweep does whatever the tab is too slow for.
const TAB_TIMEOUT: Duration = Duration::from_secs(5);

/// The task whose run is asking.
struct Asker {
    task: Task,
    /// If the clock has started it.
    firing: Option<Firing>,
    wake_budget: u32,
}

impl Schedules {
    /// Either outcome is a text for the model.
    pub async fn add_reminder(&self, run: &str, request: ReminderRequest) -> Result<String, String> {
        let _turn = self.commands.lock().await;
        let run = run.to_owned();
        let asker = self.context.ask(move |machine| asker(machine, &run)).await;
        let asker =
            asker.ok_or("nothing was scheduled: this run has ended, or its request is not in the notes")?;
        let reminder =
            check(request, &asker, wall_clock()).map_err(|why| format!("nothing was scheduled: {why}"))?;

        // The run may have just deleted a note to make room.
        let others = self.with_notes_checked().await;
        let others = Vec::from_iter(others.iter().filter(|timer| timer.has_more() && !timer.is_cancelled()));
        // A run that is tried again asks again.
        let is_same = |other: &Reminder| {
            (&other.thread, &other.when, &other.prompt)
                == (&reminder.thread, &reminder.when, &reminder.prompt)
        };
        if let Some(same) = others.iter().find(|other| other.reminder().is_some_and(is_same)) {
            return Ok(confirmation(same, &asker));
        }
        check_room(&reminder, &others).map_err(|why| format!("nothing was scheduled: {why}"))?;

        let state = State {
            settled: wall_clock().min(first_possible(&reminder)),
            reminder: Some(reminder),
            ..State::default()
        };
        let timer = Timer::of_reminder(&asker.task.watcher, &Uuid::new_v4().to_string(), state)
            .ok_or("nothing was scheduled: its time cannot be read")?;
        let answer = confirmation(&timer, &asker);
        self.save(vec![timer]).await;
        self.with_notes_checked().await;
        self.changed.notify_one();
        Ok(answer)
    }

    async fn with_notes_checked(&self) -> Vec<Timer> {
        let (mut timers, _) = self.timers().await;
        let check = async { blocks::check_notes(&self.tab.connect().await?, &mut timers).await };
        let _ = timeout(TAB_TIMEOUT, check).await;
        timers
    }
}

/// Just before a single time, which may have passed while the tab was being asked.
fn first_possible(reminder: &Reminder) -> Wall {
    match reminder.when {
        When::At(time) => time - 1,
        When::Cron(_) => Wall(Millis::MAX),
    }
}

fn asker(machine: &Machine, run: &str) -> Option<Asker> {
    let run = machine.rows().run(run.parse().ok()?)?;
    let task = machine.rows().open_task(&run.task).filter(|task| task.phase().run() == Some(run.id))?;
    let item = machine.rows().items_of(&task.id).next();
    (task.source == Tab::BLOCK_SOURCE).then(|| Asker {
        task: task.clone(),
        firing: item.and_then(|(_, text)| serde_json::from_str(&text).ok()),
        wake_budget: machine.policy().enabled_or_not(&task.watcher).map_or(0, |watcher| watcher.wake_budget),
    })
}

fn check(
    ReminderRequest { at, cron, prompt }: ReminderRequest,
    asker: &Asker,
    now: Wall,
) -> Result<Reminder, String> {
    let prompt = prompt.trim().to_owned();
    if !(1..=MAX_REMINDER_CHARS).contains(&prompt.chars().count()) {
        return Err(format!("`prompt` must have 1 to {MAX_REMINDER_CHARS} characters"));
    }
    let when = match (at, cron) {
        (Some(at), None) => When::At(check_time(&at, asker, now)?),
        // Each of its times would add another.
        (None, Some(_)) if asker.firing.is_some() => {
            let why = "the clock has started this run, and a pattern that did so repeats already";
            return Err(format!("{why}; use `at` to come back once"));
        }
        (None, Some(cron)) => match Pattern::parse(&cron).map_err(|why| format!("`cron` {why}"))? {
            pattern if pattern.shortest_gap() < MIN_REMINDER_GAP => return Err(too_quick()),
            pattern => When::Cron(pattern.as_str().to_owned()),
        },
        _ => return Err("give either `at` or `cron`".into()),
    };
    Ok(Reminder {
        thread: asker.task.thread.clone(),
        request: asker.task.id.clone(),
        when,
        prompt,
        deleted_at: None,
    })
}

fn check_time(text: &str, asker: &Asker, now: Wall) -> Result<Wall, String> {
    let follow_up = asker.firing.as_ref().filter(|firing| firing.prompt.is_some());
    match parse_moment(text, &TimeZone::system()).map_err(|why| format!("`at` {why}"))? {
        at if at <= now => {
            Err(format!("`at` has passed; it is {}", prompt::moment(&jiff::ZonedDateTime::now())))
        }
        at if at - now > MAX_AHEAD => Err("`at` is over the limit of 10 years ahead".into()),
        at if follow_up.is_some_and(|this| at - this.due < MIN_REMINDER_GAP) => {
            Err(format!("this run is one, and {}", too_quick()))
        }
        at => Ok(at),
    }
}

fn too_quick() -> String {
    format!("a follow-up may not repeat within {} minutes", MIN_REMINDER_GAP / MINUTE)
}

fn check_room(reminder: &Reminder, others: &[&Timer]) -> Result<(), String> {
    let threads = Vec::from_iter(others.iter().filter_map(|other| Some(&other.reminder()?.thread)));
    if threads.iter().filter(|thread| ***thread == reminder.thread).count() >= MAX_REMINDERS_IN_A_THREAD {
        return Err(format!(
            "this thread is at its limit of {MAX_REMINDERS_IN_A_THREAD}; deleting a note frees one"
        ));
    }
    match threads.len() < MAX_REMINDERS {
        true => Ok(()),
        false => Err(format!(
            "the notes are at their limit of {MAX_REMINDERS}; the user can list them with `schedules`"
        )),
    }
}

fn confirmation(timer: &Timer, asker: &Asker) -> String {
    let mut times = timer.timetable.after(timer.state.settled);
    let first = times.next().unwrap_or_default();
    let in_a_day = 1 + times.take_while(|&time| time < first + DAY).count();
    let warning = match in_a_day >= asker.wake_budget as usize && in_a_day > 1 {
        true => format!(" The thread pauses after {} runs in a day, so tell the user.", asker.wake_budget),
        false => String::new(),
    };
    format!(
        "Scheduled. It comes on {}. The note {} under the request tells the user, and deleting it cancels this.{warning}",
        prompt::moment(&timer.timetable.local(first)),
        timer.id,
    )
}
