//! What the commands print.

use serde_json::json;

use super::{Redactor, pin};
use crate::busy_day::{self, id};
use crate::harness::{World, mentions, wait_for, wait_until};

const TOPICS: [&str; 9] =
    ["tasks", "cursors", "baselines", "budgets", "held", "outbox", "pauses", "cooldowns", "approvals"];

#[test]
fn on_a_busy_day() {
    let world = World::new();
    let mut daemon = busy_day::build(&world, []);
    let show = |name: &str, commands: &[&[&str]]| pin(name, &Redactor::new(&world).transcript(commands));
    let trip = busy_day::thread(&world, "The trip");

    show("status", &[&["status", "--json"]]);
    show("runs", &[&["runs", "--json"]]);
    show("runs_filtered", &[&["runs", "--json", "--watcher", "mentions", "--since", "2d", "-n", "1"]]);
    show("usage", &[&["usage", "--json"]]);
    for by in ["day", "watcher", "runner"] {
        show(&format!("usage_by_{by}"), &[&["usage", "--json", "--by", by]]);
    }
    show("explain", &[&["explain", "--json"]]);
    show(
        "explain_one",
        &[
            &["explain", "--json", &id("answered")],
            &["explain", "--json", &id("failed")],
            &["explain", "--json", &id("running")],
            &["explain", "--json", &id("riding")],
            &["explain", "--json", &id("invoice-old")],
            &["explain", "--json", &id("unknown")],
            &["--explain", &id("held"), "--json"],
        ],
    );
    let rows = world.inspect();
    assert!(rows.as_object().unwrap().keys().eq(TOPICS), "{rows}");
    for topic in TOPICS {
        show(&format!("inspect_{topic}"), &[&["inspect", topic, "--json"]]);
    }
    show("mail_inbox", &[&["mail", "inbox", "--json"]]);
    show("mail_read", &[&["mail", "read", &trip, "--json"], &["mail", "read", "nothing", "--json"]]);
    show("logs_raw", &[&["logs", "--raw", &id("failed")]]);

    for command in ["status", "runs", "explain", "inspect"] {
        show(&format!("text_{command}"), &[&[command]]);
    }
    show("text_usage", &[&["usage"], &["usage", "--by", "watcher"]]);
    show("text_logs", &[&["logs", &id("failed")], &["logs", &id("held")]]);
    show("text_mail", &[&["mail", "inbox"], &["mail", "read", &trip]]);
    show("mail_send", &[&["mail", "send", "bob", "--new", "Lunch", "Today?", "--json"]]);

    daemon.kill();
    show("status_without_a_daemon", &[&["status", "--json"]]);
    // With no daemon, nothing moves between one order and the next.
    let approval = |place: usize| rows["approvals"][place]["id"].as_str().unwrap();
    show(
        "text_steering",
        &[
            &["pause", &id("coded")],
            &["pause", "--all"],
            &["resume", &id("answered")],
            &["resume", "--watcher", "invoices"],
            &["resume", "--all"],
            &["pause", "--watcher", "nobody"],
            &["cancel", &id("parked")],
            &["cancel", &id("answered")],
            &["retry", &id("coded")],
            &["rebaseline", "invoices"],
            &["approve", approval(1)],
            &["deny", approval(2)],
            &["approve", approval(0)],
        ],
    );
    show("inspect_after_steering", &[&["inspect", "--json"]]);
}

#[test]
fn in_trouble() {
    let world = World::new();
    let watchers = json!([mentions(json!({"wakeBudget": 1}))]);
    world.configure(json!({"watchers": watchers}));
    let mut daemon = world.start();
    let notes = world.notes.graph.hold(|command| command.to_string().contains('⏸'));
    world.wait_for_state(&busy_day::ask(&world, "answered", None, "claude"), "closed");
    busy_day::ask(&world, "held", Some("answered"), "claude");
    let _unanswered = wait_for("the pause note", || notes.try_recv().ok());
    wait_until("the notice to be sent", || world.inspect()["outbox"].as_array().unwrap().len() == 1);
    pin("inspect_outbox_with_a_note", &Redactor::new(&world).transcript(&[&["inspect", "outbox", "--json"]]));

    world.write("DISPATCH-OFF", "");
    world.wait_at_gate(&busy_day::ask(&world, "limited", None, "claude"), "kill-switch");
    world.configure(json!({"watchers": watchers, "push": false}));
    world.status_when("the edit", |status| status["config"]["restartFor"] != json!([]));
    world.write("agent-dispatch.json", r#"{"watchers": [], "runsPerHoor": 1}"#);
    world.status_when("the bad edit", |status| {
        status["config"]["error"].to_string().contains("Hoor") && status["sweeps"][0]["outcome"] == "halted"
    });
    pin("status_halted", &Redactor::new(&world).transcript(&[&["status", "--json"]]));

    daemon.kill();
    pin("status_without_a_config", &Redactor::new(&world).transcript(&[&["status", "--json"]]));
}

#[test]
fn without_a_tab() {
    let mut world = World::new();
    world.notes.graph.close_tab().unwrap();
    let _daemon = world.spawn(&mut world.command(&[]));
    // An earlier command would take the store before the daemon has it.
    wait_until("the socket", || world.path("km/agent-dispatch.sock").exists());
    world.status_when("a failed sweep", |status| status["sweeps"][0]["outcome"] == "failed");
    pin("status_without_a_tab", &Redactor::new(&world).transcript(&[&["status", "--json"]]));
}

/// Its `service` check and its advice depend on the system.
#[cfg(target_os = "linux")]
#[test]
fn doctor() {
    let world = World::new();
    crate::service::install_tools(&world, "tools");
    let watchers = json!([
        mentions(json!({})),
        mentions(json!({"name": "coding", "target": "codex", "runner": {"executor": "codex"}})),
        {"kind": "query", "name": "all", "sql": "SELECT id FROM blocks WHERE content = 'x'"},
        {"kind": "mailbox", "name": "mail", "handle": "alice", "dir": "~/tmp", "peers": [{"handle": "bob", "dir": "~/gone"}]},
    ]);
    world
        .configure(json!({"claudeBin": "~/tools/claude", "codexBin": "~/tools/codex", "watchers": watchers}));
    pin("doctor", &Redactor::new(&world).transcript(&[&["doctor", "--json", "--login"]]));
    pin("text_doctor", &Redactor::new(&world).transcript(&[&["doctor"]]));
}
