//! What the outcome of a write means for its task.

use crate::core::{
    Ending, Event, Job, MINUTE, Machine, Millis, Observation, SECOND, State, Status, Task, TaskId,
    WriteResult, backoff,
};

/// How long an ambient session is given before the task is sent again.
const HAND_OVER_LIFETIME: Millis = 30 * MINUTE;

impl Machine {
    pub(in crate::core::machine) fn wrote(&mut self, id: &TaskId, outcome: WriteResult) {
        let Some(job) = self.live.get_mut(id).and_then(|live| live.in_flight.take()) else { return };
        self.jobs.in_flight -= 1;
        self.jobs.mirrors_in_flight -= usize::from(job.is_mirror());
        let Some(task) = self.task(id) else { return };
        let source = task.source.clone();

        let (tick, live) = (self.tick, self.live(id));
        live.written_in = tick;
        let look_again = std::mem::take(&mut live.look_again);
        let trouble = match &outcome {
            WriteResult::NotApplied(reason) | WriteResult::Unknown(reason) => Some(reason.clone()),
            WriteResult::Refused(reason) if !matches!(job, Job::Claim { .. } | Job::Hand { .. }) => {
                Some(reason.clone())
            }
            _ => None,
        };
        match (&job, &outcome) {
            (Job::Claim { .. }, WriteResult::Applied) => live.shows = Some((Status::Running, String::new())),
            (Job::Show { status, activity, .. }, WriteResult::Applied) => {
                live.shows = Some((*status, activity.clone()))
            }
            (Job::Mark { .. }, _) | (_, WriteResult::Unknown(_) | WriteResult::NoTarget) => live.shows = None,
            _ => {}
        }
        if look_again || trouble.is_some() || live.shows.is_none() && job.is_mirror() {
            self.request_sweep(&source);
        }

        let state = task.state;
        let riders = if state == State::Claiming { self.riders_of(&task) } else { Vec::new() };
        match job {
            Job::Claim { .. } if state == State::Claiming => self.claim_answered(task, &outcome),
            Job::Hand { .. } if state == State::Handing => self.hand_over_answered(task, &outcome),
            Job::Reply { .. } if state == State::Delivering => self.reply_answered(task, &outcome),
            Job::Mark { .. } if matches!(outcome, WriteResult::Applied | WriteResult::NoTarget) => {
                self.marked(task)
            }
            _ => {}
        }
        if let WriteResult::Changed(observation) = &outcome {
            self.observe(&source, observation);
        }

        // A failed mirror must not delay the reply or the claim that has become due meanwhile.
        let applies =
            !job.is_mirror() || !matches!(state, State::Claiming | State::Delivering | State::Marking);
        if self.live(id).trouble.is_some() {
            // Its backoff may end here.
            self.review.request();
        }
        let (now, live) = (self.now.steady, self.live(id));
        live.failures = if trouble.is_some() { live.failures + 1 } else { 0 };
        live.trouble =
            trouble.filter(|_| applies).map(|reason| (reason, now + backoff(live.failures, SECOND, MINUTE)));
        // Or each would try in turn, and the run that went ahead would leave the others behind.
        let trouble = live.trouble.clone();
        riders.iter().for_each(|rider| self.live(&rider.id).trouble.clone_from(&trouble));
    }

    fn claim_answered(&mut self, mut task: Task, outcome: &WriteResult) {
        let run = self.run_of(&task);
        match outcome {
            // The claim is the same each time, and begins by reading what is there.
            WriteResult::Unknown(_) => return,
            WriteResult::Applied | WriteResult::Finished if !self.is_recalled(&task) => {
                let spawns = run.is_some_and(|run| run.executor.is_some());
                return self.fire(task, if spawns { Event::Claimed } else { Event::ClaimedForChannel });
            }
            _ => {}
        }
        self.cancel_admission(&mut task);
        let (id, source) = (task.id.clone(), task.source.clone());
        let riders = self.riders_of(&task).len();
        match (outcome, run) {
            // Each of them may fit, though all together do not.
            (WriteResult::Refused(_), _) if riders > 0 => {
                self.review.smaller_runs.insert(task.thread.clone(), riders.div_ceil(2));
                self.fire(task, Event::Released);
            }
            (WriteResult::Refused(cause), _) => self.end(task, Event::GaveUp, Ending::Failed(cause.clone())),
            (WriteResult::Unavailable(outage), Some(run)) => {
                self.cool_down(&run, outage.clone());
                self.fire(task, Event::Released);
            }
            (WriteResult::NoTarget, _) => {
                self.fire(task, Event::Released);
                self.observe(&source, &Observation::gone(id));
            }
            _ => self.fire(task, Event::Released),
        }
    }

    fn hand_over_answered(&mut self, mut task: Task, outcome: &WriteResult) {
        if let Some(run) =
            self.run_of(&task).filter(|_| matches!(outcome, WriteResult::Applied | WriteResult::Finished))
        {
            self.runner_worked(&run);
        }
        let may_have_arrived = matches!(outcome, WriteResult::Applied | WriteResult::Unknown(_))
            || self.live(&task.id).may_be_handed == task.run;
        if matches!(outcome, WriteResult::Finished) {
            self.end(task, Event::Dismissed, Ending::Done);
        } else if may_have_arrived {
            // If it did not after all, its time runs out and it is sent again.
            task.ask.handed_until = self.now.awake + HAND_OVER_LIFETIME;
            self.fire(task, Event::HandedOver);
        } else {
            self.claim_answered(task, outcome);
        }
    }

    fn reply_answered(&mut self, task: Task, outcome: &WriteResult) {
        let has_text = task.outcome.as_ref().is_some_and(|outcome| outcome.text_in.is_some());
        let is_answer =
            has_text && task.outcome.as_ref().is_some_and(|outcome| outcome.ending == Ending::Done);
        match outcome {
            WriteResult::Applied => self.fire(task, Event::Replied),
            WriteResult::NoTarget if is_answer && !self.riders_of(&task).is_empty() => self.bequeath(task),
            WriteResult::NoTarget => {
                self.fire(task, if has_text { Event::Homeless } else { Event::Dismissed })
            }
            _ => {}
        }
    }

    fn marked(&mut self, task: Task) {
        if task.ask.again { self.ask_again(task, Event::AskedAgain) } else { self.fire(task, Event::Marked) }
    }
}
