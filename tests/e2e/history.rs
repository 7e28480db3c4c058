//! `runs`, `logs` and `usage`, and the limits on spending.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use crate::harness::{Script, World, mentions, wait_until};

fn ask(world: &World, parent: &str) -> String {
    let request = world.notes.add(parent, "[[claude]] go on");
    world.notes.reach(&request, "done");
    request
}

fn column(rows: &Value, key: &str) -> Value {
    rows.as_array().unwrap().iter().map(|row| row[key].clone()).collect()
}

/// Two runs in one thread, the second of which resumes the first.
fn converse(world: &World, scripts: [Script; 2]) -> Value {
    world.agents.plan(scripts);
    let _daemon = world.start();
    ask(world, &ask(world, &world.notes.page));
    assert!(world.agents.run(1).resumed);
    world.json(&["usage"])
}

/// A claude that reports only its session's totals.
fn totals(tokens: u64, usd: f64) -> Script {
    Script::start().emit(&json!({
        "type": "result", "subtype": "success", "result": "ok", "total_cost_usd": usd,
        "modelUsage": { "model": { "inputTokens": tokens } },
    }))
}

#[test]
fn a_resumed_claude_session_is_counted_once_and_is_notional() {
    let world = World::new();
    let runs = converse(&world, ["claude-plain", "claude-resume-ok"].map(|name| Script::replay(name, 0)));
    assert_eq!(column(&runs, "costUsd"), json!([0.0008, 0.0008]));
    let day = &world.json(&["usage", "--by", "watcher"])[0];
    assert_eq!(
        [&day["inputTokens"], &day["notionalUsd"], &day["billedUsd"]],
        [&json!(200), &json!(0.0016), &json!(0.0)]
    );
    assert!(world.order(&["usage"]).contains("Notional: ~$0.0016"));
}

#[test]
fn session_totals_are_subtracted_unless_they_have_fallen() {
    for (second, own) in [(totals(250, 0.75), 0.25), (totals(40, 0.1), 0.1)] {
        let runs = converse(&World::new(), [totals(100, 0.5), second]);
        assert_eq!(column(&runs, "costUsd"), json!([own, 0.5]));
        assert_eq!(column(&runs, "includesEarlierRuns"), json!([false, false]));
    }
}

#[test]
fn a_resumed_codex_session_is_counted_once_and_has_no_price() {
    let world = World::new();
    world.configure(json!({ "watchers": [mentions(json!({ "runner": { "executor": "codex" } }))] }));
    let runs = converse(&world, ["codex-plain", "codex-resume-ok"].map(|name| Script::replay(name, 0)));
    assert_eq!(column(&runs, "inputTokens"), json!([100, 100]));
    assert_eq!(world.json(&["usage", "--by", "runner"])[0]["costUsd"], Value::Null);
    assert!(world.order(&["usage", "--by", "day"]).contains("unknown cost: 2"));
}

#[test]
fn the_daily_cost_holds_work_across_a_restart_until_the_limit_is_raised() {
    let world = World::new();
    world.configure(json!({ "maxCostPerDayUsd": 0.5 }));
    world.agents.plan([totals(100, 0.5)]);
    let mut daemon = world.start();
    ask(&world, &world.notes.page);
    daemon.kill();
    let _daemon = world.start();
    let held = world.notes.mention("one more");
    world.wait_at_gate(&held, "daily-cost");
    assert_eq!(world.json(&["status"])["budgets"]["costPerDayUsd"], json!({ "used": 0.5, "limit": 0.5 }));
    world.configure(json!({ "maxCostPerDayUsd": 1 }));
    world.notes.reach(&held, "done");
}

#[test]
fn overage_is_billed_and_gives_one_notice() {
    let world = World::new();
    world.agents.plan([0, 1].map(|_| Script::replay("claude-overage", 0)));
    let _daemon = world.start();
    let notices = || fs::read_to_string(world.path("km/agent-dispatch-notices.log")).unwrap_or_default();
    ask(&world, &world.notes.page);
    wait_until("the notice", || notices().contains("overage"));
    ask(&world, &world.notes.page);
    assert_eq!(column(&world.json(&["usage"]), "costKind"), json!(["billed", "billed"]));
    assert_eq!(notices().lines().count(), 1);
    let outbox = world.inspect()["outbox"].take();
    assert!(outbox.as_array().unwrap().iter().all(|item| item["count"] == 0), "{outbox}");
}

#[test]
fn runs_are_filtered_and_logs_reads_either_cli_by_a_prefix() {
    for (executor, verb) in [("claude", "--resume"), ("codex", "resume")] {
        let world = World::new();
        let cwd = world.path("Jo's notes");
        fs::create_dir(&cwd).unwrap();
        world.configure(
            json!({ "watchers": [mentions(json!({ "runner": { "executor": executor, "cwd": cwd } }))] }),
        );
        world.agents.plan([Script::replay(&format!("{executor}-mcp-call"), 0)]);
        let mut daemon = world.start();
        let request = ask(&world, &world.notes.page);
        daemon.kill();

        let run = &world.json(&["runs", "--since", "2d", "--watcher", "mentions"])[0];
        assert_eq!((&run["task"], &run["outcome"]), (&json!(request), &json!("done")));
        assert_eq!(world.json(&["runs", "--watcher", "other"]), json!([]));
        assert_eq!(world.json(&["runs", "--since", "2999-01-01"]), json!([]));
        let log = world.order(&["logs", &run["id"].as_str().unwrap()[..12].to_lowercase()]);
        let resume = format!("{executor} {verb} {}", run["session"].as_str().unwrap());
        let parts = [
            "go on",
            "→ km: search {\"query\":",
            "← km-search-ok",
            "\nAnswer\n",
            r"Jo'\''s notes' && ",
            &resume,
        ];
        assert!(
            parts.map(|part| log.find(part).unwrap_or_else(|| panic!("{part}: {log}"))).is_sorted(),
            "{log}"
        );
        let narrow = world.command(&["logs", &request]).env("COLUMNS", "50").output().unwrap().stdout;
        let narrow = String::from_utf8(narrow).unwrap();
        let too_wide: Vec<_> = narrow.lines().filter(|line| line.chars().count() > 50).collect();
        assert!(matches!(too_wide[..], [only] if only.ends_with(&resume)), "{narrow}");
        let stdout = fs::read_to_string(world.run_folder(&request).join("stdout.jsonl")).unwrap();
        assert_eq!(world.order(&["logs", "--raw", &request[..8]]), stdout);
        assert!(world.objection(&["logs", "nothing"]).contains("no run or task"));
    }
}

#[test]
fn logs_follows_a_run_to_its_end_and_defuses_escapes() {
    let world = World::new();
    world.agents.plan([Script::start().call_km("search").gate("go").answer("\x1b[2Jall \u{9b}done")]);
    let _daemon = world.start();
    let request = world.notes.mention("\x1b]0;title\x07");
    world.agents.run(0);
    let mut logs = world.spawn(&mut world.command(&["logs", "-f", &request]));
    wait_until("the call", || logs.stdout().contains("km: search"));
    assert!(logs.is_running());
    world.agents.open("go");
    assert!(logs.wait().success());
    let log = logs.stdout();
    assert!(log.contains(r"\u001b[2Jall \u009bdone") && !log.contains(['\x1b', '\x07', '\u{9b}']), "{log}");
}

#[test]
fn logs_says_how_a_followed_run_failed() {
    let world = World::new();
    world.agents.plan([Script::start().call_km("search").stream("half").gate("go").crash("first\nlast")]);
    let _daemon = world.start();
    let request = world.notes.mention("go on");
    world.agents.run(0);
    let mut logs = world.spawn(&mut world.command(&["logs", "-f", &request]));
    wait_until("the call", || logs.stdout().contains("km: search"));
    world.agents.open("go");
    assert!(logs.wait().success());
    let log = logs.stdout();
    for part in ["\nPartial answer\n  half\n", "\nStandard error\n  first\n  last\n", "\nEnd\n  error, "] {
        assert!(log.contains(part), "{part}: {log}");
    }
}

#[test]
fn the_command_that_resumes_a_run_needs_its_runners_variables() {
    let world = World::new();
    let runner = json!({ "env": { "CLAUDE_CONFIG_DIR": "/hush" } });
    world.configure(json!({ "watchers": [mentions(json!({ "runner": runner }))] }));
    let _daemon = world.start();
    let log = world.order(&["logs", &ask(&world, &world.notes.page)]);
    assert!(!log.contains("hush"));
    let resume = |before: &str| {
        // The fake takes only print mode for a run.
        let script = format!("{before}{}", log.lines().last().unwrap().replace("--resume", "-p --resume"));
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", &script]).env_clear().env("PATH", "/usr/bin:/bin").env("HOME", world.path(""));
        shell.output().unwrap()
    };
    assert!(String::from_utf8_lossy(&resume("").stderr).contains("CLAUDE_CONFIG_DIR: set it"));
    assert_eq!(world.agents.count(), 1);
    resume("CLAUDE_CONFIG_DIR=/second; ");
    assert_eq!(world.agents.run(1).env["CLAUDE_CONFIG_DIR"], "/second");
}

#[test]
fn the_limit_of_usage_counts_finished_runs() {
    let world = World::new();
    world.agents.plan([totals(100, 0.5), Script::start().gate("go")]);
    let _daemon = world.start();
    let finished = ask(&world, &world.notes.page);
    world.notes.mention("under way");
    world.agents.run(1);
    assert_eq!(column(&world.json(&["usage", "-n", "1"]), "task"), json!([finished]));
    assert_eq!(column(&world.json(&["usage", "--by", "watcher", "-n", "1"]), "runs"), json!([1]));
}
