//! Three real machines, one etcd and three copies of the notes, under partitions, sleep, crashes and late sync.
//!
//! `SEEDS=20000 cargo test --release --lib fleet::nothing_is_paid_twice` runs more seeds, and `SEED=n` replays one.

mod ledger;
mod network;
mod node;
mod notes;
mod stories;
mod user;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;

use fastrand::Rng;

use self::node::Node;
use super::etcd::Etcd;
use super::{EPOCH, NOTES, QUERY, SCHEDULE, each_seed, watcher_policy};
use crate::core::listing::{self, TableRow};
use crate::core::*;

const NAMES: [&str; 3] = ["laptop", "desktop", "server"];
const LEASE: Millis = 15 * SECOND;

type Scheduled = Box<dyn FnOnce(&mut World)>;

struct World {
    random: Rng,
    time: Millis,
    agenda: BTreeMap<(Millis, u64), Scheduled>,
    scheduled: u64,
    /// The chance of each fault, which is 0 once the world has healed.
    trouble: f64,
    /// How long a change may take to reach the notes' server, or to come from there.
    sync_delay: Millis,
    etcd: Etcd,
    etcd_down_until: Millis,
    nodes: Vec<Node>,
    server: notes::Server,
    ledger: ledger::Ledger,
    reached: BTreeSet<TableRow>,
    is_verbose: bool,
}

impl World {
    /// With no faults, the same clocks, and quick sync.
    fn calm(seed: u64) -> Self {
        let node = |name: &str| {
            let watchers = [("claude", NOTES), ("rows", QUERY), ("briefing", SCHEDULE)];
            let watchers = watchers.map(|(name, source)| WatcherPolicy {
                has_baseline: source == QUERY,
                ..watcher_policy(name, source, &[("claude", true)])
            });
            let fleet = Some(FleetPolicy { name: name.into(), lease_ms: LEASE });
            Node::new(Policy {
                max_concurrent: 2,
                runs_per_hour: 200,
                watchers: watchers.into(),
                fleet,
                ..Policy::default()
            })
        };
        Self {
            random: Rng::with_seed(seed),
            time: 0,
            agenda: BTreeMap::new(),
            scheduled: 0,
            trouble: 0.0,
            sync_delay: 100,
            etcd: Etcd::default(),
            etcd_down_until: 0,
            nodes: NAMES.map(node).into(),
            server: notes::Server::default(),
            ledger: ledger::Ledger::default(),
            reached: BTreeSet::new(),
            is_verbose: std::env::var_os("SEED").is_some(),
        }
    }

    fn troubled(seed: u64) -> Self {
        let mut world = Self::calm(seed);
        let random = &mut world.random;
        let (runs_per_hour, wake_budget) = ([4, 12, 200][random.usize(..3)], random.u32(2..8));
        for node in &mut world.nodes {
            (node.policy.runs_per_hour, node.policy.max_concurrent) = (runs_per_hour, random.u32(1..4));
            node.policy.watchers.iter_mut().for_each(|watcher| watcher.wake_budget = wake_budget);
            node.skew = [0, 2 * SECOND, 5 * MINUTE][random.usize(..3)] * random.i64(-100..=100) / 100;
        }
        world.trouble = [0.01, 0.04, 0.12][random.usize(..3)];
        world.sync_delay = [200, 10 * SECOND, 10 * MINUTE][random.usize(..3)];
        world.server.merges_keys = random.bool();
        world
    }

    fn start(&mut self) {
        (0..NAMES.len()).for_each(|n| self.start_daemon(n));
        self.expire_leases();
        self.pass(10 * SECOND);
    }

    fn play(&mut self) {
        self.start();
        for _ in 0..self.random.usize(10..80) {
            let longest = [20, SECOND, 20 * SECOND, 4 * MINUTE][self.random.usize(..4)];
            let pause = self.random.i64(0..longest);
            self.pass(pause);
            if self.chance(3.0 * self.trouble) { self.break_something() } else { self.act_as_user() }
        }
        self.log("healed");
        self.trouble = 0.0;
        self.settle();
        self.check_that_waiting_work_says_why();
        self.sync_delay = 200;
        while let Some(n) = (0..NAMES.len()).find(|&n| !self.machine(n).rows().pauses.is_empty()) {
            self.order(n, Order::Resume(Scope::All));
            self.settle();
        }
        self.retry_what_only_the_owner_can();
        self.check_that_everything_is_finished();
        self.drill();
        assert!(
            self.ledger.activity < 200 * u64::from(self.ledger.blocks + 1),
            "the machines outbid each other"
        );
    }

    /// Lets time pass until two hours go by with no write and no run.
    fn settle(&mut self) {
        for _ in 0..60 {
            let before = self.ledger.activity;
            self.pass(2 * HOUR);
            if self.ledger.activity == before
                && self.nodes.iter().all(|node| node.asleep_until < self.time - HOUR)
            {
                return;
            }
        }
        panic!("writes never cease");
    }

    fn break_something(&mut self) {
        let span = [5 * SECOND, 3 * MINUTE, 40 * MINUTE][self.random.usize(..3)];
        let (n, until) = (self.random.usize(..NAMES.len()), self.time + self.random.i64(0..span));
        let fault = self.random.u8(..15);
        self.log(("fault", fault, NAMES[n], until));
        match fault {
            0 | 1 => self.crash(n),
            2 => self.reboot(n),
            3..6 => self.sleep(n, until),
            6..9 => self.partition(n, until),
            9 => self.stop_etcd(until),
            10 | 11 => self.nodes[n].replica.stalled_until = until,
            12 => self.nodes[n].tab_closed_until = until,
            _ => self.nodes[n].outage_until = until,
        }
    }

    fn pass(&mut self, span: Millis) {
        let end = self.time + span;
        let mut in_this_second = (self.time / SECOND, 0);
        while let Some(entry) = self.agenda.first_entry().filter(|entry| entry.key().0 <= end) {
            let ((at, _), action) = entry.remove_entry();
            self.time = self.time.max(at);
            let second = self.time / SECOND;
            in_this_second = (second, if second == in_this_second.0 { in_this_second.1 + 1 } else { 0 });
            assert!(in_this_second.1 < 5000, "the machines spin");
            action(self);
        }
        self.time = end;
    }

    fn after(&mut self, delay: Millis, action: impl FnOnce(&mut Self) + 'static) {
        self.scheduled += 1;
        self.agenda.insert((self.time + delay.max(0), self.scheduled), Box::new(action));
    }

    fn chance(&mut self, probability: f64) -> bool {
        self.random.f64() < probability
    }

    fn fault(&mut self) -> bool {
        self.chance(self.trouble)
    }

    fn log(&self, what: impl Debug) {
        if self.is_verbose {
            println!("{:>10} {what:?}", self.time);
        }
    }
}

#[test]
fn nothing_is_paid_twice() {
    each_seed(150, |seed| {
        let mut world = World::troubled(seed);
        world.play();
        world.reached
    });
}
