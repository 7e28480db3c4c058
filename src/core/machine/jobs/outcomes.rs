//! What the outcome of a write means for its task.

use crate::core::{
    Event, Job, MINUTE, Machine, Observation, SECOND, State, Status, Task, TaskId, WriteResult, backoff,
};

impl Machine {
    pub(in crate::core::machine) fn wrote(&mut self, id: &TaskId, outcome: WriteResult) {
        let Some(job) = self.live.get_mut(id).and_then(|live| live.in_flight.take().map(|job| *job)) else {
            return;
        };
        self.jobs.allowances.values_mut().for_each(|allowance| allowance.end(id));
        let Some(mut task) = self.task(id) else { return };
        let source = task.source.clone();

        let (tick, live) = (self.tick, self.live(id));
        (live.written_in, live.changed_in) = (tick, tick);
        let needs_sweep = std::mem::take(&mut live.needs_sweep);
        let is_command = task.ask.command.is_some() && matches!(job, Job::Reply { .. });
        let may_be_refused = is_command || matches!(job, Job::Claim { .. } | Job::Hand { .. });
        let trouble = match &outcome {
            WriteResult::NotApplied(reason) | WriteResult::Unknown(reason) => Some(reason.clone()),
            WriteResult::Refused(reason) if !may_be_refused => Some(reason.clone()),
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
        if needs_sweep || trouble.is_some() || live.shows.is_none() && job.is_cosmetic() {
            self.request_sweep(&source);
        }

        let state = task.state();
        let batched = if state == State::Claiming { self.batch_of(&task) } else { Vec::new() };
        match (&job, &outcome) {
            (Job::Claim { .. }, _) if state == State::Claiming => self.claim_answered(&mut task, &outcome),
            (Job::Hand { .. }, _) if state == State::Handing => self.hand_over_answered(&mut task, &outcome),
            (Job::Question { id, state, .. }, WriteResult::Applied | WriteResult::NoTarget) => {
                self.question_shown(*id, *state);
            }
            (_, WriteResult::Refused(cause)) if is_command => {
                self.fire(&mut task, Event::Refused { cause: cause.clone(), batched: 0 });
            }
            (Job::Reply { .. }, WriteResult::Applied) => self.fire(&mut task, Event::Replied),
            (Job::Reply { .. }, WriteResult::NoTarget) => {
                let heir = self.batch_of(&task).pop().map(|newest| newest.id);
                self.fire(&mut task, Event::Undeliverable { heir });
            }
            (Job::Mark { .. }, WriteResult::Applied | WriteResult::NoTarget) => {
                self.fire(&mut task, Event::Marked)
            }
            _ => {}
        }
        if let WriteResult::Changed(observation) = &outcome {
            self.observe(&source, observation);
        }

        // A failed status update must not delay the reply or the claim that has become due meanwhile.
        let applies =
            !job.is_cosmetic() || !matches!(state, State::Claiming | State::Delivering | State::Marking);
        if self.live(id).trouble.is_some() || state == State::Claiming {
            // Its backoff may end here, or the wait of those behind it.
            self.review.request();
        }
        let (now, live) = (self.now.steady, self.live(id));
        live.failures = if trouble.is_some() { live.failures + 1 } else { 0 };
        live.trouble =
            trouble.filter(|_| applies).map(|reason| (reason, now + backoff(live.failures, SECOND, MINUTE)));
        // Or each would try in turn, and the run that went ahead would leave the others behind.
        let trouble = live.trouble.clone();
        batched.iter().for_each(|other| self.live(&other.id).trouble.clone_from(&trouble));
    }

    pub(in crate::core::machine) fn claim_answered(&mut self, task: &mut Task, outcome: &WriteResult) {
        let run = self.run_of(task);
        let event = match outcome {
            // The claim is the same each time, and begins by reading what is there.
            WriteResult::Unknown(_) => return,
            WriteResult::Applied | WriteResult::Finished if !self.is_recalled(task) => {
                if self.awaits_start(task) {
                    return;
                }
                // The claim has read the text, and found nothing new to accept.
                task.ask.authors.iter_mut().for_each(|authors| authors.accepts_next = false);
                Event::Claimed { is_ambient: run.as_ref().is_none_or(|run| run.executor.is_none()) }
            }
            WriteResult::Refused(cause) => {
                Event::Refused { cause: cause.clone(), batched: self.batch_of(task).len() }
            }
            _ => Event::Released,
        };
        if let (WriteResult::Unavailable(outage), Some(run)) = (outcome, run) {
            self.cool_down(&run, outage.clone(), None);
        }
        self.fire(task, event);
        if matches!(outcome, WriteResult::NoTarget) {
            self.observe(&task.source, &Observation::gone(task.id.clone()));
        }
    }

    fn hand_over_answered(&mut self, task: &mut Task, outcome: &WriteResult) {
        let has_arrived = matches!(outcome, WriteResult::Applied | WriteResult::Finished);
        if let Some(run) = self.run_of(task).filter(|_| has_arrived) {
            self.runner_worked(&run);
        }
        // If the prompt has not arrived after all, its time runs out and it is sent again.
        let may_have_arrived = matches!(outcome, WriteResult::Unknown(_))
            || self.live(&task.id).run().may_be_handed == task.run();
        if has_arrived || may_have_arrived {
            self.fire(task, Event::HandedOver { expects_report: !matches!(outcome, WriteResult::Finished) });
        } else {
            self.claim_answered(task, outcome);
        }
    }
}
