//! The machine with its store: inputs go in, and effects come out only once their writes are on disk.

use std::collections::BTreeMap;

use tracing::{debug, info, warn};

use super::clock::Clock;
use super::notices::kind_name;
use crate::core::{
    Cooldown, Effect, Ending, Event, Input, Machine, Now, Policy, Report, Row, Rows, State, Step, Topic,
    Transition, Verdict, Write,
};
use crate::store::{Store, StoreError};
use crate::util::timestamp::Timestamp;

pub struct Ledger {
    machine: Machine,
    store: Store,
    clock: Clock,
    uncommitted: Step,
}

impl Ledger {
    pub fn new(store: Store, rows: Rows) -> Self {
        let clock = Clock::resume(rows.anchor.as_ref());
        let entropy = getrandom::u64().unwrap_or_else(|_| std::process::id().into());
        Self { machine: Machine::new(rows, clock.now(), entropy), store, clock, uncommitted: Step::default() }
    }

    pub fn lie_dormant(&mut self, policy: Policy, may_write: bool) {
        let step = self.machine.lie_dormant(policy);
        self.uncommitted.writes.extend(step.writes.into_iter().filter(|_| may_write));
    }

    pub fn machine(&self) -> &Machine {
        &self.machine
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    pub fn now(&self) -> Now {
        self.clock.now()
    }

    pub fn apply(&mut self, input: Input) {
        let causes = |machine: &Machine| -> BTreeMap<String, String> {
            let cooldowns = machine.rows().cooldowns.values();
            cooldowns.map(|cooldown| (resting(cooldown), cooldown.cause.clone())).collect()
        };
        let (before, restored_at) = (causes(&self.machine), self.machine.fleet_restored_at());
        let step = self.machine.step(self.clock.now(), input);
        log_outages(&before, &causes(&self.machine));
        if let Some(at) = self.machine.fleet_restored_at().filter(|&at| restored_at != Some(at)) {
            warn!(
                "etcd was found restored or emptied at {}, so requests from before then wait for `retry`",
                Timestamp::from(at)
            );
        }
        step.transitions.iter().for_each(|transition| self.log(transition));
        step.renames.0.iter().for_each(|(old, new)| info!("the watcher {old} is now named {new}"));
        step.abandoned.iter().for_each(log_abandoned);
        self.uncommitted.writes.extend(step.writes);
        self.uncommitted.effects.extend(step.effects);
    }

    /// One batch for all the inputs since the last commit.
    pub fn commit(&mut self) -> Result<Vec<Effect>, StoreError> {
        self.store.confirm_reads()?;
        self.store.keep_place()?;
        let Step { mut writes, effects, .. } = std::mem::take(&mut self.uncommitted);
        if !writes.is_empty() {
            writes.push(Write::Put(Row::Anchor(self.clock.anchor())));
            self.store.commit(writes)?;
        }
        Ok(effects)
    }

    fn log(&self, transition: &Transition) {
        let Transition { task: id, from, event, result } = transition;
        let (to, actions) = match result {
            Ok(applied) => applied,
            Err(reason) => return debug!("{id} {reason}, so {event:?} is ignored in {from:?}"),
        };
        debug!("{id}: {from:?} -> {to:?} ({event:?}) {actions:?}");
        let Some(task) = self.machine.rows().task(id) else { return };
        let watcher = &task.watcher;
        let run = task.run().filter(|_| *to == State::Starting).and_then(|run| self.machine.rows().run(run));
        let is_new_outcome = from != to && !matches!(event, Event::Inherited(_) | Event::TargetRestored);
        match (event, to, task.ending(), run) {
            (_, State::Starting, _, Some(run)) if from != to => {
                info!("{watcher}: {id}: run {} starts (attempt {})", run.id, run.attempt)
            }
            (_, State::Handed, ..) => info!("{watcher}: {id}: handed to the ambient session"),
            (_, State::Delivering, Some(Ending::Failed(cause)), _) if is_new_outcome => {
                warn!("{watcher}: {id}: {cause}")
            }
            (Event::Marked, _, Some(Ending::Done), _) => info!("{watcher}: {id}: done"),
            (
                Event::RunEnded {
                    report: Report { verdict: Verdict::Failed { cause } | Verdict::Rejected { cause }, .. },
                    ..
                },
                State::Waiting,
                ..,
            ) => {
                warn!("{watcher}: {id}: its run failed, so it waits for another: {cause}")
            }
            (Event::RunEnded { .. } | Event::TimedOut, State::Waiting, ..) => {
                warn!("{watcher}: {id}: its run did not finish, so it waits for another")
            }
            (_, State::Parked, ..) => warn!("{watcher}: {id}: it is deleted, so its answer is parked"),
            (Event::Adopted { run, delivered: None, .. }, ..) => {
                warn!("{watcher}: {id}: recovered run {run} from its folder")
            }
            _ => {}
        }
    }
}

fn log_abandoned(topic: &Topic) {
    match topic {
        Topic::Notice { kind, .. } => {
            warn!("gave up on the notice {:?}, which some channel has not taken", kind_name(*kind))
        }
        Topic::Message { thread } => warn!("{thread}: gave up telling the thread of its pause or resumption"),
    }
}

fn resting(Cooldown { runner, model, .. }: &Cooldown) -> String {
    model.as_ref().map_or_else(|| runner.clone(), |model| format!("{runner} ({model} model)"))
}

/// Takes the causes by runner, before and after a step.
fn log_outages(before: &BTreeMap<String, String>, after: &BTreeMap<String, String>) {
    for (runner, cause) in after.iter().filter(|(runner, cause)| before.get(*runner) != Some(cause)) {
        warn!("requests for {runner} wait: {cause}");
    }
    for runner in before.keys().filter(|runner| !after.contains_key(*runner)) {
        info!("{runner} works again");
    }
}
