//! What the daemon costs, in counts that hold on any machine. The times are in `benches/`.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use km_agent_dispatch::testing::Exchange;
use serde_json::{Value, json};

use crate::harness::traffic::{
    CANDIDATES, SURROUNDINGS, begins_sweep, blocks_read, bytes, is_write, lists_ids, status_written,
};
use crate::harness::{Notes, Script, World, mentions, wait_until};

/// The tables that a statement walks from end to end. Its plan names aliases, so this reads its program.
fn scanned_tables(notes: &Notes, sql: &str, params: &Value) -> BTreeSet<String> {
    let rows = |sql: &str, params: &Value| -> Vec<Value> {
        let command = json!({ "type": "sql", "mode": "all", "sql": sql, "params": params });
        serde_json::from_value(notes.graph.run(&command).unwrap()).unwrap()
    };
    let trees = rows("SELECT rootpage, tbl_name FROM sqlite_schema", &json!([]));
    let program = rows(&format!("EXPLAIN {sql}"), params);
    let steps = |names: [&'static str; 2]| {
        program.iter().filter(move |step| names.iter().any(|name| step["opcode"] == *name))
    };
    steps(["OpenRead", "ReopenIdx"])
        .filter(|open| steps(["Rewind", "Last"]).any(|walk| walk["p1"] == open["p1"]))
        .map(|open| trees.iter().find(|tree| tree["rootpage"] == open["p2"]).unwrap())
        .map(|tree| tree["tbl_name"].as_str().unwrap().to_owned())
        .collect()
}

#[test]
fn no_sweep_or_watch_scans_the_blocks() {
    let world = World::new();
    let notes = &world.notes;
    let by_content = "SELECT b.id FROM blocks b WHERE b.content = 'x'";
    assert_eq!(scanned_tables(notes, by_content, &json!([])), ["blocks".to_owned()].into());

    let query = json!({ "kind": "query", "name": "items", "sql": "SELECT 'one' AS id" });
    world.configure(json!({ "watchers": [query, mentions(json!({ "wakeBudget": 1 }))] }));
    let _daemon = world.start();
    let request = notes.mention("first");
    notes.reach(&request, "done");
    notes.add(&request, "[[claude]] one too many, so that there is a pause note to watch");
    wait_until("the note's watch", || {
        json!(notes.received("watch-events")).to_string().contains("dispatch: blocks")
    });

    let registrations = notes.received("watch-events");
    let watches = registrations.iter().flat_map(|command| command["watchers"].as_array().unwrap().clone());
    let statements: BTreeMap<String, Value> = (watches.chain(notes.received("sql")))
        .filter_map(|spec| Some((spec["sql"].as_str()?.to_owned(), spec["params"].clone())))
        .collect();
    assert!(statements.contains_key(CANDIDATES) && statements.contains_key(SURROUNDINGS));
    for (sql, params) in statements {
        let mut scanned = scanned_tables(notes, &sql, &params);
        // A row for each page's name, and no index on it that we can count on.
        scanned.remove("block_aliases");
        assert!(scanned.is_empty(), "{scanned:?} scanned by {sql}");
    }
}

#[test]
fn a_task_in_a_burst_takes_few_commands() {
    const TASKS: usize = 40;
    let world = World::new();
    world.configure(json!({ "maxConcurrent": 4, "pollIntervalMs": 60_000, "push": false }));
    world.start().kill();
    world.notes.add_requests(TASKS);
    world.notes.graph.take_exchanges();
    let _daemon = world.start();
    let traffic = world.notes.traffic_until(TASKS, |exchange| status_written(exchange) == Some("done"));

    let count =
        |counts: &dyn Fn(&Exchange) -> bool| traffic.iter().filter(|exchange| counts(exchange)).count();
    let (sweeps, labels) =
        (count(&begins_sweep), count(&|exchange| status_written(exchange) == Some("queued")));
    println!("{} commands, {} writes, {sweeps} sweeps, {labels} labels", traffic.len(), count(&is_write));
    // A claim, a reply and `done`; and one check that the tab takes replies.
    assert_eq!(count(&is_write) - labels, 3 * TASKS + 1);
    // A slow machine has time for more sweeps and labels, and each is at most two commands.
    let rest = traffic.len() - 2 * (sweeps + labels);
    assert!(rest <= 5 * TASKS + 1, "{rest} commands");
    let claimed = |id: &String, before: &[Exchange]| {
        before.iter().any(|write| status_written(write) == Some("running") && write.command["id"] == *id)
    };
    let is_shared = |at: usize| match &blocks_read(&traffic[at])[..] {
        ids @ [_, _, ..] => ids.iter().any(|id| claimed(id, &traffic[..at])),
        _ => false,
    };
    assert!((0..traffic.len()).any(is_shared), "no claim's read-back has read ahead for the next");
}

/// Idle sweeps come 5, 10 and 20 seconds apart.
#[test]
fn idle_sweeps_get_rare_while_push_works_and_come_back_with_a_new_tab() {
    let mut world = World::new();
    world.configure(json!({ "pollIntervalMs": null }));
    let _daemon = world.start();
    let mut last_sweep = Instant::now();
    for seconds in [7, 11] {
        wait_until("a longer gap between sweeps", || {
            let sweeps = world.notes.graph.take_exchanges().into_iter().filter(begins_sweep);
            last_sweep = sweeps.map(|sweep| sweep.at).fold(last_sweep, Instant::max);
            last_sweep.elapsed().as_secs() >= seconds
        });
    }

    // It has none of the old one's watches.
    world.notes.graph.close_tab().and_then(|()| world.notes.graph.open_tab()).unwrap();
    let request = world.notes.mention("is anybody there?");
    let next = world.notes.traffic_until(1, begins_sweep).into_iter().find(begins_sweep).unwrap();
    assert!((next.at - last_sweep).as_secs() < 19, "it was the sweep that was due anyway");
    world.notes.reach(&request, "done");
}

/// No event tells of a Stop on a row's block.
#[test]
fn sweeps_stay_frequent_while_a_row_task_waits() {
    let world = World::new();
    let sql = "SELECT id FROM blocks WHERE content = 'a row'";
    let watcher = json!({ "kind": "query", "name": "rows", "rowTasks": true, "settleMs": 0, "sql": sql });
    world.configure(json!({ "pollIntervalMs": null, "watchers": [watcher] }));
    let _daemon = world.start();
    world.cli(&["pause", "--all"]);
    let row = world.notes.add(&world.notes.page, "a row");
    world.notes.reach(&row, "queued");

    // That takes 15 seconds. At the idle pace it would take 35, which is longer than a test waits.
    let (mut last_sweep, mut by_the_clock) = (Instant::now(), 0);
    wait_until("three sweeps that no event has asked for", || {
        for sweep in world.notes.graph.take_exchanges().into_iter().filter(begins_sweep) {
            by_the_clock += usize::from(sweep.at.saturating_duration_since(last_sweep).as_secs() >= 3);
            last_sweep = sweep.at;
        }
        by_the_clock >= 3
    });
}

#[test]
fn an_idle_sweep_is_the_same_whatever_has_been_answered() {
    let [few, many] = [10, 1000].map(|answered| {
        let world = World::new();
        world.configure(json!({ "push": false }));
        let _daemon = world.start();
        world.notes.add_answered(answered);
        let sweep = world.notes.next_sweeps(1, begins_sweep);
        (sweep.len(), bytes(&sweep))
    });
    assert_eq!(few, many);
    assert!(matches!(many, (1, ..2000)), "{many:?}");
}

#[test]
fn an_unchanged_query_sends_ids_and_commits_nothing() {
    const ROWS: usize = 200;
    let world = World::new();
    let notes = &world.notes;
    notes.add_many(&notes.page, ROWS, &"item ".repeat(200), json!({}));
    let sql = "SELECT id, content FROM blocks WHERE content LIKE 'item %'";
    world.configure(json!({ "push": false, "watchers": [{ "kind": "query", "name": "items", "sql": sql }] }));
    let _daemon = world.start();

    let commits = world.commits();
    let sweeps = notes.next_sweeps(3, lists_ids);
    assert_eq!(world.commits(), commits);
    assert!(bytes(&sweeps) / 3 < ROWS * 60, "{} bytes", bytes(&sweeps));

    notes.add(&notes.page, "item that is new");
    world.agents.run(0);
    assert!(world.commits() > commits);
}

#[test]
fn a_backlog_is_read_once_labelled_slowly_and_still_watched() {
    let world = World::new();
    let notes = &world.notes;
    world.configure(json!({ "maxConcurrent": 1, "push": false }));
    world.agents.plan([Script::start().gate("never")]);
    world.start().kill();
    let backlog = notes.add_requests(600);
    let began = Instant::now();
    let _daemon = world.start();
    let is_label = |exchange: &Exchange| status_written(exchange) == Some("queued");
    let mut traffic = notes.traffic_until(120, is_label);
    traffic.extend(notes.traffic_until(3, begins_sweep));

    let labels = traffic.iter().filter(|exchange| is_label(exchange)).count();
    let allowed = 101 + began.elapsed().as_millis() as usize / 100;
    assert!(labels <= allowed, "{labels} labels, where {allowed} were due");
    // The front is read at every sweep, and a block again when it is labelled.
    let deep = &backlog[labels + 10..];
    let reads: Vec<String> = traffic.iter().flat_map(blocks_read).collect();
    for id in deep {
        assert_eq!(reads.iter().filter(|read| *read == id).count(), 1, "reads of {id}");
    }

    let [.., edited, unlinked, deleted] = deep else { panic!("all were labelled") };
    notes.retype(edited, "[[claude]] something else");
    let after_edit = notes.traffic_until(1, |exchange| blocks_read(exchange).contains(edited));
    // The edit is the cause, and not that the labels have got that far.
    assert!(!after_edit.iter().any(|exchange| is_label(exchange) && exchange.command["id"] == *edited));
    notes.retype(unlinked, "never mind");
    notes.delete(deleted);
    wait_until("both to leave the queue", || {
        let tasks = world.inspect()["tasks"].take();
        let waits = |id: &str| {
            tasks.as_array().unwrap().iter().any(|task| task["id"] == id && task["state"] == "waiting")
        };
        assert!(waits(edited));
        !waits(unlinked) && !waits(deleted)
    });
}

/// A supervisor or an agent that inherited the timer slack of sled's threads would have its timeouts put off.
#[cfg(target_os = "linux")]
#[test]
fn an_agent_does_not_inherit_late_timers() {
    let world = World::new();
    let runner = json!({ "executor": "exec", "argv": ["/bin/cat", "/proc/self/timerslack_ns"] });
    world.configure(json!({ "watchers": [mentions(json!({ "runner": runner }))] }));
    let ours = std::fs::read_to_string("/proc/self/timerslack_ns").unwrap();
    for _new_store_and_old in 0..2 {
        let _daemon = world.start();
        let request = world.notes.mention("how late are your timers?");
        world.notes.reach(&request, "done");
        assert_eq!(world.notes.replies(&request), [ours.trim()]);
    }
}

/// Without the privilege to read other processes' slack, this finds no thread and shows nothing.
#[cfg(target_os = "linux")]
#[test]
fn only_sleds_threads_have_late_timers() {
    let world = World::new();
    world.configure(json!({}));
    for _new_store_and_old in 0..2 {
        let daemon = world.start();
        let threads = std::fs::read_dir(format!("/proc/{}/task", daemon.pid())).unwrap();
        let late = threads.filter_map(|thread| {
            let read = |file| {
                std::fs::read_to_string(format!(
                    "/proc/{}/{file}",
                    thread.as_ref().unwrap().file_name().display()
                ))
            };
            (read("timerslack_ns").ok()?.trim().parse::<u64>().ok()? > 1_000_000)
                .then(|| read("comm").ok())?
        });
        let late = Vec::from_iter(late);
        assert!(late.iter().all(|name| name.starts_with("sled-io")), "{late:?}");
        // Reading another process's slack takes a privilege.
        assert!(
            late.len() >= 7 || std::fs::read(format!("/proc/{}/timerslack_ns", daemon.pid())).is_err(),
            "{late:?}"
        );
    }
}
