//! Query watchers whose rows are each a task.

use km_agent_dispatch::testing::WORKSPACE_ID;
use serde_json::{Value, json};

use crate::harness::traffic::lists_ids;
use crate::harness::{Process, Script, World, mentions, merged, now_ms, wait_until};

fn research(keys: Value) -> Value {
    let sql =
        "SELECT id, length(content) AS size FROM blocks WHERE deleted = 0 AND content LIKE 'Research:%'";
    merged(json!({ "kind": "query", "name": "research", "rowTasks": true, "settleMs": 0, "sql": sql }), keys)
}

/// Starts the daemon, and waits for the watcher's first result.
pub fn start(world: &World) -> Process {
    let daemon = world.start();
    world.notes.next_sweeps(1, lists_ids);
    daemon
}

#[test]
fn each_new_row_is_a_task_and_old_blocks_and_replies_are_not() {
    let world = World::new();
    let notes = &world.notes;
    world.configure(json!({ "watchers": [research(json!({ "reply": true })), mentions(json!({}))] }));
    world.agents.plan([Script::start().answer("Research: more")]);
    notes.add(&notes.page, "Research: history");
    let old = notes.add(&notes.page, "an old note");
    let _daemon = start(&world);
    notes.retype(&old, "Research: an old note");
    let row = notes.add(&notes.page, "Research: tides");
    let properties = notes.reach(&row, "done");

    assert_eq!([&properties["agent:watcher"], &properties["agent:watcher-kind"]], ["research", "query"]);
    assert_eq!(notes.replies(&row), ["Research: more"]);
    assert!(world.agents.run(0).prompt.contains(&json!({ "id": row, "size": 15 }).to_string()));
    notes.reach(&notes.add(&notes.page, "Research: winds"), "done");
    assert_eq!((world.runs_after_a_sweep(), world.charged()), (2, 3));
    assert_eq!(world.explanation(&old)["gate"], "before-baseline");

    world.cli(&["retry", &row]);
    wait_until("a second reply", || notes.replies(&row).len() == 2);
    assert!(world.agents.run(3).prompt.contains(r#""size":15"#) && !world.agents.run(3).resumed);

    // A mention under it resumes its session, which has yet to be told what a mention is.
    notes.reach(&row, "done");
    notes.reach(&notes.add(&row, "[[claude]] why?"), "done");
    assert!(world.agents.run(4).resumed && world.agents.run(4).prompt.contains("Never write a link"));
}

#[test]
fn without_reply_only_the_status_is_written_and_stop_works() {
    let world = World::new();
    let notes = &world.notes;
    world.configure(json!({ "watchers": [research(json!({}))] }));
    world.agents.plan([Script::start().stream("half").gate("never")]);
    let _daemon = start(&world);
    let stopped = notes.add(&notes.page, "Research: tides");
    world.agents.run(0);
    notes.set(&stopped, json!({ "agent:cancel": now_ms() }));
    assert_eq!(notes.reach(&stopped, "error")["agent:error"], "cancelled");
    notes.reach(&notes.add(&notes.page, "Research: winds"), "done");
    assert!(world.agents.run(1).prompt.contains("is not shown in the notes"));
    assert_eq!(notes.received("reconcile-markdown-subtree"), [] as [Value; 0]);
}

#[test]
fn a_waiting_row_outlasts_the_result_and_a_restart_or_becomes_a_mention() {
    let world = World::new();
    let notes = &world.notes;
    world.configure(
        json!({ "watchers": [research(json!({ "prompt": "Row {{row}}" })), mentions(json!({}))] }),
    );
    let mut daemon = start(&world);
    world.cli(&["pause", "--all"]);
    let [left, asked] = ["Research: tides", "Research: winds"].map(|text| notes.add(&notes.page, text));
    for row in [&left, &asked] {
        notes.reach(row, "queued");
    }
    daemon.kill();
    notes.retype(&left, "tides");
    notes.retype(&asked, "Research: winds [[claude]]");
    notes.set(&asked, json!({ "agent:asked-at": now_ms() }));
    let _daemon = world.start();
    assert_eq!(notes.reach(&asked, "done")["agent:watcher"], "mentions");

    assert!(world.cli(&["prompt", &left]).stdout().contains(r#""size":15"#));
    world.cli(&["resume", "--all"]);
    assert_eq!(notes.reach(&left, "done")["agent:watcher"], "research");
    assert!(world.agents.run(1).prompt.contains(r#""size":15"#));
    assert_eq!(world.runs_after_a_sweep(), 2);
}

#[test]
fn the_typescript_daemons_state_is_taken_over() {
    let world = World::new();
    let notes = &world.notes;
    world.configure(json!({ "watchers": [research(json!({})), mentions(json!({}))] }));
    let add = |text, status| {
        notes.add_with(&notes.page, text, json!({ "agent:status": status, "agent:watcher": "research" }))
    };
    let (history, unseen) = (add("Research: history", ""), add("Research: unseen", ""));
    let (pending, finished) = (add("no longer a row", "queued"), add("Research: finished", "done"));
    let state = json!({
        "baselineMs": 1, "baselineIds": [history], "pending": [{ "id": pending, "topic": "tides" }, { "id": finished }],
    });
    world.write(
        "agent-dispatch-state.json",
        json!({ "rowTasks": { json!([WORKSPACE_ID, "research"]).to_string(): state } }),
    );
    let _daemon = world.start();
    for row in [&unseen, &pending] {
        notes.reach(row, "done");
    }
    assert!([0, 1].iter().any(|&run| world.agents.run(run).prompt.contains(r#""topic":"tides""#)));
    assert_eq!(world.runs_after_a_sweep(), 2);
}

#[test]
fn a_status_that_comes_back_is_put_right_and_a_restored_row_runs() {
    let world = World::new();
    let notes = &world.notes;
    world.configure(json!({ "watchers": [research(json!({}))] }));
    world.agents.plan([Script::start().gate("go").answer("high")]);
    let _daemon = start(&world);
    let undone = notes.add(&notes.page, "Research: tides");
    let running = notes.reach(&undone, "running");
    world.agents.open("go");
    world.wait_for_state(&undone, "closed");

    world.cli(&["pause", "--all"]);
    let restored = notes.add(&notes.page, "Research: winds");
    notes.reach(&restored, "queued");
    notes.delete(&restored);
    world.wait_for_state(&restored, "closed");
    world.cli(&["resume", "--all"]);
    notes.restore(&restored);
    notes.replace_properties(&undone, running);
    for row in [&restored, &undone] {
        notes.reach(row, "done");
    }
    assert_eq!(world.agents.count(), 2);
}

#[test]
fn switching_row_tasks_loses_neither_an_answer_nor_a_row() {
    let world = World::new();
    let notes = &world.notes;
    let configure = |keys| world.configure(json!({ "maxConcurrent": 1, "watchers": [research(keys)] }));
    configure(json!({ "reply": true }));
    world.agents.plan([Script::start().gate("go").answer("high")]);
    let mut daemon = start(&world);
    let paid = notes.add(&notes.page, "Research: tides");
    world.agents.run(0);
    let waiting = notes.add(&notes.page, "Research: winds");
    notes.reach(&waiting, "queued");
    daemon.kill();

    configure(json!({ "rowTasks": false }));
    let mut daemon = world.start();
    wait_until("a batch", || world.inspect()["tasks"].to_string().contains("batch-"));
    world.cli(&["pause", "--all"]);
    world.agents.open("go");
    notes.reach(&paid, "done");
    assert_eq!(notes.replies(&paid), ["high"]);
    daemon.kill();

    configure(json!({ "prompt": "Do {{subtree}}" }));
    let _daemon = world.start();
    world.cli(&["resume", "--all"]);
    assert!(world.agents.run(1).prompt.contains(&waiting));
}
