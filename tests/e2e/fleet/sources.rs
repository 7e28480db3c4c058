//! Rows, schedules and mailboxes in a fleet. `tests/board` has the issues.

use serde_json::json;

use super::*;
use crate::harness::{Script, mentions, now_ms, wait_for};

#[test]
#[ignore = "needs etcd"]
fn each_row_is_in_one_batch_and_no_text_reaches_etcd() {
    let etcd = Etcd::start(1);
    let sql = "SELECT content AS id FROM blocks WHERE content LIKE 'secret-%' AND deleted = 0";
    let query = json!({ "kind": "query", "name": "items", "sql": sql, "maxRowsPerFire": 500 });
    let [mut laptop, desktop] =
        laptop_and_desktop(&etcd, json!({ "watchers": [query, mentions(json!({}))] }));
    let add_rows = |machine: &Machine, numbers: std::ops::Range<usize>| {
        numbers.for_each(|n| _ = machine.notes.add(&machine.notes.page, &format!("secret-{n:03}")));
    };
    // More than one transaction can claim, and half of them are the desktop's already.
    laptop.daemon.kill();
    add_rows(&laptop, 0..240);
    add_rows(&desktop, 60..180);
    laptop.daemon = laptop.start();
    add_rows(&desktop, 0..60);

    let both = [&laptop, &desktop];
    let prompts = || {
        both.iter().flat_map(|it| (0..it.agents.count()).map(|n| it.agents.run(n).prompt)).collect::<String>()
    };
    let times =
        |prompts: &str| Vec::from_iter((0..240).map(|n| prompts.matches(&format!("secret-{n:03}")).count()));
    wait_until("every row", || !times(&prompts()).contains(&0));
    for machine in both {
        machine.status_when("it is idle", |status| {
            status["waitingCount"] == 0 && status["running"] == json!([])
        });
    }
    assert_eq!(times(&prompts()), [1; 240]);

    answered_once(&both, &add(&both, "[[claude]] a secret question"));
    let stored = etcd.ctl(0, &["get", "--prefix", ""]);
    assert!(stored.contains("claims/row-") && !stored.contains("secret") && !stored.contains("answer"));
}

fn every(seconds: u32) -> Value {
    let cron = format!("*/{seconds} * * * * *");
    let into = json!({ "page": "Project notes" });
    let schedule =
        json!({ "kind": "schedule", "name": "tick", "cron": cron, "prompt": "Tick.", "into": into });
    json!({ "watchers": [schedule], "runsPerHour": 10_000 })
}

#[test]
#[ignore = "needs etcd"]
fn times_are_skipped_while_one_runs_elsewhere() {
    let etcd = Etcd::start(1);
    let machines = ["laptop", "desktop"].map(|name| {
        let world = World::new();
        world.agents.plan([Script::start().gate("never")]);
        world.order(&["pause", "--all"]);
        join(world, etcd.fleet(name, json!({})), every(4))
    });
    let both = [&machines[0], &machines[1]];
    let listed = |machine: &Machine| machine.json(&["schedules"])[0].take();
    wait_until("a time to be due on both", || {
        both.iter().all(|machine| listed(machine)["waiting"].is_string())
    });
    wait_until("a moment between two times", || (200..1000).contains(&(now_ms() % 4000)));
    machines[0].order(&["resume", "--all"]);
    wait_until("a later time", || both.iter().all(|machine| listed(machine)["last"]["outcome"] == "skipped"));
    assert_eq!(runs(&both), 1);
}

#[test]
#[ignore = "needs etcd"]
fn a_schedules_time_gets_one_block_and_one_run() {
    let etcd = Etcd::start(1);
    let [laptop, desktop] = laptop_and_desktop(&etcd, every(2));
    let both = [&laptop, &desktop];
    let left_to_another =
        |machine: &&Machine| machine.json(&["schedules"])[0]["last"]["outcome"] == "elsewhere";
    wait_until("a time that has run elsewhere", || both.iter().any(left_to_another));
    let before = runs(&both);
    wait_until("more times", || runs(&both) >= before + 2);

    let blocks = both.iter().flat_map(|machine| machine.notes.subtree(&machine.notes.page));
    let mut ids =
        Vec::from_iter(blocks.filter(|block| block["depth"] == 1).map(|block| block["id"].to_string()));
    let count = ids.len();
    ids.sort();
    ids.dedup();
    assert!(count >= 3 && ids.len() == count, "{ids:?}");
}

#[test]
#[ignore = "needs etcd"]
fn a_mailbox_stays_with_its_machine_until_that_gives_it_up() {
    let (etcd, bob) = (Etcd::start(1), World::new());
    let (ours, theirs) = (bob.path("alice"), bob.path("bob"));
    let mailbox = |handle: &str, dir, peer: &str, peers_dir| {
        std::fs::create_dir_all(dir).unwrap();
        json!({
            "kind": "mailbox", "name": "mail", "handle": handle, "dir": dir, "debounceMs": 0,
            "peers": [{ "handle": peer, "dir": peers_dir, "orders": "Discuss the trip." }],
        })
    };
    bob.configure(json!({ "watchers": [mailbox("bob", &theirs, "alice", &ours)] }));
    let watchers = json!({ "watchers": [mailbox("alice", &ours, "bob", &theirs), mentions(json!({}))] });
    let [mut laptop, desktop] = laptop_and_desktop(&etcd, watchers);
    assert!(desktop.wait_at_gate("mail", "elsewhere").starts_with("mail belongs to laptop, which is online"));
    assert!(
        desktop.objection(&["mail", "send", "bob", "--new", "Hi", "Hello"]).contains("belongs to laptop")
    );

    bob.order(&["mail", "send", "alice", "--new", "The trip", "When do we leave?"]);
    wait_until("the answer", || {
        bob.order(&["mail", "inbox", "--json"]).contains("alice")
            && !laptop.json(&["runs"])[0]["endedAt"].is_null()
    });
    laptop.status_when("it is delivered", |status| status["fleet"]["machines"][1]["runs"] == 0);
    laptop.configure(json!({ "fleet": etcd.fleet("laptop", json!({})) }));
    laptop.daemon.wait_for_log("applied the edited config");
    bob.order(&["mail", "send", "alice", "--new", "The hotel", "Which hotel?"]);
    let prompt = wait_for("its run", || (desktop.agents.count() > 0).then(|| desktop.agents.run(0).prompt));
    desktop.status_when("it is idle", |status| status["running"] == json!([]));
    assert!(prompt.contains("Which hotel?") && runs(&[&laptop, &desktop]) == 2, "{prompt}");
    assert_eq!(desktop.json(&["explain"]), json!([]));
}
