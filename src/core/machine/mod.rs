//! The state machine: `(rows, now, input) -> (writes, effects)`, with no I/O, clock or randomness.
//!
//! It knows tasks, threads and runners, and nothing of what a source reads or writes. The caller commits
//! a step's writes, and only then carries out its effects.

mod admission;
mod approvals;
mod authors;
mod baselines;
mod batches;
mod blame;
mod budgets;
mod checkpoints;
mod commands;
mod conversations;
mod cooldowns;
mod counters;
mod effect;
mod fleet;
mod gates;
mod held_items;
mod input;
mod jobs;
mod lifecycle;
mod observe;
mod obstacles;
mod orders;
mod outbox;
mod pauses;
mod policy;
mod pool;
mod recovery;
mod renames;
mod rows;
mod runs;
mod spend;
mod stalls;
mod switches;
mod undo;
mod upkeep;
mod view;

use std::collections::{BTreeMap, BTreeSet};

pub use effect::{Effect, Job, Notice};
pub use fleet::{AbandonedRun, Turn};
pub use input::{
    Arrivals, CheckpointUpdate, Import, Input, ItemTasks, NewTask, Obstacle, Order, Orphan, PeerMessage,
    Purpose, SendResult, Sweep, UnreadyItem, WriteResult,
};
pub use policy::{FleetPolicy, Policy, RunnerPolicy, WatcherPolicy};
pub use renames::{Renames, own_runner_name};
pub use rows::Rows;
pub use view::{Plan, Seen};

use crate::core::{
    Action, DAY, Event, Ignored, Key, NoticeKind, Now, Party, Row, RunId, State, Steady, TaskId, Topic, Write,
};

/// What one input led to.
#[derive(Debug, Default)]
pub struct Step {
    pub writes: Vec<Write>,
    pub effects: Vec<Effect>,
    pub transitions: Vec<Transition>,
    /// Outbox rows that have used up their attempts.
    pub abandoned: Vec<Topic>,
    pub renames: Renames,
}

/// An event, and what the table made of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Transition {
    pub task: TaskId,
    pub from: State,
    pub event: Event,
    pub result: Result<(State, Vec<Action>), Ignored>,
}

/// Everything but `rows` is forgotten by a restart, and learnt again from the sources and the run folders.
#[derive(Debug)]
pub struct Machine {
    rows: Rows,
    policy: Policy,
    now: Now,
    /// Counts steps, to tell which reads overlapped which writes.
    tick: u64,
    /// The step of the last new baseline. Sweeps planned before it may have taken history for requests.
    rebaselined_in: u64,
    /// The step of the last rename. Sweeps planned before it use the old names.
    renamed_in: u64,
    /// The last step that may have changed what holds a source's items.
    holds_changed_in: u64,
    /// The last step that changed a row.
    written_in: u64,
    entropy: u128,
    step: Step,
    /// No daemon is running: orders are recorded, and nothing else moves.
    is_dormant: bool,
    switch: Option<String>,
    sources: BTreeMap<String, SourceState>,
    /// The obstacles that stop whole sources, by the notice that each calls for.
    lasting: BTreeMap<NoticeKind, obstacles::Lasting>,
    live: BTreeMap<TaskId, Box<jobs::Live>>,
    jobs: jobs::Pending,
    review: admission::Review,
    undos: undo::Undos,
    fleet: fleet::Fleet,
    /// Peers with a message that found no room.
    turned_away: BTreeSet<Party>,
    /// Outbox rows whose delivery is under way, and since when.
    sending: BTreeMap<Topic, Steady>,
    outbox_at: Option<Steady>,
    upkeep_at: Steady,
}

/// What the last sweep of a source said.
#[derive(Debug, PartialEq, Eq)]
struct SourceState {
    obstacle: Option<Obstacle>,
    obstacles_by_watcher: BTreeMap<String, Obstacle>,
    unready: Vec<UnreadyItem>,
    /// Another sweep has handed on some requests. Its rest may hold a command that stops one of them.
    is_mid_sweep: bool,
}

impl Machine {
    /// Run ids count up from `entropy`, which must differ from start to start.
    pub fn new(rows: Rows, now: Now, entropy: u64) -> Self {
        let mut machine = Self {
            rows,
            policy: Policy::default(),
            now,
            tick: 0,
            rebaselined_in: 0,
            renamed_in: 0,
            holds_changed_in: 0,
            written_in: 0,
            entropy: entropy.into(),
            step: Step::default(),
            is_dormant: false,
            switch: None,
            sources: BTreeMap::new(),
            lasting: BTreeMap::new(),
            live: BTreeMap::new(),
            jobs: jobs::Pending::default(),
            review: admission::Review::default(),
            undos: undo::Undos::default(),
            fleet: fleet::Fleet::default(),
            turned_away: BTreeSet::new(),
            sending: BTreeMap::new(),
            outbox_at: Some(now.steady),
            upkeep_at: now.steady,
        };
        machine.recover();
        machine
    }

    /// Makes it a machine for a command that has opened the store itself. A command that only reads can drop the step.
    pub fn lie_dormant(&mut self, policy: Policy) -> Step {
        (self.is_dormant, self.policy) = (true, policy);
        self.follow_renames();
        std::mem::take(&mut self.step)
    }

    pub fn is_dormant(&self) -> bool {
        self.is_dormant
    }

    pub fn step(&mut self, now: Now, input: Input) -> Step {
        self.now = now;
        self.tick += 1;
        let stops_before = self.owners_stops();
        match input {
            Input::Tick => {}
            Input::Configure(policy) => self.configure(policy),
            Input::Switch(reason) => self.set_switch(reason),
            Input::Swept(sweep) | Input::Found(sweep) if sweep.ticket < self.renamed_in => {}
            Input::Swept(sweep) => self.swept(sweep),
            Input::Found(part) => self.found(part),
            Input::PeerMessages(messages) => messages.into_iter().for_each(|message| self.receive(message)),
            Input::OwnerWrote(address) => self.owner_wrote(&address),
            Input::ApprovalAsked { id, address, text } => self.approval_asked(id, address, text, None),
            Input::Wrote { task, outcome } => self.wrote(&task, outcome),
            Input::Progress { run, progress } => self.progressed(run, progress),
            Input::Ended { run, at, report } => self.ended(run, at, report),
            Input::Sent { topic, outcome } => self.sent(&topic, outcome),
            Input::Order(order) => self.obey(order),
            Input::Seen(items) => items.into_iter().for_each(|item| self.put(Row::Cursor(item))),
            Input::Remember(fact) => self.put(Row::Fact(fact)),
            Input::Checkpoint(update) => self.update_checkpoint(*update),
            Input::Fleet(news) => self.hear_of_fleet(news),
            Input::WantTurn { id, source, watcher } => {
                self.want_turn(self.lone_task(id, &source, &watcher), None)
            }
            Input::Import(import) => self.import(import),
            Input::Adopt(orphan) => self.adopt(orphan),
            Input::Damaged => self.damaged(),
        }
        if self.is_dormant {
            let stopping = self
                .step
                .transitions
                .iter()
                .filter(|transition| matches!(transition.result, Ok((State::Stopping, _))));
            let runs = stopping.filter_map(|transition| self.rows.task(&transition.task)?.run());
            let stops: Vec<Effect> = runs.map(Effect::Stop).collect();
            self.step
                .effects
                .retain(|effect| matches!(effect, Effect::Discard { .. } | Effect::Answer { .. }));
            self.step.effects.extend(stops);
        } else {
            self.remove_expired_rows();
            self.wake_due_tasks();
            self.sweep_undone_tasks();
            self.follow_fleet();
            loop {
                self.review_queue();
                self.issue_jobs();
                if !self.follow_fleet() {
                    break;
                }
            }
            self.send_outbox();
            self.sweep_held_items(stops_before);
        }
        std::mem::take(&mut self.step)
    }

    /// When to send `Input::Tick`, if nothing else happens first.
    pub fn next_deadline(&self) -> Steady {
        if self.is_dormant {
            return self.now.steady + DAY;
        }
        [
            self.jobs.next_deadline(),
            self.undos.next_deadline(),
            self.fleet.next_deadline(),
            self.review.due_at,
            self.outbox_at,
        ]
        .into_iter()
        .flatten()
        .fold(self.upkeep_at, Steady::min)
    }

    fn configure(&mut self, policy: Policy) {
        self.policy = policy;
        self.follow_renames();
        self.start_baselines();
        self.reroute_jobs();
        self.look_at_fleet_again();
        self.review.request();
    }

    fn is_reachable(&self, source: &str) -> bool {
        self.sources.get(source).is_some_and(|state| state.obstacle.is_none())
    }

    fn put(&mut self, row: Row) {
        self.write(Write::Put(row));
    }

    fn delete(&mut self, key: Key) {
        self.write(Write::Delete(key));
    }

    fn write(&mut self, write: Write) {
        self.written_in = self.tick;
        if self.is_in_fleet() {
            self.fleet_row_changed(&write.key());
        }
        self.rows.apply(write.clone());
        self.step.writes.push(write);
    }

    fn request_sweep(&mut self, source: &str) {
        let effect = Effect::Sweep(source.to_owned());
        if !self.step.effects.contains(&effect) {
            self.step.effects.push(effect);
        }
    }

    fn new_id(&mut self) -> RunId {
        // In the top bits of the ULID's 80, so that the ids of one millisecond are in order and differ early.
        self.entropy += 1 << 64;
        RunId::new(self.now.wall, self.entropy)
    }
}
