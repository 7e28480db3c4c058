//! The real machine against a fake world, on virtual time. A seed decides everything: the config, what the user
//! does, and what breaks. Faults go on for a while and then stop, and the world's own ledger judges the result.
//!
//! `SEEDS=100000 cargo test --release --lib every_transition_is_reached` runs more seeds, and `SEED=n` replays one with a trace.

mod alone;
mod board;
mod commands;
mod daemon;
mod etcd;
mod faults;
mod fleet;
mod hangs;
mod ledger;
mod mail;
mod notes;
mod provider;
mod runs;
mod schedules;
mod tab;
mod user;
mod watchers;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;
use std::panic::{RefUnwindSafe, catch_unwind};
use std::sync::Mutex;

use fastrand::Rng;
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use self::watchers::{baseline_of, first_name};
use crate::core::listing::{self, TableRow};
use crate::core::*;
use crate::limits::RETENTION;

const EPOCH: Millis = 1_798_000_000_000;
const NOTES: &str = "notes";
const BOARD: &str = "board";
const MAIL: &str = "mail";
const QUERY: &str = "query";
const SCHEDULE: &str = "schedule";

type Scheduled = Box<dyn FnOnce(&mut World)>;

struct World {
    random: Rng,
    /// True time, which no fault changes.
    time: Millis,
    wall_skew: Millis,
    slept: Millis,
    agenda: BTreeMap<(Millis, u64), Scheduled>,
    scheduled: u64,
    /// The chance of each fault, which is 0 once the world has healed.
    trouble: f64,
    policy: Policy,
    is_switched_off: bool,
    renamings: u32,
    hang: hangs::Hang,
    clock: schedules::Clock,
    daemon: daemon::Daemon,
    etcd: etcd::Etcd,
    tab: tab::Tab,
    board: board::Board,
    mail: mail::Mail,
    notes: notes::Notes,
    provider: provider::Provider,
    runs: runs::Runs,
    ledger: ledger::Ledger,
    reached: BTreeSet<TableRow>,
    trace: Xxh3,
    is_verbose: bool,
}

impl World {
    fn new(seed: u64, is_verbose: bool) -> Self {
        let mut random = Rng::with_seed(seed);
        let mut watcher = |name: &str, source: &str, runners: &[(&str, bool)]| WatcherPolicy {
            wake_budget: random.u32(2..8),
            stream_reply: random.bool(),
            ..watcher_policy(name, source, runners)
        };
        let (claude, codex) = (("claude", true), ("codex", true));
        let (spare, channel) = (("spare", true), ("channel", false));
        let mut watchers = vec![
            watcher("claude", NOTES, &[claude, spare]),
            watcher("codex", NOTES, &[codex]),
            watcher("ambient", NOTES, &[channel]),
            watcher("rows", QUERY, &[claude]),
            watcher("ambient rows", QUERY, &[channel]),
            watcher("board", BOARD, &[claude, codex]),
            watcher(MAIL, MAIL, &[claude, spare]),
            watcher(schedules::BRIEFING, SCHEDULE, &[claude, spare]),
        ];
        watchers[3].runners[0].model = Some(provider::LARGE_MODEL.into());
        // In a third of the worlds, these write in one checkout. The first has a runner that does not.
        for (watcher, runner) in
            [(0, 0), (1, 0), (5, 0), (5, 1)].into_iter().filter(|_| seed.is_multiple_of(3))
        {
            watchers[watcher].runners[runner].folders.push("checkout".into());
        }
        let runs_per_hour = [4, 12, 200][random.usize(..3)];
        Self {
            policy: Policy { max_concurrent: random.u32(1..5), runs_per_hour, watchers, ..Policy::default() },
            trouble: [0.01, 0.04, 0.15][random.usize(..3)],
            runs: runs::Runs::new(random.u8(..5) == 0),
            random,
            time: 0,
            wall_skew: 0,
            slept: 0,
            agenda: BTreeMap::new(),
            scheduled: 0,
            is_switched_off: false,
            renamings: 0,
            hang: hangs::Hang::default(),
            clock: schedules::Clock::default(),
            daemon: daemon::Daemon::default(),
            etcd: etcd::Etcd::default(),
            tab: tab::Tab::default(),
            board: board::Board::default(),
            mail: mail::Mail::default(),
            notes: notes::Notes::default(),
            provider: provider::Provider::default(),
            ledger: ledger::Ledger::default(),
            reached: BTreeSet::new(),
            trace: Xxh3::new(),
            is_verbose,
        }
    }

    fn play(&mut self) {
        self.notes.properties_are_blocks = self.random.bool();
        let (minutes, catch_up_ms) =
            ([2, 15][self.random.usize(..2)], [MINUTE, 12 * HOUR][self.random.usize(..2)]);
        self.set_schedule(minutes, catch_up_ms);
        self.start_daemon();
        for _ in 0..self.random.usize(10..150) {
            let longest = [20, SECOND, 20 * SECOND, 4 * MINUTE][self.random.usize(..4)];
            let pause = self.random.i64(0..longest);
            self.pass(pause);
            if self.chance(3.0 * self.trouble) { self.break_something() } else { self.act_as_user() }
        }

        self.heal();
        self.stop_clock();
        self.settle();
        self.check_that_waiting_work_says_why();

        self.is_switched_off = false;
        self.runs.agent_loops = false;
        self.policy.watchers.iter_mut().for_each(|watcher| watcher.notify_only = false);
        self.feed(Input::Switch(None));
        self.feed(Input::Configure(self.policy.clone()));
        self.settle();
        while self.has_pauses() {
            self.order(Order::Resume(Scope::All));
            self.settle();
        }
        self.undo_an_answer();
        self.drill();
        self.check_that_everything_is_finished();
        self.check_that_commands_are_marked();
        self.check_that_the_board_is_served();
        self.check_that_the_mail_is_served();

        self.remove_schedule();
        self.sleep(RETENTION);
        self.pass(2 * HOUR);
        self.check_that_finished_rows_are_gone();
    }

    /// Lets time pass until two hours go by with no write to the notes, no run and no notice.
    fn settle(&mut self) {
        for round in 0..60 {
            // Many looping threads that share a small hourly budget may each stay within their daily one.
            self.runs.agent_loops &= round < 40 || self.policy.runs_per_hour > 100;
            let before = self.ledger.activity;
            self.pass(2 * HOUR);
            if self.ledger.activity == before && !self.has_resting_runner() {
                return;
            }
        }
        panic!("writes never cease");
    }

    fn pass(&mut self, span: Millis) {
        let end = self.time + span;
        let mut in_this_second = (self.time / SECOND, 0);
        while let Some(entry) = self.agenda.first_entry().filter(|entry| entry.key().0 <= end) {
            let ((at, _), action) = entry.remove_entry();
            self.time = self.time.max(at);
            let second = self.time / SECOND;
            in_this_second = (second, if second == in_this_second.0 { in_this_second.1 + 1 } else { 0 });
            assert!(in_this_second.1 < 20_000, "the machine spins");
            action(self);
        }
        self.time = self.time.max(end);
    }

    fn after(&mut self, delay: Millis, action: impl FnOnce(&mut Self) + 'static) {
        self.scheduled += 1;
        self.agenda.insert((self.time + delay.max(0), self.scheduled), Box::new(action));
    }

    fn now(&self) -> Now {
        Now {
            wall: Wall(EPOCH + self.time + self.wall_skew),
            steady: Steady(EPOCH + self.time),
            awake: Awake(self.time - self.slept),
        }
    }

    fn chance(&mut self, probability: f64) -> bool {
        self.random.f64() < probability
    }

    fn fault(&mut self) -> bool {
        self.chance(self.trouble)
    }

    fn log(&mut self, what: impl Debug) {
        self.trace.update(&self.time.to_le_bytes());
        self.trace.update(&self.random.get_seed().to_le_bytes());
        if self.is_verbose {
            println!("{:>10} {what:?}", self.time);
        }
    }
}

/// Each runner is a name, and whether it spawns a process.
fn watcher_policy(name: &str, source: &str, runners: &[(&str, bool)]) -> WatcherPolicy {
    WatcherPolicy {
        name: name.into(),
        source: source.into(),
        identity: xxh3_64(name.as_bytes()),
        has_baseline: matches!(source, NOTES | QUERY),
        destination: if source == SCHEDULE { NOTES } else { source }.into(),
        runners: runners
            .iter()
            .map(|&(name, spawns)| RunnerPolicy {
                name: name.into(),
                executor: spawns.then(|| executor_of(name)),
                model: None,
                subscription: true,
                folders: Vec::new(),
            })
            .collect(),
        shows_status: matches!(source, NOTES | SCHEDULE),
        counts_attempts: source == BOARD,
        max_attempts: match source {
            QUERY => 1,
            BOARD | MAIL => u32::MAX,
            _ => 3,
        },
        task_source: (source == SCHEDULE).then(|| NOTES.into()),
        wake_budget: 12,
        notify_only: false,
        allow_from: None,
        stream_reply: false,
        batch_size: 3,
        reads_switch: matches!(source, NOTES | QUERY),
        is_exclusive: source == MAIL,
        peers: mail::PEERS.into_iter().filter(|_| source == MAIL).map(String::from).collect(),
        debounce_ms: mail::DEBOUNCE,
    }
}

fn executor_of(runner: &str) -> Executor {
    Executor::new(if runner == "codex" { "codex" } else { "claude" })
}

fn simulate(seed: u64, is_verbose: bool) -> World {
    let mut world = World::new(seed, is_verbose);
    world.play();
    world
}

fn variable(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|value| value.parse().unwrap())
}

/// Gives the rows of the table that the seeds have reached, unless only one is replayed.
fn each_seed(
    by_default: u64,
    play: impl Fn(u64) -> BTreeSet<TableRow> + Sync + RefUnwindSafe,
) -> Option<BTreeSet<TableRow>> {
    if let Some(seed) = variable("SEED") {
        play(seed);
        return None;
    }
    let seeds = variable("SEEDS").unwrap_or(by_default);
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    let (reached, failed) = (Mutex::new(BTreeSet::new()), Mutex::new(BTreeSet::new()));
    let share = |first: usize| {
        for seed in (first as u64..seeds).step_by(threads) {
            match catch_unwind(|| play(seed)) {
                Ok(transitions) => reached.lock().unwrap().extend(transitions),
                Err(_) => {
                    println!("replay this test with SEED={seed}");
                    failed.lock().unwrap().insert(seed);
                }
            }
        }
    };
    std::thread::scope(|scope| (0..threads).for_each(|first| _ = scope.spawn(move || share(first))));
    let (reached, failed) = (reached.into_inner().unwrap(), failed.into_inner().unwrap());
    assert!(failed.is_empty(), "{} of {seeds} seeds failed", failed.len());
    Some(reached)
}

#[test]
fn the_promises_hold_and_every_transition_is_reached() {
    let Some(reached) = each_seed(400, |seed| simulate(seed, variable("SEED").is_some()).reached) else {
        return;
    };
    let listed = listing::rows();
    let unlisted: Vec<_> = reached.difference(&listed).collect();
    assert!(unlisted.is_empty(), "the docs' table lacks {unlisted:?}");
    // `restore` works on the stored rows, with no machine. The other needs a second machine, as in `fleet`.
    let is_ours = |row: &&TableRow| !["MayHaveRun", "Superseded"].contains(&&row.event[..]);
    let missed: Vec<_> = listed.difference(&reached).filter(is_ours).collect();
    assert!(missed.is_empty(), "no seed reaches {missed:?}");
}

#[test]
fn the_promises_hold_in_a_fleet_of_one() {
    each_seed(40, |seed| {
        let mut world = World::new(seed, variable("SEED").is_some());
        world.join_a_fleet();
        world.play();
        world.reached
    });
}

#[test]
fn a_seed_replays_exactly() {
    let replay = |seed| {
        let world = simulate(seed, false);
        (world.trace.digest(), world.daemon.disk)
    };
    assert!(replay(7) == replay(7));
    assert_ne!(replay(7).0, replay(8).0);
}
