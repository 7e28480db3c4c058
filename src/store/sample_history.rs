//! A long history, made quickly, for benchmarks and tests.

use std::path::Path;

use anyhow::{Context, Result};
use uuid::Uuid;

use super::Lock;
use crate::core::{
    Address, Ask, Attempts, Awake, CurrentPhase, Ending, Executor, Millis, Now, Outcome, Party, Phase,
    Report, Row, Run, RunId, SECOND, Session, SessionId, Steady, Task, TaskId, Usage, Verdict, Write,
    wall_clock,
};

const TASKS_PER_COMMIT: usize = 250;
const RUN_LENGTH: Millis = 20 * SECOND;

#[derive(Clone, Default)]
pub struct SampleTask {
    pub age_ms: Millis,
    pub title: Option<String>,
    /// Why its run failed, if it did.
    pub failure: Option<String>,
}

/// Adds finished tasks to a store that nobody has open, and gives their runs' ids. Each is two rows: the task and its
/// run.
pub fn add_finished_tasks(
    dir: &Path,
    source: &str,
    watcher: &str,
    samples: &[SampleTask],
) -> Result<Vec<String>> {
    let (mut store, mut runs) = (Lock::take(dir)?.open()?, Vec::new());
    for samples in samples.chunks(TASKS_PER_COMMIT) {
        let tasks = samples.iter().map(|sample| finished_task(source, watcher, sample));
        let tasks = tasks.collect::<Result<Vec<_>>>()?;
        runs.extend(tasks.iter().map(|(_, run)| run.id.to_string()));
        let rows = tasks.into_iter().flat_map(|(task, run)| [Row::Task(task.into()), Row::Run(run.into())]);
        store.commit(rows.map(Write::Put))?;
    }
    Ok(runs)
}

fn finished_task(source: &str, watcher: &str, sample: &SampleTask) -> Result<(Task, Run)> {
    let (now, uuid) = (wall_clock() - sample.age_ms, Uuid::new_v4());
    let (id, run) = (TaskId::from(uuid.to_string()), RunId::new(now - RUN_LENGTH, uuid.as_u128()));
    let (steady, executor) = (Steady(now.0), Executor::new("claude"));
    let session = SessionId::parse(&Uuid::new_v4().to_string()).context("a UUID is not a session id")?;
    let usage =
        Usage { input_tokens: 20_000, output_tokens: 500, cost_micro_usd: Some(30_000), ..Usage::default() };
    let report = Report {
        verdict: sample.failure.clone().map_or(Verdict::Answered, |cause| Verdict::Failed { cause }),
        session: Some(session.clone()),
        worked: true,
        has_text: true,
        usage,
        denied: None,
    };
    let outcome = Outcome {
        ending: sample.failure.clone().map_or(Ending::Done, Ending::Failed),
        at: now,
        text_in: Some(run),
        session: Some(Session { executor: executor.clone(), id: session, model: None }),
    };
    let address = Address { thread: id.clone(), source: source.into(), party: Party::watcher(watcher) };
    let task = Task {
        current: CurrentPhase::from_store(Phase::Closed(outcome.clone()), steady),
        ask: Ask { order: now, digest: uuid.as_u64_pair().0, title: sample.title.clone(), ..Ask::default() },
        attempts: Attempts { count: 1, claims: vec![now], reply_key: Some(run), ..Attempts::default() },
        last_run: Some(run),
        runner: executor.name().into(),
        stamp: now,
        previous: Some((now, outcome).into()),
        fleet: None,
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
        title: sample.title.clone(),
        batched: None,
        undelivered: None,
    };
    Ok((task, run))
}
