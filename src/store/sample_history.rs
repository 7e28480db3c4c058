//! A long history, made quickly, for benchmarks.

use std::path::Path;

use anyhow::{Context, Result};
use uuid::Uuid;

use super::Lock;
use crate::core::{
    Address, Ask, Attempts, Awake, CurrentPhase, Ending, Executor, Now, Outcome, Party, Phase, Report, Row,
    Run, RunId, Session, SessionId, Steady, Task, TaskId, Usage, Verdict, Write, wall_clock,
};

const TASKS_PER_COMMIT: usize = 250;

/// Adds answered tasks to a store that nobody has open. Each is two rows: the task and its run.
pub fn add_finished_tasks(dir: &Path, source: &str, watcher: &str, count: usize) -> Result<()> {
    let mut store = Lock::take(dir)?.open(&mut Vec::new())?;
    for done in (0..count).step_by(TASKS_PER_COMMIT) {
        let tasks = (0..TASKS_PER_COMMIT.min(count - done)).map(|_| finished_task(source, watcher));
        store.commit(tasks.collect::<Result<Vec<_>>>()?.into_iter().flatten().map(Write::Put))?;
    }
    Ok(())
}

fn finished_task(source: &str, watcher: &str) -> Result<[Row; 2]> {
    let (now, uuid) = (wall_clock(), Uuid::new_v4());
    let (id, run) = (TaskId(uuid.to_string()), RunId::new(now, uuid.as_u128()));
    let (steady, executor) = (Steady(now.0), Executor::new("claude"));
    let session = SessionId::parse(id.as_str()).context("a UUID is not a session id")?;
    let usage =
        Usage { input_tokens: 20_000, output_tokens: 500, cost_micro_usd: Some(30_000), ..Usage::default() };
    let report = Report {
        verdict: Verdict::Answered,
        session: Some(session.clone()),
        worked: true,
        has_text: true,
        usage,
        denied: None,
    };
    let outcome = Outcome {
        ending: Ending::Done,
        at: now,
        text_in: Some(run),
        session: Some(Session { executor: executor.clone(), id: session, model: None }),
    };
    let address = Address { thread: id.clone(), source: source.into(), party: Party::watcher(watcher) };
    let task = Task {
        current: CurrentPhase::from_store(Phase::Closed(outcome.clone()), steady),
        ask: Ask { order: now, ..Ask::default() },
        attempts: Attempts { count: 1, claims: vec![now], reply_key: Some(run), ..Attempts::default() },
        last_run: Some(run),
        runner: executor.name().into(),
        stamp: now,
        previous: Some((now, outcome)),
        ..Task::new(id.clone(), address, Now { wall: now, steady, awake: Awake(0) })
    };
    let run = Run {
        id: run,
        task: id.clone(),
        thread: id,
        watcher: watcher.into(),
        runner: executor.name().into(),
        executor: Some(executor),
        model: None,
        subscription: true,
        attempt: 1,
        admitted_at: steady,
        woke_thread: true,
        ended: Some((now, report)),
        title: None,
    };
    Ok([Row::Task(Box::new(task)), Row::Run(Box::new(run))])
}
