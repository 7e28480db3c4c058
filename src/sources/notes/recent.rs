//! Trees that were read a moment ago. A read costs the tab about the same for one request as for several, so those that
//! are about to start are read along with another, and their claims need no read of their own.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::block_tree::BlockTree;
use super::{Mentions, NAME};
use crate::config::Config;
use crate::core::{Task, TaskId};

/// A claim's read-back finds any edit since. This bounds how long an editor or a Stop can have gone unseen.
const FRESH_FOR: Duration = Duration::from_millis(400);
const MAX_READ_AHEAD: usize = 8;

#[derive(Default)]
pub struct Recent {
    /// Each with the time at which its read began.
    trees: BTreeMap<String, (Instant, BlockTree)>,
    last_claim_at: Option<Instant>,
    /// The requests whose reading ahead has begun lately, and when.
    ordered: BTreeMap<TaskId, Instant>,
}

impl Recent {
    pub fn add(&mut self, read_at: Instant, trees: BTreeMap<String, BlockTree>) {
        self.trees.extend(trees.into_iter().map(|(id, tree)| (id, (read_at, tree))));
        self.forget_stale();
    }

    pub fn forget_stale(&mut self) {
        self.trees.retain(|_, (read_at, _)| read_at.elapsed() < FRESH_FOR);
    }

    pub fn forget(&mut self, id: &TaskId) {
        self.trees.remove(id.as_str());
    }

    /// Notes a claim, and tells whether it follows so closely on the last that reading ahead for the next may pay.
    pub fn is_in_burst(&mut self) -> bool {
        self.last_claim_at.replace(Instant::now()).is_some_and(|at| at.elapsed() < FRESH_FOR)
    }
}

/// For a sweep: the requests that get the free slots, and the next ones.
pub fn read_ahead(config: &Config) -> usize {
    (2 * config.max_concurrent as usize).min(MAX_READ_AHEAD)
}

/// A follow-up's session may be written at any moment.
fn may_be_read_ahead(task: &Task) -> bool {
    task.thread == task.id
}

impl Mentions {
    /// The task's tree, if it is fresh and shows the task as its row does.
    pub(super) fn just_read(&self, task: &Task) -> Option<BlockTree> {
        let (read_at, tree) = self.cache.lock().recent.trees.get(task.id.as_str())?.clone();
        (read_at.elapsed() < FRESH_FOR && may_be_read_ahead(task) && self.changed(task, &tree).is_none())
            .then_some(tree)
    }

    /// Those of the requests that get the next free slots which no other claim has just read.
    pub(super) async fn to_read_ahead(&self) -> Vec<String> {
        let count = (self.context.config().max_concurrent as usize).min(MAX_READ_AHEAD);
        let next = self.context.ask(move |machine| {
            let next = machine.next_to_start(NAME).take(count).filter(|task| may_be_read_ahead(task));
            Vec::from_iter(next.map(|task| task.id.clone()))
        });
        let (mut next, now) = (next.await, Instant::now());
        let ordered = &mut self.cache.lock().recent.ordered;
        ordered.retain(|_, at| now - *at < FRESH_FOR / 2);
        next.retain(|id| !ordered.contains_key(id));
        ordered.extend(next.iter().map(|id| (id.clone(), now)));
        next.into_iter().map(String::from).collect()
    }
}
