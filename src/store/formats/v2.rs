//! The rows of formats 2 and 3: the order of every stored field, and the number of every variant. Names are not stored.
//!
//! Add a field at the end of its list, as an `Option`, and a variant with a new number. A type that is part of a
//! `Key` cannot gain a field, since its rows would no longer be found. Any other change needs a new format.

use minicbor::decode::Error;

use super::cbor::{Fields, enums, layout, structs};
use crate::core::*;

enums! {
    Row {
        0 Task(row), 1 Run(row), 2 Baseline(row), 3 Cursor(row), 4 BatchItem(row), 5 Launch(row), 6 Wakes(row),
        7 Pause(row), 8 Cooldown(row), 9 Outbox(row), 10 NoticeAttempt(row), 11 Counter(row), 12 Fact(row),
        13 Anchor(row), 14 SessionUsage(row), 15 Conversation(row), 16 Approval(row), 17 Resumption(row),
        18 Checkpoint(row),
    }
    Key {
        0 Task(id), 1 Run(id), 2 Baseline(watcher), 3 Cursor(cursor), 4 BatchItem(batch, position),
        5 Launch(at, run), 6 Wakes(thread), 7 Pause(scope), 8 Cooldown(runner), 9 Outbox(topic),
        10 NoticeAttempt(id), 11 Counter(name), 12 Fact(key), 13 Anchor, 14 SessionUsage(session),
        15 Conversation(thread), 16 Approval(id), 17 Resumption(scope), 18 ModelCooldown { runner, model },
        19 Checkpoint { watcher, id },
    }
    Phase {
        0 Waiting(queued), 1 Held(queued), 2 Batched { leader }, 3 Claiming(run), 4 Starting(process),
        5 Running(process), 6 Stopping(process), 7 Handing(run), 8 Handed { until }, 9 Delivering(delivery),
        10 Parked(delivery), 11 Marking(delivery), 12 Closed(outcome),
    }
    Priority { 0 Normal, 1 Explicit, 2 Immediate }
    Ending { 0 Done, 1 Failed(cause), 2 Withdrawn, 3 Postponed(cause) }
    Verdict {
        0 Answered, 1 Failed { cause }, 2 Cancelled, 3 Lost, 4 SessionUnknown, 5 Unavailable(outage),
        6 Rejected { cause }, 7 Unexplained { cause }, 8 Unrecorded { cause },
    }
    Scope { 0 All, 1 Watcher(name), 2 Thread(id) }
    Topic { 0 Message { thread }, 1 Notice { kind, party, thread } }
    NoticeKind {
        0 Paused, 1 RunnerUnavailable, 2 BudgetExhausted, 3 Parked, 4 Failing, 5 NeedsYou, 6 StoreDamaged,
        7 Overage, 8 PeerPaused, 9 Approval, 10 AccountChanged, 11 MayHaveAnswered, 12 NoTab,
        13 NotAllowed, 14 NoFleet, 15 Stranded, 16 FleetRestored,
    }
    ThreadMessage { 0 Paused { key, wakes }, 1 Resumed { key, receipt } }
    CounterName { 0 Failures(watcher), 1 DailyCost, 2 DailyCostNotice, 3 HourlyBudgetNotice, 4 OverageNotice { runner } }
    Fact {
        0 Workspace(id), 1 Imported(from, at), 2 Halted { source, reason }, 3 LinkPrefix { group, url },
        4 Account { service, login }, 5 Watcher(watcher), 6 Fleet(known), 7 SharedPause { scope, since },
        8 Owner(known),
    }
    FactKey {
        0 Workspace, 1 Imported(from), 2 Halted(source), 3 LinkPrefix(group), 4 Account(service), 5 Watcher(name),
        6 Fleet, 7 SharedPause(scope), 8 Owner(watcher),
    }
    Predecessor { 0 TypeScriptDaemon, 1 ClaudeTasks }
    Undelivered { 0 TargetDeleted, 1 Discarded }
    Decision { 0 Approved, 1 Denied }
    Verb { 0 Stop, 1 Retry, 2 Undo, 3 Approve, 4 Deny, 5 Pause, 6 Resume }
}

structs! {
    Task { id, source, watcher, peer, thread, current, ask, attempts, last_run, runner, stamp, previous, fleet }
    Ask {
        order, digest, quiet_at, asked_at, priority, shares_run, runners, session, cancelled_at, title, command, authors
    }
    Authors { refused, accepted, accepts_next }
    ForeignText { user, digest, is_root }
    Attempts { count, claims, reply_key, session_is_lost, backoff, cut_off }
    Queued { claimed_elsewhere_until, condition, is_announced }
    Condition { gate, reason, after_runner }
    Process { run, is_adopted, is_asked_again }
    Delivery { outcome, is_asked_again }
    Outcome { ending, at, text_in, session }
    Session { executor, id, model }
    FleetState { ended, claimed, unstarted, needs_claim, is_closed_elsewhere, is_wanted_here, announced }
    EndedAsk { stamp, asked_at }

    Run {
        id, task, thread, watcher, runner, executor, model, subscription, attempt, admitted_at, woke_thread, ended, title,
        batched, undelivered
    }
    Report { verdict, session, worked, has_text, usage, denied }
    Denial { tool, key }
    Outage { cause, resets_at, model }
    Usage { input_tokens, cached_input_tokens, output_tokens, cost_micro_usd, cumulative, overage }
    SessionUsage { session, runner, total, expires_at }

    Baseline { watcher, fingerprint, since, primed }
    KnownWatcher { name, identity, former_names }
    KnownFleet { epoch, seen, name, written, since }
    KnownOwner { watcher, machine, is_us, epoch }
    Cursor { watcher, id }
    Checkpoint { watcher, id, source, state, tasks }
    BatchItem { batch, position, text, claim }
    Launch { at, run, count, peer }
    Wakes { thread, count, day_ends_at }
    Pause { scope, since, address, after_wakes, receipt }
    Resumption { scope, at, expires_at }
    Cooldown { runner, cause, until, failures, probe, model, suspect }
    Counter { name, value, expires_at }
    OutboxItem { topic, party, message, count, sending, queued, attempts, created_at, next_attempt_at, reached }
    NoticeAttempt { id, party, at }

    Party { watcher, peer }
    Address { thread, source, party }
    Conversation { address, is_known, session, arrivals, backoff, peer_pause, expires_at }
    PeerPause { id, is_paused }
    Backoff { failures, retry_at, cause }
    Approval { id, address, text, lapses_at, decision, call }
    Call { run, task, is_waiting, is_shown }

    Anchor { system, now }
    SystemClocks { boot, time }
    Now { wall, steady, awake }
}

layout!(CurrentPhase, |current, e| e.encode((current.phase(), current.since()))?, |d| {
    d.decode().map(|(phase, since)| Self::from_store(phase, since))
});
layout!(Wall, |at, e| e.i64(at.0)?, |d| d.i64().map(Self));
layout!(Steady, |at, e| e.i64(at.0)?, |d| d.i64().map(Self));
layout!(Awake, |at, e| e.i64(at.0)?, |d| d.i64().map(Self));
layout!(TaskId, |id, e| e.str(id.as_str())?, |d| d.str().map(Self::from));
layout!(RunId, |id, e| e.str(&id.to_string())?, |d| d.str()?.parse().map_err(Error::message));
layout!(SessionId, |id, e| e.str(id.as_str())?, |d| Self::parse(d.str()?).ok_or(Error::message("no UUID")));
layout!(Executor, |agent, e| e.str(agent.name())?, |d| d.str().map(Self::new));
