//! `status`, and the manners of the command line.

use std::process::Stdio;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::{Script, World};

#[test]
fn status_shows_what_runs_and_what_waits_and_fits_a_narrow_screen() {
    let world = World::new();
    world.configure(json!({ "maxConcurrent": 1 }));
    world.agents.plan([Script::start().call_km("search").gate("go").answer("yes")]);
    let _daemon = world.start();
    let first = world.notes.mention("first");
    world.status_when("activity", |status| status["running"][0]["activity"] == "km: search");
    let second = world.notes.mention("second");
    let status = world.status_when("a queue", |status| status["waiting"][0]["gate"] == "max-concurrent");
    assert_eq!((&status["running"][0]["id"], &status["waiting"][0]["id"]), (&json!(first), &json!(second)));
    assert_eq!(status["budgets"]["maxConcurrent"], json!({ "used": 1, "limit": 1 }));
    assert_eq!(status["tab"]["connected"], true);
    let page = world.order(&["status"]);
    assert!(page.contains(&first) && page.contains("km: search") && !page.contains('\x1b'), "{page}");

    for columns in [30, 50, 80] {
        for command in ["status", "explain", "runs", "inspect"] {
            let output = world.command(&[command]).env("COLUMNS", columns.to_string()).output().unwrap();
            let page = String::from_utf8(output.stdout).unwrap();
            assert!(page.lines().all(|line| line.chars().count() <= columns), "{page}");
            assert!(page.contains(if command == "explain" { &second[..8] } else { &first[..8] }), "{page}");
        }
    }
}

#[test]
fn a_stopped_daemon_is_a_failure_and_its_last_sweep_still_shows() {
    let world = World::new();
    assert!(world.cli(&["status"]).stdout().contains("none yet"));
    let mut daemon = world.start();
    assert!(world.order(&["status"]).contains("Nothing is running or waiting"));
    daemon.kill();
    let mut status = world.cli(&["status"]);
    assert_eq!(status.wait().code(), Some(3));
    assert!(status.stdout().contains("not running"));
    assert_eq!(world.json(&["status"])["sweeps"][0]["outcome"], "ok");

    world.write("agent-dispatch.json", "{");
    let status = world.json(&["status"]);
    assert!(status["daemon"]["running"] == false && status["config"]["error"].is_string(), "{status}");
}

#[test]
fn the_heartbeat_goes_on_through_halted_and_failed_sweeps() {
    let world = World::new();
    let beats_as = |outcome: &str| {
        let first = world.status_when(outcome, |status| status["sweeps"][0]["outcome"] == outcome);
        world.status_when("a later sweep", |status| {
            let sweep = &status["sweeps"][0];
            sweep["outcome"] == outcome && sweep["at"].as_str() > first["sweeps"][0]["at"].as_str()
        })
    };
    let mut daemon = world.start();
    let switch = world.write("DISPATCH-OFF", "");
    assert_eq!(beats_as("halted")["killSwitch"]["on"], true);
    daemon.end_with(Signal::TERM);
    std::fs::remove_file(switch).unwrap();
    world.pair("a token that the app does not know");
    let _daemon = world.start();
    assert_eq!(beats_as("failed")["tab"]["connected"], false);
}

#[test]
fn a_closed_pipe_is_no_error() {
    let world = World::new();
    let _daemon = world.start();
    let request = world.notes.mention("hello");
    world.notes.reach(&request, "done");
    let commands = ["status", "runs", "usage", "explain", "inspect", "--help"].map(|command| vec![command]);
    for args in commands.into_iter().chain([vec!["logs", &request], vec!["logs", "--raw", &request]]) {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = world.command(&args).stdout(writer).stderr(Stdio::piped()).output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{args:?}: {output:?}");
    }
}

#[test]
fn the_log_can_be_json_to_its_last_line_and_rust_log_sets_its_level() {
    let world = World::new();
    let levels = |rust_log: &str| {
        let output =
            world.command(&["--once", "--log-format", "json"]).env("RUST_LOG", rust_log).output().unwrap();
        let level = |line| serde_json::from_str::<Value>(line).unwrap()["level"].take();
        String::from_utf8(output.stderr).unwrap().lines().map(level).collect::<Vec<_>>()
    };
    assert!(levels("").contains(&json!("INFO")));
    assert!(!levels("warn").contains(&json!("INFO")));
    world.write("agent-dispatch.json", "{");
    assert_eq!(levels(""), ["ERROR"]);
}

#[test]
fn nothing_in_the_log_can_reorder_its_text_or_forge_a_line() {
    let world = World::new();
    let name = "שלום👩\u{200d}💻\u{202e}\u{200f}\nforged.json";
    let query = json!({ "kind": "query", "name": "items", "sql": "SELECT 'one' AS id" });
    // Its warning names the file.
    let config = world.write(name, json!({ "watchers": [query] }));
    let log = |format| {
        world.cli(&["--once", "--log-format", format, "--config", config.to_str().unwrap()]).stderr()
    };
    for log in [log("text"), log("json")] {
        assert!(log.contains("שלום👩\u{200d}💻\\u202e\\u200f\\nforged.json"), "{log}");
    }
}

#[test]
fn help_groups_the_commands_and_gives_examples() {
    let help = World::new().order(&["--help"]);
    let places =
        ["Look:", "\n  status ", "Steer:", "\n  cancel ", "\n  completions ", "--config", "Examples:"]
            .map(|text| help.find(text).unwrap());
    assert!(places.is_sorted() && !help.contains('\x1b') && !help.contains("supervise"), "{help}");
}

#[test]
fn a_closed_tab_shows_without_waiting_for_a_sweep() {
    let mut world = World::new();
    world.configure(json!({ "pollIntervalMs": 600_000, "push": false }));
    let _daemon = world.start();
    assert_eq!(world.json(&["status"])["tab"]["connected"], true);
    world.notes.graph.close_tab().unwrap();
    assert_eq!(world.json(&["status"])["tab"]["connected"], false);
}
