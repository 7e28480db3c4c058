//! A schedule, by the real rules. In every world it must start no wrong time. In a world of its own, where plain
//! arithmetic says which times should run, it must run exactly those.

use serde_json::json;

use super::notes::Block;
use super::*;
use crate::config::tests::{read, top};
use crate::sources::schedule::Schedule;
use crate::sources::schedule::timer::Timer;

pub const BRIEFING: &str = "briefing";
const BACKSTOP: Millis = MINUTE;

#[derive(Default)]
pub struct Clock {
    /// `None` once the world is to come to rest.
    schedule: Option<Schedule>,
    period: Millis,
    up_since: Wall,
    /// The time that each block stands for.
    pub blocks: BTreeMap<TaskId, Wall>,
    opened: BTreeSet<TaskId>,
}

impl World {
    pub(super) fn set_schedule(&mut self, every_minutes: Millis, catch_up_ms: Millis) {
        let cron =
            if every_minutes == 60 { "0 * * * *".into() } else { format!("*/{every_minutes} * * * *") };
        let watcher = json!({
            "kind": "schedule", "name": BRIEFING, "prompt": "Go.", "cron": cron, "timezone": "UTC", "catchUpMs": catch_up_ms,
        });
        self.clock.schedule =
            read(top(json!({"watchers": [watcher]}))).unwrap().watchers[0].settings.get().cloned();
        self.clock.period = every_minutes * MINUTE;
    }

    pub(super) fn start_clock(&mut self) {
        self.clock.up_since = self.now().wall;
        self.look_at_clock();
    }

    /// Lets a time that is starting get its task, and starts no more.
    pub(super) fn stop_clock(&mut self) {
        while self.timer().is_some_and(|timer| timer.state.starting.is_some()) {
            self.pass(BACKSTOP);
        }
        self.clock.schedule = None;
    }

    pub(super) fn remove_schedule(&mut self) {
        let is_orphan = |id: &&TaskId| !self.clock.opened.contains(*id);
        // A documented limit: a block that was written just as the store was lost stays as it is.
        let orphan = self.clock.blocks.keys().find(is_orphan).filter(|_| !self.ledger.was_damaged);
        assert_eq!(orphan, None, "a time has a block and no task");
        self.policy.watchers.retain(|watcher| first_name(&watcher.name) != BRIEFING);
        self.feed(Input::Configure(self.policy.clone()));
        for update in Timer::removals(self.daemon.machine.as_ref().unwrap()) {
            self.save_timer(Some(update));
        }
    }

    fn timer(&self) -> Option<Timer> {
        let (schedule, now) = (self.clock.schedule.clone()?, self.now().wall);
        let schedules = [(self.watcher(BRIEFING).name.clone(), schedule)];
        let mut timer = Timer::all(self.daemon.machine.as_ref()?, &schedules, now).pop()?;
        timer.pass_over(now, self.clock.up_since);
        Some(timer)
    }

    fn save_timer(&mut self, update: Option<CheckpointUpdate>) {
        update.into_iter().for_each(|update| self.feed(Input::Checkpoint(Box::new(update))));
    }

    /// The source's sweep. A crash may come at each commit, and while each command is on its way.
    fn look_at_clock(&mut self) {
        let now = self.now().wall;
        self.save_timer(self.timer().and_then(|timer| timer.update(now)));
        let Some(mut timer) = self.timer() else { return };
        if !timer.is_ready(now) && timer.state.starting.is_none() {
            let wait = timer.upcoming(now).next().map_or(BACKSTOP, |next| (next - now).min(BACKSTOP));
            return self.in_daemon(wait, Self::look_at_clock);
        }
        self.command(
            |_| (),
            move |world, answer| {
                if answer.is_err() {
                    return world.in_daemon(3 * SECOND, Self::look_at_clock);
                }
                let now = world.now().wall;
                let was_starting = timer.state.starting.is_some();
                timer.pass_over(now, world.clock.up_since);
                timer.start_if_ready(now);
                if let Some(firing) = timer.state.starting.as_ref().filter(|_| !was_starting) {
                    world.check_that_time_may_start(firing.due);
                }
                world.save_timer(timer.update(now));
                world.write_block_for_time();
            },
        );
    }

    fn write_block_for_time(&mut self) {
        let Some(timer) = self.timer() else { return };
        let Some(firing) = timer.state.starting.clone() else {
            return self.in_daemon(200, Self::look_at_clock);
        };
        let id = TaskId::from(firing.block_id("workspace").to_string());
        let block = Block {
            id: id.clone(),
            thread: id.clone(),
            watcher: BRIEFING.into(),
            is_linked: true,
            ..Block::default()
        };
        let create = move |world: &mut Self| {
            if world.clock.blocks.insert(block.id.clone(), firing.due).is_none() {
                world.record_ask(&block.id);
                world.notes.blocks.insert(block.id.clone(), block);
            }
        };
        self.command(create, move |world, answer| {
            if answer.is_ok() {
                world.save_timer(timer.open(id.clone(), NOTES, world.now().wall));
                world.clock.opened.extend(world.row(&id).map(|task| task.id.clone()));
            }
            world.in_daemon(200, Self::look_at_clock);
        });
    }

    fn check_that_time_may_start(&self, due: Wall) {
        let (late, Clock { schedule: Some(schedule), period, blocks, .. }) =
            (self.now().wall - due, &self.clock)
        else {
            return;
        };
        assert!(due.0 % period == 0 && (0..*period).contains(&late), "{due:?} is not the latest time");
        assert!(late <= schedule.catch_up_ms, "{due:?} starts {late} ms late");
        // A lost store forgets how far the clock had come. The ledger still allows no time a second run.
        let is_repeat = blocks.values().any(|&other| other >= due && other - due < DAY);
        assert!(!is_repeat || self.ledger.was_damaged, "{due:?} has been dealt with");
    }

    /// The wall clock's next time that is this many minutes past the hour.
    fn until_minute(&mut self, minute: Millis, more_hours: Millis) -> Millis {
        (minute * MINUTE - self.now().wall.0).rem_euclid(HOUR) + more_hours * HOUR
    }
}

/// What an hourly schedule has to do, as the user would work it out.
struct Expected {
    catch_up_ms: Millis,
    /// The furthest that the wall clock has been.
    furthest: Wall,
    times: BTreeSet<Wall>,
}

impl Expected {
    /// The times up to `now`, of those that the clock passes for the first time.
    fn new_times(&mut self, now: Wall) -> Vec<Wall> {
        let hours = self.furthest.0 / HOUR + 1..=now.0 / HOUR;
        self.furthest = self.furthest.max(now);
        hours.map(|hour| Wall(hour * HOUR)).collect()
    }

    fn each_runs(&mut self, now: Wall) {
        let times = self.new_times(now);
        self.times.extend(times);
    }

    fn latest_is_made_up(&mut self, now: Wall) {
        let latest = self.new_times(now).pop().filter(|&time| now - time <= self.catch_up_ms);
        self.times.extend(latest);
    }

    fn first_runs(&mut self, now: Wall) {
        let first = self.new_times(now).first().copied();
        self.times.extend(first);
    }
}

/// Each episode ends 10 or 30 minutes past an hour, clear of the times and of the limit on catching up.
fn play_episodes(seed: u64) {
    let mut world = World::new(seed, variable("SEED").is_some());
    let catch_up_ms = [20 * MINUTE, 12 * HOUR][world.random.usize(..2)];
    (world.trouble, world.runs.agent_loops, world.policy.runs_per_hour) = (0.0, false, 200);
    world.set_schedule(60, catch_up_ms);
    world.start_daemon();
    let mut expected = Expected { catch_up_ms, furthest: world.now().wall, times: BTreeSet::new() };
    let watcher = || Scope::Watcher(BRIEFING.into());
    for _ in 0..12 {
        let span = world.until_minute(55, 0);
        world.pass(span);
        expected.each_runs(world.now().wall);

        let (minute, hours) = ([10, 30][world.random.usize(..2)], world.random.i64(0..4));
        let (span, episode) = (world.until_minute(minute, hours), world.random.u8(..10));
        world.log(("episode", episode, span));
        match episode {
            0 => world.sleep(span + 24 * hours * HOUR),
            1 => {
                world.kill_daemon();
                world.pass(span);
                world.start_daemon();
            }
            2 => {
                world.tab.closed_until = world.time + span;
                world.pass(span);
            }
            3 => {
                world.order(Order::Pause(watcher()));
                world.pass(span);
                world.order(Order::Resume(watcher()));
            }
            4 => world.wall_skew += span,
            5 => world.wall_skew += span - 6 * HOUR,
            6 => {
                // The first time's task stays open.
                for is_held in [true, false] {
                    world.policy.watchers.iter_mut().for_each(|watcher| watcher.notify_only = is_held);
                    world.feed(Input::Configure(world.policy.clone()));
                    world.pass(if is_held { span } else { 0 });
                }
                expected.first_runs(world.now().wall);
            }
            _ => {
                world.pass(5 * MINUTE - 20);
                (0..8).for_each(|_| world.stumble());
            }
        }
        world.ledger.has_clock_jumped |= matches!(episode, 4 | 5);
        expected.latest_is_made_up(world.now().wall);
    }
    world.pass(2 * BACKSTOP);
    world.stop_clock();
    world.settle();

    let started = world.runs.folders.values().filter(|folder| folder.is_started);
    let mut ran = Vec::from_iter(started.map(|folder| world.clock.blocks[&folder.task.id]));
    ran.sort();
    assert_eq!(ran, Vec::from_iter(expected.times), "seed {seed}");
    assert_eq!(world.clock.blocks.len(), ran.len(), "seed {seed}: a block has had no run");
    world.check_that_everything_is_finished();
}

impl World {
    /// A moment later, the daemon dies and starts again, an acknowledgement is lost, or the tab stalls.
    fn stumble(&mut self) {
        let pause = self.random.i64(0..80);
        self.pass(pause);
        match self.random.u8(..5) {
            0 => self.tab.bridge_life += 1,
            1 => self.tab.frozen_until = self.time + self.random.i64(0..200),
            _ => {
                self.kill_daemon();
                self.start_daemon();
            }
        }
    }
}

#[test]
fn each_time_that_should_have_a_run_has_exactly_one() {
    let seeds = variable("SEED").map_or(0..variable("SEEDS").unwrap_or(400) / 8, |seed| seed..seed + 1);
    seeds.for_each(play_episodes);
}
