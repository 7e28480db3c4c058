//! `schedules`, `schedules run`, and the part of `status`.

use jiff::tz::TimeZone;

use super::state::Outcome;
use super::timer::Timer;
use super::timetable::{Times, parse_moment};
use super::{Schedules, wire};
use crate::core::{Gate, Machine, TaskId, Wall};
use crate::sources::Tab;

const MAX_TIMES_LISTED: usize = 1000;

impl Schedules {
    /// The config's in their order, then the reminders.
    pub async fn list(&self, from: Option<String>, count: usize) -> Result<Vec<wire::Schedule>, String> {
        if count > MAX_TIMES_LISTED {
            return Err(format!("-n is over the limit of {MAX_TIMES_LISTED}"));
        }
        let from = from.map(|text| parse_moment(&text, &TimeZone::system())).transpose();
        Ok(self.describe_all(from.map_err(|why| format!("--from {why}"))?, count).await)
    }

    /// The next to come first.
    pub async fn upcoming(&self, count: usize) -> Vec<wire::Schedule> {
        let mut schedules = self.describe_all(None, count).await;
        schedules.retain(|schedule| !schedule.next.is_empty());
        schedules.sort_by_key(|schedule| schedule.next.first().copied());
        schedules
    }

    async fn describe_all(&self, from: Option<Wall>, count: usize) -> Vec<wire::Schedule> {
        let ((mut timers, now), links) = (self.timers().await, self.tab.links());
        timers.retain(|timer| timer.has_more() && !timer.is_cancelled());
        let is_disabled = |timer: &Timer| timer.hold().is_some_and(|hold| hold.gate == Gate::Disabled);
        let next = |timer: &Timer| match from {
            _ if is_disabled(timer) => Vec::new(),
            Some(from) => timer.timetable.after(from).take(count).collect(),
            None => timer.upcoming(now).take(count).collect(),
        };
        let timers =
            Vec::from_iter(timers.into_iter().map(|timer| (next(&timer), is_disabled(&timer), timer)));
        let describe = move |machine: &Machine| {
            let describe = |(next, is_disabled, timer): (Vec<Wall>, bool, Timer)| {
                let as_swept = machine.unready_items().find(|(item, _)| item.id.as_str() == timer.name());
                let waits = is_disabled || timer.due(now).is_some() || timer.state.starting.is_some();
                let hold = as_swept.map(|(_, hold)| hold).or_else(|| timer.hold()).filter(|_| waits);
                let note = timer.reminder().map(|_| TaskId::from(timer.id.clone()));
                wire::Schedule {
                    name: timer.name().to_owned(),
                    watcher: timer.watcher.clone(),
                    cron: match &timer.timetable.times {
                        Times::Repeating(pattern) => Some(pattern.as_str().to_owned()),
                        Times::Once(_) => None,
                    },
                    timezone: timer.timetable.zone_name(),
                    description: timer.timetable.in_words(),
                    next: next.into_iter().map(Into::into).collect(),
                    last: last(&timer),
                    waiting: hold.map(|hold| hold.reason),
                    prompt: timer.reminder().map(|reminder| reminder.prompt.clone()),
                    link: note.and_then(|note| links.to(machine.rows(), Tab::BLOCK_SOURCE, &note)),
                }
            };
            timers.into_iter().map(describe).collect()
        };
        self.context.ask(describe).await
    }

    /// Gives a sentence for the owner. The schedule's own times stay as they are.
    pub async fn run_now(&self, name: &str) -> Result<String, String> {
        let _turn = self.commands.lock().await;
        let is_it = |timer: &Timer| timer.reminder().is_none() && timer.watcher == name;
        loop {
            let (timers, now) = self.timers().await;
            let mut timer =
                timers.iter().find(|timer| is_it(timer)).ok_or_else(|| unknown(name, &timers))?.clone();
            if timer.state.starting.is_some() {
                return Err(format!("a run of {name} is about to start; `schedules` says what it waits for"));
            }
            if timer.has_open_task() {
                return Err(format!(
                    "the last run of {name} is still open; `status` shows it, and `cancel` ends it"
                ));
            }
            let later = match timer.hold() {
                Some(hold) if hold.gate == Gate::Disabled => {
                    return Err(format!("{name} is disabled in the config"));
                }
                Some(hold) if hold.gate != Gate::Paused => format!("; it waits, because {}", hold.reason),
                _ => String::new(),
            };
            timer.start(now, true);
            let has_started =
                |saved: &Timer| is_it(saved) && last(saved).is_some_and(|last| last.at == now.into());
            // A sweep may have changed the row in between.
            if self.save(vec![timer]).await.0.iter().any(has_started) {
                self.changed.notify_one();
                return Ok(format!("asked for a run of {name}{later}"));
            }
        }
    }
}

fn unknown(name: &str, timers: &[Timer]) -> String {
    let names = Vec::from_iter(timers.iter().filter(|timer| timer.reminder().is_none()).map(Timer::name));
    match names.is_empty() {
        true => r#"the config has no watcher of kind "schedule""#.into(),
        false => format!("no schedule is named {name}; there are: {}", names.join(", ")),
    }
}

fn last(Timer { state, .. }: &Timer) -> Option<wire::LastTime> {
    let starting = state.starting.as_ref().map(|firing| (firing.due, Outcome::Waiting));
    let (at, outcome, task) = match (state.passed_over.or(starting), &state.last_run) {
        (Some((at, outcome)), _) => (at, outcome, None),
        (None, Some(run)) => (run.due, run.outcome, Some(run.task.to_string())),
        (None, None) => return None,
    };
    let outcome = match outcome {
        Outcome::Waiting => "waiting",
        Outcome::Running => "running",
        Outcome::Done => "done",
        Outcome::Error => "error",
        Outcome::Cancelled => "cancelled",
        Outcome::Missed => "missed",
        Outcome::Skipped => "skipped",
        Outcome::Elsewhere => "elsewhere",
    };
    Some(wire::LastTime { at: at.into(), outcome: outcome.into(), task })
}
