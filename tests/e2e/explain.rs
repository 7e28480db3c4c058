//! `explain`: why a task waits, and why a block is no task.

use serde_json::{Value, json};

use crate::harness::{Script, World, mentions};

#[test]
fn each_kind_of_block_that_is_no_task_is_named_with_or_without_the_daemon() {
    let world = World::new();
    let notes = &world.notes;
    world.agents.plan([Script::start().answer("hello"), Script::start().crash("the model fell over")]);
    let old = notes.mention("from last year");
    let foreign = notes.mention("for another machine");
    notes.set(&foreign, json!({ "agent:status": "done", "agent:watcher": "laptop" }));
    let field = notes.add(&notes.page, "owner");
    notes.sync("UPDATE blocks SET is_field_form = 1 WHERE id = ?", json!([field]));
    let mut daemon = world.start();
    let answered = notes.mention("hi");
    notes.reach(&answered, "done");
    let failed = notes.mention("fall over");
    notes.reach(&failed, "error");
    world.wait_for_state(&failed, "closed");
    let deleted = notes.add(&notes.page, "never mind");
    notes.delete(&deleted);
    let blocks = [
        (notes.reply_blocks(&answered)[0]["id"].as_str().unwrap().to_owned(), "reply", "reply"),
        (old, "before-baseline", "`retry`"),
        (notes.add(&notes.page, "type `[[claude]]` to ask"), "only-in-code", "code"),
        (notes.add(&field, "[[claude]]"), "property-value", "property"),
        (answered, "answered", "already answered"),
        (failed, "failed", "the model fell over"),
        (foreign, "other-watcher", "laptop"),
        (notes.add(&notes.page, "[[Claude]] hello?"), "near-miss", "[[Claude]]"),
        (notes.add(&notes.page, "buy milk"), "no-link", "[[claude]]"),
        (deleted, "deleted", "deleted"),
    ];

    let check = || {
        for (id, gate, words) in &blocks {
            let line = world.explanation(&format!("https://example.org/#{}/{id}", notes.page));
            assert_eq!((&line["id"], &line["gate"]), (&json!(id), &json!(gate)), "{line}");
            assert!(line["reason"].as_str().unwrap().contains(words), "{line}");
        }
    };
    check();
    assert_eq!(world.runs_after_a_sweep(), 2);
    daemon.kill();
    check();
}

#[test]
fn a_waiting_task_has_a_line_with_the_reason_that_the_notes_show() {
    let world = World::new();
    world.configure(json!({ "runsPerHour": 1 }));
    let _daemon = world.start();
    assert_eq!(world.order(&["explain"]), "nothing is waiting\n");
    world.notes.reach(&world.notes.mention("first"), "done");
    let request = world.notes.mention("second");
    let shown = world.notes.reach(&request, "queued");

    let line = world.explanation(&request[..8]);
    assert_eq!((&line["watcher"], &line["gate"]), (&json!("mentions"), &json!("runs-per-hour")));
    assert!(shown.to_string().contains(line["reason"].as_str().unwrap()), "{shown}");
    assert!(line["clearsAt"].is_string(), "{line}");
    for args in [&["explain"][..], &["--explain"], &["explain", &request], &["--explain", &request]] {
        let table = world.order(args);
        assert!(table.contains(&request) && table.contains("runs-per-hour"), "{args:?}: {table}");
        let lines: Vec<Value> = serde_json::from_str(&world.order(&[args, &["--json"]].concat())).unwrap();
        assert!(matches!(&lines[..], [only] if only["reason"] == line["reason"]), "{args:?}: {lines:?}");
    }
}

#[test]
fn without_the_daemon_it_reads_the_gates_and_changes_nothing() {
    let world = World::new();
    world.configure(json!({ "watchers": [mentions(json!({ "notifyOnly": true }))] }));
    let mut daemon = world.start();
    let request = world.notes.mention("later");
    world.notes.reach(&request, "queued");
    daemon.kill();
    let unseen = world.notes.mention("typed since");
    let state = || {
        let mut rows = world.inspect();
        let tables = ["tasks", "runs", "baselines", "outbox"].map(|table| rows[table].take());
        (tables, world.notes.subtree(&world.notes.page))
    };
    let before = state();

    assert_eq!(world.explanation(&request)["gate"], "notify-only");
    world.configure(json!({}));
    assert_eq!(world.explanation(&request)["gate"], "no-daemon");
    assert_eq!(world.explanation(&unseen)["gate"], "unseen");
    world.write("DISPATCH-OFF", "");
    assert_eq!(world.explanation(&request)["gate"], "kill-switch");
    assert_eq!((state(), world.agents.count()), (before, 0));
}

#[test]
fn asking_before_the_first_start_sets_no_baseline() {
    let world = World::new();
    assert_eq!(world.order(&["explain"]), "nothing is waiting\n");
    let early = world.notes.mention("before the first start");
    assert_eq!(world.explanation(&early)["gate"], "before-baseline");
    assert!(world.objection(&["retry", &early]).contains("start the daemon first"));
    let _daemon = world.start();
    assert_eq!(world.runs_after_a_sweep(), 0);
}
