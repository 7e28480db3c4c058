//! One look at the clock. The tab is asked only when a time is to run, or a reminder's note may have gone.

use std::collections::BTreeMap;

use super::config::Schedule;
use super::state::{Firing, Outcome};
use super::timer::Timer;
use super::{Schedules, blocks};
use crate::config::SourceSettings;
use crate::core::{
    CheckpointUpdate, Gate, Hold, Input, Obstacle, TaskId, Turn, UnreadyItem, Wall, wall_clock,
};
use crate::km::bridge::{BridgeError, Client};
use crate::sources::tab::switch;
use crate::sources::{Findings, Tab};

/// What the tab has said against starting.
#[derive(Default)]
struct Refusals {
    of_all: Option<Hold>,
    by_name: BTreeMap<String, String>,
    /// The times whose machine the fleet has not settled on.
    undecided: BTreeMap<String, Hold>,
}

impl Schedules {
    pub(super) async fn look(&self, is_routine: bool) -> Findings {
        let removals = self.context.ask(Timer::removals).await;
        removals.into_iter().for_each(|update| self.tell(update));
        let (timers, now) = self.save(self.timers().await.0).await;
        let needs_tab = |timer: &Timer| {
            timer.is_ready(now)
                || timer.state.starting.is_some()
                || timer.reminder().is_some() && timer.has_more()
        };
        let mut findings = Findings::default();
        let mut refusals = Refusals::default();
        if timers.iter().any(needs_tab)
            && let Err(error) = self.start_times(timers, is_routine, &mut refusals).await
        {
            let obstacle: Obstacle = self.tab.obstacle(&error).await;
            refusals.of_all = Some(obstacle.hold());
            findings.sweep.obstacle = Some(obstacle);
        }

        let (timers, now) = self.timers().await;
        let mut wake_at = Vec::from_iter(timers.iter().filter_map(|timer| timer.upcoming(now).next()));
        for timer in timers.iter().filter(|timer| timer.due(now).is_some() || timer.state.starting.is_some())
        {
            let refusal = refusals.by_name.remove(timer.name());
            findings.problems.extend(refusal.clone().map(|reason| (timer.watcher.clone(), reason)));
            let own = || timer.hold().filter(|_| timer.state.starting.is_none());
            let hold = refusal.map(|reason| Hold::new(Gate::Backoff, reason, None));
            match hold
                .or(refusals.undecided.remove(timer.name()))
                .or_else(own)
                .or_else(|| refusals.of_all.clone())
            {
                // It has come, or been asked for, during this sweep.
                None => wake_at.push(now),
                Some(hold) => {
                    let (watcher, id) = (timer.watcher.clone(), timer.name().into());
                    findings.sweep.unready.push(UnreadyItem { watcher, id, hold: Some(hold) });
                }
            }
        }
        *self.wake_at.lock() = wake_at.into_iter().min();
        findings
    }

    async fn start_times(
        &self,
        mut timers: Vec<Timer>,
        is_routine: bool,
        refusals: &mut Refusals,
    ) -> Result<(), BridgeError> {
        let client = self.tab.connect().await?;
        let has_work =
            timers.iter().any(|timer| timer.is_ready(wall_clock()) || timer.state.starting.is_some());
        blocks::check_notes(&client.unhurried(is_routine && !has_work), &mut timers).await?;
        let halt = if has_work { switch::halt(&client).await? } else { None };
        let may_start = has_work && halt.is_none();
        refusals.of_all = halt.map(|reason| Hold::new(Gate::KillSwitch, reason, None));

        // The tab may have taken long, or the machine have slept.
        let now = wall_clock();
        for timer in timers.iter_mut().filter(|_| may_start) {
            timer.pass_over(now, self.up_since);
            timer.start_if_ready(now);
        }
        let (timers, _) = self.save(timers).await;
        for timer in timers.into_iter().filter(|_| may_start) {
            let name = timer.name().to_owned();
            match self.open(&client, timer).await {
                Err(error) if error.would_recur() => {
                    refusals.by_name.insert(name, format!("its block cannot be written: {error}"));
                }
                opened => refusals.undecided.extend(opened?.map(|hold| (name, hold))),
            }
        }
        Ok(())
    }

    /// Gives the time that is starting, if there is one, its block and its task. Says why not, if that has to wait.
    async fn open(&self, client: &Client, mut timer: Timer) -> Result<Option<Hold>, BridgeError> {
        let Some(firing) = timer.state.starting.clone() else { return Ok(None) };
        let id = TaskId::from(firing.block_id(client.workspace().unwrap_or_default()).to_string());
        let update = match self.turn(&timer, id.clone()).await {
            Turn::Undecided(hold) => {
                if hold.gate == Gate::Elsewhere {
                    timer.skip_due_time(wall_clock());
                    timer.update(wall_clock()).into_iter().for_each(|update| self.tell(update));
                }
                return Ok(Some(hold));
            }
            Turn::Ours => self.create(client, timer, &firing).await?,
            // With a task, it can be retried here, and it gets a notice if it is stranded.
            Turn::Theirs => {
                timer.state.passed_over = timer.state.passed_over.or(Some((firing.due, Outcome::Elsewhere)));
                timer.open(id, Tab::BLOCK_SOURCE, wall_clock())
            }
        };
        update.into_iter().for_each(|update| self.tell(update));
        Ok(None)
    }

    /// A second copy of the block, synced late, would wipe out the first one's status.
    async fn turn(&self, timer: &Timer, id: TaskId) -> Turn {
        let (source, watcher) = (Schedule::NAME.to_owned(), timer.watcher.clone());
        self.context.scheduler.tell(Input::WantTurn { id: id.clone(), source, watcher });
        self.context.ask(move |machine| machine.turn(&id)).await
    }

    async fn create(
        &self,
        client: &Client,
        mut timer: Timer,
        firing: &Firing,
    ) -> Result<Option<CheckpointUpdate>, BridgeError> {
        let config = self.context.config();
        let schedule =
            config.enabled_or_not(&timer.watcher).and_then(|w| Some((w, w.settings.get::<Schedule>()?)));
        let parent_id = match (timer.reminder(), schedule) {
            (Some(reminder), _) => reminder.request.to_string(),
            (None, Some(schedule)) => blocks::destination(client, schedule, firing).await?,
            (None, None) => return Ok(None),
        };
        Ok(match blocks::create_for_time(client, &timer, firing, &parent_id).await {
            Err(error) if error.is_missing_block() && timer.reminder().is_some() => {
                timer.give_up();
                timer.update(wall_clock())
            }
            created => timer.open(created?, Tab::BLOCK_SOURCE, wall_clock()),
        })
    }

    /// As they are on disk, with the times passed over that will not run; and the moment for which that holds.
    pub(super) async fn timers(&self) -> (Vec<Timer>, Wall) {
        let config = self.context.config();
        let schedules =
            Vec::from_iter((config.watchers.iter().chain(&config.disabled_watchers)).filter_map(|watcher| {
                Some((watcher.name.clone(), watcher.settings.get::<Schedule>()?.clone()))
            }));
        let read = move |machine: &_| {
            let now = wall_clock();
            (Timer::all(machine, &schedules, now), now)
        };
        let (mut timers, now) = self.context.ask_after_commit(read).await;
        timers.iter_mut().for_each(|timer| timer.pass_over(now, self.up_since));
        (timers, now)
    }

    /// Commits what has changed, and reads the timers again, since the machine drops an update that is out of date.
    pub(super) async fn save(&self, timers: Vec<Timer>) -> (Vec<Timer>, Wall) {
        let now = wall_clock();
        let updates = Vec::from_iter(timers.iter().filter_map(|timer| timer.update(now)));
        if updates.is_empty() {
            return (timers, now);
        }
        updates.into_iter().for_each(|update| self.tell(update));
        self.timers().await
    }

    fn tell(&self, update: CheckpointUpdate) {
        self.context.scheduler.tell(Input::Checkpoint(Box::new(update)));
    }
}
