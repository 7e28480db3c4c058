//! `doctor`, with only fakes on its PATH.

use std::fs;

use serde_json::{Value, json};

use crate::harness::{World, mentions};
use crate::service::{AWKWARD, PLIST, UNIT, calls, command, finish, install_tools};

fn world_with(watchers: Value) -> World {
    let world = World::new();
    install_tools(&world, "tools");
    world.configure(json!({"claudeBin": "claude", "codexBin": "codex", "watchers": watchers}));
    world
}

fn both_agents() -> Value {
    json!([
        mentions(json!({})),
        mentions(json!({"name": "other", "target": "codex", "runner": {"executor": "codex"}}))
    ])
}

/// The report, which must have exactly these failures, each with a fix.
#[track_caller]
fn doctor(world: &World, flags: &[&str], failures: &[&str]) -> Value {
    let mut doctor = command(world, &["doctor", "--json"]);
    let report =
        finish(world, doctor.args(flags).env("ANTHROPIC_API_KEY", "hush"), failures.is_empty()).stdout();
    assert!(!report.contains("hush") && !report.contains(world.notes.graph.token()));
    let checks: Vec<Value> = serde_json::from_str(&report).unwrap();
    let failed: Vec<_> = checks.iter().filter(|check| check["status"] == "fail").collect();
    assert_eq!(failed.iter().map(|check| &check["check"]).collect::<Vec<_>>(), failures);
    assert!(failed.iter().all(|check| check["fix"].is_string()));
    checks.iter().map(|check| (check["check"].as_str().unwrap(), check.clone())).collect()
}

#[test]
fn a_sound_setup_passes_and_nothing_is_changed() {
    let world = world_with(both_agents());
    let report = doctor(&world, &[], &[]);
    for check in
        ["config", "token", "bridge", "scope", "tab", "watcher mentions", "claude", "codex", "billing"]
    {
        assert_eq!(report[check]["status"], "ok", "{check}");
    }
    assert_eq!([&report["watcher other"]["status"], &report["service"]["status"]], ["warn", "warn"]);
    assert_eq!(calls(&world), "claude --version\nclaude --help\ncodex --version\ncodex exec --help\n");
    assert_eq!(fs::read_dir(world.path("km")).unwrap().count(), 2);
    assert!(
        world
            .notes
            .graph
            .received()
            .iter()
            .all(|sent| ["ping", "page", "sql"].iter().any(|kind| sent["type"] == *kind))
    );

    let mut daemon = world.start();
    assert_eq!(doctor(&world, &[], &[])["store"]["status"], "ok");
    daemon.kill();
    fs::write(world.path("km/agent-dispatch.db/db"), "").unwrap();
    doctor(&world, &[], &["store"]);
}

#[test]
fn each_break_on_the_way_to_the_notes_is_named() {
    let query = |name, sql| json!({"kind": "query", "name": name, "sql": sql});
    let mut world =
        world_with(json!([query("good", "SELECT id FROM blocks"), query("bad", "SELECT id FROM nowhere")]));
    assert_eq!(doctor(&world, &[], &["watcher bad"])["watcher good"]["status"], "ok");
    world.pair(world.notes.graph.read_only_token());
    doctor(&world, &[], &["scope", "watcher bad"]);
    world.notes.graph.close_tab().unwrap();
    assert_eq!(doctor(&world, &[], &["tab"])["watcher bad"]["status"], "skipped");
    world.pair("");
    doctor(&world, &[], &["token"]);
    world.configure(json!({"watchers": [mentions(json!({"disabled": true}))]}));
    assert_eq!(doctor(&world, &[], &[])["bridge"]["status"], "skipped");
    world.write("agent-dispatch.json", "{");
    doctor(&world, &[], &["config"]);
}

#[test]
fn an_old_cli_a_missing_one_and_a_metered_login_fail() {
    let world = world_with(both_agents());
    assert_eq!(doctor(&world, &["--login"], &[])["claude login"]["status"], "ok");
    fs::write(world.path("auth"), "API key configured - hush\n").unwrap();
    doctor(&world, &["--login"], &["claude login", "codex login"]);
    fs::write(world.path("newest-flag"), "--restricted-not\n").unwrap();
    fs::remove_file(world.path("tools/codex")).unwrap();
    let report = doctor(&world, &[], &["claude", "codex"]);
    assert!(report["claude"]["detail"].as_str().unwrap().ends_with("lacks --restricted"));
}

#[test]
fn the_clis_are_looked_for_on_the_services_path() {
    let world = world_with(json!([mentions(json!({}))]));
    install_tools(&world, AWKWARD);
    finish(&world, command(&world, &["service", "install"]).env("PATH", world.path(AWKWARD)), true);
    let report = doctor(&world, &[], &[]);
    assert!(report["claude"]["detail"].as_str().unwrap().contains(AWKWARD));
    assert_eq!(report["service"]["status"], "ok");
    fs::remove_file(world.path(AWKWARD).join("claude")).unwrap();
    fs::write(world.path("job"), "gone\n").unwrap();
    doctor(&world, &[], &["claude", "service"]);
}

#[track_caller]
fn assert_says(check: &Value, part: &str, words: &str) {
    assert!(check[part].as_str().is_some_and(|text| text.contains(words)), "no {words:?} in {check}");
}

#[test]
fn what_only_the_shell_has_does_not_pass_for_the_services() {
    let world = world_with(json!([mentions(json!({}))]));
    world.pair("");
    let doctor = |flags: &[&str], succeeds| {
        let mut doctor = command(&world, &["doctor"]);
        doctor.args(flags).env("AGENT_RUNTIME_TOKEN", world.notes.graph.token()).env("GH_CONFIG_DIR", "/gh");
        finish(&world, &mut doctor, succeeds).stdout()
    };
    assert!(doctor(&[], true).contains("use this shell's"));

    finish(&world, command(&world, &["service", "install"]).env("GH_CONFIG_DIR", "/another"), true);
    let report = doctor(&[], false);
    for words in ["service's file", "is not paired", "not get AGENT_RUNTIME_TOKEN", "shell's GH_CONFIG_DIR"] {
        assert!(report.contains(words), "no {words:?} in {report}");
    }

    fs::copy(world.path("km/agent-dispatch.json"), world.path("other.json")).unwrap();
    assert!(doctor(&["--config", "other.json"], true).contains("variables, since the service is for"));
}

#[test]
fn what_the_owner_gave_the_running_service_counts() {
    for manager in ["launchd", "systemd"] {
        let world = world_with(json!([mentions(json!({}))]));
        world.pair("");
        finish(&world, &mut command(&world, &["service", "install", "--for", manager]), true);
        let with_token = |args| {
            let mut command = command(&world, args);
            command.env("AGENT_RUNTIME_TOKEN", world.notes.graph.token());
            command
        };
        let mut daemon = world.spawn(&mut with_token(&[]));
        daemon.wait_for_log("watching: ");
        fs::write(world.path("pid"), format!("{}\n", world.json(&["status"])["daemon"]["pid"])).unwrap();

        assert_says(&doctor(&world, &["--for", manager], &[])["environment"], "detail", "running service's");
        let args = ["doctor", "--for", manager];
        assert!(!finish(&world, &mut with_token(&args), true).stdout().contains("secrets"));
    }
}

#[test]
fn a_service_file_from_an_earlier_release_is_noticed() {
    for (manager, file, restart_delay, setting) in [
        ("launchd", PLIST, "<integer>10</integer>", "ProcessType"),
        ("systemd", UNIT, "RestartSec=10", "OOMPolicy"),
    ] {
        let world = world_with(json!([mentions(json!({}))]));
        finish(&world, &mut command(&world, &["service", "install", "--for", manager]), true);
        let service = || doctor(&world, &["--for", manager], &[])["service"].take();
        let text = fs::read_to_string(world.path(file)).unwrap();
        let tuned = text.replace(restart_delay, &restart_delay.replace("10", "20"));
        assert_ne!(tuned, text);
        fs::write(world.path(file), tuned).unwrap();
        assert_eq!(service()["status"], "ok");
        fs::write(world.path(file), text.replace(setting, "Other")).unwrap();
        assert_says(&service(), "detail", &format!("lacks {setting}"));
        assert_says(&service(), "fix", "service install");
    }
}

#[test]
fn the_settings_of_macos_are_named_for_what_it_guards() {
    let world = world_with(json!([]));
    for folder in ["Documents/code", "Library/Mobile Documents/bob"] {
        fs::create_dir_all(world.path(folder)).unwrap();
    }
    let peers = json!([{"handle": "bob", "dir": "~/Library/Mobile Documents/bob"}]);
    let mail = json!({"kind": "mailbox", "name": "mail", "handle": "me", "dir": "~/mail", "peers": peers});
    let watchers = json!([mentions(json!({"runner": {"cwd": "~/Documents/code"}})), mail]);
    world.configure(json!({"claudeBin": "claude", "notify": {"desktop": true}, "watchers": watchers}));

    let on_linux = doctor(&world, &["--for", "systemd"], &[]);
    assert_eq!(on_linux["privacy"], Value::Null);
    assert_says(&on_linux["notices"], "detail", "notify-send is not on PATH");
    let on_macos = doctor(&world, &["--for", "launchd"], &[]);
    assert_says(&on_macos["privacy"], "fix", "Privacy & Security > Files & Folders");
    assert_says(&on_macos["notices"], "fix", "Script Editor in System Settings > Notifications");
    let said =
        finish(&world, &mut command(&world, &["service", "install", "--for", "launchd"]), true).stderr();
    assert!(said.contains("keeps Documents") && said.contains("keeps iCloud Drive"), "{said}");
}

#[test]
fn a_second_accounts_fixes_name_its_cli_and_its_variables() {
    let world = world_with(json!([mentions(json!({"runner": {"env": {"CLAUDE_CONFIG_DIR": "/hush"}}}))]));
    fs::write(world.path("auth"), "api_key\n").unwrap();
    let report = doctor(&world, &["--login"], &["claude@mentions login"]);
    assert!(report["claude@mentions login"]["fix"].as_str().unwrap().contains("with CLAUDE_CONFIG_DIR set"));
    fs::write(world.path("newest-flag"), "--older\n").unwrap();
    assert_eq!(doctor(&world, &[], &["claude@mentions"])["claude@mentions"]["fix"], "update claude");
}

#[test]
fn the_workspace_checked_is_the_one_that_the_daemon_remembers() {
    let (world, other) = (world_with(both_agents()), "11111111-1111-4111-8111-111111111111");
    world.configure(json!({"workspaceId": other}));
    world.cli(&["--once"]);
    world.configure(json!({"claudeBin": "claude"}));
    assert_eq!(world.json(&["status"])["workspace"], other);
    let report = finish(&world, &mut command(&world, &["doctor"]), true).stdout();
    assert!(report.contains(other), "{report}");
}
