//! The cold rows: that the indexes find the right ones, and how much of the store a read touches.

use std::collections::BTreeMap;

use super::*;
use crate::limits::RETENTION;

/// Some are prefixes of others, and one holds a NUL.
const IDS: [&str; 8] = ["a", "ab", "abc", "b", "b\0c", "é", "me/bob/t", "me/bob/t/m1"];

fn any_write(random: &mut fastrand::Rng, samples: &[Row]) -> Write {
    let mut row = random.choice(samples).unwrap().clone();
    let [id, other, thread] = [(); 3].map(|()| TaskId::from(random.choice(IDS).unwrap()));
    let (at, run) =
        (Steady(random.i64(-3..4) * 255), RunId::new(Wall(random.i64(0..6)), random.u128(0..4) * 85));
    match &mut row {
        Row::Task(task) => {
            let closed = Phase::Closed(Outcome::without_text(Ending::cancelled(), Wall(1)));
            let phase = if random.bool() { closed } else { task.phase().clone() };
            (task.id, task.thread, task.current) = (id, thread, CurrentPhase::from_store(phase, at));
            task.peer = random.bool().then(|| "bob".into());
        }
        Row::Run(row) => (row.id, row.task, row.thread, row.admitted_at) = (run, id, thread, at),
        Row::Cursor(cursor) => (cursor.watcher, cursor.id) = (other.into(), id.into()),
        Row::BatchItem(item) => {
            (item.batch, item.position) = (id, random.u32(0..3) * 255);
            item.text = String::from_iter((0..random.usize(0..6000)).map(|_| random.alphanumeric()));
        }
        Row::Wakes(wakes) => (wakes.thread, wakes.day_ends_at) = (id, at),
        Row::SessionUsage(usage) => usage.expires_at = at,
        _ => {}
    }
    if random.u8(..4) == 0 { Write::Delete(row.key()) } else { Write::Put(row) }
}

fn every_scan() -> Vec<Scan> {
    let of_id = |id: &str| {
        let of_task = [Scan::FollowUpsIn, Scan::RunsOf, Scan::RunsOfFollowUpsIn, Scan::ItemsOf];
        let scans = of_task.into_iter().map(move |scan| scan(id.into()));
        Vec::from_iter(scans.chain([Scan::Tasks(id.into()), Scan::Cursors(Some(id.into()))]))
    };
    let dates = [Date::TaskClosed, Date::RunAdmitted, Date::UsageExpires, Date::WakesExpire];
    let ranges = [Steady::MIN..Steady::MAX, Steady(-255)..Steady(255), Steady(0)..Steady(0)];
    let dated = dates.into_iter().flat_map(|date| ranges.clone().map(|range| Scan::Dated(date, range)));
    let runs = [RunId::MIN..=RunId::MAX, RunId::new(Wall(1), 255)..=RunId::new(Wall(4), 0)].map(Scan::Runs);
    let rest =
        [Scan::All, Scan::Tasks(String::new()), Scan::FailedTasks, Scan::TasksOfPeers, Scan::Cursors(None)];
    IDS.into_iter().flat_map(of_id).chain(dated).chain(runs).chain(rest).collect()
}

fn assert_same(stored: &Rows, in_memory: &Rows) {
    for scan in every_scan() {
        let [mut found, mut expected] = [stored, in_memory].map(|rows| Vec::from_iter(rows.scan(&scan)));
        if let Scan::Dated(..) = scan {
            assert!(found.iter().map(Row::date).eq(expected.iter().map(Row::date)), "the order of {scan:?}");
        }
        if !matches!(scan, Scan::Runs(_) | Scan::RunsOf(_) | Scan::RunsOfFollowUpsIn(_) | Scan::ItemsOf(_)) {
            [&mut found, &mut expected].into_iter().for_each(|rows| rows.sort_by_key(Row::key));
        }
        assert_eq!(found, expected, "{scan:?}");
    }
    for id in IDS.map(TaskId::from) {
        assert_eq!((stored.task(&id), stored.has_task(&id)), (in_memory.task(&id), in_memory.has_task(&id)));
        assert_eq!(stored.has_seen("a", id.as_str()), in_memory.has_seen("a", id.as_str()));
    }
}

#[test]
fn the_store_reads_as_a_plain_map_does_before_and_after_each_commit_and_start() {
    let samples = sample_rows::of_format_2_2();
    let mut samples_by_kind =
        Vec::from_iter(samples.iter().filter(|row| v3::cold_key(&row.key()).is_some()).cloned());
    samples_by_kind.extend(samples_by_kind.clone().into_iter().filter(|row| !matches!(row, Row::Task(_))));
    for seed in 0..3 {
        let (mut random, scratch) = (fastrand::Rng::with_seed(seed), tempfile::tempdir().unwrap());
        let (dir, mut in_memory) = (scratch.path().join("db"), Rows::default());
        for _ in 0..3 {
            let (mut store, all) = open(&dir).unwrap();
            let by_key = |rows: Vec<Row>| BTreeMap::from_iter(rows.into_iter().map(|row| (row.key(), row)));
            assert_eq!(by_key(all), by_key(in_memory.all().collect()));
            let mut stored = store.load().unwrap();
            for _ in 0..3 {
                let kinds = [&samples, &samples_by_kind, &samples_by_kind];
                let writes = Vec::from_iter((0..60).map(|n| any_write(&mut random, kinds[n % 3])));
                for write in &writes {
                    stored.apply(write.clone());
                    in_memory.apply(write.clone());
                }
                assert_same(&stored, &in_memory);
                store.commit(writes).unwrap();
                assert_same(&stored, &in_memory);
            }
            store.confirm_reads().unwrap();
        }
    }
}

/// A store with so many finished tasks, of which the oldest have been kept for long enough.
fn history(dir: &Path, tasks: usize, expired: usize) -> Store {
    let sample =
        |n| SampleTask { age_ms: if n < expired { RETENTION + HOUR } else { HOUR }, ..SampleTask::default() };
    add_finished_tasks(dir, "backlinks", "mentions", &Vec::from_iter((0..tasks).map(sample))).unwrap();
    Lock::take(dir).unwrap().open().unwrap()
}

fn now() -> Now {
    Now { wall: wall_clock(), steady: Steady(wall_clock().0), awake: Awake(0) }
}

#[test]
fn a_start_and_each_lookup_read_a_few_packs_of_a_long_history() {
    let scratch = tempfile::tempdir().unwrap();
    let store = history(&scratch.path().join("db"), 3000, 0);
    let packs_read = || std::mem::take(&mut store.table.0.lock().packs_read);
    let mut machine = Machine::new(store.load().unwrap(), now(), 0);
    assert!(machine.step(now(), Input::Tick).writes.is_empty());
    assert!(packs_read() <= 12, "a start, with its pruning");

    let rows = machine.rows();
    let run = rows.all_runs().take(20).last().unwrap();
    assert!(packs_read() <= 4, "the latest runs");
    assert_eq!(rows.task(&run.task).unwrap().last_run, Some(run.id));
    assert_eq!(packs_read(), 1, "a task");
    assert_eq!(rows.runs(&Scan::RunsOf(run.task.clone())).count(), 1);
    assert!(packs_read() <= 3, "its runs");
    assert_eq!(rows.closed_tasks(&Scan::Tasks(run.task.as_str()[..13].into())).count(), 1);
    assert!(packs_read() <= 2, "the start of its id");
    assert_eq!(rows.runs(&Scan::Runs(RunId::new(wall_clock() - MINUTE, 0)..=RunId::MAX)).count(), 0);
    assert_eq!(rows.closed_tasks(&Scan::FailedTasks).count(), 0);
    assert!(packs_read() <= 4, "a time without runs, and the failed tasks");
    assert_eq!(rows.all_runs().count(), 3000);
    assert!(packs_read() > 100, "all of them");
}

#[test]
fn pruning_goes_in_small_steps_and_takes_the_index_entries_along() {
    let scratch = tempfile::tempdir().unwrap();
    let mut store = history(&scratch.path().join("db"), 1300, 1200);
    let mut machine = Machine::new(store.load().unwrap(), now(), 0);
    let (mut time, mut sizes) = (now(), Vec::new());
    while machine.next_deadline() < time.steady + MINUTE {
        time.steady = time.steady.max(machine.next_deadline());
        let writes = machine.step(time, Input::Tick).writes;
        sizes.push(writes.len());
        store.commit(writes).unwrap();
    }
    assert_eq!((sizes, machine.rows().all_runs().count()), (vec![1000, 1000, 400], 100));

    store.commit(machine.step(Now { steady: time.steady + RETENTION, ..time }, Input::Tick).writes).unwrap();
    assert_eq!(store.tree().len(), 1, "only the head is left");
}
