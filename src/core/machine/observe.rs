//! Turning what a source sees into events. The source owns intent; the rows own facts.

use super::{Machine, SourceState, Sweep};
use crate::core::{
    Ask, Authors, Ending, Event, Observation, Presence, Priority, Queued, Request, State, Status, Task, Wall,
};
use crate::limits::{CLAIM_LIFETIME, RETENTION};

impl Machine {
    pub(super) fn swept(&mut self, sweep: Sweep) {
        let was_reachable = self.is_reachable(&sweep.source);
        let before = self.sources.remove(&sweep.source);
        self.note_halt(&sweep.source, sweep.halt, sweep.obstacle.is_none());
        let state = SourceState {
            obstacle: sweep.obstacle,
            obstacles_by_watcher: sweep.obstacles_by_watcher,
            unready: sweep.unready,
            is_mid_sweep: false,
        };
        if before.as_ref() != Some(&state) {
            self.review.request();
            self.outbox_at = Some(self.now.steady);
            self.announce_obstacles(before.as_ref(), &state);
        }
        self.sources.insert(sweep.source.clone(), state);
        self.announce_lasting_obstacles();
        if sweep.ticket < self.holds_changed_in {
            self.sweep_sources_with_held_items();
        }
        if !was_reachable && self.is_reachable(&sweep.source) {
            self.retry_jobs_of(&sweep.source);
        }

        self.observe_all(&sweep.source, sweep.ticket, sweep.observations);
        self.sweep_finished(&sweep.source, sweep.ticket);
        self.forget_finished_commands(&sweep.source, sweep.ticket);
        for arrivals in sweep.arrivals {
            self.arrive(arrivals);
        }
        for receipt in sweep.lost_receipts {
            self.pause_note_deleted(&receipt);
        }
    }

    pub(super) fn found(&mut self, part: Sweep) {
        if let Some(state) = self.sources.get_mut(&part.source) {
            state.is_mid_sweep |= !part.observations.is_empty();
        }
        self.observe_all(&part.source, part.ticket, part.observations);
        part.arrivals.into_iter().for_each(|arrivals| self.arrive(arrivals));
    }

    pub(super) fn is_mid_sweep(&self, source: &str) -> bool {
        self.sources.get(source).is_some_and(|state| state.is_mid_sweep)
    }

    fn observe_all(&mut self, source: &str, ticket: u64, mut observations: Vec<Observation>) {
        // A command acts on what the same sweep has found above it.
        observations.sort_by_key(|observation| match &observation.presence {
            Presence::Command(command) => Some(command.written_at),
            _ => None,
        });
        for observation in observations {
            let task = self.rows.open_task(&observation.task);
            // No write of ours can explain these two, and a streaming run may never be without one.
            let ends_a_run = task.is_some_and(|task| {
                let is_stopped = observation.stop && observation.shown.since == Some(task.stamp);
                matches!(task.state(), State::Starting | State::Running)
                    && (is_stopped || observation.presence == Presence::Gone)
            });
            let is_open = task.is_some();
            if !ends_a_run && self.overlapped_a_write(&observation.task, ticket) {
                self.sweep_again_after_write(&observation.task, source);
            } else if is_open || ticket >= self.rebaselined_in {
                self.observe(source, &observation);
            }
        }
    }

    pub(super) fn observe(&mut self, source: &str, observation: &Observation) {
        let known = self.task(&observation.task);
        if let Presence::Command(command) = &observation.presence
            && known.as_ref().is_none_or(|task| task.state().is_queued() || task.is_closed())
        {
            let new = || self.lone_task(observation.task.clone(), source, &command.watcher);
            return self.commanded(known.unwrap_or_else(new), command, observation);
        }
        let Some(mut task) = known else {
            if let Some(request) = observation.request().filter(|_| !observation.shown.status.is_final()) {
                let task = self.lone_task(observation.task.clone(), source, &request.watcher);
                self.asked(task, request, observation);
            }
            return;
        };
        if task.state().is_queued() && self.is_taken_back(&task, observation) {
            return self.fire(&mut task, Event::Undone);
        }
        if task.is_closed() {
            return self.observe_closed(task, observation);
        }
        if let Some(request) = observation.request() {
            self.note_authors(&mut task, request);
        }
        self.note_what_shows(&task, observation);
        let awaits_reply = task.state().awaits_reply();
        let shows_status = self.policy.watcher(&task.watcher).is_some_and(|watcher| watcher.shows_status);
        if awaits_reply && shows_status && observation.presence != Presence::Gone && is_unclaimed(observation)
        {
            self.undos.unclaimed_mid_run.insert(task.id.clone());
        }
        if observation.presence == Presence::Gone {
            return self.fire(&mut task, Event::TargetDeleted);
        }
        if let Some(queued) = task.phase().queued().cloned() {
            return self.observe_queued(task, queued, observation);
        }
        let state = task.state();
        if task.is_stopped(observation) {
            self.fire(&mut task, Event::Stop);
        }
        match state {
            _ if task.state() != state => {}
            State::Handed => self.observe_handed(task, observation),
            State::Parked => self.fire(&mut task, Event::TargetRestored),
            State::Starting | State::Running | State::Stopping | State::Delivering | State::Marking => {
                self.observe_served(task, observation);
            }
            State::Waiting
            | State::Held
            | State::Batched
            | State::Claiming
            | State::Handing
            | State::Closed => {}
        }
    }

    /// Whether undo or redo has taken a queued task back to its previous ask, or further. After `retry` that ask's
    /// final status has been there all along.
    fn is_taken_back(&self, task: &Task, observation: &Observation) -> bool {
        let is_ask_gone = observation.asked_at < task.ask.asked_at
            && self.shows(task).is_some_and(|(status, _)| !status.is_final());
        let shown = &observation.shown;
        match shown.status {
            Status::Done | Status::Error => {
                task.is_left_over(shown) && (!task.ask.is_explicit() || is_ask_gone)
            }
            Status::None | Status::Queued | Status::Running => {
                is_ask_gone && is_back_in_previous_ask(task, observation)
            }
        }
    }

    fn asked(&mut self, mut task: Task, request: &Request, observation: &Observation) {
        let shown = &observation.shown;
        // An explicit ask with a later stamp beside it has been served.
        let unserved = observation.asked_at >= shown.since || task.run().is_some();
        let priority = match observation.asked_at > task.ask.asked_at && unserved {
            false => Priority::Normal,
            true if request.quiet_in > 0 || request.editing_for > 0 => Priority::Explicit,
            true => Priority::Immediate,
        };
        let ask = Ask {
            order: request.written_at.min(self.now.wall),
            digest: request.digest,
            title: request.title.clone(),
            asked_at: observation.asked_at.max(task.ask.asked_at),
            quiet_at: self.now.steady + request.quiet_in,
            priority,
            shares_run: priority == Priority::Normal && self.would_have_been_held(request),
            authors: task.ask.authors.as_ref().map(Authors::for_next_ask),
            // This read may be older than the cancel, and the next show another ask from before it.
            cancelled_at: task.ask.cancelled_at.filter(|&at| at <= self.now.wall),
            ..Ask::default()
        };
        if task.stamp == Wall::default() && shown.status.is_open() {
            // With no row, the status shows how far our stamps had risen, perhaps by a clock that was ahead.
            task.stamp = shown.since.unwrap_or_default().min(self.now.wall + RETENTION);
        } else if let Some(since) =
            shown.since.filter(|&since| shown.status == Status::Queued && since > self.now.wall)
        {
            // Retry was stamped by a clock that is ahead. Our stamps must pass it, or undoing back to it would ask again.
            task.stamp = task.stamp.max(since.min(self.now.wall + RETENTION));
        }
        task.watcher.clone_from(&request.watcher);
        let is_cancelled = task.is_cancelled(observation);
        self.note_cleared(&mut task, observation);
        self.fire(&mut task, Event::Asked(ask));
        self.note_authors(&mut task, request);
        if shown.status == Status::Queued && task.run().is_none() {
            task.attempts.count = shown.attempts;
        }
        self.note_what_shows(&task, observation);
        if is_cancelled {
            // The app has cleared its status, so it needs a final one again.
            return self.fire(&mut task, Event::Cancel);
        }
        self.observe_queued(task, Queued::default(), observation);
    }

    fn observe_queued(&mut self, mut task: Task, queued: Queued, observation: &Observation) {
        let shown = &observation.shown;
        let is_taken = task.is_taken(shown);
        let event = match &observation.presence {
            Presence::Unread | Presence::Command(_) => return,
            // Undo must not make it look like a request that was only withdrawn.
            _ if shown.status.is_final() && (is_taken || self.is_finished_elsewhere(&task)) => {
                self.note_closed_elsewhere(&mut task, observation);
                let failure = Ending::Failed("it was closed as failed".into());
                Event::ClosedElsewhere(if shown.status == Status::Done { Ending::Done } else { failure })
            }
            Presence::Gone => Event::TargetDeleted,
            Presence::Unrequested if self.is_overlooked(&task, observation) => {
                match task.is_stopped(observation) {
                    true => Event::Stop,
                    false => return,
                }
            }
            Presence::Unrequested => Event::Withdrawn { has_status: shown.status.is_open() && !is_taken },
            Presence::Requested(_)
                if task.is_stopped(observation) && self.takes_stop(&mut task, observation) =>
            {
                Event::Stop
            }
            Presence::Requested(request) => return self.update_request(task, queued, request, observation),
        };
        self.fire(&mut task, event);
    }

    /// A source does not look for a disabled watcher's requests, so finding none withdraws nothing.
    pub(super) fn is_overlooked(&self, task: &Task, observation: &Observation) -> bool {
        observation.presence == Presence::Unrequested
            && task.state().is_queued()
            && self.policy.is_disabled(&task.watcher)
    }

    fn update_request(
        &mut self,
        mut task: Task,
        before: Queued,
        request: &Request,
        observation: &Observation,
    ) {
        let (now, shown, mut queued) = (self.now, &observation.shown, before.clone());
        let quiet_at = now.steady + request.quiet_in;
        if request.digest == task.ask.digest {
            // Our own writes move the edit time but not the text, so for one text the wait only shortens.
            task.ask.quiet_at = task.ask.quiet_at.min(quiet_at);
        } else {
            task.ask.quiet_at = quiet_at;
            task.ask.priority = task.ask.priority.min(Priority::Explicit);
        }
        task.ask.digest = request.digest;
        task.ask.title.clone_from(&request.title);
        task.ask.session.clone_from(&request.session);
        task.ask.runners.clone_from(&request.runners);
        task.watcher.clone_from(&request.watcher);
        if task.thread != request.thread {
            task.thread = request.thread.clone();
        }
        // An unchanged condition keeps its time, so that seeing it again writes nothing.
        if task.condition() != request.condition.as_ref().map(|(condition, _)| condition) {
            queued.condition =
                request.condition.clone().map(|(c, left)| (c, left.map(|left| now.steady + left)));
        }

        if task.is_taken(shown) {
            let since = shown.since.unwrap_or_default();
            let age = (now.wall - since).clamp(0, CLAIM_LIFETIME);
            queued.claimed_elsewhere_until = Some(now.steady + CLAIM_LIFETIME - age);
            task.attempts.count = task.attempts.count.max(shown.attempts).max(1);
            task.attempts.claims = vec![since];
        } else if shown.status != Status::Running {
            queued.claimed_elsewhere_until = None;
        }

        if queued != before {
            self.fire(&mut task, Event::Updated(queued));
        }
        if observation.asked_at > task.ask.asked_at {
            let event = if task.is_cancelled(observation) { Event::Cancel } else { Event::AskedAgain };
            task.ask.asked_at = observation.asked_at;
            self.fire(&mut task, event);
        }
        self.save(&task);
    }

    fn observe_served(&mut self, mut task: Task, observation: &Observation) {
        // A withdrawal clears the status, so the block will be a request again, and only its new ask shows the cancel.
        if task.ending() == Some(&Ending::Withdrawn) && task.is_cancelled(observation) {
            return;
        }
        if observation.asked_at > task.ask.asked_at && observation.presence != Presence::Unread {
            let is_wanted = wants_another_answer(&task, observation);
            task.ask.asked_at = observation.asked_at;
            if is_wanted {
                self.fire(&mut task, Event::AskedAgain);
            }
            self.save(&task);
        }
    }

    fn observe_handed(&mut self, mut task: Task, observation: &Observation) {
        let shown = &observation.shown;
        let ending = match shown.status {
            _ if shown.since.is_some_and(|since| since < task.stamp) => return,
            Status::Queued | Status::Running => return,
            Status::Error => Ending::Failed("the ambient session failed".into()),
            // No status: it was closed and asked for again, both since the last sweep.
            Status::Done | Status::None => {
                self.request_sweep(&task.source);
                Ending::Done
            }
        };
        self.fire(&mut task, Event::ClosedElsewhere(ending));
    }

    fn observe_closed(&mut self, mut task: Task, observation: &Observation) {
        if let Some(mut heir) = self.parked_heir_of(&task).filter(|_| observation.presence != Presence::Gone)
        {
            return self.fire(&mut heir, Event::Reclaimed { by: task.id });
        }
        let shown = &observation.shown;
        let mut withdrawn = task.ending() == Some(&Ending::Withdrawn);
        if withdrawn && is_back_in_previous_ask(&task, observation) {
            task.ask.asked_at = observation.asked_at;
            if let Some(request) = observation.request().filter(|_| shown.status.is_open()) {
                task.ask.digest = request.digest;
            }
            self.fire(&mut task, Event::Undone);
            withdrawn = false;
        }
        let is_claim_undone = !withdrawn && self.is_claim_undone(&task, observation);
        let asked_anew = observation.asked_at > task.ask.asked_at;
        let is_stale = match shown.status {
            Status::Queued | Status::Running => shown.since.is_none_or(|since| since <= task.stamp),
            // The owner's clearing leaves our last stamp or none. An older one is a late write of ours.
            Status::None => {
                let is_late = shown.since.is_some_and(|since| since < task.stamp);
                !withdrawn && (is_late || self.is_old_ask_back(&task, observation))
                    || is_claim_undone
                        && observation.request().is_some_and(|request| request.digest == task.ask.digest)
            }
            Status::Done | Status::Error => false,
        };
        let request = observation.request().filter(|_| match shown.status {
            Status::Done | Status::Error => {
                asked_anew && shown.since <= Some(task.stamp) && wants_another_answer(&task, observation)
            }
            Status::None | Status::Queued | Status::Running => {
                // Undo can bring back an ask from before the answer, too.
                let asked_since =
                    asked_anew && task.outcome().is_none_or(|o| observation.asked_at > Some(o.at));
                asked_since || !is_stale || withdrawn
            }
        });
        if let Some(request) = request {
            if !(is_claim_undone && self.awaits_redo(&task, request, observation)) {
                self.asked(task, request, observation);
            }
        } else if is_stale {
            task.ask.asked_at = task.ask.asked_at.max(observation.asked_at);
            self.correct_when_still(task, observation);
        } else if self.is_done_too_late(&task, observation) {
            self.correct(task, observation);
        } else {
            self.undos.release(&task.id);
            if asked_anew && observation.presence != Presence::Unread {
                task.ask.asked_at = observation.asked_at;
                self.save(&task);
            }
        }
    }

    /// Whether its properties are back to what they were before we wrote to it. Undo has then passed through the reply,
    /// stopped at the very ask that was served, or begun mid-run; an owner who clears the status to ask again does none
    /// of these.
    fn is_claim_undone(&self, task: &Task, observation: &Observation) -> bool {
        let asked_at = observation.asked_at;
        let is_served_ask = asked_at.is_some() && asked_at == task.ask.asked_at;
        is_unclaimed(observation)
            && asked_at <= task.ask.asked_at
            && (observation.lacks_reply || is_served_ask || self.undos.unclaimed_mid_run.contains(&task.id))
    }
}

/// Whether it shows a stage of the last ask that ran, from before that one's final status.
fn is_back_in_previous_ask(task: &Task, observation: &Observation) -> bool {
    let Some((_, outcome)) = task.previous.as_deref() else { return false };
    let shown = &observation.shown;
    observation.asked_at <= Some(outcome.at)
        && match shown.status {
            Status::Queued | Status::Running => task.is_left_over(shown),
            Status::None => {
                is_unclaimed(observation) && (observation.lacks_reply || observation.asked_at.is_some())
            }
            Status::Done | Status::Error => false,
        }
}

/// It has neither a status nor a stamp of ours. One revision of Retry stamps it with the time of its ask.
fn is_unclaimed(Observation { shown, asked_at, .. }: &Observation) -> bool {
    shown.status == Status::None && (shown.since.is_none() || shown.since == *asked_at)
}

/// Asking twice for one text while its answer is on the way is impatience, not a second request.
fn wants_another_answer(task: &Task, observation: &Observation) -> bool {
    observation.request().filter(|_| !task.is_cancelled(observation)).is_some_and(|request| {
        request.digest != task.ask.digest
            || task.outcome().is_some_and(|outcome| observation.asked_at > Some(outcome.at))
    })
}
