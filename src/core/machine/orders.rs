//! What the owner does by hand.

use super::{Machine, Order, Rows};
use crate::core::{Address, Event, Now, Scan, Scope, State, Task, TaskId};

impl Machine {
    /// Why the order cannot be carried out, if it cannot.
    pub fn objection(&self, order: &Order, now: Now) -> Option<String> {
        let refusal = |id: &TaskId, event: Event| match self.rows.task(id) {
            Some(task) => {
                task.would_ignore(&event, &self.rules(&task)).map(|reason| format!("{id} {reason}"))
            }
            None => Some(format!("no task has the id {id}")),
        };
        let unknown_watcher = |name: &str| {
            let names: Vec<&str> = self.policy.watchers.iter().map(|watcher| watcher.name.as_str()).collect();
            (!names.contains(&name))
                .then(|| format!("no watcher is named {name}; there are: {}", names.join(", ")))
        };
        if let Some(objection) = self.fleet_objection(order) {
            return Some(objection);
        }
        match order {
            Order::Retry(id) if self.rows.conversations.contains_key(id) => match self.first_queued_in(id) {
                None => Some(format!("no message waits in {id}")),
                Some(task) => self.needs_the_owner(task).then(|| {
                    format!("a pause or a budget holds {id}; `explain` says which, and `retry` of one message passes it")
                }),
            },
            Order::Cancel(id) if self.rows.conversations.contains_key(id) => {
                self.named_by(id).is_empty().then(|| format!("nothing waits in {id}"))
            }
            Order::Retry(id) if self.is_spent_decision(id) => {
                Some(format!("{id} has had its wake; a decision gets only one"))
            }
            Order::Retry(id) if self.is_closing_batch(id) => {
                Some(format!("{id} shared a failed run with others, whose statuses are still being written; try again"))
            }
            Order::Cancel(id) => refusal(id, Event::Cancel),
            Order::Retry(id) => refusal(id, Event::Retry),
            Order::RetryTogether(ids) => ids.iter().find_map(|id| refusal(id, Event::Retry)),
            Order::Decide(id, _) => self.objection_to_deciding(*id, now.steady),
            Order::Rebaseline(name) => unknown_watcher(name).or_else(|| {
                let has_none = !self.policy.watcher(name)?.has_baseline;
                has_none.then(|| format!("{name} has no baseline; `pause` or `cancel` holds its tasks back"))
            }),
            Order::Pause(Scope::Watcher(name)) => unknown_watcher(name),
            Order::Pause(Scope::Thread(id)) => {
                self.address_of(id).is_none().then(|| format!("no thread has the id {id}"))
            }
            Order::Pause(Scope::All) | Order::Resume(Scope::All) | Order::Unpause(_) => None,
            Order::Resume(scope) if self.pauses_within(scope).next().is_some() => None,
            Order::Resume(scope @ Scope::Watcher(name)) => {
                unknown_watcher(name).or_else(|| self.wider_pause_than(scope))
            }
            Order::Resume(scope @ Scope::Thread(id)) => match self.address_of(id) {
                Some(_) => self.wider_pause_than(scope),
                None => Some(format!("no thread has the id {id}")),
            },
        }
    }

    /// What still holds a scope that has no pause of its own, and how to lift it.
    pub fn wider_pause_than(&self, scope: &Scope) -> Option<String> {
        if self.rows.pauses.contains_key(&Scope::All) {
            return Some("everything is paused; use `resume --all`".into());
        }
        let Scope::Thread(id) = scope else { return None };
        let name = self.address_of(id)?.party.watcher;
        let is_paused = self.rows.pauses.contains_key(&Scope::Watcher(name.clone()));
        is_paused.then(|| format!("its whole watcher is paused; use `resume --watcher {name}`"))
    }

    /// The task with this id, or all that are unanswered in a peer's thread, which is no task itself.
    fn named_by(&self, id: &TaskId) -> Vec<TaskId> {
        if self.rows.has_task(id) {
            return vec![id.clone()];
        }
        let is_unanswered = |task: &&Task| task.would_ignore(&Event::Cancel, &self.rules(task)).is_none();
        self.rows.open_in(id).filter(is_unanswered).map(|task| task.id.clone()).collect()
    }

    fn first_queued_in<'a>(&'a self, thread: &'a TaskId) -> Option<&'a Task> {
        self.rows.open_in(thread).find(|task| task.state().is_queued())
    }

    fn address_of(&self, thread: &TaskId) -> Option<Address> {
        if let Some(conversation) = self.rows.conversations.get(thread) {
            return Some(conversation.address.clone());
        }
        let closed = || self.rows.closed_tasks(&Scan::FollowUpsIn(thread.clone())).next();
        let task = self.task(thread).or_else(|| self.rows.open_in(thread).next().cloned()).or_else(closed)?;
        Some(Address { thread: thread.clone(), ..task.address() })
    }

    pub(super) fn obey(&mut self, order: Order) {
        // Even a task that has finished may have been asked for again since the last sweep.
        if let Order::Cancel(id) = &order
            && let Some(mut task) = self.task(id)
        {
            task.ask.cancelled_at = Some(self.now.wall);
            self.save(&task);
        }
        if self.objection(&order, self.now).is_some() {
            return;
        }
        match order {
            Order::Cancel(id) => {
                for id in self.named_by(&id) {
                    let Some(mut task) = self.task(&id) else { continue };
                    self.take_over(&mut task);
                    self.fire(&mut task, Event::Cancel);
                }
            }
            Order::Retry(id) => {
                let task = self.task(&id).or_else(|| self.first_queued_in(&id).cloned());
                task.into_iter().for_each(|task| self.retry(task));
            }
            Order::RetryTogether(ids) => {
                self.retry_together(ids.iter().filter_map(|id| self.task(id)).collect())
            }
            Order::Pause(scope) => {
                let address = if let Scope::Thread(id) = &scope { self.address_of(id) } else { None };
                self.pause(scope, address, None);
            }
            Order::Resume(scope) => self.resume(&scope),
            Order::Unpause(scope) => self.lift(Vec::from_iter(self.rows.pauses.get(&scope).cloned())),
            Order::Rebaseline(watcher) => self.rebaseline(&watcher),
            Order::Decide(id, decision) => self.decide(id, decision),
        }
    }

    fn retry(&mut self, task: Task) {
        let is_peers_message = task.state().is_queued() && task.peer.is_some() && !task.ask.is_explicit();
        if is_peers_message && !self.needs_the_owner(&task) {
            self.end_cooldowns(&task);
            self.request_sweep(&task.source);
            // As an ask of the owner's, it would leave the thread's other messages to a second run.
            self.end_delays(&task.address());
        } else {
            self.retry_together(self.rows.failed_with(&task).into_iter().chain([task]).collect());
        }
    }

    fn retry_together(&mut self, tasks: Vec<Task>) {
        let is_batch = tasks.len() > 1;
        for (place, mut task) in (0..).zip(tasks.into_iter().rev()) {
            self.end_cooldowns(&task);
            self.request_sweep(&task.source);
            self.take_over(&mut task);
            self.fire(&mut task, Event::Retry);
            if is_batch {
                // One run again, in the same order, so that the newest request gets the reply.
                (task.ask.shares_run, task.ask.order) = (true, self.now.wall - place);
                self.save(&task);
            }
        }
    }

    /// Each would be queued as its status lands, and so have a run of its own.
    fn is_closing_batch(&self, id: &TaskId) -> bool {
        let Some(leader) = self.rows.task(id).filter(|task| task.has_failed()) else { return false };
        let earlier = self.rows.failed_with(&leader);
        match leader.state() {
            State::Delivering => !self.batch_of(&leader).is_empty(),
            _ => !earlier.is_empty() && !earlier.iter().chain([&*leader]).all(Task::is_closed),
        }
    }
}

impl Rows {
    /// The earlier requests that failed in this task's last run, and have not been asked for since. Oldest first.
    pub fn failed_with(&self, leader: &Task) -> Vec<Task> {
        let run = leader.last_run.filter(|_| leader.has_failed()).and_then(|run| self.run(run));
        let batched = run.filter(|run| run.task == leader.id).and_then(|run| run.batched).unwrap_or_default();
        let has_its_ending =
            |task: &Task| task.has_failed() && task.attempts.reply_key == leader.attempts.reply_key;
        batched.iter().filter_map(|id| Some(self.task(id)?.into_owned())).filter(has_its_ending).collect()
    }
}
