//! Carrying out an order that the owner has typed. The order and its task go into one commit, so it acts once.

use super::{Machine, Order};
use crate::core::{Ask, Command, Decision, Ending, Event, Observation, Scope, Task, TaskId, Verb};

impl Machine {
    /// The task is queued or closed.
    pub(super) fn commanded(&mut self, mut task: Task, command: &Command, observation: &Observation) {
        if task.state().is_queued() {
            // It was a request while it was being typed.
            self.fire(&mut task, Event::Withdrawn { has_status: false });
        }
        if !command.is_finished() {
            return;
        }
        let is_same = task.ask.command.is_some() && task.ask.digest == command.digest;
        if is_same && observation.asked_at <= task.ask.asked_at {
            return self.correct_when_still(task, observation);
        }
        if !self.wins_command(&task, command, observation) {
            return;
        }
        let order = command.refusal.clone().map_or_else(|| self.order_for(command), Err);
        let ending = match order {
            Ok(order) => {
                order.into_iter().for_each(|order| self.obey(order));
                Ending::Done
            }
            Err(reason) => Ending::Failed(reason),
        };
        // A thread of its own, or its status would hold up the requests around it.
        (task.watcher, task.thread) = (command.watcher.clone(), task.id.clone());
        let ask = Ask {
            order: command.written_at.min(self.now.wall),
            digest: command.digest,
            asked_at: observation.asked_at,
            title: Some(command.verb.name().into()),
            command: Some(command.verb),
            ..Ask::default()
        };
        self.fire(&mut task, Event::Commanded(ask, ending));
    }

    /// `None` for what the source has to do.
    fn order_for(&self, command: &Command) -> Result<Option<Order>, String> {
        let name = command.verb.name();
        let rows_above = Vec::from_iter(command.above.iter().filter_map(|id| self.task(id)));
        let above = rows_above.iter().filter(|task| task.ending() != Some(&Ending::Withdrawn));
        let is_task = |id: &&TaskId| {
            Some(*id) == command.nearest_task.as_ref() || above.clone().any(|task| task.id == **id)
        };
        let nearest = command.above.iter().find(is_task);
        let nearest = nearest.ok_or_else(|| format!("write {name} under the request that it is for"))?;
        let thread = above.clone().next().map_or(nearest, |task| &task.thread);
        let order = match command.verb {
            Verb::Undo => return Ok(None),
            // Never one further up, which would pay for a run that nobody has asked for.
            Verb::Retry => Order::Retry(nearest.clone()),
            Verb::Stop => {
                // A thread has one run at a time, so that one is meant wherever it is.
                let running = self.rows.open_in(thread).filter(|task| task.state().holds_slot());
                let can_stop = |task: &&Task| task.would_ignore(&Event::Cancel, &self.rules(task)).is_none();
                let task = above.chain(running).find(can_stop).ok_or("nothing above it waits or runs")?;
                Order::Cancel(task.id.clone())
            }
            Verb::Pause => Order::Pause(Scope::Thread(thread.clone())),
            Verb::Resume => Order::Resume(Scope::Thread(thread.clone())),
            Verb::Approve | Verb::Deny => {
                let waiting = self.newest_pending_in(thread);
                let id = command.question.or(waiting).ok_or("nothing in this thread waits for approval")?;
                if waiting != Some(id) {
                    return Err("the call above it no longer waits".into());
                }
                // It may have been meant for an earlier call, and a yes must not reach one that the owner has not seen.
                if command.written_at < id.created_at() {
                    return Err(format!(
                        "the question came after you wrote this; read it, and write {name} again"
                    ));
                }
                let is_yes = command.verb == Verb::Approve;
                Order::Decide(id, if is_yes { Decision::Approved } else { Decision::Denied })
            }
        };
        self.objection(&order, self.now).map_or(Ok(Some(order)), Err)
    }
}
