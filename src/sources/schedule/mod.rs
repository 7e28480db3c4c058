//! Schedules in the config, and the reminders that runs set. This source only writes a block when a time comes, and
//! the one for blocks serves that as a task.

mod blocks;
mod commands;
mod config;
pub mod prompts;
mod reminders;
pub mod state;
mod sweep;
pub mod timer;
mod timetable;
pub mod wire;

use std::sync::Arc;

use async_trait::async_trait;
use tokio::sync::Notify;

pub use self::config::Schedule;
use super::{Context, Findings, Source, SourceKind, Tab};
use crate::config::{Config, SourceSettings};
use crate::core::{Job, Millis, Plan, SECOND, Task, Wall, WatcherPolicy, WriteResult, wall_clock};
use crate::km::bridge::Client;
use crate::util::check::Check;
use crate::util::mutex::Mutex;

impl SourceKind for Schedule {
    fn start(context: Arc<Context>, tab: Arc<Tab>) -> Arc<dyn Source> {
        Arc::new(Schedules {
            context,
            tab,
            up_since: wall_clock(),
            wake_at: Mutex::default(),
            changed: Arc::default(),
            commands: Default::default(),
        })
    }

    fn looks_at(&self) -> String {
        self.pattern_and_zone()
    }

    fn policy(&self, defaults: WatcherPolicy) -> WatcherPolicy {
        WatcherPolicy {
            destination: Tab::DESTINATION.into(),
            task_source: Some(Tab::BLOCK_SOURCE.into()),
            shows_status: true,
            reads_switch: true,
            ..defaults
        }
    }

    async fn doctor_in_notes(&self, name: &str, _: &Client) -> Check {
        let timetable = self.timetable();
        let next = timetable.after(wall_clock()).next().map(|time| timetable.local(time));
        let next = next.map(|time| time.strftime("; next on %a %F at %H:%M %Z").to_string());
        Check::ok(name, timetable.in_words() + &next.unwrap_or_default())
    }
}

pub struct Schedules {
    context: Arc<Context>,
    tab: Arc<Tab>,
    up_since: Wall,
    /// When the last sweep wanted the next.
    wake_at: Mutex<Option<Wall>>,
    changed: Arc<Notify>,
    /// One at a time, so that two cannot both take the last room.
    commands: tokio::sync::Mutex<()>,
}

#[async_trait]
impl Source for Schedules {
    fn name(&self) -> &'static str {
        Schedule::NAME
    }

    fn needs_tab(&self) -> bool {
        true
    }

    /// A timer stands still during sleep and ignores the wall clock, so the usual backstop stays. One that would fall
    /// just before a time is left out, since sweeps keep a distance.
    fn interval_ms(&self, config: &Config) -> Millis {
        let wait = self.wake_at.lock().map(|at| at - wall_clock() + 1);
        wait.filter(|&wait| wait < config.poll_interval_ms + SECOND).unwrap_or(config.poll_interval_ms)
    }

    fn sweep_requests(&self) -> Arc<Notify> {
        self.changed.clone()
    }

    async fn sweep(&self, plan: Plan) -> Findings {
        self.look(plan.is_routine).await
    }

    async fn write(&self, _: &Task, _: Job) -> WriteResult {
        WriteResult::Refused("a schedule's tasks are served as blocks".into())
    }
}
