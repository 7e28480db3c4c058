//! The transition table: what each event does to a task in each phase.

use super::{
    Action, Ask, Delivery, Ending, Event, Ignored, Outcome, Phase, Priority, Process, Queued, Rules, Task,
};
use crate::core::{Authors, Report, Verdict};
use crate::limits::{HAND_OVER_LIFETIME, MAX_EXPLICIT_WAKE_FAILURES};

/// The next phase and the actions that go with it. A task without a row counts as `Closed`.
///
/// Some phases imply a write or a signal, which the machine derives from the row so that a restart repeats it:
/// the claim in `Claiming`, the prompt in `Handing`, the start in `Starting`, the stop signal in `Stopping`, the
/// reply in `Delivering` and the final status in `Marking`.
#[rustfmt::skip]
pub fn transition(task: &Task, event: &Event, rules: &Rules) -> Result<(Phase, Vec<Action>), Ignored> {
    use Action::*;
    use Event as E;
    use Phase::*;

    let now = rules.now;
    let ended = |ending| Outcome::without_text(ending, now.wall);
    let delivery = |outcome| Delivery { outcome, is_asked_again: false };
    let (cancelled, withdrawn) = (|| ended(Ending::cancelled()), || ended(Ending::Withdrawn));
    let failed = |cause: &str| ended(Ending::Failed(cause.to_owned()));
    let queued = || Waiting(Queued::default());
    let process = |run| Process { run, is_adopted: false, is_asked_again: false };

    Ok(match (event.clone(), task.phase().clone()) {
        // The owner asks.
        (E::Asked(ask), Closed(_)) => (queued(), begin_ask(task, ask)),

        (E::Commanded(ask, ending), Closed(_)) => (Delivering(delivery(ended(ending))), vec![BeginAsk(ask)]),
        (E::AskedAgain | E::Retry, _) if task.ask.command.is_some() => return Err(Ignored::Command),
        (E::Refused { cause, .. }, Delivering(_)) if task.ask.command.is_some() =>
            (Marking(delivery(failed(&cause))), vec![]),

        (E::AskedAgain, Waiting(queued) | Held(queued)) => (Waiting(queued), vec![Hurry]),
        (E::AskedAgain, Starting(p)) => (Starting(Process { is_asked_again: true, ..p }), vec![]),
        (E::AskedAgain, Running(p)) => (Running(Process { is_asked_again: true, ..p }), vec![]),
        (E::AskedAgain, Stopping(p)) => (Stopping(Process { is_asked_again: true, ..p }), vec![]),
        (E::AskedAgain | E::Retry, Delivering(d)) => (Delivering(Delivery { is_asked_again: true, ..d }), vec![]),
        (E::AskedAgain | E::Retry, Marking(d)) => (Marking(Delivery { is_asked_again: true, ..d }), vec![]),

        (E::Retry, Waiting(queued) | Held(queued)) =>
            (Waiting(Queued { claimed_elsewhere_until: None, ..queued }), vec![Hurry, AcceptAuthors]),
        (E::Retry, Closed(_)) => {
            let authors = Some(Authors { accepts_next: true, ..Authors::default() });
            (queued(), begin_ask(task, Ask { authors, ..repeated(&task.ask, rules) }))
        }
        (E::Retry, Parked(_)) => return Err(Ignored::Parked),
        (E::Retry, Batched { .. } | Claiming(_) | Starting(_) | Running(_) | Stopping(_) | Handing(_) | Handed { .. }) =>
            return Err(Ignored::InProgress),

        // The owner stops. Stop stays on the block, so after a write the next phase sees it.
        (E::Stop, Waiting(_) | Held(_) | Handed { .. }) => (Delivering(delivery(cancelled())), vec![]),
        (E::Stop, Starting(process) | Running(process)) => (Stopping(process), vec![]),
        (E::Stop, Batched { .. }) => return Err(Ignored::Batched),
        (E::Stop, Claiming(_) | Handing(_)) => return Err(Ignored::Writing),
        (E::Stop, Stopping(_)) => return Err(Ignored::Stopping),
        (E::Stop, Delivering(_) | Parked(_) | Marking(_) | Closed(_)) => return Err(Ignored::Finished),

        (E::Cancel, Waiting(_) | Held(_) | Batched { .. } | Handing(_) | Handed { .. }) =>
            (Delivering(delivery(cancelled())), vec![]),
        (E::Cancel, Claiming(run)) => (Delivering(delivery(cancelled())), vec![Unreserve(run)]),
        (E::Cancel, Starting(p) | Running(p) | Stopping(p)) => (Stopping(Process { is_asked_again: false, ..p }), vec![]),
        (E::Cancel, Parked(d)) => (Closed(cancelled()), d.outcome.text_in.map(DiscardAnswer).into_iter().collect()),
        (E::Cancel, Delivering(d)) if d.is_asked_again => (Delivering(delivery(d.outcome)), vec![]),
        (E::Cancel, Marking(d)) if d.is_asked_again => (Marking(delivery(d.outcome)), vec![]),
        (E::Cancel, Delivering(_) | Marking(_) | Closed(_)) => return Err(Ignored::Finished),

        (E::Paused, Waiting(queued)) => (Held(queued), vec![]),
        (E::Resumed, Held(queued)) => (Waiting(queued), vec![]),

        // The source has changed.
        (E::Updated(queued), Waiting(_)) => (Waiting(queued), vec![]),
        (E::Updated(queued), Held(_)) => (Held(queued), vec![]),
        (E::Withdrawn { has_status: true }, Waiting(_) | Held(_)) => (Marking(delivery(withdrawn())), vec![]),
        (E::Withdrawn { has_status: false }, Waiting(_) | Held(_)) => (Closed(withdrawn()), vec![]),
        (E::Undone, Waiting(_) | Held(_)) => (Closed(withdrawn()), vec![]),
        // The withdrawn ask never ran, so the outcome before it stands again.
        (E::Undone, Closed(Outcome { ending: Ending::Withdrawn, .. })) =>
            (Closed(task.previous.clone().ok_or(Ignored::Unexpected)?.1), vec![]),
        (E::ClosedElsewhere(ending), Waiting(_) | Held(_) | Handed { .. }) => (Closed(ended(ending)), vec![]),
        (E::StaleStatusSeen(ending), Closed(outcome)) => (Marking(delivery(Outcome { ending, ..outcome })), vec![]),

        (E::TargetDeleted, Waiting(_) | Held(_)) => (Closed(withdrawn()), vec![]),
        (E::TargetDeleted, Starting(process) | Running(process)) => (Stopping(process), vec![]),
        (E::TargetDeleted, Handed { .. }) => (Closed(cancelled()), vec![]),
        (E::TargetRestored, Parked(delivery)) => (Delivering(delivery), vec![]),

        // The task gets its turn.
        (E::Admitted(run), Waiting(_)) => (Claiming(run.id), vec![Reserve(run)]),
        (E::OutOfAttempts, Waiting(_) | Held(_)) =>
            (Delivering(delivery(failed(&format!("gave up after {} attempts", task.attempts.count)))), vec![]),
        (E::Batched { leader }, Waiting(_) | Batched { .. }) => (Batched { leader }, vec![]),
        (E::LeaderFinished(outcome), Batched { .. }) => (Marking(delivery(Outcome { text_in: None, ..outcome })), vec![]),

        (E::Claimed { is_ambient: false }, Claiming(run)) => (Starting(process(run)), vec![]),
        (E::Claimed { is_ambient: true }, Claiming(run)) => (Handing(run), vec![]),
        (E::Released, Batched { .. }) => (queued(), vec![]),
        (E::Released, Claiming(run) | Handing(run)) => (queued(), vec![Unreserve(run)]),
        (E::Refused { cause, batched: 0 }, Claiming(run) | Handing(run)) =>
            (Delivering(delivery(failed(&cause))), vec![Unreserve(run)]),
        // Each request of the batch may fit, though all together do not.
        (E::Refused { batched, .. }, Claiming(run) | Handing(run)) =>
            (queued(), vec![Unreserve(run), LimitBatch(batched.div_ceil(2))]),

        (E::HandedOver { expects_report: true }, Handing(_)) => (Handed { until: now.awake + HAND_OVER_LIFETIME }, vec![]),
        (E::HandedOver { expects_report: false }, Handing(_)) => (Closed(ended(Ending::Done)), vec![]),
        (E::TimedOut, Handed { .. }) => (queued(), vec![]),

        // The run goes on, and ends.
        (E::Alive, Starting(process)) => (Running(process), vec![]),
        (E::RunEnded { report, session }, Starting(process) | Running(process) | Stopping(process)) => {
            let (ending, mut actions) = judge_run(task, process, &report, rules);
            let Some(ending) = ending else {
                // The next run reads the latest text, and so serves a newer ask too.
                actions.extend(process.is_asked_again.then_some(MakeExplicit));
                return Ok((queued(), actions));
            };
            actions.push(CountEnding(ending.clone()));
            let outcome = Outcome { text_in: report.has_text.then_some(process.run), session, ..ended(ending) };
            (Delivering(Delivery { outcome, is_asked_again: process.is_asked_again }), actions)
        }

        // The reply is delivered. An answer that was paid for is passed on or parked, and never dropped.
        (E::Replied, Delivering(delivery)) => (Marking(delivery), vec![]),
        (E::Undeliverable { .. }, Delivering(d)) if d.outcome.text_in.is_none() =>
            (Closed(d.outcome), task.last_run.filter(|_| task.attempts.count > 0).map(NoteDeleted).into_iter().collect()),
        (E::Undeliverable { heir: Some(heir) }, Delivering(d)) if d.outcome.ending == Ending::Done =>
            (Closed(ended(Ending::Done)), vec![PassAnswer(heir, d.outcome)]),
        (E::Undeliverable { .. }, Delivering(delivery)) => (Parked(delivery), vec![NotifyParked]),
        (E::Reclaimed { by }, Parked(d)) => (Closed(ended(Ending::Done)), vec![PassAnswer(by, d.outcome)]),
        (E::Inherited(outcome), Batched { .. } | Closed(_)) => (Delivering(delivery(outcome)), vec![]),
        (E::Superseded, Delivering(d)) if d.outcome.text_in.is_none() => (Closed(withdrawn()), vec![]),
        (E::Marked | E::Superseded, Marking(Delivery { is_asked_again: true, .. })) =>
            (queued(), begin_ask(task, repeated(&task.ask, rules))),
        (E::Marked | E::Superseded, Marking(delivery)) => (Closed(delivery.outcome), vec![]),

        // The store was lost, or restored from a backup.
        (E::Adopted { delivered: Some(outcome), .. }, Closed(_)) => (Closed(outcome), vec![]),
        (E::Adopted { run, was_stopped: true, .. }, Closed(_)) => (Stopping(Process { is_adopted: true, ..process(run) }), vec![]),
        (E::Adopted { run, .. }, Closed(_)) => (Running(Process { is_adopted: true, ..process(run) }), vec![]),
        (E::MayHaveRun, phase) if phase.outcome().is_none() =>
            (Closed(failed("it was waiting in a restored backup, and may have run since")), vec![]),

        _ => return Err(Ignored::Unexpected),
    })
}

/// How the task ends, or `None` if it gets another run.
fn judge_run(task: &Task, process: Process, report: &Report, rules: &Rules) -> (Option<Ending>, Vec<Action>) {
    let is_stopping = matches!(task.phase(), Phase::Stopping(_));
    let (cause, may_retry) = match &report.verdict {
        Verdict::Answered => {
            let remember = task.peer.is_some().then(|| Action::ContinueConversation(report.session.clone()));
            return (Some(Ending::Done), remember.into_iter().collect());
        }
        Verdict::Cancelled => return (Some(Ending::cancelled()), Vec::new()),
        Verdict::Unrecorded { .. } if is_stopping => return (Some(Ending::cancelled()), Vec::new()),
        Verdict::Unrecorded { cause } => return (Some(Ending::unrecorded(cause)), Vec::new()),
        Verdict::Failed { cause } => (cause.as_str(), false),
        // The fault may be the session's, which a run without it will show.
        Verdict::Rejected { cause } | Verdict::Unexplained { cause } => {
            (cause.as_str(), task.resumed().is_some())
        }
        Verdict::Lost => ("the run was lost", true),
        Verdict::SessionUnknown => ("the CLI could not find the session", task.resumed().is_some()),
        Verdict::Unavailable(outage) => (outage.cause.as_str(), true),
    };
    // A lost run may have worked without a trace in its output, so it is never free.
    let is_free = may_retry && !report.worked && report.verdict != Verdict::Lost;
    let mut actions = Vec::from_iter(is_free.then_some(Action::Refund(process.run)));
    if is_stopping {
        return (Some(Ending::cancelled()), actions);
    }
    let (for_session, resumes) = match (&report.verdict, report.session.clone()) {
        (Verdict::Unavailable(_), Some(session)) if report.worked => {
            (Some(Action::ResumeSession(session)), true)
        }
        (Verdict::Unavailable(_) | Verdict::Lost, _) => (None, task.attempts.cut_off.is_some()),
        _ => (may_retry.then_some(Action::ForgetSession), false),
    };
    actions.extend(for_session);

    let failed = || Some(Ending::Failed(cause.to_owned()));
    let gave_up = |attempts| Some(Ending::Failed(format!("gave up after {attempts} attempts: {cause}")));
    let attempts = task.attempts.count.saturating_sub(is_free.into());
    let failures = task.attempts.backoff.as_ref().map_or(0, |backoff| backoff.failures) + 1;
    let ending = match &task.peer {
        // A later run may have carried this message, and nothing would show that.
        Some(_) if process.is_adopted => failed(),
        Some(_) if is_free => None,
        Some(_) if task.ask.is_explicit() && failures >= MAX_EXPLICIT_WAKE_FAILURES => gave_up(failures),
        // The thread's budget bounds the retries of a peer's messages.
        Some(_) => {
            actions.push(Action::BackOff(cause.to_owned()));
            None
        }
        None if rules.source_counts_attempts && may_retry && report.verdict != Verdict::Lost => {
            Some(Ending::Postponed(cause.to_owned()))
        }
        None if rules.source_counts_attempts => failed(),
        None if may_retry && attempts < rules.attempts_allowed(resumes) => None,
        None if may_retry && attempts > 1 => gave_up(attempts),
        None => failed(),
    };
    (ending, actions)
}

/// If the ask before it was only put off or withdrawn, the work that an outage cut off is still not to be repeated.
fn begin_ask(task: &Task, ask: Ask) -> Vec<Action> {
    let is_unfinished = matches!(task.ending(), Some(Ending::Postponed(_) | Ending::Withdrawn));
    let resume = task.attempts.cut_off.clone().filter(|_| is_unfinished).map(Action::ResumeSession);
    [Action::BeginAsk(ask)].into_iter().chain(resume).collect()
}

/// The owner wants the same block answered again. The claim finds out what it says by now.
fn repeated(ask: &Ask, rules: &Rules) -> Ask {
    Ask {
        order: rules.now.wall,
        quiet_at: rules.now.steady,
        priority: Priority::Immediate,
        shares_run: false,
        session: None,
        cancelled_at: None,
        authors: ask.authors.as_ref().map(Authors::for_next_ask),
        ..ask.clone()
    }
}
